"""The scores that others have published for CAGE 3 and CAGE 4, and which of them an evaluation can be set beside."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..games.cage3 import Cage3
from ..games.cage4 import Cage4
from ..protocols import Game


class Published(NamedTuple):
    """A score that a paper or a leaderboard gives, and the kind of agent that made it."""

    name: str
    total: float
    kind: str


class Ranking(NamedTuple):
    scores: tuple[Published, ...]
    note: str  # says where they come from


CAGE4 = Ranking(
    (
        Published("UC, the winner", -113, "scripted"),
        Published("lancer", -118, "scripted"),
        Published("H-MARL Expert", -129.5, "a rule over two PPO policies"),
        Published("punch", -142.7, "scripted"),
        Published("Cybermonic KEEP", -193.7, "a graph network with PPO"),
    ),
    "The other scores are second-hand, from a public reproduction of Table 3 of Kiely et al. (AI Magazine, 2025), and "
    "arXiv 2410.17351 for H-MARL.",
)

# An entry could bring its own wrapper. The best two send messages through theirs, and appear to escape the Retake bug.
LEADERBOARD_TERMS = {"messages": True, "retake_bug": False}
CAGE3_OTHER_TERMS = Ranking(
    (Published("ja^3", -3055.4, "scripted"), Published("L1NNA, unverified", -4945, "PPO")),
    "The other scores are from the challenge's leaderboard, whose entries chose their own wrappers. The best two are "
    "left out, since they send messages and escape the Retake bug.",
)
CAGE3 = Ranking(
    (
        Published("Hicks et al.", -1487.9, "7 learners and 11 scripted"),
        Published("Mindrake, the winner", -1577.7, "scripted"),
        *CAGE3_OTHER_TERMS.scores,
    ),
    "The other scores are from the challenge's leaderboard, and arXiv 2312.04940 for Hicks et al.",
)


def published_scores(game: Game, cells: Sequence[tuple[str, int]]) -> Ranking | None:
    if tuple(cells) != game.evaluation_cells:
        return None
    if isinstance(game, Cage3):
        return CAGE3 if game.terms == LEADERBOARD_TERMS else CAGE3_OTHER_TERMS
    return CAGE4 if isinstance(game, Cage4) else None


def describe_terms(terms: Mapping[str, bool]) -> str:
    """Say on which terms CAGE 3 was played, and how to play it on the leaderboard's."""
    messages, bug = "allowed" if terms["messages"] else "not allowed", "kept" if terms["retake_bug"] else "escaped"
    played = f"Messages were {messages}, and the Retake bug was {bug}."
    others = [
        f"--set game.{key}={str(value).lower()}" for key, value in LEADERBOARD_TERMS.items() if terms[key] != value
    ]
    if others:
        return f"{played} For the leaderboard's terms, use {' '.join(others)}."
    return f"{played} Those are the leaderboard's terms."
