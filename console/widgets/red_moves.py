"""Puts into words what several attackers did in a step. All of it is the truth, which blue cannot know."""

from collections.abc import Callable
from typing import NamedTuple

from ...engine.protocols import Game
from ...engine.store.records import Outcome
from ..text import DANGER, FAINT, PLAIN, Line, first_that_fits, width_of
from .signs import Sign

WORKED = Sign("✓", "worked", DANGER, "red's move worked (truth)")
FAILED = Sign("✗", "failed", FAINT, "red's move failed (truth)")
UNDER_WAY = Sign("…", "under way", FAINT, "red's move needs more steps (truth)")
# These come first, in this order. An Impact costs even if it fails, but a seizure that fails is nothing.
GRAVEST = ("impact", "degrade", "escalate", "trojan", "seize", "exploit", "phish", "flood")


class Deed(NamedTuple):
    """One attacker's move, a phish or the trojan."""

    sign: Sign
    move: str
    target: str


def deeds(outcome: Outcome, wanted: Callable[[str], bool], under_way: bool = False) -> list[Deed]:
    """Return a step's moves on the hosts and subnets that are `wanted`, with the gravest first."""
    signs = {"succeeded": WORKED, "in_progress": UNDER_WAY}
    found = [Deed(signs.get(move.outcome, FAILED), move.words, move.target) for move in outcome.red_moves]
    found += [Deed(WORKED, "phish", host) for host in outcome.phished]
    if outcome.trojan:
        found.append(Deed(WORKED, "trojan", outcome.trojan))

    def rank(deed: Deed) -> tuple[bool, int, bool]:
        is_grave = deed.move in GRAVEST and (deed.move, deed.sign) != ("seize", FAILED)
        gravity = GRAVEST.index(deed.move) if is_grave else len(GRAVEST)
        return deed.sign is UNDER_WAY, gravity, deed.sign is FAILED

    return sorted(
        (deed for deed in found if wanted(deed.target) and (under_way or deed.sign is not UNDER_WAY)), key=rank
    )


def deeds_line(listed: list[Deed], width: int, *namings: Callable[[str], str]) -> Line:
    """List as many deeds as fit, and count the rest. Each naming gives the targets shorter names than the last."""
    for count in range(len(listed), 0, -1):
        for name in namings:
            line: Line = []
            for sign, move, target in listed[:count]:
                line += [("  " if line else "", PLAIN), (f"{sign.glyph} {move} {name(target)}".rstrip(), sign.style)]
            if count < len(listed):
                line.append((f" +{len(listed) - count}", FAINT))
            if width_of(line) <= width:
                return line
    return [(first_that_fits(width, f"{sign.glyph} {move}"), sign.style) for sign, move, _ in listed[:1]]


def within_subnet(game: Game, name: str) -> str:
    """Return a host's name without that of its subnet, or nothing for the name of a subnet."""
    if name in game.topology.subnets:
        return ""
    return name.removeprefix(game.subnet_of.get(name, "")).lstrip("-_ ") or name
