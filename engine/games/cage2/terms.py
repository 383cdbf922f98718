"""CAGE 2's own vocabulary and fixed numbers."""

from enum import IntEnum
from typing import NamedTuple

from ..status import Activity


class Verb(IntEnum):
    """The kinds of action that blue can take."""

    SLEEP = 0
    ANALYSE = 1
    REMOVE = 2
    RESTORE = 3
    DECOY = 4
    PATCH = 5
    ISOLATE = 6
    UNISOLATE = 7
    BLOCK = 8
    UNBLOCK = 9


class Move(IntEnum):
    """The kinds of action that red can take."""

    SLEEP = 0
    SWEEP = 1
    SCAN = 2
    EXPLOIT = 3
    ESCALATE = 4
    IMPACT = 5


class Attacker(IntEnum):
    """The strategies that red can follow. `MIXED` and `SWITCH` are made of B-line and Meander.

    With `GIVEN` the kernel chooses nothing, and plays the moves that it is handed.
    """

    SLEEP = 0
    B_LINE = 1
    MEANDER = 2
    MIXED = 3
    SWITCH = 4
    OPPORTUNIST = 5
    GIVEN = 6


class Trace(IntEnum):
    """The kind of records that red's move left on its target, for blue's monitoring to read."""

    NONE = 0
    SCAN = 1
    CONNECTION = 2
    SHELL = 3
    DECOY_HIT = 4
    FAILED_LOGINS = 5
    LOGIN = 6


class Session(IntEnum):
    """What the evidence shows of red's hold on a host. Each is one bit, and a host can have several."""

    REMOVABLE = 1  # a user's shell that the monitoring saw, which Remove kills
    HIDDEN = 2  # a login, or a user's shell that the monitoring missed
    ROOT = 4
    LINGERED = 8  # a session has outlasted one of blue's moves, so red may have escalated unseen
    POSSIBLE = 16  # the host's only listener took a lone connection, which may be a scan or a missed shell


# The bits of `Session` which show that red is on a host.
SHELLS = Session.REMOVABLE | Session.HIDDEN | Session.ROOT


class Cause(IntEnum):
    """The reasons for which blue loses reward."""

    PRIVILEGED = 0
    OUTAGE = 1
    RESTORE = 2
    PATCH = 3
    ISOLATION = 4
    BLOCK = 5


class Exploit(NamedTuple):
    """One of red's exploits. It works on a listener of this kind on this port."""

    name: str
    port: int
    kind: str


# These are in red's order of preference, and an exploit's index is called its rank. Each has a port of its own, so a
# set of these ports can be written as a mask with one bit for each rank.
EXPLOITS = (
    Exploit("FTPDirectoryTraversal", 21, "ftp"),
    Exploit("HarakaRCE", 25, "smtp"),
    Exploit("SQLInjection", 3390, "sql"),
    Exploit("HTTPSRFI", 443, "web"),
    Exploit("HTTPRFI", 80, "web"),
    Exploit("EternalBlue", 139, "smb"),
    Exploit("BlueKeep", 3389, "rdp"),
    Exploit("SSHBruteForce", 22, "ssh"),
)
RANK_OF_PORT = {exploit.port: rank for rank, exploit in enumerate(EXPLOITS)}


class Decoy(NamedTuple):
    """A fake service. It needs one port to be free, and opens one. With `os` None it runs on any system."""

    name: str
    os: str | None
    must_be_free: int
    opens: int
    service: str


DECOYS = (
    Decoy("DecoyApache", None, 80, 80, "apache2"),
    Decoy("DecoyFemitter", "windows", 21, 21, "femitter"),
    Decoy("DecoyHarakaSMPT", "linux", 25, 25, "haraka"),
    Decoy("DecoySmss", "windows", 139, 139, "smss"),
    Decoy("DecoySSHD", None, 22, 22, "sshd"),
    Decoy("DecoySvchost", "windows", 3389, 3389, "svchost"),
    Decoy("DecoyTomcat", None, 443, 443, "tomcat"),
    Decoy("DecoyVsftpd", "linux", 21, 80, "vsftpd"),
)

# Blue's raw evidence on a host is one step's records, counted. The first fields count the connections to each exploit's
# port, by rank. Of all those connections, `no_remote_port` counts the ones that were logged without a remote port.
EVIDENCE_FIELDS = (
    *(f"port_{exploit.port}" for exploit in EXPLOITS),
    *("other_ports", "no_remote_port", "out_to_4444", "new_process", "cmd_file", "escalate_file"),
)
OTHER_PORTS, NO_REMOTE_PORT, OUT_TO_4444, NEW_PROCESS, CMD_FOUND, ESCALATE_FOUND = range(
    len(EXPLOITS), len(EVIDENCE_FIELDS)
)
# What an attacker from outside the kernel knows of each host. The manual's page on attackers describes each.
RED_FEATURES = (
    *("known", "swept", "scanned", "session", "root", "ever_session", "ever_root", "impacted", "failed", "last_target"),
    *EVIDENCE_FIELDS[: len(EXPLOITS)],
)
# A count stops here, since it is one byte.
MOST_RECORDS = 255
SHELL_PORT = 4444

# As the value of `forced_green`, this makes green do nothing.
NO_SCAN = -2

# The files that red leaves, as bits.
CMD_FILE = 1
ESCALATE_FILE = 2

# How many connections an SSH brute force makes, not counting a successful login.
LOGIN_ATTEMPTS = 10

# Costs are counted in tenths, so that they stay exact.
COST_UNIT = 10

# Blue's monitoring tells counts of records, and of ports, apart only up to this.
MANY = 3


def classify_records(records: int, ports: int, shell: bool, new_decoy: bool) -> Activity:
    """Classify one step's records on a host as a scan, an exploit or nothing, as CybORG does."""
    if records == 0:
        return Activity.NONE
    if records >= MANY and ports >= MANY:
        return Activity.SCAN
    if shell or (records >= MANY and ports == 1):
        return Activity.EXPLOIT
    return Activity.NONE if new_decoy else Activity.SCAN
