"""The fixed facts of CAGE Challenge 4: its subnets, services, actions, odds and costs.

A host's number is 16 times its subnet plus its slot. A set of subnets, slots or services is a whole number with a bit
for each member.
"""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from ...protocols import NOTHING


def bits(members: Iterable[int]) -> int:
    """Return the set that holds these members."""
    return sum({1 << member for member in members})


class Subnet(IntEnum):
    """The subnets, numbered as the observation numbers them."""

    ADM = 0  # the admin network
    CON = 1  # the contractor's network, which nobody defends
    NET = 2  # the internet, which has no hosts that take part
    OFF = 3  # the office network
    OPA = 4  # operational zone A
    OPB = 5  # operational zone B
    PUB = 6  # the public access zone
    RZA = 7  # restricted zone A
    RZB = 8  # restricted zone B


ADM, CON, NET, OFF, OPA, OPB, PUB, RZA, RZB = range(len(Subnet))
HEADQUARTERS = (ADM, OFF, PUB)
SUBNETS = len(Subnet)
# Servers fill a subnet's first slots, and user hosts start at slot 6.
SLOTS, SERVER_SLOTS, USER_SLOTS = 16, 6, 10
FEWEST_SERVERS, FEWEST_USERS = 1, 3
HOSTS = SUBNETS * SLOTS

# A zone is a subnet that a blue agent defends. These are each agent's zones.
ZONES = ((RZA,), (OPA,), (RZB,), (OPB,), HEADQUARTERS)
BLUE_AGENTS, RED_AGENTS, MOST_ZONES = len(ZONES), len(ZONES) + 1, len(HEADQUARTERS)
# By subnet: the blue agent that defends it, and its place among that agent's zones.
DEFENDER = np.full(SUBNETS, NOTHING, np.int8)
ZONE = np.zeros(SUBNETS, np.int8)
for _agent, _zones in enumerate(ZONES):
    DEFENDER[list(_zones)] = _agent
    ZONE[list(_zones)] = range(len(_zones))
# By subnet: the red agent that owns it. Red 0 has the contractor's, and red 1 to 5 face blue 0 to 4.
RED_OWNER = DEFENDER + 1

# By subnet: those whose server 0 red finds when it gains root on this subnet's server 0.
REVEALS = np.zeros(SUBNETS, np.uint16)
for _one, _other in ((PUB, ADM), (PUB, OFF), (CON, PUB), (CON, RZA), (CON, RZB), (RZA, OPA), (RZB, OPB)):
    REVEALS[_one] |= 1 << _other
    REVEALS[_other] |= 1 << _one
# By subnet: the one whose router its own router hangs on.
UPSTREAM = np.array([PUB, NET, NET, PUB, RZA, RZB, NET, NET, NET], np.int8)
GREEN_ORDER = np.array([RZA, OPA, RZB, OPB, CON, PUB, ADM, OFF], np.int8)

PHASES = 3
# By phase and subnet: the subnets whose servers its users visit, which include itself.
PARTNERS = np.array([[1 << subnet for subnet in range(SUBNETS)]] * PHASES, np.uint16)
for _one, _other, _phases in (
    *((headquarters, other, [0, 1, 2]) for headquarters in HEADQUARTERS for other in (CON, RZA, RZB)),
    (RZA, CON, [0, 2]),
    (RZA, OPA, [0, 2]),
    (RZB, CON, [0, 1]),
    (RZB, OPB, [0, 1]),
    (RZA, RZB, [0]),
):
    PARTNERS[_phases, _one] |= 1 << _other
    PARTNERS[_phases, _other] |= 1 << _one

# By phase and zone: the subnets that the mission's policy says to block, with subnet 0 first. It enforces nothing.
POLICY = np.zeros((PHASES, SUBNETS, SUBNETS), np.int8)
for _zone, _advice in {
    ADM: "100011000 100011000 100011000",
    OFF: "000111000 000111000 000111000",
    PUB: "000011100 000011100 000011100",
    RZA: "000001010 011011011 000001011",
    OPA: "111111101 111111111 111111101",
    RZB: "000010001 000010011 011011011",
    OPB: "111111110 111111110 111111111",
}.items():
    POLICY[:, _zone] = [list(map(int, phase)) for phase in _advice.split()]


class Service(IntEnum):
    """The real services, and then the decoys."""

    SSH = 0
    OT = 1
    WEB = 2
    SQL = 3
    MAIL = 4
    APACHE = 5
    TOMCAT = 6
    HARAKA = 7
    VSFTPD = 8


SSH, OT, WEB, SQL, MAIL, APACHE, TOMCAT, HARAKA, VSFTPD = (1 << service for service in Service)
SERVICES = len(Service)
EXTRAS, DECOYS = WEB | SQL | MAIL, APACHE | TOMCAT | HARAKA | VSFTPD
PORTS = (22, 1, 80, 3390, 25, 80, 443, 25, 80)
# The services that listen on each port. vsftpd needs port 21 to be free, and then opens port 80.
ON_PORT_25, ON_PORT_80, ON_PORT_443 = MAIL | HARAKA, WEB | APACHE | VSFTPD, TOMCAT
FULL_RELIABILITY, DEGRADATION = 100, 20
CMD_FILE, ESCALATE_FILE = 1, 2


class Verb(IntEnum):
    """What blue can do."""

    SLEEP = 0
    MONITOR = 1
    ANALYSE = 2
    REMOVE = 3
    RESTORE = 4
    DECOY = 5
    ALLOW = 6
    BLOCK = 7


VERB_STEPS = np.array([1, 1, 2, 3, 5, 2, 1, 1], np.uint8)
HOST_VERBS, FIREWALL_VERBS = (Verb.ANALYSE, Verb.REMOVE, Verb.RESTORE, Verb.DECOY), (Verb.ALLOW, Verb.BLOCK)
# For an action on a host, `target` is the host. For one on the firewall it is the zone, and `source` the other subnet.
ORDER = np.dtype([("verb", "u1"), ("target", "u1"), ("source", "u1")])


def _orders(zones: tuple[int, ...]) -> list[tuple[int, int, int]]:
    """Return what each of an agent's action indices stands for, in the original's order."""
    hosts = [SLOTS * zone + slot for zone in zones for slot in range(SLOTS)]
    links = [(zone, other) for zone in zones for other in range(SUBNETS) if other != zone]
    return [
        *((Verb.ANALYSE, host, 0) for host in hosts),
        (Verb.MONITOR, 0, 0),
        *((verb, host, 0) for verb in (Verb.REMOVE, Verb.RESTORE) for host in hosts),
        (Verb.SLEEP, 0, 0),
        *((verb, *link) for verb in FIREWALL_VERBS for link in links),
        *((Verb.DECOY, host, 0) for host in hosts),
    ]


# By agent: how many actions it has, and what each index stands for. The short lists are padded with Sleep.
ACTION_COUNTS = tuple(len(_orders(zones)) for zones in ZONES)
ORDERS = np.zeros((BLUE_AGENTS, max(ACTION_COUNTS)), ORDER)
for _agent, _zones in enumerate(ZONES):
    ORDERS[_agent, : ACTION_COUNTS[_agent]] = _orders(_zones)

# An observation is the phase, a block of bits for each zone, and the other agents' messages. These are offsets in a
# zone's block, which starts with the zone's subnet as one bit out of nine.
BLOCKS_AT, POLICY_AT, PROCESS_ALERTS_AT, CONNECTION_ALERTS_AT, ZONE_BITS = 9, 18, 27, 43, 59
MESSAGE_BITS = 8
OBSERVATION_SIZES = tuple(1 + ZONE_BITS * len(zones) + MESSAGE_BITS * (BLUE_AGENTS - 1) for zones in ZONES)
OBSERVATION_SIZE = max(OBSERVATION_SIZES)


class Status(IntEnum):
    """What a blue agent is told of its job after a step."""

    UNKNOWN = 0  # Sleep reports nothing
    IN_PROGRESS = 1
    SUCCEEDED = 2
    FAILED = 3  # a Block or an Allow that changed nothing


class Event(IntEnum):
    """What blue's monitoring can record. Each comment says what the record's `other` and `detail` hold."""

    # These raise a connection alert on the host.
    SCAN = 0  # the source, and the services that it touched
    SSH_LOGINS = 1  # the source of ten connections to port 22
    SSH_TRAFFIC = 2  # the source and the target of an ssh exploit that started or ended here
    DECOY_CONNECTION = 3  # the source, and the decoy's port
    HIGH_PORT_CONNECTION = 4  # a green user's host
    REFUSED_CONNECTION = 5  # a green user's host, which the firewall stopped
    # These raise a process alert.
    NEW_PROCESS = 6  # nothing, and the pid of a detected exploit
    HIGH_PORT_PROCESS = 7  # nothing: a green user was at work
    # These raise no alert.
    ROUTED_SSH = 8  # as SSH_TRAFFIC, but seen by the router of the host's subnet
    FILES = 9  # nothing, and the files that Analyse found
    DECOY_LAID = 10  # the decoy's service, and its pid


class Field(IntEnum):
    """What the evidence counts on each of an agent's hosts. The three `_MADE` count the records that name the host as
    their source, and are at most 1."""

    SCANS = 0
    SSH_LOGINS = 1
    DECOY_CONNECTIONS = 2
    HIGH_PORT_CONNECTIONS = 3
    REFUSED_CONNECTIONS = 4
    NEW_PROCESSES = 5
    HIGH_PORT_PROCESSES = 6
    SCANS_MADE = 7
    SSH_LOGINS_MADE = 8
    DECOY_CONNECTIONS_MADE = 9
    CMD_FILES = 10
    ESCALATE_FILES = 11
    LISTED = 12  # at the start of an episode, blue is given a list of its hosts


class Move(IntEnum):
    """What red can do."""

    SWEEP = 0
    LOUD_SCAN = 1
    QUIET_SCAN = 2
    PROBE = 3
    EXPLOIT = 4
    ESCALATE = 5
    IMPACT = 6
    DEGRADE = 7


ATTACKERS = ("finite_state", "sleep")
MOVE_STEPS = np.array([1, 1, 3, 2, 4, 2, 2, 2], np.uint8)
# An attacker from outside has Sleep, a sweep of each subnet, and then each other move on each host. By move, this is
# its first action, to which the target is added.
FIRST_RED_ACTION = np.array([1, *range(1 + SUBNETS, 1 + SUBNETS + (len(Move) - 1) * HOSTS, HOSTS)])
# What such an attacker is shown of each host. The ports are in the order of the exploits that they suggest.
RED_FEATURES = (
    "known", "own", "swept", "scanned", "session", "root", "last_target",
    "port_25", "port_3390", "port_443", "port_80",
    "label_d", "label_s", "label_u", "label_r", "label_f",
)  # fmt: skip


class Outcome(IntEnum):
    """What came of a red agent's job in a step."""

    NOT_DUE = 0
    DROPPED = 1
    FAILED = 2
    SUCCEEDED = 3


class Exploit(IntEnum):
    """Red's exploits, best first."""

    MAIL = 0
    SQL = 1
    HTTPS = 2
    HTTP = 3
    SSH = 4


# What red believes of a host. SWEPT is added to one of the next four once the host's subnet has been swept.
UNKNOWN, SWEPT, KNOWN, SCANNED, USER_ACCESS, ROOT_ACCESS, FINISHED = 0, 1, 2, 4, 6, 8, 10
# By label: four equally likely moves.
MOVE_ODDS = np.zeros((FINISHED, 4), np.uint8)
MOVE_ODDS[KNOWN] = Move.SWEEP, Move.SWEEP, Move.LOUD_SCAN, Move.QUIET_SCAN
MOVE_ODDS[KNOWN | SWEPT] = Move.LOUD_SCAN, Move.LOUD_SCAN, Move.QUIET_SCAN, Move.QUIET_SCAN
MOVE_ODDS[SCANNED] = Move.SWEEP, Move.PROBE, Move.EXPLOIT, Move.EXPLOIT
MOVE_ODDS[SCANNED | SWEPT] = Move.PROBE, Move.EXPLOIT, Move.EXPLOIT, Move.EXPLOIT
MOVE_ODDS[USER_ACCESS] = Move.SWEEP, Move.SWEEP, Move.ESCALATE, Move.ESCALATE
MOVE_ODDS[USER_ACCESS | SWEPT] = Move.ESCALATE
MOVE_ODDS[ROOT_ACCESS] = Move.SWEEP, Move.SWEEP, Move.IMPACT, Move.DEGRADE
MOVE_ODDS[ROOT_ACCESS | SWEPT] = Move.IMPACT, Move.IMPACT, Move.DEGRADE, Move.DEGRADE

LOUD_DETECTION, QUIET_DETECTION, EXPLOIT_DETECTION = 0.75, 0.25, 0.95
# The chance of a green user's false alarm, and that of a phish.
GREEN_MISHAP = 0.01


class Cause(IntEnum):
    """Why blue loses reward."""

    WORK = 0
    ACCESS = 1
    IMPACT = 2
    RESTORE = 3


# By phase, subnet and cause.
COSTS = np.ones((PHASES, SUBNETS, len(Cause)), np.uint8)
COSTS[:, HEADQUARTERS, : Cause.RESTORE] = 1, 1, 3
COSTS[:, CON, : Cause.RESTORE] = (0, 5, 5), (0, 0, 0), (0, 0, 0)
COSTS[:, RZA, : Cause.RESTORE] = (1, 3, 1), (2, 1, 3), (1, 3, 3)
COSTS[:, OPA, : Cause.RESTORE] = (1, 1, 1), (10, 0, 10), (1, 1, 1)
COSTS[:, RZB, : Cause.RESTORE] = (1, 3, 1), (1, 1, 1), (2, 1, 3)
COSTS[:, OPB, : Cause.RESTORE] = (1, 1, 1), (1, 1, 1), (10, 0, 10)

# The original's game of 500 steps ends after 499, and its score leaves out the last of those.
SCORED_STEPS, UNSCORED_STEPS = 498, 2
# The state has room for all that an episode of this length can pile up.
MAX_STEPS = 1000


def phase_starts(steps: int) -> tuple[int, int]:
    """Return the steps, counting from 0, at which phases 1 and 2 start in an episode that scores so many steps."""
    third, spare = divmod(steps + UNSCORED_STEPS, PHASES)
    return third + (spare > 0), 2 * third + spare


class Draw(IntEnum):
    """The draws that a recording can force. Those before RED_HOST are a green user's."""

    ACTIVITY = 0  # 0 is sleep, 1 work and 2 access
    SERVICE = 1
    WORK_ROLL = 2
    SERVER = 3
    FALSE_ALARM = 4
    PHISH = 5
    RED_HOST = 6
    RED_ACTION = 7
    RED_SUBNET = 8
    RED_SESSION = 9
    DECOY = 10
    PID = 11
    SENDER = 12  # the number of hosts times the red agent, plus the host
    SCAN_SEEN = 13
    EXPLOIT = 14
    SSH_SOURCE = 15
    SQL_SEEN = 16
    ESCALATED = 17
    PROMOTED = 18
    START = 19
    KNOWN_SUBNET = 20
