# Five subnets, with links that share a source, share a target and skip a subnet.
foothold: Desk0
subnets:
  Office: {hosts: [Desk0, Desk1, Desk2, Desk3]}
  DMZ: {hosts: [Proxy, Mail0, Web0], pivot: Proxy}
  Corporate: {hosts: [Files, Admin, Payroll0], pivot: Admin}
  Control: {hosts: [Historian0, Panel, Relay], pivot: Relay}
  Plant: {hosts: [Valve, Pump, Sensor0], gated: true}
hosts:
  Desk0: {os: linux, tier: user, value: 1, reveals: [], listeners: [22/ssh/root]}
  Desk1: {os: linux, tier: user, value: 1, reveals: [Web0], listeners: [22/ssh/root]}
  Desk2: {os: linux, tier: user, value: 1, reveals: [Mail0], listeners: [22/ssh/root]}
  Desk3: {os: linux, tier: user, value: 1, reveals: [Web0, Proxy], listeners: [22/ssh/root]}
  Proxy: {os: linux, tier: enterprise, value: 1, reveals: [Admin], listeners: [22/ssh/root]}
  Mail0: {os: linux, tier: enterprise, value: 1, reveals: [Files], listeners: [22/ssh/root]}
  Web0: {os: linux, tier: enterprise, value: 1, reveals: [Panel], listeners: [22/ssh/root]}
  Files: {os: linux, tier: enterprise, value: 1, reveals: [], listeners: [22/ssh/root]}
  Admin: {os: linux, tier: enterprise, value: 1, reveals: [Relay], listeners: [22/ssh/root]}
  Payroll0: {os: linux, tier: enterprise, value: 1, reveals: [], listeners: [22/ssh/root]}
  Historian0: {os: linux, tier: enterprise, value: 1, reveals: [], listeners: [22/ssh/root]}
  Panel: {os: linux, tier: enterprise, value: 1, reveals: [Valve], listeners: [22/ssh/root]}
  Relay: {os: linux, tier: enterprise, value: 1, reveals: [Pump], listeners: [22/ssh/root]}
  Valve: {os: linux, tier: operational, value: 1, reveals: [], listeners: [22/ssh/root]}
  Sensor0: {os: linux, tier: operational, value: 1, reveals: [], listeners: [22/ssh/root]}
  Pump: {os: linux, tier: operational, value: 1, reveals: [], listeners: [22/ssh/root], critical: true, outage_cost: 9}
