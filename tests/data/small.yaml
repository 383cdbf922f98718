name: small
foothold: Kiosk
subnets:
  Office: {hosts: [Kiosk, Desk]}
  Servers: {hosts: [Mail, Files], pivot: Files}
  Plant: {hosts: [Pump], gated: true}
hosts:
  Kiosk: {os: windows, tier: user, value: 0, listeners: [22/ssh/user]}
  Desk: {os: windows, tier: user, value: 0.2, reveals: [Mail], listeners: [80/web/user]}
  Mail: {os: linux, tier: enterprise, value: 1, listeners: [25/smtp/root]}
  Files: {os: linux, tier: enterprise, value: 2, reveals: [Pump], listeners: [22/ssh/root]}
  Pump: {os: linux, tier: operational, value: 3, critical: true, outage_cost: 20, listeners: [22/ssh/root]}
