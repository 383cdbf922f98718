"""The main screen: one run, live or replayed."""

import time
from typing import ClassVar, TypeVar

from rich.style import Style
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.timer import Timer

from ...engine import commands
from ...engine.records import Frame, Position
from ...engine.store.reader import RunReader
from ..playhead import Playhead
from ..remote import DEFAULT_SPEED, SPEEDS, Remote, next_speed
from ..text import AGENT, DANGER, GOOD, PLAIN, WARNING
from ..widgets.agent import AgentPanel
from ..widgets.bars import key_line, status_line
from ..widgets.curve import CurvePanel
from ..widgets.network import NetworkMap
from ..widgets.panel import Lines
from ..widgets.teacher import TeacherPanel
from ..widgets.timeline import Timeline
from . import run_keys
from .dialogs import Help, Jump, Question
from .picker import Picker

TICK_SECONDS = 0.005
POLL_SECONDS = 0.05
FLAT_OUT_POLL_SECONDS = 0.25
CURVE_SECONDS = 1.0
NOTICE_SECONDS = 4.0

Kept = TypeVar("Kept", Help, Picker)


class RunScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = run_keys.BINDINGS

    def __init__(self, reader: RunReader, replay: bool) -> None:
        super().__init__()
        self.reader = reader
        self.playhead = Playhead(reader, following=not replay)
        self._remote = Remote(reader, self.playhead.status)
        self._truth = False
        self._direction, self._replay_speed = 0, 2.0
        self._pace = self.playhead.status.speed or DEFAULT_SPEED
        self._player: Timer | None = None
        self._notice = ""
        self._notice_timer: Timer | None = None
        self._explained: Position | None = None
        self._told = ""
        self._help: Help | None = None
        self._picker: Picker | None = None
        self._curve_drawn = 0.0
        header = reader.header
        self._top, self._keys = Lines("status"), Lines("keys")
        self._network, self._agent, self._teacher = NetworkMap(header), AgentPanel(header), TeacherPanel()
        self._curve, self._timeline = CurvePanel(header), Timeline(header)

    def compose(self) -> ComposeResult:
        self._curve.update(self.playhead.curve)
        self._draw()
        yield self._top
        yield Horizontal(self._network, self._agent, self._teacher, id="panels")
        yield Horizontal(self._curve, self._timeline, id="history")
        yield self._keys

    def on_mount(self) -> None:
        self._poller = self.set_timer(TICK_SECONDS, self._poll)

    def on_screen_resume(self) -> None:
        self._tell_of_trouble()

    def _poll(self) -> None:
        playhead, remote = self.playhead, self._remote
        asked = remote.paused, remote.speed
        changed = playhead.refresh()
        for refusal in remote.refusals(playhead.status):
            self._say(refusal)
        if changed or asked != (remote.paused, remote.speed):
            self._draw()
        self._tell_of_trouble()
        due = time.monotonic() - self._curve_drawn > CURVE_SECONDS or not playhead.status.live
        if extended := due and playhead.extend_curve():
            self._curve_drawn = time.monotonic()
            self._curve.update(playhead.curve)
        if playhead.status.live or extended:
            flat_out = playhead.frame and not remote.paused and remote.speed is None and not playhead.awaits_rationale
            self._poll_in(TICK_SECONDS if remote.eager else FLAT_OUT_POLL_SECONDS if flat_out else POLL_SECONDS)

    def _poll_in(self, seconds: float) -> None:
        self._poller.stop()
        self._poller = self.set_timer(seconds, self._poll)

    def _draw(self) -> None:
        playhead, frame = self.playhead, self.playhead.frame
        self._network.update(frame, self._truth)
        self._agent.update(frame)
        self._teacher.update(self.reader.header, frame, playhead.status, playhead.awaits_rationale)
        self._timeline.update(frame)
        self._draw_bars()
        if frame and isinstance(above := self.app.screen, Picker):
            above.show(frame)
        if frame and playhead.awaits_rationale and self._explained != frame.position:
            self._explained = frame.position
            self._remote.send(commands.Explain(frame.position))

    def _draw_bars(self) -> None:
        badge, hints = self._mode()
        self._top.show(lambda width, _: [status_line(self.reader.header, self.playhead.frame, badge, width)])
        self._keys.show(lambda width, _: [[(f" {self._notice}", WARNING)] if self._notice else key_line(hints, width)])

    def _mode(self) -> tuple[tuple[str, Style], run_keys.Hints]:
        status, remote = self.playhead.status, self._remote
        if not self.playhead.following:
            motion = f" {'▶' if self._direction > 0 else '◀'} {self._replay_speed:g}/s" if self._direction else ""
            return (f"REPLAY{motion}", AGENT), run_keys.SCRUB_HINTS if status.live else run_keys.REPLAY_HINTS
        if not status.live:
            return (
                status.state.upper(),
                DANGER if status.state in ("failed", "lost") else PLAIN,
            ), run_keys.REPLAY_HINTS
        hints: run_keys.Hints
        if remote.paused:
            label, style, hints = "PAUSED", WARNING, run_keys.PAUSED_HINTS
        elif remote.speed is not None:
            label, style, hints = f"RUNNING {remote.speed:g}/s", GOOD, run_keys.PACED_HINTS
        else:
            rate = f" {status.steps_per_second:,.0f}/s" if status.steps_per_second else ""
            label, style, hints = f"FLAT OUT{rate}", GOOD, run_keys.FLAT_OUT_HINTS
        return ("STARTING" if status.position is None else label, style), hints

    def _say(self, notice: str) -> None:
        self._notice = notice
        if self._notice_timer:
            self._notice_timer.stop()
        self._notice_timer = self.set_timer(NOTICE_SECONDS, lambda: self._say("")) if notice else None
        self._draw_bars()

    def _tell_of_trouble(self) -> None:
        status = self.playhead.status
        if status.state == self._told or not self.is_active:
            return
        self._told = status.state
        if status.state == "no_model":
            text = f"{status.message}\n\nThe rules teacher needs no model."
            answers = {"r": "use the rules teacher", "q": "stop and quit"}
            self.app.push_screen(Question("No language model", text, answers), self._answer_no_model)
        elif status.state == "failed":
            text = f"{status.message}\n\nAll that was played before is in the run's file."
            self.app.push_screen(Question("The run failed", text, {"enter": "look at it"}))
        elif status.state == "lost":
            self._say("The engine was killed. What it had logged is here to replay.")

    def _answer_no_model(self, key: str | None) -> None:
        self._send(commands.UseRules() if key == "r" else commands.Stop())
        if key != "r":
            self.app.exit(message="The run was stopped. For one without a model: watchfloor train --teacher rules")

    def _send(self, command: commands.Command) -> None:
        self._say(self._remote.send(command) or "")
        self._poll_in(TICK_SECONDS)

    def _waiting_frame(self) -> Frame | None:
        """The frame that the operator may answer, or else a notice of why there is none."""
        playhead = self.playhead
        if not playhead.status.live:
            self._say("This run is over, so its steps cannot be changed.")
        elif not playhead.following:
            self._say("This step has been played. Press l to go back to the live one.")
        elif playhead.frame is None:
            self._say("The run is still starting.")
        else:
            return playhead.frame
        return None

    def _rule(self, ruling: type[commands.Accept | commands.TakeAgent]) -> None:
        if frame := self._waiting_frame():
            if self._remote.paused or self._remote.speed is not None:
                self._send(ruling(frame.position))
            else:
                self._send(commands.Pause())
                self._say("Paused, since steps were going by too fast. Press the key again to answer this one.")

    def action_accept(self) -> None:
        self._rule(commands.Accept)

    def action_take_agent(self) -> None:
        self._rule(commands.TakeAgent)

    async def action_override(self) -> None:
        def chosen(action: int | None) -> None:
            if action is not None and (frame := self._waiting_frame()):
                self._send(commands.Override(frame.position, action))

        if frame := self._waiting_frame():
            if not self._remote.paused:
                self._send(commands.Pause())
            if self._picker is None:
                self._picker = self._keep(Picker(self.reader.header.game, frame))
            else:
                self._picker.reopen(frame)
            await self.app.push_screen(self._picker, chosen)

    def action_run_or_pause(self) -> None:
        if self.playhead.at_the_controls:
            self._send(commands.Run() if self._remote.paused else commands.Pause())
            return
        if self.playhead.following:
            self.playhead.seek(Position(0, 0))
        self._play(0 if self._direction else 1)

    def action_step(self) -> None:
        if self.playhead.at_the_controls:
            self._send(commands.Step())
        else:
            self.action_scrub(1)

    def action_speed(self, direction: int) -> None:
        if self.playhead.at_the_controls:
            self._set_speed(next_speed(self._remote.speed, direction))
        else:
            self._replay_speed = next_speed(self._replay_speed, direction) or SPEEDS[-1]
            self._play(self._direction)
            self._say(f"Replays at {self._replay_speed:g} steps a second.")

    def _set_speed(self, speed: float | None) -> None:
        self._pace = speed or self._pace
        self._send(commands.SetSpeed(speed))
        if self._remote.paused:
            self._say(f"It will run {f'at {speed:g} steps a second' if speed else 'flat out'}.")

    def action_flat_out(self) -> None:
        if not self.playhead.status.live:
            self._replay_speed = SPEEDS[-1]
            self._play(self._direction or 1)
        elif self._remote.paused or self._remote.speed is not None:
            self._set_speed(None)
            self._send(commands.Run())
        else:
            self._set_speed(self._pace)

    def _play(self, direction: int) -> None:
        """Move through the recording by itself, or with 0 stand still; then draw."""

        def advance() -> None:
            if self.playhead.step(direction) and not self.playhead.following:
                self._draw()
            else:
                self._play(0)

        if self._player:
            self._player.stop()
        self._direction = direction
        self._player = self.set_interval(1 / self._replay_speed, advance) if direction else None
        self._draw()

    def action_rewind(self) -> None:
        rewinds = self._direction >= 0 and self.playhead.step(-1)
        self._play(-1 if rewinds else 0)

    def action_scrub(self, direction: int) -> None:
        self.playhead.step(direction)
        self._play(0)

    def action_episode(self, direction: int) -> None:
        self.playhead.episode(direction)
        self._play(0)

    def action_first(self) -> None:
        self.playhead.seek(Position(0, 0))
        self._play(0)

    def action_newest(self) -> None:
        self.playhead.follow()
        self._play(0)

    async def action_jump(self) -> None:
        def go(wanted: Position | None) -> None:
            if wanted and (self.playhead.seek(wanted, forward=False) or self.playhead.seek(wanted)):
                self._play(0)
                if self.playhead.frame and self.playhead.frame.position != wanted:
                    self._say("Episode {}, step {} was not recorded; this is the nearest.".format(*wanted))

        if frame := self.playhead.frame:
            await self.app.push_screen(Jump(frame.position.episode), go)

    def action_view(self) -> None:
        self._truth = not self._truth
        self._draw()

    async def action_stop(self) -> None:
        def answered(key: str | None) -> None:
            if key == "y":
                self._send(commands.Stop())

        if self.playhead.status.live:
            text = "Its log and its agent are kept, and can be replayed."
            await self.app.push_screen(Question("Stop the run?", text, {"y": "stop", "n": "carry on"}), answered)

    async def action_help(self) -> None:
        self._help = self._help or self._keep(Help(self.BINDINGS, legend=True))
        await self.app.push_screen(self._help)

    def _keep(self, dialog: Kept) -> Kept:
        """An installed screen is mounted once, not at every key."""
        self.app.install_screen(dialog, str(id(dialog)))
        return dialog
