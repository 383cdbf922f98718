"""The base of the pages that plot against episodes. All of a page's plots share its cursor, zoom and smoothing."""

from functools import partial
from typing import Generic, TypeVar

import numpy as np

from ...engine.store.overview import Array, Sampling
from ..widgets.curve import CurvePanel, describe_smoothing
from .page import Page, Refresher, group, key, read_in_background

PLOT_KEYS = group(
    "Plots",
    key("right", "cursor(1)", "← →", "move the cursor, and read each curve there; a click places it too"),
    key("left", "cursor(-1)"),
    key("plus,equals_sign", "zoom(0.5)", "+ -", "zoom in on the cursor, or out"),
    key("minus", "zoom(2)"),
    key("s", "smooth", helps="smooth over 1, 10, 100 or 1,000 episodes, or as suits the zoom"),
    key("0", "whole_run", helps="show every episode again, with no cursor"),
)
PLOT_HINTS = (("←→", "cursor"), ("+-", "zoom"), ("s", "smooth"))
SMOOTHINGS = (1, 10, 100, 1000)
# The cursor crosses a plot in about this many presses.
CURSOR_STOPS = 40
FEWEST_EPISODES = 10

Curves = TypeVar("Curves")


class PlotPage(Page, Generic[Curves]):
    """Keeps the part of the run that is plotted, and the cursor. A subclass reads its curves, and draws them."""

    def __init__(self, smoothing: int | None = None) -> None:
        super().__init__()
        self.episodes = 0  # how many there are in all
        self.places: Array = np.zeros(0)  # the episodes at which the curves were read
        self.cursor: int | None = None
        self._zoomed: tuple[int, int] | None = None
        self._smoothing = smoothing
        self._refresher = Refresher(self, self._refresh_plots)

    def read_curves(self, sampling: Sampling) -> Curves | None:
        """Read the curves, or return None if they are as they were. This is called on another thread."""
        raise NotImplementedError

    def take_curves(self, curves: Curves) -> None:
        """Keep the curves that have been read, and note the `places` at which they were read."""
        raise NotImplementedError

    def draw_plots(self) -> None:
        """Draw the curves that were last read."""
        raise NotImplementedError

    def starting_episode(self) -> int:
        """Return where the cursor first appears."""
        return self.episodes

    def set_episodes(self, episodes: int) -> None:
        """Say how many episodes there are in all. A zoom or a cursor that lies beyond them is dropped."""
        self.episodes = episodes
        if self._zoomed and self._zoomed[1] > episodes:
            self._zoomed = None
        if self.cursor and self.cursor > episodes:
            self.cursor = None

    def read_plots(self) -> None:
        """Read the curves again, and draw them. Keys that come during a read are answered by one more."""
        self._refresher.request()

    async def _refresh_plots(self) -> None:
        if (curves := await read_in_background(partial(self.read_curves, self.sampling))) is not None:
            self.take_curves(curves)
            self.draw_plots()

    @property
    def span(self) -> tuple[int, int]:
        return self._zoomed or (1, max(1, self.episodes))

    @property
    def sampling(self) -> Sampling:
        return Sampling(self._zoomed, self._smoothing, self.cursor)

    def describe_plots(self, window: int) -> str:
        """Say where the cursor is, and how the curves are smoothed."""
        smoothing = describe_smoothing(min(window, self.episodes)) if self.episodes else ""
        return f"cursor at ep {self.cursor:,} · {smoothing}" if self.cursor else smoothing

    def on_curve_panel_clicked(self, event: CurvePanel.Clicked) -> None:
        self._put_cursor(event.episode)

    def action_cursor(self, direction: int) -> None:
        if not self.episodes:
            return
        if self.cursor is None:
            self._put_cursor(self.starting_episode())
            return
        first, last = self.span
        wanted = self.cursor + direction * max(1, (last - first) // CURSOR_STOPS)
        # A place that has been read already will do, and spares reading again.
        ahead = self.places[(self.places - self.cursor) * direction > 0]
        if first <= wanted <= last and len(ahead):
            self.cursor = int(ahead[np.abs(ahead - wanted).argmin()])
            self.draw_plots()
        else:
            self._put_cursor(wanted)

    def _put_cursor(self, episode: int) -> None:
        """Put the cursor on an episode. If the plots are zoomed in elsewhere, they move to it."""
        self.cursor = max(1, min(episode, self.episodes))
        first, last = self.span
        if not first <= self.cursor <= last:
            self._show_around(self.cursor, last - first + 1)
        self.draw_plots()
        self.read_plots()

    def _show_around(self, episode: int, count: int) -> None:
        first = max(1, min(episode - count // 2, self.episodes - count + 1))
        self._zoomed = None if count >= self.episodes else (first, first + count - 1)

    def action_zoom(self, factor: float) -> None:
        if self.episodes:
            first, last = self.span
            self.cursor = self.cursor or max(1, min(self.starting_episode(), self.episodes))
            self._show_around(self.cursor, max(FEWEST_EPISODES, int(np.ceil((last - first + 1) * factor))))
            self.draw_plots()
            self.read_plots()

    def action_smooth(self) -> None:
        self._smoothing = next((window for window in SMOOTHINGS if window > (self._smoothing or 0)), None)
        self.read_plots()

    def action_whole_run(self) -> None:
        self._zoomed = None
        self.cursor = None
        self.draw_plots()
        self.read_plots()
