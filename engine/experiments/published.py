"""The scores that others have published for each challenge, and which of them an evaluation can be set beside."""

from collections.abc import Sequence
from typing import NamedTuple

from ..games.cage2 import Cage2, load_scenario
from ..games.cage3 import Cage3
from ..games.cage4 import Cage4
from ..protocols import Game


class Entry(NamedTuple):
    """One team's scores on CAGE 2's leaderboard."""

    name: str
    total: float
    margin: float
    cells: tuple[float, ...]  # in the order of Cage2.evaluation_cells


# The top of CAGE 2's leaderboard (github.com/cage-challenge/cage-challenge-2), at 1,000 episodes a cell.
LEADERBOARD = (
    Entry("CardiffUni", -54.57, 0.43, (-3.47, -6.41, -13.76, -5.64, -8.69, -16.60, 0, 0, 0)),
    Entry("Keeping it RL", -56.90, 0.59, (-3.48, -5.85, -11.39, -6.47, -10.33, -19.38, 0, 0, 0)),
    Entry("Mindrake", -57.05, 0.56, (-3.53, -6.20, -12.78, -6.76, -10.13, -17.65, 0, 0, 0)),
)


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


def is_official(game: Game, cells: Sequence[tuple[str, int]]) -> bool:
    """Return whether an evaluation can be set beside CAGE 2's leaderboard."""
    if not isinstance(game, Cage2) or tuple(cells) != Cage2.evaluation_cells:
        return False
    return (game.rules, game.has_green, game.scenario) == ("official", False, load_scenario())
