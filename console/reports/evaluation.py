"""Prints an evaluation on the terminal."""

from collections.abc import Mapping, Sequence

from ...engine.experiments.evaluation import Cell, Evaluation
from ...engine.experiments.published import LEADERBOARD, LEADERBOARD_TERMS, Entry, Published, Ranking
from ...engine.protocols import Game
from ..text import inert, player_name
from .gap import describe_emulation
from .printing import print_table, terminal

# With fewer episodes a cell than this, the report warns that its intervals may be too narrow.
FEW_EPISODES = 100


def with_margin(mean: float, margin: float | None) -> str:
    return f"{mean:.2f}" if margin is None else f"{mean:.2f} ±{margin:.2f}"


def share(value: float | None) -> str:
    return "" if value is None else f"{value:.0%}"


def print_evaluation(agent: str, game: Game, report: Evaluation, official: bool, published: Ranking | None) -> None:
    """Print the scores, beside the leaderboard if the evaluation is the official one, and then recovery and costs."""
    if published:
        _print_ranking(agent, report, published.scores)
    else:
        _print_scores(agent, report, LEADERBOARD if official else ())
    terminal().print()
    _print_recovery_and_costs(report.cells)
    episodes = report.cells[0].n
    terminal().print(
        f"\nRaw return over {episodes:,} episodes a cell, with 95% intervals. Precision and recall are of "
        f"{' and '.join(game.recoveries)}; the other columns are an episode's cost by cause."
    )
    if report.gap is not None:
        terminal().print(describe_emulation(report.gap))
    seen = "the observation and blue's raw evidence" if report.reads_evidence else "only the observation"
    terminal().print(f"Besides its own moves, the agent sees {seen}.")
    if report.terms:
        terminal().print(_describe_terms(report.terms))
    if published:
        terminal().print(published.note)
    if episodes < FEW_EPISODES:
        terminal().print("So few episodes can miss the rare large losses, and the intervals are then too narrow.")


def _print_ranking(agent: str, report: Evaluation, published: Sequence[Published]) -> None:
    rows = [(each.total, (each.name, each.kind, f"{each.total:g}")) for each in published]
    rows.append(
        (report.total, (inert(player_name(agent)), "this evaluation", with_margin(report.total, report.margin)))
    )
    print_table(("agent", "kind", "total"), [row for _, row in sorted(rows, reverse=True)])


def _print_scores(agent: str, report: Evaluation, rivals: Sequence[Entry]) -> None:
    rows = []
    for place, cell in enumerate(report.cells):
        theirs = [f"{rival.cells[place]:.2f}" for rival in rivals]
        rows.append((cell.red, str(cell.steps), with_margin(cell.mean, cell.margin), *theirs))
    totals = [with_margin(rival.total, rival.margin) for rival in rivals]
    rows.append(("total", "", with_margin(report.total, report.margin), *totals))
    print_table(("red", "steps", inert(player_name(agent)), *(rival.name for rival in rivals)), rows)


def _print_recovery_and_costs(cells: Sequence[Cell]) -> None:
    causes = [cause for cause in cells[0].costs if any(cell.costs[cause] for cell in cells)]
    rows = []
    for cell in cells:
        costs = [f"{cell.costs[cause]:.2f}" for cause in causes]
        rows.append((cell.red, str(cell.steps), share(cell.precision), share(cell.recall), *costs))
    print_table(("red", "steps", "precision", "recall", *causes), rows)


def _describe_terms(terms: Mapping[str, bool]) -> str:
    """Say on which terms CAGE 3 was played, and how to play it on the leaderboard's."""
    messages, bug = "allowed" if terms["messages"] else "not allowed", "kept" if terms["retake_bug"] else "escaped"
    played = f"Messages were {messages}, and the Retake bug was {bug}."
    others = [
        f"--set game.{key}={str(value).lower()}" for key, value in LEADERBOARD_TERMS.items() if terms[key] != value
    ]
    if others:
        return f"{played} For the leaderboard's terms, use {' '.join(others)}."
    return f"{played} Those are the leaderboard's terms."
