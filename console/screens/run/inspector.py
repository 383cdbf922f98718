"""Answers the operator's questions about a step: what if, the LLM's prompt, a host's details and LIME."""

import textwrap
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial

from ....engine.analysis.messages import (
    Attribute,
    Finding,
    Findings,
    Inspect,
    Refusal,
    Request,
    Score,
    ScoredStep,
    Scores,
)
from ....engine.store.records import Frame, Position
from ...analysis_client import AnalysisClient
from ...playhead import Playhead
from ...reports import scorecard
from ...reports.llm_call import step_lines
from ...text import PLAIN, STRONG, TURN_SECONDS, Line, still_working
from ...widgets.rows import aligned
from ...widgets.swarm_scene import is_lost
from ..chooser import Choices, with_notes
from ..dialogs import prose
from ..page import Page
from .action_list import action_choices
from .controls import Controls
from .successor import SuccessorChoice
from .what_if import WhatIfList

THINKING = "The planner is thinking… On first use it is compiled, which takes a while."
ASKING = (
    "The language model is being asked about each situation that the futures hold. Its answers are cached, so this is "
    "slow only once. Tab lets another agent play on."
)
# A dialog's lines, or a function that draws them for its width.
Text = list[Line] | Callable[[int], list[Line]]


class Inspector:
    """Opens the dialogs that look into the step on screen. It pauses a live run first, so that the step stays."""

    def __init__(
        self,
        page: Page,
        playhead: Playhead,
        controls: Controls,
        analysis: AnalysisClient,
        branch: Callable[[Position, int], None],
        trusted: Collection[str],
    ) -> None:
        """`trusted` holds the code and the servers that the user named on the command line."""
        self._page = page
        self._playhead = playhead
        self._controls = controls
        self._analysis = analysis
        self._branch = branch
        self._trusted = trusted
        self._successor = SuccessorChoice(page, playhead.reader, trusted)
        # Questions that take seconds go to a second process, which is killed if the operator stops waiting.
        self._slow_analysis = AnalysisClient(playhead.reader.path, page)

    def close(self) -> None:
        self._slow_analysis.close()

    async def _resting_frame(self) -> Frame | None:
        """Pause the run and return the frame on screen. If there is none, say so."""
        await self._controls.come_to_rest()
        if self._playhead.frame is None:
            self._page.say("The run has no step yet.")
        return self._playhead.frame

    async def _deciding_frame(self) -> Frame | None:
        """Pause the run and return the frame on screen if its agent has a choice there. Otherwise say why not."""
        frame = await self._resting_frame()
        if frame and frame.decision is None:
            self._page.say(self._playhead.why_no_choice() or "Nothing is decided at this point. Move to a step.")
            return None
        return frame

    def _has_planner(self) -> bool:
        """Return whether the game has a planner. If it has none, say so."""
        if not (has_one := "planner" in self._playhead.game.teachers):
            self._page.say(f"The planner is only for CAGE 2, not for {self._playhead.game.describe()}.")
        return has_one

    async def offer_what_if(self) -> None:
        if not self._has_planner():
            return
        game, frame = self._playhead.game, await self._deciding_frame()
        if frame is None or frame.decision is None:
            return
        waiting = self._playhead.at_the_controls and frame.outcome is None
        emulated = self._playhead.reader.header.spec.emulate
        verb = "plays it" if waiting else "branches"
        play = self._controls.override if waiting else self._branch
        if emulated and not waiting:  # Its episode cannot be branched.
            verb, play = "closes", lambda *_: None
        # A model or the user's code may take any time to answer, and must not hold up the map or a host's details.
        may_be_slow = bool(self._successor.kinds & {"llm", "code"})
        analysis = self._slow_analysis if may_be_slow else self._analysis
        what_if = WhatIfList(
            game, frame.position, frame.decision, self._successor.chosen, analysis, self._page.chooser, emulated
        )

        def closed() -> None:
            what_if.close()
            if may_be_slow and not what_if.is_answered:
                analysis.close()

        change_successor = partial(self._successor.offer, then=self.offer_what_if)
        title = "What if, on the simulator" if emulated else "What if"
        choices = what_if.choices(f"{title}, at {self._playhead.describe_step()}", verb, change_successor)
        await self._page.choose(choices, partial(play, frame.position), closed)
        what_if.start(ASKING if "llm" in self._successor.kinds else THINKING)

    async def offer_branch(self) -> None:
        if frame := await self._deciding_frame():
            title = f"Branch from {self._playhead.describe_step()}"
            choices = action_choices(title, "branches", self._playhead.reader.header, frame)
            await self._page.choose(choices, partial(self._branch, frame.position))

    async def offer_teaching(self) -> None:
        from ..teach import teach_step

        if frame := await self._deciding_frame():
            await teach_step(self._page, self._playhead.reader, frame, self._trusted)

    async def show_prompt(self) -> None:
        if (frame := await self._deciding_frame()) is None:
            return
        reader = self._playhead.reader
        if calls := reader.exchanges(frame.position, frame.agent):
            lines, start = step_lines(calls)
        elif "llm" in reader.header.spec.bases:
            lines, start = prose("No call was recorded for this step."), 0
        else:
            lines, start = prose("This run has no LLM, so there is no prompt."), 0
        who = "The lookup, which copies an example," if reader.header.spec.teacher == "lookup" else "The LLM"
        await self._page.read(f"{who} at {self._playhead.describe_step()}", lines, start=start)

    async def offer_hosts(self) -> None:
        """List the hosts, with those that look worst to blue first."""
        if frame := await self._resting_frame():
            game, seen = self._playhead.game, frame.sightings
            names = game.host_names
            present = (host for host in range(len(names)) if not seen[host].absent)
            own, defended = game.hosts_of(frame.agent), game.hosts_of()
            order = sorted(
                present, key=lambda host: (-seen[host].belief, -seen[host].activity, ~own[host], ~defended[host])
            )
            notes = [game.wording.alert(host.activity) for host in seen]
            if frame.swarm:
                notes = [game.wording.flagged if is_lost(frame, drone) else note for drone, note in enumerate(notes)]
            choices = Choices(
                game.wording.host.capitalize(), "shows it", names, draw=with_notes(names, notes), order=order
            )
            await self._page.choose(choices, self.show_host)

    async def show_host(self, host: int) -> None:
        if frame := await self._resting_frame():
            await self._ask(f"At {self._playhead.describe_step()}", Inspect(frame.position, host), self._analysis)

    async def show_lime(self) -> None:
        if frame := await self._deciding_frame():
            request = Attribute(frame.position, frame.agent)
            title = f"LIME at {self._playhead.describe_step()}"
            await self._ask(title, request, self._slow_analysis, lambda found: (partial(_finding_lines, found), None))

    async def show_scorecard(self) -> None:
        """Open the scorecard, which fills as its steps are scored."""
        if not self._has_planner():
            return
        steps: list[ScoredStep] = []
        successor = self._successor.chosen

        def grow(finding: Finding) -> tuple[list[Line], Request | None]:
            if not isinstance(finding, Scores):
                return _finding_lines(finding), None
            steps.extend(finding.steps)
            tables = _finding_lines(Findings(scorecard.sections(self._playhead.game, steps)))
            lines = [*prose(scorecard.preamble(steps, finding.total)), [], *tables]
            return lines, Score(len(steps), successor) if len(steps) < finding.total else None

        title = "Scorecard, on the simulator" if self._playhead.reader.header.spec.emulate else "Scorecard"
        await self._ask(title, Score(0, successor), self._slow_analysis, grow)

    async def _ask(
        self,
        title: str,
        request: Request,
        analysis: AnalysisClient,
        show: Callable[[Finding], tuple[Text, Request | None]] = lambda finding: (_finding_lines(finding), None),
    ) -> None:
        """Open a dialog at once, and fill it when the analysis worker answers, unless it has been closed by then.

        `show` turns an answer into the dialog's lines, and gives the next request if there is more to come.
        """
        if not self._page.is_active:
            return
        waiting, asked_at = True, time.monotonic()

        def working() -> list[Line]:
            return prose(still_working("Working… Esc gives up.", time.monotonic() - asked_at))

        ticker = self._page.set_interval(TURN_SECONDS, lambda: self._page.reading.read(title, working()))

        def answered(finding: Finding) -> None:
            nonlocal waiting
            if not waiting:
                return
            ticker.stop()
            lines, more = show(finding)
            self._page.reading.read(title, lines, keep_place=True)
            waiting = more is not None
            if more:
                analysis.ask(more, answered)

        def closed() -> None:
            nonlocal waiting
            ticker.stop()
            if waiting and analysis is self._slow_analysis:
                analysis.close()
            waiting = False

        await self._page.read(title, working(), closed)
        analysis.ask(request, answered)


def _finding_lines(finding: Finding, width: int | None = None) -> list[Line]:
    """Lay out each section as a table. Given a `width`, a long cell of the last column wraps within that column."""
    if isinstance(finding, Refusal):
        return prose(finding.reason)
    lines: list[Line] = []
    if isinstance(finding, Findings):
        for section in finding.sections:
            lines.append([(section.title, STRONG)])
            rows = section.rows if width is None else _wrapped(section.rows, width - 2)
            lines += [[(f"  {row}", PLAIN)] for row in aligned(rows)]
            lines.append([])
    return lines


def _wrapped(rows: Sequence[Sequence[str]], width: int) -> list[Sequence[str]]:
    """Give each line of a wrapped last cell a row of its own."""
    margin = sum(max(map(len, column)) + 2 for column in zip(*(row[:-1] for row in rows), strict=True))
    wrapped: list[Sequence[str]] = []
    for *cells, last in rows:
        first, *rest = textwrap.wrap(last, max(10, width - margin), subsequent_indent="  ", break_on_hyphens=False)
        wrapped += [[*cells, first], *([*[""] * len(cells), part] for part in rest)]
    return wrapped
