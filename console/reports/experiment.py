"""Prints an experiment's curves and figures on the terminal."""

import numpy as np

from ...engine.experiments.report import Panel, Report
from ..text import FAINT, STRONG, Line, series_style
from ..widgets.plot import Curve, plot
from ..widgets.signs import HANDOVER
from .printing import print_lines, print_table, terminal
from .tables import HEADINGS, KEY, cells

HEIGHT = 12


def print_report(report: Report) -> None:
    """Plot each panel against episodes and against wall time, and then print the table of figures."""
    width = max(40, min(terminal().width, 140))
    for panel in report.panels:
        # A no-break space keeps each label on the same line as its mark.
        legend = [(f"━\xa0{trace.label}  ", series_style(place)) for place, trace in enumerate(panel.traces)]
        legend.append(("┄\xa0teacher  ┊\xa0handover" if panel.teacher_levels else "", FAINT))
        halves = _plot(panel, width * 3 // 5, timed=False), _plot(panel, width * 2 // 5, timed=True)
        title = [(panel.title or report.name, STRONG), (f"  {report.measure}, and faintly its standard error", FAINT)]
        print_lines([title, *(left + right for left, right in zip(*halves, strict=True)), legend, []])
    print_table(HEADINGS, map(cells, report.rows))
    print_lines([[(KEY, FAINT)]])


def _plot(panel: Panel, width: int, timed: bool) -> list[Line]:
    """Return the lines of one plot, against wall time if it is `timed` and otherwise against episodes."""
    axes = [trace.seconds if timed else np.arange(1.0, len(trace.mean) + 1) for trace in panel.traces]
    end = max(axis[-1] for axis in axes)
    bands, means, marks = [], [], []
    for place, (axis, trace) in enumerate(zip(axes, panel.traces, strict=True)):
        style = series_style(place)
        bands += [Curve(axis, trace.mean + side * trace.error, style + FAINT) for side in (-1, 1)]
        means.append(Curve(axis, trace.mean, style))
        if trace.handover:
            marks.append((axis[trace.handover], HANDOVER._replace(style=style + FAINT)))
    levels = [(level, series_style(place)) for place, level in panel.teacher_levels.items()]
    return plot(bands + means, (0, end), (width, HEIGHT), levels, marks, unit="s" if timed else "ep")
