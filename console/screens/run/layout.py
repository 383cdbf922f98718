"""Shares the run screen among its panels."""

from collections.abc import Mapping, Sequence

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from ...widgets.panel import SHORTCUTS, Panel


class Layout:
    """Holds rows of panels. Each has a share of its row, and one whose share is 0 has nothing to show.

    The operator can hide or show any panel, whatever its share, or zoom one to the whole screen.
    """

    def __init__(self, **rows: Sequence[Panel | Sequence[Panel]]) -> None:
        """Each row is named by its id in the style sheet. Panels that are grouped within a row form a column."""
        self._rows: dict[Horizontal, list[Panel]] = {}
        self._columns: dict[Vertical, Sequence[Panel]] = {}
        for name, places in rows.items():
            widgets = [place if isinstance(place, Panel) else self._column(place) for place in places]
            groups = ([place] if isinstance(place, Panel) else place for place in places)
            self._rows[Horizontal(*widgets, id=name)] = [panel for group in groups for panel in group]
        self._panels = [panel for panels in self._rows.values() for panel in panels]
        self._first_height: int | None = None
        for panel, shortcut in zip(self._panels, SHORTCUTS, strict=False):
            panel.shortcut = shortcut
        self._shares: Mapping[Panel, int] = dict.fromkeys(self._panels, 1)
        self._wanted: dict[Panel, bool] = {}  # the panels that the operator has hidden or shown
        self.zoomed: Panel | None = None

    def _column(self, panels: Sequence[Panel]) -> Vertical:
        column = Vertical(*panels)
        self._columns[column] = panels
        return column

    def compose(self) -> ComposeResult:
        yield from self._rows

    def share_out(self, shares: Mapping[Panel, int], first_height: int | None = None) -> None:
        """The first row has `first_height`, if that is given, for as long as another row is in sight."""
        if (shares, first_height) != (self._shares, self._first_height):
            self._shares, self._first_height = shares, first_height
            self._arrange()

    def is_shown(self, panel: Panel) -> bool:
        return panel is self.zoomed if self.zoomed else self._wanted.get(panel, self._shares[panel] > 0)

    def toggle(self, number: int) -> bool:
        """Hide or show a panel or, while one is zoomed, zoom this one. Return False if it is the last one in sight."""
        panel = self._panels[number - 1]
        if self.zoomed:
            self.zoomed = panel
        elif [each for each in self._panels if self.is_shown(each)] == [panel]:
            return False
        else:
            self._wanted[panel] = not self.is_shown(panel)
        self._arrange()
        return True

    def zoom(self, panel: Panel | None) -> None:
        self.zoomed = panel
        self._arrange()

    def _arrange(self) -> None:
        if not any(map(self.is_shown, self._panels)):  # The one that was left has run out of things to show.
            self._wanted.clear()
        for row, panels in self._rows.items():
            for panel in panels:
                panel.display = self.is_shown(panel)
                panel.styles.width = f"{self._shares[panel] or max(self._shares.values())}fr"
            row.display = any(map(self.is_shown, panels))
        for column, stacked in self._columns.items():  # It has its widest panel's share, and they share its height.
            column.display = any(map(self.is_shown, stacked))
            column.styles.width = f"{max(self._shares[panel] for panel in stacked)}fr"
            for panel in stacked:
                panel.styles.height, panel.styles.width = panel.styles.width, "100%"
        if self._first_height:
            first, *others = self._rows
            first.styles.height = self._first_height if any(row.display for row in others) else "1fr"
