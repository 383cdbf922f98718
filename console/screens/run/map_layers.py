"""What the run screen's map shows: blue's view or the truth, and perhaps the chance that red is on each host."""

from ....engine.analysis.messages import Finding, Outlook, Refusal, Suspect, Suspicions, WhatIf
from ....engine.errors import InputError
from ....engine.store.records import Frame
from ...analysis_client import AnalysisClient
from ...playhead import Playhead
from ...widgets.maps import map_for
from ...widgets.network import NetworkMap
from ...widgets.swarm import SwarmMap
from ...widgets.swarm_field import Estimates
from ..page import Page


class MapLayers:
    """Draws the map at the playhead. The chances are the planner's or, for a swarm, the detector's."""

    def __init__(self, page: Page, playhead: Playhead, analysis: AnalysisClient) -> None:
        self._page = page
        self._playhead = playhead
        self._analysis = analysis
        self.map = map_for(playhead.game)
        self._shows_truth = False
        self._shows_chances = False
        self._finding: Finding | None = None

    def toggle_truth(self) -> None:
        self._playhead.reader.require_revealed("The truth")
        self._shows_truth = not self._shows_truth
        self.draw()

    def toggle_team(self) -> None:
        """Make blue's view of a swarm the whole team's, or else one drone's again."""
        if isinstance(self.map, SwarmMap):
            self.map.shows_team = not self.map.shows_team
            self._shows_truth = False
            self.draw()

    def toggle_chances(self) -> None:
        if not isinstance(self.map, SwarmMap) and "planner" not in (game := self._playhead.game).teachers:
            raise InputError(f"The planner is only for CAGE 2, not for {game.describe()}.")
        self._shows_chances = not self._shows_chances
        self._finding = None
        self.draw()

    def draw(self) -> None:
        playhead, frame = self._playhead, self._playhead.frame
        if frame and frame.withheld:  # A blind run that had ended may have been resumed.
            self._shows_truth = False
        if isinstance(self.map, NetworkMap):
            self.map.update(frame, self._shows_truth, self._planners_chances(frame))
            return
        if isinstance(self.map, SwarmMap):
            self.map.estimates = self._estimates(frame)
        self.map.answered = playhead.status.answered if playhead.at_the_controls else ()
        self.map.update(frame, self._shows_truth)

    def _planners_chances(self, frame: Frame | None) -> list[float] | None:
        """Return this step's chances if they are wanted. If they have yet to come, ask for them and return none."""
        if not self._shows_chances:
            return None
        if frame and isinstance(self._finding, Outlook) and self._finding.position == frame.position:
            return self._finding.compromised
        if frame:
            self._analysis.ask(WhatIf(frame.position), self._receive)
        return []

    def _estimates(self, frame: Frame | None) -> Estimates | None:
        """Return the detector's estimates if they are wanted, and ask for this step's.

        Until those come, the same drone's last ones stay, so that the labels do not flicker from step to step.
        """
        if not (self._shows_chances and frame):
            return None
        found = self._finding if isinstance(self._finding, Suspicions) else None
        if found is None or (found.position, found.agent) != (frame.position, frame.agent):
            self._analysis.ask(Suspect(frame.position, frame.agent), self._receive)
        if found and found.agent == frame.agent:
            return Estimates(found.red, found.threshold)
        return Estimates((), 1.0)

    def _receive(self, finding: Finding) -> None:
        if isinstance(finding, Refusal):
            self._shows_chances = False
            self._page.say(finding.reason)
        self._finding = finding
        self.draw()
