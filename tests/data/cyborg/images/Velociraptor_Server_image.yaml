Test_Host:
  Processes:
  - Connections:
    - {local_address: 0.0.0.0, local_port: 22, Transport Protocol: TCP}
    PID: 879
    PPID: 1
    Path: /usr/sbin
    Process Name: sshd
    Username: root
  - Connections:
    - {local_address: 127.0.0.53, local_port: 53, Transport Protocol: TCP}
    - {local_address: 127.0.0.53, local_port: 53, Transport Protocol: UDP}
    PID: 656
    PPID: 1
    Path: /lib/systemd
    Process Name: systemd-resolved
    Username: systemd+
  - Connections:
    - {local_address: 10.0.11.88, local_port: 68, Transport Protocol: UDP}
    PID: 634
    PPID: 1
    Path: /lib/systemd
    Process Name: systemd-networkd
    Username: systemd+
  System info: {Architecture: x64, OSDistribution: UBUNTU, OSType: LINUX, OSVersion: U18_04_3}
  User Info:
  - {Username: root}
