"""Draws the curves of an experiment, or of a comparison, with matplotlib."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...engine.errors import InputError
from ...engine.new_file import new_file
from ...engine.store.comparison import Band, Group, common_sampling
from ...engine.store.overview import Sampling
from ..text import inert
from .tables import write_csv

if TYPE_CHECKING:
    from ...engine.experiments.report import Panel, Report

# Okabe and Ito's colours, which people with colour blindness can tell apart.
COLOURS = ("#000000", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#999999")
STROKES = ("-", "--", "-.")
FORMATS = ("png", "svg", "pdf")
MOST_POINTS = 1000
CSV_COLUMNS = ("label", "game", "measure", "runs", "smoothing", "episode", "running_mean", "standard_error")


def write_figures(report: Report, folder: Path) -> None:
    """Write the curves in each format. Each panel is drawn twice: against episodes and against wall time."""
    across = 2 if len(report.panels) > 3 else 1
    down = math.ceil(len(report.panels) / across)
    figure = Figure(figsize=(9.5 * across, 3.4 * down), layout="constrained")
    grid = figure.add_gridspec(down, 2 * across, width_ratios=[3, 2] * across)
    for place, panel in enumerate(report.panels):
        by_episode = figure.add_subplot(grid[2 * place])
        by_time = figure.add_subplot(grid[2 * place + 1], sharey=by_episode)
        _draw(by_episode, panel, timed=False)
        _draw(by_time, panel, timed=True)
        by_episode.set_title(panel.title or report.name, loc="left", fontweight="bold", parse_math=False)
        by_episode.set(xlabel="episode", ylabel=f"{report.measure} ± standard error")
        _add_legend(by_episode, len(panel.traces))
        by_time.set_xlabel("wall time (s)")
    for extension in FORMATS:
        _save(figure, folder / f"curves.{extension}", extension, dpi=90)


def write_comparison(groups: Mapping[int, Group], sampling: Sampling, files: Sequence[Path]) -> None:
    """Write the groups' curves to each file, in the format that its ending names. No file is overwritten.

    A group's key chooses its colour. Each game has a plot of its own, and CSV has a row for every episode.
    """
    sampling = common_sampling(list(groups.values()), sampling)
    assert sampling.span
    bands = {place: group.whole(sampling) for place, group in groups.items() if group.episodes >= sampling.span[0]}
    if not bands:
        raise InputError(f"None of these runs has got as far as episode {sampling.span[0]:,}.")
    curves = [(place, groups[place], band) for place, band in bands.items()]
    for file in files:
        extension = file.suffix.lower().removeprefix(".")
        with new_file(file) as draft:
            if extension == "csv":
                points = (
                    (group.label, group.game, group.measure, group.runs, sampling.smoothing, int(episode), mean, error)
                    for _, group, band in curves
                    for episode, mean, error in zip(
                        band.places, band.mean, band.error if group.runs > 1 else [""] * len(band.mean), strict=True
                    )
                )
                write_csv(draft, chain([CSV_COLUMNS], points))
            else:
                _save(_comparison_figure(curves, sampling), draft, extension, dpi=200)


def _comparison_figure(curves: Sequence[tuple[int, Group, Band]], sampling: Sampling) -> Figure:
    games = list(dict.fromkeys(group.game for _, group, _ in curves))
    figure = Figure(figsize=(7.5, 4 * len(games)), layout="constrained")
    for row, game in enumerate(games, 1):
        axes = figure.add_subplot(len(games), 1, row)
        of_this_game = [curve for curve in curves if curve[1].game == game]
        for place, group, band in of_this_game:
            label = f"{group.label} ({group.runs} seeds)" if group.runs > 1 else group.label
            handover = group.handover if group.handover in band.places else None
            _draw_band(axes, band, place, label, handover)
        measure = f"{of_this_game[0][1].measure} return"
        if sampling.smoothing != 1:
            measure += f", mean of {sampling.smoothing:,} episodes"
        if any(group.runs > 1 for _, group, _ in of_this_game):
            measure += "\n± standard error over seeds"
        axes.set(xlabel="episode", ylabel=measure)
        title = game.partition(" (network ")[0] if len(games) == 1 else game  # The hash only tells games apart.
        axes.set_title(inert(title[:1].upper() + title[1:]), loc="left", fontsize="medium", parse_math=False, wrap=True)
        axes.grid(alpha=0.25, linewidth=0.5)
        if any(group.handover in band.places for _, group, band in of_this_game):
            axes.plot([], [], color="grey", linestyle=":", label=" handover")
        _add_legend(axes, len(of_this_game))
    return figure


def _save(figure: Figure, file: Path, extension: str, dpi: int) -> None:
    with rc_context({"pdf.fonttype": 42}):  # Publishers refuse the Type 3 fonts that are the default.
        figure.savefig(file, format=extension, dpi=dpi)


def _add_legend(axes: Axes, curves: int) -> None:
    for text in axes.legend(fontsize="small", ncols=2 if curves > 5 else 1).get_texts():
        text.set_parse_math(False)


def _draw_band(axes: Axes, band: Band, place: int, label: str, handover: float | None) -> None:
    colour = COLOURS[place % len(COLOURS)]
    stroke = STROKES[place // len(COLOURS) % len(STROKES)]
    shown = np.unique(np.linspace(0, len(band.mean) - 1, MOST_POINTS).round().astype(int))
    across, mean, error = (values[shown] for values in band)
    # The space keeps a label that starts with an underscore in the legend.
    axes.plot(across, mean, color=colour, linestyle=stroke, linewidth=1.1, label=f" {inert(label)}")
    axes.fill_between(across, mean - error, mean + error, color=colour, alpha=0.18, linewidth=0)
    if handover:
        axes.axvline(handover, color=colour, linestyle=":", linewidth=1)
    axes.spines[["top", "right"]].set_visible(False)


def _draw(axes: Axes, panel: Panel, timed: bool) -> None:
    for place, (label, mean, error, seconds, handover) in enumerate(panel.traces):
        across = seconds if timed else np.arange(1.0, len(mean) + 1)
        _draw_band(axes, Band(across, mean, error), place, label, across[handover] if handover else None)
    for place, level in panel.teacher_levels.items():
        colour = COLOURS[place % len(COLOURS)] if len(panel.teacher_levels) > 1 else "grey"
        axes.axhline(level, color=colour, linestyle="--", linewidth=0.8)
    # These empty lines only add entries to the legend.
    if panel.teacher_levels:
        axes.plot([], [], color="grey", linestyle="--", linewidth=0.8, label=" teacher")
    if any(trace.handover for trace in panel.traces):
        axes.plot([], [], color="grey", linestyle=":", label=" handover")
