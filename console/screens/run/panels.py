"""The narration and the five panels of the run screen."""

import time

from textual.app import ComposeResult
from textual.geometry import Size

from ....engine.config.players import kind_of
from ....engine.store import overview
from ...analysis_client import AnalysisClient
from ...playhead import Playhead
from ...widgets.agent import AgentPanel, is_plain
from ...widgets.curve import CurvePanel
from ...widgets.narration import Narration
from ...widgets.swarm import SwarmMap
from ...widgets.teacher import TeacherPanel
from ...widgets.timeline import Timeline
from ...widgets.zones import KEYED_ROWS, ZoneMap
from ..page import Page
from .layout import Layout
from .map_layers import MapLayers

# While a run is live, its curve is read again at most this often.
CURVE_SECONDS = 1.0
# A swarm leaves room for the curve and the timeline from this many rows on, and has its list from this many columns.
SWARM_HISTORY_ROWS, SWARM_LIST_COLUMNS = 36, 120
# It is this many times as wide as the panels beside it.
SWARM_RATIO, LISTED_SWARM_RATIO = 1.28, 2.2


class Panels:
    """Draws the step at the playhead: the map, the agent, the teacher, the learning curve and the timeline."""

    def __init__(self, page: Page, playhead: Playhead, analysis: AnalysisClient) -> None:
        self._playhead = playhead
        game = playhead.game
        self.layers = MapLayers(page, playhead, analysis)
        self._network = self.layers.map
        self._agent = AgentPanel(game)
        self._teacher = TeacherPanel(playhead)
        self._curve = CurvePanel("curve")
        self._timeline = Timeline(game)
        self._narration = Narration(playhead)
        deciders, history = (self._agent, self._teacher), (self._curve, self._timeline)
        if isinstance(self._network, ZoneMap):
            self.layout = Layout(zones=[self._network], panels=deciders, history=history)
        elif isinstance(self._network, SwarmMap):
            self.layout = Layout(panels=(self._network, deciders), history=history)
        else:
            self.layout = Layout(panels=(self._network, *deciders), history=history)
        self._terminal_columns = self._terminal_rows = 0
        self._learning: overview.Learning | None = None
        self._judged: tuple[int, bool] = 0, True  # an episode, and whether the agent's policy was plain in it
        self._curve_episodes: int | None = None
        self._curve_read_at = 0.0
        self.keep_up()  # This reads the run, so a damaged one is refused before its screen opens.

    def compose(self) -> ComposeResult:
        yield self._narration
        yield from self.layout.compose()

    def fit_to(self, terminal: Size) -> None:
        self._terminal_columns, self._terminal_rows = terminal
        self._share_out()

    def draw(self) -> None:
        self._share_out()
        self._narration.update(self._learning)
        self.layers.draw()
        self._agent.update(self._playhead)
        self._teacher.update()
        self._timeline.update(self._playhead)
        frame = self._playhead.frame
        self._curve.mark(frame.position.episode if frame else 0)

    def _share_out(self) -> None:
        """Give the room to the panels that have most to show. So that they keep still, this goes by the episode."""
        header, frame = self._playhead.reader.header, self._playhead.frame
        if frame and (decision := frame.latest_decision) and frame.position.episode != self._judged[0]:
            self._judged = frame.position.episode, is_plain(decision) and kind_of(header.spec.agent) != "tree"
        teacher = header.spec.teacher
        writes = teacher in ("llm", "lookup") or kind_of(teacher) == "tree"
        agent_share, teacher_share = (30, 30) if writes else (33, 27)
        if self._judged[1]:
            agent_share, teacher_share = 24, 36
        has_curve = self._learning is not None and self._learning.episodes.last > 0 and not header.withheld
        has_history, map_share, map_rows = True, 40, None
        if isinstance(self._network, ZoneMap):  # It takes the whole width, so a small terminal has one row less.
            has_history, map_rows = self._terminal_rows >= KEYED_ROWS, self._network.rows_wanted(self._terminal_rows)
        elif isinstance(self._network, SwarmMap):  # It is square, so it takes most of the height.
            has_history = self._terminal_rows >= SWARM_HISTORY_ROWS
            ratio = LISTED_SWARM_RATIO if self._terminal_columns >= SWARM_LIST_COLUMNS else SWARM_RATIO
            map_share = round(ratio * max(agent_share, teacher_share))
            map_rows = self._terminal_rows * 7 // 10
        self.layout.share_out(
            {
                self._network: map_share,
                self._agent: agent_share,
                self._teacher: teacher_share if teacher != "none" or header.game.evidence_fields else 0,
                self._curve: 40 if has_curve and has_history else 0,
                self._timeline: 60 if has_history else 0,
            },
            map_rows,
        )

    def toggle_zoom(self) -> None:
        """Zoom the teacher's panel, which has most to read, or else go back to all the panels."""
        first = self._teacher if self.layout.is_shown(self._teacher) else self._network
        self.layout.zoom(None if self.layout.zoomed else first)

    def keep_up(self) -> None:
        """Keep the narration moving, and read the learning curve again if more episodes have ended."""
        self._narration.tick()
        reader, status = self._playhead.reader, self._playhead.status
        if reader.header.withheld or status.episodes_done == self._curve_episodes:
            return
        too_soon = status.live and time.monotonic() - self._curve_read_at < CURVE_SECONDS
        if self._curve_episodes is None or not too_soon:
            self._learning = overview.learning(reader)
            self._curve.update(self._learning)
            self._curve_episodes = status.episodes_done
            self._curve_read_at = time.monotonic()
            self._share_out()
            self._narration.update(self._learning)
