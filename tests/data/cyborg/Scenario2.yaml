Agents:
  Red:
    starting_sessions:
    - {hostname: User0, name: RedPhish, type: RedAbstractSession, username: SYSTEM}
Hosts:
  Defender: {image: Velociraptor_Server}
  Enterprise0:
    image: Gateway
    info:
      Enterprise0: {Interfaces: All}
    ConfidentialityValue: Medium
    AvailabilityValue: Medium
  Enterprise1:
    image: Internal
    info:
      Enterprise1: {Interfaces: All}
    ConfidentialityValue: Medium
    AvailabilityValue: Medium
  Enterprise2:
    image: Internal
    info:
      Enterprise2: {Interfaces: All}
      Op_Server0: {Interfaces: IP Address}
    ConfidentialityValue: Medium
    AvailabilityValue: Medium
  Op_Host0:
    image: Gateway
    info:
      Op_Host0: {Interfaces: All}
  Op_Host1:
    image: Gateway
    info:
      Op_Host1: {Interfaces: All}
  Op_Host2:
    image: Gateway
    info:
      Op_Host2: {Interfaces: All}
  Op_Server0:
    image: OP_Server
    info:
      Op_Server0:
        Interfaces: All
        Services: [OTService]
    ConfidentialityValue: Medium
    AvailabilityValue: High
  User0:
    image: windows_user_host1
    info:
      User0: {Interfaces: All}
    ConfidentialityValue: None
    AvailabilityValue: None
  User1:
    image: windows_user_host1
    info:
      Enterprise1: {Interfaces: IP Address}
      User1: {Interfaces: All}
    AvailabilityValue: None
  User2:
    image: windows_user_host2
    info:
      Enterprise1: {Interfaces: IP Address}
      User2: {Interfaces: All}
    AvailabilityValue: None
  User3:
    image: linux_user_host1
    info:
      Enterprise0: {Interfaces: IP Address}
      User3: {Interfaces: All}
    AvailabilityValue: None
  User4:
    image: linux_user_host2
    info:
      Enterprise0: {Interfaces: IP Address}
      User4: {Interfaces: All}
    AvailabilityValue: None
Subnets:
  Enterprise:
    Hosts: [Enterprise0, Enterprise1, Enterprise2, Defender]
    NACLs:
      all: {in: all, out: all}
    Size: 3
  Operational:
    Hosts: [Op_Server0, Op_Host0, Op_Host1, Op_Host2]
    NACLs:
      User: {in: None, out: all}
      all: {in: all, out: all}
    Size: 4
  User:
    Hosts: [User0, User1, User2, User3, User4]
    NACLs:
      all: {in: all, out: all}
    Size: 5
