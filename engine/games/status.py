"""The terms in which every game tells the log, and so the console, how a host stands."""

from enum import IntEnum

# Patch scores are counted in twentieths, so that they stay exact.
PATCH_UNIT = 20

# What blue sees of a host. A game's `observations_from` is given these, in this order.
SIGHT_COLUMNS = ("activity", "belief", "isolated", "patch")
# Each is a whole number from 0 to 35, and is 0 where a game leaves it out. `decoys` and `blocks` are counts, `access`
# and `down` are the truth, and `absent` marks a slot that holds no host in this episode.
HOST_COLUMNS = (*SIGHT_COLUMNS, "decoys", "blocks", "access", "down", "absent")
# How the whole network stands: the phase of `Game.mission` in which the next step is played, and as JSON the subnets
# that each subnet blocks.
NETWORK_COLUMNS: dict[str, type] = {"phase": int, "firewall": str}


class Access(IntEnum):
    """The access that red truly has to a host."""

    NONE = 0
    USER = 1
    PRIVILEGED = 2


class Activity(IntEnum):
    """What blue saw on a host in the last step."""

    NONE = 0
    SCAN = 1
    EXPLOIT = 2


class Belief(IntEnum):
    """The access that blue believes red to have."""

    NO = 0
    UNKNOWN = 1
    USER = 2
    PRIVILEGED = 3
