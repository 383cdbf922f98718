"""The terms in which every game tells the log, and so the console, how a host stands."""

from enum import IntEnum

from ..protocols import Game

# Patch scores are counted in twentieths, so that they stay exact.
PATCH_UNIT = 20

# A column with a number for each host holds one base-36 digit a host.
DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"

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


def flagged_from(game: Game) -> Belief:
    """Return the belief from which a host counts as flagged. Where red takes agents' own hosts, it is their loss."""
    return Belief.PRIVILEGED if game.loses_agents else Belief.USER


_ACCESS = {Access.NONE: "no", Access.USER: "user", Access.PRIVILEGED: "root"}
_ACTIVITY = {Activity.NONE: "no alert", Activity.SCAN: "a scan", Activity.EXPLOIT: "an exploit"}
_BELIEF = {
    Belief.NO: "believes it clean",
    Belief.UNKNOWN: "is unsure whether red is on it",
    Belief.USER: "believes red has user access",
    Belief.PRIVILEGED: "believes red has root access",
}


def describe_sight(activity: int, belief: int, isolated: int) -> str:
    text = f"{_ACTIVITY[Activity(activity)]} in the last step, and {_BELIEF[Belief(belief)]}"
    return f"{text}; it is isolated" if isolated else text


def describe_access(access: Access) -> str:
    return f"red has {_ACCESS[access]} access"
