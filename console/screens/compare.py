"""Runs, or an experiment's variants with their bands, on one plot, and how their specs differ."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple

from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from ...engine.errors import InputError
from ...engine.store.comparison import FIGURE_FORMATS, Band, Comparison, Group, common_sampling, compare
from ...engine.store.curve import FINAL
from ...engine.store.overview import Sampling
from ..text import FAINT, PLAIN, Line, first_that_fits, plural, series_style, spread
from ..widgets.curve import CurvePanel, TimeAxis
from ..widgets.panel import Contents, Panel, paragraph
from ..widgets.plot import MARGIN, Curve, plot
from ..widgets.rows import PAGE_ROW_KEYS, Rows, aligned, cell
from ..widgets.signs import CURSOR, HANDOVER, explained
from .chooser import Choices
from .exporting import unused_path
from .help import Legend
from .page import COMMON_KEYS, key, read_in_background
from .page import group as key_group
from .plot_page import PLOT_HINTS, PLOT_KEYS, PlotPage

HINTS = (
    ("space", "show or hide", "hide"),
    *PLOT_HINTS,
    ("w", "write the figure", "write"),
    ("d", "all differences", "differences"),
    ("?", "help"),
    ("esc", "back"),
)
SHOWN_AT_FIRST = 6
# The endings of the files that each choice writes.
FIGURES = {f"the figure, as {ending.upper()}": (ending,) for ending in FIGURE_FORMATS if ending != "csv"} | {
    "every point, as CSV": ("csv",),
    "all four": FIGURE_FORMATS,
}


class _Curves(NamedTuple):
    bands: dict[int, Band]  # by the group's place in the list
    window: int


class CompareScreen(PlotPage[_Curves]):
    """Plots the learning curves of several runs, or of an experiment's variants, above a list to choose them from."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *key_group(
            "Curves",
            *PAGE_ROW_KEYS,
            key("space,enter", "toggle_curve", "space", "show or hide this curve"),
            key("d", "differences", helps="list every setting in which the curves that are shown differ"),
            key("w", "write", helps="write the figure as it is on screen: PNG, SVG, PDF or CSV"),
        ),
        *PLOT_KEYS,
        *COMMON_KEYS,
    ]
    LEGEND = "Where an experiment has several games, the plot shows that of the chosen row."

    def __init__(self, paths: Sequence[Path], known: Comparison | None = None, smoothing: int | None = None) -> None:
        """Compare the runs at these paths. Pass the comparison as `known` if it has been made already."""
        super().__init__(smoothing)
        self._known = known
        self._paths = paths
        self._comparison = Comparison([])
        self._shown: set[int] = set()  # the groups whose curves are switched on
        self._to_read: dict[int, Group] = {}
        self._curves = _Curves({}, 1)
        self._plot = CurvePanel("comparison")
        self._specs = Panel("specs")
        self._rows = Rows(self._row, self._heading)

    def glyphs(self) -> Legend:
        plot_glyphs = [
            ("a b", PLAIN, "a curve's letter, at its end and in the list"),
            ("⠤⠤", FAINT, "one standard error over a variant's seeds"),
            *explained(HANDOVER, CURSOR),
            ("ep", FAINT, "the episode"),
        ]
        columns = [
            ("final", PLAIN, f"the mean return of the last {FINAL} episodes"),
            ("±", PLAIN, "its 95% interval over the seeds"),
            ("ep N", CURSOR.style, "the curve's value at the cursor"),
        ]
        return {"Plot": plot_glyphs, "List": columns}

    def compose(self) -> ComposeResult:
        self.show_title("Compare", "reading the runs…")
        self.hint(HINTS)
        yield self.top
        yield self._plot
        yield Horizontal(self._rows, self._specs, id="variants")
        yield self.foot

    def on_mount(self) -> None:
        self._read()

    @work
    async def _read(self) -> None:
        try:
            comparison = self._known or await read_in_background(partial(compare, self._paths))
        except InputError as error:
            problem = f"{error} Esc goes back."
            self.show_title("Compare")
            self._plot.fill(lambda width, _: Contents("Nothing to show", paragraph(problem, width)))
            return
        self._comparison = comparison
        groups = comparison.groups
        # The list and the differences take the rows that they need, within the style sheet's limits.
        self.query_one("#variants").styles.height = max(len(groups) + 1, len(comparison.differences()) + 3)
        for game in {group.game for group in groups}:
            of_this_game = [index for index, group in enumerate(groups) if group.game == game]
            self._shown.update(of_this_game[:SHOWN_AT_FIRST])
        self.action_move(0)

    def _drawn(self) -> dict[int, Group]:
        """Return the curves that are switched on, of those that play the same game as the chosen row."""
        groups = self._comparison.groups
        game = groups[self._rows.cursor].game
        return {place: group for place, group in enumerate(groups) if place in self._shown and group.game == game}

    def _heading(self, width: int) -> list[Line]:
        if not self._comparison.groups:
            return []
        at_cursor = f"ep {self.cursor:,}" if self.cursor else ""
        figures = [(at_cursor, CURSOR.style), ("final".rjust(self._finals_width), FAINT)]
        return [spread([("    run", FAINT)], figures, width)]

    @property
    def _finals_width(self) -> int:
        return 2 + max(5, *(len(_final(group)) for group in self._comparison.groups))

    def _row(self, place: int, width: int) -> Line:
        group, style = self._comparison.groups[place], series_style(place)
        drawn = place in self._drawn()
        figures = _final(group).rjust(self._finals_width)
        if self.cursor and drawn and (band := self._curves.bands.get(place)):
            value = Curve(band.places, band.mean, style).at(self.cursor)
            figures = figures if value is None else f"{value:.1f}{figures}"
        mark = (f"{_mark(place)} ", style) if drawn else ("  ", PLAIN)
        label = cell(group.label, width - len(figures) - 3), style if drawn else FAINT
        return spread([mark, label], [(figures, PLAIN)], width)

    def action_move(self, rows: int) -> None:
        self._rows.fill(len(self._comparison.groups), self._rows.cursor + rows)
        if not self._comparison.groups:
            return
        self._specs.fill(self._against_first)
        drawn = self._drawn()
        if drawn.keys() != self._to_read.keys():
            self._to_read = drawn
            self.set_episodes(max((group.episodes for group in drawn.values()), default=0))
            self.read_plots()
        self.draw_plots()

    def read_curves(self, sampling: Sampling) -> _Curves | None:
        if not (groups := self._to_read):
            return None
        sampling = common_sampling(list(groups.values()), sampling)
        return _Curves({place: group.sampled(sampling) for place, group in groups.items()}, sampling.smoothing or 1)

    def take_curves(self, curves: _Curves) -> None:
        self._curves = curves
        self.places = max((band.places for band in curves.bands.values()), key=lambda places: places.max(initial=0))

    def draw_plots(self) -> None:
        if not (groups := self._comparison.groups):
            return
        about = [plural(sum(group.runs for group in groups), "run")]
        if self._comparison.left_out:
            about.append(f"{self._comparison.left_out} unfinished are left out")
        if self._curves.bands:
            about.append(self.describe_plots(self._curves.window))
        self.show_title("Compare", " · ".join(about))
        self._plot.draw(TimeAxis(self.span, self.cursor), self._contents)
        self._rows.redraw()

    def on_rows_moved(self, event: Rows.Moved) -> None:
        if event.chosen:
            self.action_toggle_curve()
        else:
            self.action_move(0)

    def action_toggle_curve(self) -> None:
        self._shown ^= {self._rows.cursor}
        self.action_move(0)

    def _contents(self, axis: TimeAxis, width: int, height: int) -> Contents:
        chosen = self._comparison.groups[self._rows.cursor]
        title = f"{chosen.measure.title()} return"
        if not (shown := self._drawn()) or width <= MARGIN + 2:
            return Contents(title, paragraph("Press space on a row to show its curve.", width, FAINT))
        edges, means, marks = [], [], []
        for place, band in self._curves.bands.items():
            if place in shown:
                style = series_style(place)
                means.append(Curve(band.places, band.mean, style, _mark(place)))
                if shown[place].runs > 1:
                    edges += [Curve(band.places, band.mean + side * band.error, style + FAINT) for side in (-1, 1)]
                if handover := shown[place].handover:
                    marks.append((float(handover), HANDOVER._replace(style=style + FAINT)))
        if not means:
            return Contents(title, paragraph("Reading the curves…", width, FAINT))
        key_entries = [f"{HANDOVER.glyph} {HANDOVER.meaning}"] if marks else []
        if edges:
            key_entries.append("faint: ±1 standard error")
        lines = plot(edges + means, axis.span, (width, height), marks=marks + axis.marks)
        game = first_that_fits(width - len(title) - 5, chosen.game)
        return Contents(title, lines, game, "  ".join(key_entries))

    async def action_write(self) -> None:
        if not self._comparison.groups or not (groups := self._drawn()):
            self.say("No curve is shown, so there is no figure to write.")
            return
        sampling = self.sampling

        def write(endings: Sequence[str]) -> list[Path]:
            from ..reports.figures import write_comparison

            files = [unused_path("comparison", ending) for ending in endings]
            write_comparison(groups, sampling, files)
            return files

        async def write_and_say(endings: Sequence[str]) -> None:
            files = await asyncio.to_thread(write, endings)
            self.say("Wrote " + ", ".join(f"./{file}" for file in files))

        def chosen(index: int) -> None:
            self.say("Writing…")
            self.app.run_worker(write_and_say(list(FIGURES.values())[index]))

        await self.choose(Choices("Write the comparison", "writes it here", list(FIGURES)), chosen)

    def _against_first(self, width: int, height: int) -> Contents:
        """List the settings in which the chosen group differs from the first. The first is set against the second."""
        groups = self._comparison.groups
        pair = [groups[0], groups[self._rows.cursor or min(1, len(groups) - 1)]]
        rows = [(name, *values) for name, values in self._comparison._replace(groups=pair).differences().items()]
        if not rows:
            return Contents("How they differ", paragraph("Their specs are the same.", width, FAINT))
        shown, hidden = rows[: height - 1], rows[height - 1 :]
        heading, *table = aligned([("", pair[0].label, pair[1].label), *shown], most=max(8, (width - 4) // 3 + 3))
        lines: list[Line] = [[(heading, FAINT)]]
        lines += [[(text, PLAIN)] for text in table]
        return Contents("How they differ", lines, footnote=f"d: {len(hidden)} more" if hidden else "")

    async def action_differences(self) -> None:
        shown = [group for place, group in enumerate(self._comparison.groups) if place in self._shown]
        lines: list[Line] = []
        for name, values in self._comparison._replace(groups=shown).differences().items():
            pairs = aligned([(group.label, value) for group, value in zip(shown, values, strict=True)])
            lines.append([(name, PLAIN)])
            lines += [[(f"  {pair}", FAINT)] for pair in pairs]
        await self.read("How they differ", lines or [[("Their specs are the same.", PLAIN)]])


def _final(group: Group) -> str:
    margin = "" if group.final_margin is None else f" ±{group.final_margin:.1f}"
    return f"{group.final:.1f}{margin}"


def _mark(place: int) -> str:
    """Return the letter that stands at a curve's end, so that curves can be told apart without colour."""
    return chr(ord("a") + place % 26)
