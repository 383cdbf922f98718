Test_Host:
  Processes:
  - Connections:
    - {local_address: 0.0.0.0, local_port: 22}
    PID: 3368
    PPID: 5956
    Path: C:\Program Files\OpenSSH\usr\sbin
    Process Name: sshd.exe
    Username: sshd_server
  - Connections:
    - {local_address: 0.0.0.0, local_port: 135}
    PID: 832
    PPID: 4
    Process Name: svchost.exe
    Username: SYSTEM
  - Connections:
    - {local_address: 0.0.0.0, local_port: 3389}
    PID: 4400
    PPID: 4
    Process Name: svchost.exe
    Process Type: rdp
    Username: SYSTEM
  - Connections:
    - {local_address: 0.0.0.0, local_port: 445}
    - {local_address: 0.0.0.0, local_port: 139}
    PID: 4
    PPID: 372
    Process Name: smss.exe
    Username: SYSTEM
  - Connections:
    - {local_address: 0.0.0.0, local_port: 80}
    - {local_address: 0.0.0.0, local_port: 443}
    PID: 3404
    PPID: 4
    Username: NetworkService
    Process Name: tomcat8.exe
    Process Type: webserver
    Properties: [rfi]
  System info: {Architecture: x64, OSDistribution: WINDOWS_SVR_2008, OSType: WINDOWS, OSVersion: W6_1_7601}
  User Info:
  - {Username: vagrant, Bruteforceable: true}
  - {Username: SYSTEM}
