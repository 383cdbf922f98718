"""Short codes for a game's families of actions: two letters for the agent's grid, and one for the post-mortem."""

from collections.abc import Iterable, Mapping
from string import ascii_lowercase, digits

# The CAGE challenges share these. Any other family gets a code from the letters of its name.
CODES = {
    "Analyse": "An",
    "Remove": "Rm",
    "Restore": "Rs",
    "Decoy": "De",
    "Patch": "Pa",
    "Isolate": "Is",
    "Unisolate": "Un",
    "Block": "Bl",
    "Unblock": "Ub",
}
PURPOSES = {
    "Analyse": "looks for an intruder's files",
    "Remove": "ends a user's shell, if it was seen",
    "Restore": "reimages the host, at a cost",
    "Decoy": "starts a service that traps red",
    "Patch": "makes attacks on it likelier to fail",
    "Isolate": "cuts the host off, at a cost each step",
    "Unisolate": "connects it again",
    "Block": "stops one host from reaching it",
    "Unblock": "lifts a block",
}
SWARM_PURPOSES = {
    "Retake": "takes a drone back from red, but uses much bandwidth",
    "Remove": "ends the shells on this drone",
    "Block": "refuses a drone's traffic",
    "Allow": "lifts a block",
}
NO_MOVE = "·"
# The two that cut red off have capitals.
LETTERS = {
    "Sleep": NO_MOVE,
    "Monitor": NO_MOVE,
    "Analyse": "a",
    "Decoy": "d",
    "Remove": "r",
    "Patch": "p",
    "Unisolate": "u",
    "Unblock": "u",
    "Allow": "u",
    "Isolate": "I",
    "Block": "b",
    "Restore": "R",
    "Retake": "R",
}


def grid_codes(families: Iterable[str]) -> dict[str, str]:
    """Return a different two-letter code for each family."""
    return _assign(families, CODES, keep=1)


def move_letters(families: Iterable[str]) -> dict[str, str]:
    """Return a letter for each family."""
    return _assign(families, LETTERS, keep=0)


def _assign(families: Iterable[str], usual: Mapping[str, str], keep: int) -> dict[str, str]:
    """Give each family its usual code, or else `keep` letters of its name and the first later letter that is free."""
    codes = {family: usual.get(family, "") for family in families}
    for family in codes:
        if not codes[family]:
            letters = family[keep:].lower() + ascii_lowercase + digits
            candidates = (family[:keep] + letter for letter in letters if letter.isalnum())
            codes[family] = next((code for code in candidates if code not in codes.values()), "?")
    return codes
