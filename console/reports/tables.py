"""An experiment's figures as rows of text, and as CSV and Markdown files."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from ...engine.experiments import statistics
from ...engine.experiments.statistics import Estimate
from ...engine.store.curve import FINAL, SMOOTHING
from ...engine.store.export import csv_cell

if TYPE_CHECKING:
    from ...engine.experiments.report import Report, Row

HEADINGS = ("variant", "seeds", "early", "teacher", "to teacher", "dip", "worst window", "final", "gain")
ESTIMATES = ("early", "episodes_to_teacher", "dip", "worst_window", "final", "gain")
KEY = (
    f"early: the first {statistics.EARLY} episodes. to teacher: episodes until the running mean of "
    f"{SMOOTHING} is within {statistics.LEVEL_MARGIN:g} of the teacher. dip: how far it then falls once the "
    f"teacher starts to fade. worst window: the lowest {statistics.WINDOW} episodes. "
    f"final: the last {FINAL}. gain: final, less the first variant's on the same game, length and seeds. "
    "Intervals are 95%."
)


def with_margin(estimate: Estimate | None, sign: str = "") -> str:
    """Write an estimate as its value and margin. With `sign` set to `+`, a positive value shows its sign too."""
    if estimate is None or estimate.value is None:
        return ""
    value = f"{estimate.value:{sign}.1f}"
    return value if estimate.high is None else f"{value} ±{estimate.high - estimate.value:.1f}"


def _with_range(estimate: Estimate | None, digits: int) -> str:
    """Write an estimate with both ends of its interval, for a figure whose interval can be lopsided."""
    if estimate is None:
        return ""
    value, low, high = ("never" if figure is None else f"{figure:.{digits}f}" for figure in structs.astuple(estimate))
    return value if estimate.low is None else f"{value} ({low} to {high})"


def cells(row: Row) -> tuple[str, ...]:
    """Return a variant's cells under `HEADINGS`."""
    return (
        row.variant,
        str(row.seeds),
        with_margin(row.early),
        "" if row.teacher_level is None else f"{row.teacher_level:.1f}",
        _with_range(row.episodes_to_teacher, 0),
        _with_range(row.dip, 1),
        _with_range(row.worst_window, 1),
        with_margin(row.final),
        with_margin(row.gain, "+"),
    )


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(map(csv_cell, row) for row in rows)


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows)]


def write_tables(report: Report, folder: Path) -> None:
    """Write an experiment's table.csv, curves.csv and report.md."""
    _write_figures(report, folder / "table.csv")
    _write_curves(report, folder / "curves.csv")
    _write_markdown(report, folder / "report.md")


def _write_figures(report: Report, path: Path) -> None:
    plain = ("variant", "seeds", "episodes", "seconds", "teacher_level")
    with_ends = [name + end for name in ESTIMATES for end in ("", "_low", "_high")]
    table: list[Sequence[object]] = [[*plain, *with_ends]]
    for row in report.rows:
        values = [getattr(row, name) for name in plain]
        for name in ESTIMATES:
            values += structs.astuple(getattr(row, name) or Estimate(None))
        table.append(values)
    write_csv(path, table)


def _write_curves(report: Report, path: Path) -> None:
    points = (
        (trace.label, episode, *point)
        for trace in report.traces
        for episode, point in enumerate(zip(trace.seconds, trace.mean, trace.error, strict=True), 1)
    )
    write_csv(path, [("variant", "episode", "seconds", "running_mean", "standard_error"), *points])


def _write_markdown(report: Report, path: Path) -> None:
    lines = [f"# {report.name}", "", f"![{report.measure} by episode and by wall time](curves.png)", ""]
    lines += markdown_table(HEADINGS, map(cells, report.rows))
    lines += ["", f"Figures are of the {report.measure}. {KEY}"]
    if report.failures:
        lines += ["", "These runs failed and are left out:", ""]
        lines += [f"- {failure.label}, seed {failure.seed}" for failure in report.failures]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
