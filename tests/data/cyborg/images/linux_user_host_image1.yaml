Test_Host:
  Processes:
  - Connections:
    - {local_address: 0.0.0.0, local_port: 80, Transport Protocol: TCP}
    PID: 1100
    PPID: 1
    Path: /usr/sbin
    Process Name: apache2
    Username: www-data
    Process Type: webserver
    Properties: rfi
  - Connections:
    - {local_address: 0.0.0.0, local_port: 3389, Transport Protocol: TCP}
    PID: 1101
    PPID: 1
    Path: /etc/init.d
    Process Name: mysql
    Username: root
  - Connections:
    - {local_address: 0.0.0.0, local_port: 443, Transport Protocol: TCP}
    PID: 1100
    PPID: 1
    Path: /usr/sbin
    Process Name: apache2
    Username: www-data
    Process Type: webserver
    Properties: rfi
  - Connections:
    - {local_address: 0.0.0.0, local_port: 25, Transport Protocol: TCP}
    PID: 1102
    PPID: 1
    Path: /usr/sbin
    Process Name: smtp
    Username: root
    Process Type: smtp
    Process Version: haraka 2.7.0
  System info: {Architecture: x64, OSDistribution: UBUNTU, OSType: LINUX, OSVersion: U18_04_3}
  User Info:
  - {Username: root}
  - {Username: pi, Bruteforceable: true}
