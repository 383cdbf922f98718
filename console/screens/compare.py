"""Runs, or an experiment's variants with their bands, on one plot, and how their specs differ."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from ...engine.errors import InputError
from ...engine.store.comparison import Comparison, Group, compare
from ...engine.store.curve import FINAL
from ..text import FAINT, PLAIN, Line, first_that_fits, series_style, spread
from ..widgets.panel import Contents, Panel, paragraph
from ..widgets.plot import MARGIN, plot, resample
from ..widgets.rows import PAGE_ROW_KEYS, Rows, aligned, cell
from .page import COMMON_KEYS, Page, key, read_in_background

HINTS = (("↑↓", "choose"), ("space", "show or hide"), ("d", "all differences"), ("?", "help"), ("esc", "back"))
SHOWN_AT_FIRST = 6


class CompareScreen(Page):
    """Plots the learning curves of several runs, or of an experiment's variants, above a list to choose them from."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("space,enter", "toggle_curve", "space", "show or hide this curve"),
        key("d", "differences", helps="list every setting in which the curves that are shown differ"),
        *PAGE_ROW_KEYS,
        *COMMON_KEYS,
    ]
    LEGEND = f"""
A row's figure is its final return: the mean of the last {FINAL} episodes, with a 95%
interval over its seeds. A variant's faint lines are one standard error. Where an
experiment has several games, the plot shows that of the chosen row."""

    def __init__(self, paths: Sequence[Path], known: Comparison | None = None) -> None:
        """Compare the runs at these paths. Pass the comparison as `known` if it has been made already."""
        super().__init__()
        self._known = known
        self._paths = paths
        self._comparison = Comparison([])
        self._shown: set[int] = set()  # the groups whose curves are switched on
        self._plot = Panel("comparison")
        self._specs = Panel("specs")
        self._rows = Rows(self._row)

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
        for game in {group.game for group in groups}:
            of_this_game = [index for index, group in enumerate(groups) if group.game == game]
            self._shown.update(of_this_game[:SHOWN_AT_FIRST])
        about = f"final {groups[0].measure} return of {sum(group.runs for group in groups)} runs"
        if comparison.left_out:
            about += f"; {comparison.left_out} unfinished are left out"
        self.show_title("Compare", about)
        self.action_move(0)

    def _drawn(self) -> dict[int, Group]:
        """Return the curves that are switched on, of those that play the same game as the chosen row."""
        groups = self._comparison.groups
        game = groups[self._rows.cursor].game
        return {place: group for place, group in enumerate(groups) if place in self._shown and group.game == game}

    def _row(self, place: int, width: int) -> Line:
        group, style = self._comparison.groups[place], series_style(place)
        final = f"{group.final:.1f}"
        if group.final_margin is not None:
            final += f" ±{group.final_margin:.1f}"
        drawn = place in self._drawn()
        mark = (f"{_mark(place)} ", style) if drawn else ("  ", PLAIN)
        return spread(
            [mark, (cell(group.label, width - len(final) - 3), style if drawn else FAINT)],
            [(final, PLAIN)],
            width,
        )

    def action_move(self, rows: int) -> None:
        self._rows.fill(len(self._comparison.groups), self._rows.cursor + rows)
        if self._comparison.groups:
            self._plot.fill(self._curves)
            self._specs.fill(self._against_first)

    def on_rows_moved(self, event: Rows.Moved) -> None:
        if event.chosen:
            self.action_toggle_curve()
        else:
            self.action_move(0)

    def action_toggle_curve(self) -> None:
        self._shown ^= {self._rows.cursor}
        self.action_move(0)

    def _curves(self, width: int, height: int) -> Contents:
        chosen = self._comparison.groups[self._rows.cursor]
        title = f"{chosen.measure.title()} return"
        if not (shown := self._drawn()) or width <= MARGIN + 2:
            return Contents(title, paragraph("Press space on a row to show its curve.", width, FAINT))
        end = max(group.places[-1] for group in shown.values())
        bands, means = [], []
        for place, group in shown.items():
            style = series_style(place)
            means.append((resample(group.places, group.mean, width, end), style))
            if group.runs > 1:
                for edge in (group.mean - group.error, group.mean + group.error):
                    bands.append((resample(group.places, edge, width, end), style + FAINT))
        labels = ["" for _ in bands] + [_mark(place) for place in shown]
        lines = plot(bands + means, [], [], height, labels)
        return Contents(title, lines, f"to episode {end:,.0f}", first_that_fits(width - 2, chosen.game))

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


def _mark(place: int) -> str:
    """Return the letter that stands at a curve's end, so that curves can be told apart without colour."""
    return chr(ord("a") + place % 26)
