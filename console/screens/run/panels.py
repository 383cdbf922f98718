"""The five panels of the run screen."""

import time

from textual.app import ComposeResult
from textual.containers import Horizontal

from ....engine.analysis.messages import Finding, Outlook, Refusal, WhatIf
from ....engine.store import overview
from ...analysis_client import AnalysisClient
from ...playhead import Playhead
from ...widgets.agent import AgentPanel
from ...widgets.curve import CurvePanel
from ...widgets.network import NetworkMap
from ...widgets.teacher import TeacherPanel
from ...widgets.timeline import Timeline
from ..page import Page

# While a run is live, its curve is read again at most this often.
CURVE_SECONDS = 1.0


class Panels:
    """Draws the step at the playhead: the map, the agent, the teacher, the learning curve and the timeline."""

    def __init__(self, page: Page, playhead: Playhead, analysis: AnalysisClient) -> None:
        self._page = page
        self._playhead = playhead
        self._analysis = analysis
        game = playhead.game
        self._network = NetworkMap(game)
        self._agent = AgentPanel(game)
        self._teacher = TeacherPanel()
        self._curve = CurvePanel("curve")
        self._timeline = Timeline(game)
        self._shows_truth = False
        self._shows_chances = False
        self._outlook: Outlook | None = None
        self._curve_episodes: int | None = None
        self._curve_read_at = 0.0
        self.update_curve()  # This reads the run, so a damaged one is refused before its screen opens.

    def compose(self) -> ComposeResult:
        yield Horizontal(self._network, self._agent, self._teacher, id="panels")
        yield Horizontal(self._curve, self._timeline, id="history")

    def draw(self) -> None:
        playhead = self._playhead
        header, frame = playhead.reader.header, playhead.frame
        self._draw_map()
        self._agent.update(header, frame, playhead.job)
        self._teacher.update(header, frame, playhead.status, playhead.awaits_rationale)
        self._timeline.update(frame, header.threshold, playhead.answered)

    def update_curve(self) -> None:
        """Read the learning curve again if more episodes have ended."""
        status = self._playhead.status
        self._curve.display = not self._playhead.reader.header.withheld
        if not self._curve.display or status.episodes_done == self._curve_episodes:
            return
        too_soon = status.live and time.monotonic() - self._curve_read_at < CURVE_SECONDS
        if self._curve_episodes is None or not too_soon:
            self._curve.update(overview.learning(self._playhead.reader))
            self._curve_episodes = status.episodes_done
            self._curve_read_at = time.monotonic()

    def toggle_truth(self) -> None:
        self._playhead.reader.require_revealed("The truth")
        self._shows_truth = not self._shows_truth
        self._draw_map()

    def toggle_chances(self) -> None:
        self._shows_chances = not self._shows_chances
        self._draw_map()

    def _draw_map(self) -> None:
        """Draw the map. If it should show the planner's chances and lacks this step's, ask for them."""
        frame, outlook = self._playhead.frame, self._outlook
        if frame and frame.withheld:  # A blind run that had ended may have been resumed.
            self._shows_truth = False
        if not self._shows_chances:
            self._network.update(frame, self._shows_truth)
        elif frame and outlook and outlook.position == frame.position:
            self._network.update(frame, self._shows_truth, outlook.compromised)
        else:
            self._network.update(frame, self._shows_truth, chances=[])
            if frame:
                self._analysis.ask(WhatIf(frame.position), self._receive_chances)

    def _receive_chances(self, finding: Finding) -> None:
        if isinstance(finding, Refusal):
            self._shows_chances = False
            self._page.say(finding.reason)
        self._outlook = finding if isinstance(finding, Outlook) else None
        self._draw_map()
