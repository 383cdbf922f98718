"""Prints LIME's results on the terminal, laid out like the tables in the thesis's section 5.5.2."""

from collections.abc import Sequence

from ...engine.analysis.explanation import Explanation, Influence
from ..text import PLAIN, STRONG
from .printing import print_lines, print_table

TOP_ACTIONS = 4


def _direction(influence: Influence) -> str:
    if influence.weight > 0:
        return "Towards"
    return "Away" if influence.weight < 0 else "Neither"


def _in_top(explanation: Explanation) -> str:
    """Say whether the teacher's recommendation is among the agent's likeliest actions, and if so in which place."""
    rank = explanation.recommendation_rank
    if rank is None:
        return ""
    return f"Yes/{rank}" if rank <= TOP_ACTIONS else "No"


def _middle_headings(teacher_features: int) -> list[str]:
    """Return the headings that depend on how many features carry the teacher's advice to the agent."""
    if teacher_features == 0:
        return ["Likeliest action", "Strongest feature"]
    if teacher_features == 1:
        return ["Teacher's weight", "Ranking", "Direction"]
    return [f"Feat{place}" for place in range(teacher_features)]


def _middle_cells(explanation: Explanation, teacher_features: int) -> list[str]:
    """Return one checkpoint's cells under `_middle_headings`."""
    if teacher_features == 0:
        strongest = explanation.features[0]
        return [explanation.action, strongest.feature if strongest.weight else "none"]
    features = explanation.teacher_features
    if not features:
        return [""] * len(_middle_headings(teacher_features))
    if teacher_features == 1:
        return [f"{features[0].weight:.2e}", str(features[0].rank), _direction(features[0])]
    return [f"{feature.weight:.1e} ({feature.rank})" for feature in features]


def print_checkpoints(explanations: Sequence[Explanation]) -> None:
    """Print a row for each checkpoint, which shows how far its choice in the critical state rests on the teacher."""
    title = "The critical state: red is privileged along its route and has just scanned the server."
    advice = explanations[0].recommendation
    print_lines([[(title, STRONG)], [(f"The teacher recommends {advice}." if advice else "", PLAIN)]])
    teacher_features = max(len(explanation.teacher_features) for explanation in explanations)
    rows = []
    for explanation in explanations:
        middle = _middle_cells(explanation, teacher_features)
        rows.append([str(explanation.episode), *middle, f"{explanation.features[0].weight:.2e}", _in_top(explanation)])
    print_table(["Episode", *_middle_headings(teacher_features), "Max weight", "Reco in top 4"], rows)


def print_features(explanation: Explanation, whose: str, top: int) -> None:
    """Print the `top` features of one explanation, and the teacher's features wherever they rank.

    `whose` names the run whose agent is explained.
    """
    if explanation.step is None:
        place = f"The critical state, after episode {explanation.episode}"
    else:
        place = f"Episode {explanation.episode}, step {explanation.step}"
    title = f"{place}: why {explanation.agent} would play {explanation.action}, at {explanation.probability:.1%}"
    print_lines([[], [(title, STRONG)], [(f"The agent is {whose}'s, from {explanation.policy}.", PLAIN)]])
    if explanation.note:
        print_lines([[(explanation.note, PLAIN)]])
    shown = [
        influence
        for influence in explanation.features
        if influence.weight and (influence.rank <= top or influence in explanation.teacher_features)
    ]
    columns = {
        "Ranking": [str(influence.rank) for influence in shown],
        "Feature": [influence.feature for influence in shown],
        "Value": ["" if influence.value is None else f"{influence.value:g}" for influence in shown],
        "Weight": [f"{influence.weight:+.2e}" for influence in shown],
        "Direction": [_direction(influence) for influence in shown],
    }
    if filled := {heading: cells for heading, cells in columns.items() if any(cells)}:
        print_table(list(filled), zip(*filled.values(), strict=True))
    if explanation.recommendation:
        place = f"the agent's choice number {explanation.recommendation_rank}"
        print_lines([[(f"The teacher recommends {explanation.recommendation}, {place}.", PLAIN)]])
