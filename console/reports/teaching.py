"""What teaching a fix did, as lines for the console and for `watchfloor teach`."""

from itertools import pairwise

from ...engine.experiments.teaching.messages import SIZES, Preference, Report, Score
from ..text import (
    AGENT,
    DANGER,
    FAINT,
    GOOD,
    OPERATOR,
    PLAIN,
    STRONG,
    WARNING,
    Line,
    bar,
    percent,
    player_name,
    plural,
)
from ..widgets.panel import paragraph
from ..widgets.rows import cell

TAUGHT = "*"
# An action that is less likely than this, both before and after the fix, is not listed.
LEAST_LISTED = 0.005
LONGEST_BAR = 30
LABEL_WIDTH = 12


def describe_fix(report: Report) -> str:
    episode, step = report.position
    return f"{report.action} at episode {episode}, step {step} of {report.run}"


def note_for(report: Report) -> str:
    """Return the note that a kept agent starts with."""
    score = report.score
    return (
        f"{player_name(report.learner)}, taught to play {describe_fix(report)}. "
        f"Its raw return against {score.red} went from {score.before.mean:.2f} to {score.after.mean:.2f} "
        f"({_difference(score)})."
    )


def _difference(score: Score) -> str:
    return f"{score.difference.mean:+.2f} ± {score.difference.margin:.2f}"


def policy_lines(report: Report, width: int, height: int) -> list[Line]:
    """List the taught action and the agent's favourites, with a bar before the fix and one after."""
    by_value = report.measure == "value"
    taught, *others = report.policy
    rows = [taught, *(row for row in others if by_value or max(row.before, row.after) >= LEAST_LISTED)][: height - 1]
    figures = [figure for row in rows for figure in (row.before, row.after)]
    low, high = (min(figures), max(figures)) if by_value else (0.0, 1.0)
    figure_width = max(len(f"{figure:.2f}") for figure in figures) if by_value else 4
    name_width = max(6, min(max(len(row.action) for row in rows), width - 2 * figure_width - 14))
    bar_width = max(0, min(LONGEST_BAR, (width - name_width - 2) // 2 - figure_width - 2))

    def shown(figure: float) -> tuple[str, str]:
        text = f"{figure:{figure_width}.2f}" if by_value else percent(figure)
        return f" {text} ", bar((figure - low) / (high - low or 1), bar_width)

    def line(row: Preference) -> Line:
        (before, before_bar), (after, after_bar) = shown(row.before), shown(row.after)
        mark, style = (TAUGHT, OPERATOR + STRONG) if row is taught else (" ", PLAIN)
        name = f"{mark} {cell(row.action, name_width)}"
        return [(name, style), (before, PLAIN), (before_bar, FAINT), (after, PLAIN), (after_bar, AGENT)]

    heading = " " * (name_width + 3) + "before".ljust(figure_width + 2 + bar_width) + "after"
    return [[(heading, FAINT)], *map(line, rows)]


def score_lines(report: Report, width: int) -> list[Line]:
    """Give the scores and their difference, and then say in sentences what they come to."""
    score = report.score
    low = score.difference.mean - score.difference.margin
    high = score.difference.mean + score.difference.margin
    if not score.better and not score.worse:
        verdict, style = "The fix changed no episode's return.", WARNING
    elif low > 0:
        verdict, style = "The fix helps.", GOOD
    elif high < 0:
        verdict, style = "The fix hurts.", DANGER
    else:
        verdict, style = "The difference is within chance.", WARNING
    figures = {
        "before": f"{score.before.mean:8.2f} ± {score.before.margin:.2f}",
        "after": f"{score.after.mean:8.2f} ± {score.after.margin:.2f}",
        "difference": f"{score.difference.mean:+8.2f} ± {score.difference.margin:.2f}",
    }
    column = max(map(len, figures.values())) + 3
    lines: list[Line] = [
        [(label.ljust(LABEL_WIDTH), FAINT), (text.ljust(column), style + STRONG if label == "difference" else PLAIN)]
        for label, text in figures.items()
    ]
    if (room := min(width - LABEL_WIDTH - column, 61)) >= 21 and (low or high):
        scale, interval = _number_line(low, score.difference.mean, high, room)
        lines[1].append((scale, FAINT))
        lines[2].append((interval, style))
    same = score.episodes - score.better - score.worse
    counts = f"It gained in {plural(score.better, 'episode')}, lost in {score.worse:,} and left {same:,} as they were."
    elsewhere = f"In other states, it changed {report.changed_elsewhere:.1%} of the agent's picks."
    lines += [[], [(verdict, style + STRONG)], *paragraph(f"{counts} {elsewhere}", width)]
    if not report.learned:
        lines += paragraph("The fit did not take: the agent still plays another action in this state.", width, DANGER)
    for warning in report.warnings:
        lines += paragraph(warning, width, WARNING)
    return lines


def spread_lines(score: Score, width: int) -> list[Line]:
    """Count the episodes by how much they gained or lost, since a few large changes can make the whole mean."""
    ranges = [f"under {SIZES[0]}", *(f"{low} to {high}" for low, high in pairwise(SIZES)), f"{SIZES[-1]} or more"]
    rows = [(f"gained {size}", count, GOOD) for size, count in zip(ranges, score.gained, strict=True)][::-1]
    rows.append(("the same", score.episodes - score.better - score.worse, FAINT))
    rows += [(f"lost {size}", count, DANGER) for size, count in zip(ranges, score.lost, strict=True)]
    length = max(1, min(60, width - 32))
    lines: list[Line] = [[("Episodes, by the change in their return", FAINT)]]
    for label, count, style in rows:
        if count:
            lines.append(
                [(f"{label:20}{count:7,} ", PLAIN), (bar(max(count / score.episodes, 1 / 8 / length), length), style)]
            )
    return lines


def _number_line(low: float, mean: float, high: float, width: int) -> tuple[str, str]:
    """Draw an interval on a line that has zero in its middle. Return the line's labels, and the line."""
    middle = (width - 1) // 2
    start, centre, end = (middle + round(middle * value / max(-low, high)) for value in (low, mean, high))
    cells = [" "] * (2 * middle + 1)
    cells[start : end + 1] = "─" * (end + 1 - start)
    cells[start] = "├"
    cells[end] = "┤"
    cells[middle] = "┼" if start <= middle <= end else "│"
    cells[centre] = "●"
    return "worse".ljust(middle) + "0" + "better".rjust(middle), "".join(cells)


def describe_episodes(score: Score) -> str:
    kind = "simulated" if score.of_emulated_run else "fresh"
    return f"the same {score.episodes:,} {kind} episodes against {score.red}"
