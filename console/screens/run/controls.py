"""Steers a live run: its pace, the step that is waiting, and its breakpoints."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from msgspec import structs

from ....engine.games.cage2 import Cage2
from ....engine.protocols import Game
from ....engine.store import commands
from ....engine.store.records import Breakpoints, Frame, Position
from ...playhead import Playhead
from ...remote import DEFAULT_SPEED, Remote, Send, next_speed
from ..chooser import Choices
from ..dialogs import REVEALS, Question, stop_question
from ..page import Page
from .action_list import action_choices
from .navigator import Navigator
from .watch import EAGER_POLL_SECONDS

MOST_POLLS_FOR_A_PAUSE = 200
UNSURE_LEVELS = (0.25, 0.5, 0.9)


class Controls:
    """Turns the operator's keys into commands for a live run's engine."""

    def __init__(self, page: Page, playhead: Playhead, remote: Remote, navigator: Navigator, send: Send) -> None:
        self._page = page
        self._playhead = playhead
        self._remote = remote
        self._navigator = navigator
        self._send = send
        self._steers_one = playhead.game.is_swarm  # It has too many agents to answer for, so one answer plays the step.
        self._last_pace = DEFAULT_SPEED  # Leaving flat out goes back to this speed.
        self._overriding: Position | None = None  # the step that the override list is open for
        self._answered_at: Position | None = None  # the step of an answer that the engine has yet to take
        self._waited_at: Position | None = None  # the latest step that was seen to wait

    def run_or_pause(self) -> None:
        self._send(commands.Run() if self._remote.paused else commands.Pause())

    def run_on(self) -> None:
        self.forget_answer()
        self._send(commands.RunOn())

    def change_speed(self, direction: int) -> None:
        if (speed := next_speed(self._remote.speed, direction)) is None:
            self._ask_if_blind(lambda: self._set_speed(None))
        else:
            self._set_speed(speed)

    def toggle_flat_out(self) -> None:
        self._remote.require_steerable(commands.SetSpeed)
        if self._remote.flat_out:
            self._set_speed(self._last_pace)
        else:
            self._ask_if_blind(self._run_flat_out)

    def _run_flat_out(self) -> None:
        self._set_speed(None)
        self._send(commands.Run())

    def _ask_if_blind(self, go_flat_out: Callable[[], None]) -> None:
        """Go flat out, but ask first in a blind run, which that would soon end."""
        if self._playhead.reader.header.withheld:
            text = f"The agent will play all the remaining episodes without you, and the run will end.\n\n{REVEALS}"
            question = Question("Run flat out to the end?", text, {"y": "run to the end", "n": "stay blind"})
            self._page.app.push_screen(question, lambda key: go_flat_out() if key == "y" else None)
        else:
            go_flat_out()

    def _set_speed(self, speed: float | None) -> None:
        self._last_pace = speed or self._remote.speed or self._last_pace
        self._send(commands.SetSpeed(speed))
        if self._remote.paused:
            pace = f"at {speed:g} steps a second" if speed else "flat out"
            self._page.say(f"It will run {pace}.")

    async def come_to_rest(self) -> None:
        """Pause a live run and give its engine a moment to stop, so that the step on screen is the one that waits."""
        playhead = self._playhead
        if playhead.reader.header.spec.external:  # It cannot wait, so the playhead stays behind.
            playhead.following = playhead.following and playhead.frame is None
        if playhead.at_the_controls and not self._remote.paused:
            self._send(commands.Pause())
        for _ in range(MOST_POLLS_FOR_A_PAUSE):
            frame = playhead.frame
            if frame is None or not playhead.at_the_controls:
                break
            if playhead.status.paused and not frame.over and frame.outcome is None:
                break
            await asyncio.sleep(EAGER_POLL_SECONDS)
            playhead.refresh()
        self._navigator.stand_still()

    def _live_frame(self) -> Frame | None:
        """Return the frame that the operator may answer. If there is none, say why."""
        playhead = self._playhead
        if not playhead.status.live:
            cure = "Press w to ask what if." if playhead.reader.header.spec.emulate else "Press b to branch."
            self._page.say(f"This run is over, so its steps cannot be changed. {cure}")
        elif refusal := commands.why_not_steerable(playhead.reader.header, commands.Override):
            self._page.say(refusal)
        elif not playhead.following:
            self._page.say("This step has been played. Press l to go back to the live one.")
        elif playhead.frame is None:
            self._page.say("The run is still starting.")
        else:
            return playhead.frame
        return None

    def answer(self, command: type[commands.Accept | commands.TakeAgent]) -> None:
        """Play the teacher's advice, or the agent's own pick, for the agent on screen."""
        if (frame := self._live_frame()) is None:
            return
        if self._remote.flat_out:
            self._pause_to_answer()
        elif reason := self._playhead.why_no_choice():
            self._page.say(reason)
        else:
            self._send_answer(command(frame.position, frame.agent, plays_step=self._steers_one))

    def accept_all(self) -> None:
        """Play the teacher's advice for every agent that has a choice and no answer yet."""
        if (frame := self._live_frame()) is None:
            return
        if self._remote.flat_out:
            self._pause_to_answer()
        else:
            self.forget_answer()
            self._send(commands.AcceptAll(frame.position))

    def _pause_to_answer(self) -> None:
        self._send(commands.Pause())
        self._page.say("Paused, since steps were going by too fast. Press the key again to answer this one.")

    def override(self, position: Position, action: int, holds_step: bool = False) -> None:
        """With `holds_step`, a swarm's step goes on waiting, so that the operator can answer for more drones."""
        if frame := self._live_frame():
            self._send_answer(commands.Override(position, action, frame.agent, self._steers_one and not holds_step))

    def _send_answer(self, answer: commands.OperatorDecision) -> None:
        if self._remote.paused and self._playhead.has_several_agents and not answer.plays_step:
            self._answered_at = answer.position
        self._send(answer)

    def forget_answer(self) -> None:
        """Stay with the agent on screen, whatever becomes of the last answer."""
        self._answered_at = None

    def move_on_after_answer(self) -> bool:
        """Once the engine has taken an answer, show the next agent that needs one. Return whether that happened."""
        playhead = self._playhead
        if not (playhead.at_the_controls and self._remote.paused):
            self.forget_answer()
        if self._answered_at is None:
            return False
        taken = playhead.answered or playhead.status.position != self._answered_at
        if taken and playhead.select_next_unanswered():
            self.forget_answer()
            return True
        return False

    def show_agent_with_choice(self) -> bool:
        """When a step starts to wait, leave a busy agent for one that has a choice. Return whether that happened.

        It happens once for each step, so the operator can still turn to a busy agent.
        """
        playhead, frame = self._playhead, self._playhead.frame
        if not (frame and playhead.at_the_controls and playhead.status.paused) or frame.position == self._waited_at:
            return False
        self._waited_at = frame.position
        return frame.decision is None and playhead.select_next_unanswered()

    async def offer_override(self, holds_step: bool = False) -> None:
        if (frame := self._live_frame()) is None:
            return
        if not self._remote.paused:
            self._send(commands.Pause())
        if reason := self._playhead.why_no_choice():
            self._page.say(reason)
            return

        def closed() -> None:
            self._overriding = None

        self._overriding = frame.position
        await self._page.choose(
            self._override_choices(frame),
            lambda action: self.override(self._overriding or frame.position, action, holds_step),
            closed,
        )

    def update_override_list(self) -> None:
        """Keep an open override list on the waiting step. The engine may play one more before its pause takes hold."""
        frame = self._playhead.frame
        if frame and self._overriding not in (None, frame.position) and self._page.chooser.is_active:
            self._overriding = frame.position
            self._page.chooser.update(self._override_choices(frame))

    def _override_choices(self, frame: Frame) -> Choices:
        title = f"Override {self._playhead.describe_step()}"
        return action_choices(title, "plays", self._playhead.reader.header, frame)

    async def offer_stop(self) -> None:
        def answered(key: str | None) -> None:
            if key == "y":
                self._send(commands.Stop())

        if self._playhead.status.live:
            self._remote.require_steerable(commands.Stop)
            question = stop_question("the run", self._playhead.reader.header)
            await self._page.app.push_screen(question, answered)

    async def offer_breakpoints(self) -> None:
        if not self._playhead.status.live:
            self._page.say("Breakpoints are for a live run. Here, / finds the next step of note.")
            return
        self._remote.require_steerable(commands.SetBreakpoints)
        listed = switches(self._playhead.status.breakpoints, self._playhead.game)

        def chosen(index: int) -> None:
            switch = listed[index]
            will = "will no longer" if switch.on else "will"
            self._send(commands.SetBreakpoints(switch.flipped), f"It {will} wait when {switch.condition}.")

        names = [f"[{'x' if switch.on else ' '}] {switch.condition}" for switch in listed]
        await self._page.choose(Choices("Wait when", "turns it on or off", names), chosen)


class Switch(NamedTuple):
    """One breakpoint in the list, with all the run's breakpoints as they would be if it were flipped."""

    condition: str
    on: bool
    flipped: Breakpoints


def switches(now: Breakpoints, game: Game) -> list[Switch]:
    """List every breakpoint that the game offers."""
    listed = [
        Switch(
            "the agent and the teacher disagree",
            now.disagreement,
            structs.replace(now, disagreement=not now.disagreement),
        ),
    ]
    if isinstance(game, Cage2):
        flipped = structs.replace(now, unfamiliar=not now.unfamiliar)
        listed.append(Switch("the OOD detector finds a step unfamiliar", now.unfamiliar, flipped))
    for level in UNSURE_LEVELS:
        on = now.unsure == level
        flipped = structs.replace(now, unsure=0.0 if on else level)
        listed.append(Switch(f"the agent is unsure: no action reaches {level:.0%}", on, flipped))
    if game.mission:
        listed.append(Switch("a new phase starts", now.phase, structs.replace(now, phase=not now.phase)))
    listed.append(
        Switch(
            f"any {game.wording.host} is {game.wording.flagged}",
            now.intruder,
            structs.replace(now, intruder=not now.intruder),
        )
    )
    for host in game.hosts_of().nonzero()[0].tolist():
        flipped = structs.replace(now, hosts=tuple(sorted(set(now.hosts) ^ {host})))
        listed.append(Switch(f"{game.host_names[host]} is {game.wording.flagged}", host in now.hosts, flipped))
    return listed
