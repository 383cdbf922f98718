"""Keeps the run screen up with its engine: it sends the commands, polls the status and reports any trouble."""

from collections.abc import Callable

from textual.timer import Timer

from ....engine.store import commands
from ....engine.store.records import LIVE_STATES
from ...playhead import Playhead
from ...remote import Remote
from ...widgets.agent import ONLY_UNTRAINED
from ..dialogs import Question
from ..page import Page

POLL_SECONDS = 0.05
FLAT_OUT_POLL_SECONDS = 0.5
# This is how often the engine's status is read while the effect of a command is expected.
EAGER_POLL_SECONDS = 0.005


class Watch:
    """Calls `catch_up` for as long as the run is live, and as often as the run's pace calls for."""

    def __init__(self, page: Page, playhead: Playhead, remote: Remote, catch_up: Callable[[], None]) -> None:
        self._page = page
        self._playhead = playhead
        self._remote = remote
        self._catch_up = catch_up
        self._timer: Timer | None = None
        self._reported_state = ""

    def send(self, command: commands.Command, notice: str = "") -> None:
        """Send a command to the engine. Show the `notice` if it was sent, and otherwise the reason why not."""
        self._page.say(self._remote.send(command) or notice)
        self.poll_soon()

    def poll_soon(self) -> None:
        self._poll_in(EAGER_POLL_SECONDS)

    def _poll_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.stop()
        self._timer = self._page.set_timer(seconds, self._poll)

    def _poll(self) -> None:
        self._catch_up()
        self.report_trouble()
        if self._playhead.status.live:
            self._poll_in(self._poll_interval())

    def _poll_interval(self) -> float:
        if self._remote.eager:
            return EAGER_POLL_SECONDS
        waits_soon = self._playhead.awaits_rationale or self._playhead.status.breakpoints.running_on
        if self._remote.flat_out and self._playhead.frame and not waits_soon:
            return FLAT_OUT_POLL_SECONDS
        return POLL_SECONDS

    def report_trouble(self) -> None:
        """Tell the operator, once, that the engine has no model, has failed or was killed."""
        page, status = self._page, self._playhead.status
        if status.state == self._reported_state or not page.is_active:
            return
        watched_live = self._reported_state in LIVE_STATES
        self._reported_state = status.state
        if not status.live and self._playhead.shows_only_untrained:
            page.say(ONLY_UNTRAINED)
        if status.state == "no_model":
            text = f"{status.message}\n\nThe rules teacher needs no model."
            answers = {"r": "use the rules teacher", "q": "stop and quit"}
            page.app.push_screen(Question("No language model", text, answers), self._answer_no_model)
        elif self._playhead.reader.header.spec.external and status.state in ("failed", "lost"):
            cause = status.message.strip().rpartition("\n")[2] or "It was killed."
            page.say(f"Your script ended early. {cause}")
        elif status.state == "failed":
            way_on = "" if self._playhead.reader.header.spec.emulate else " Resume it from the list of runs."
            text = f"{status.message}\n\nAll that was played is in the run's file.{way_on}"
            page.app.push_screen(Question("The run failed", text, {"enter": "look at it"}))
        elif status.state == "finished" and status.message and watched_live:
            page.app.push_screen(Question("The run was not extended", status.message, {"enter": "look at it"}))
        elif status.state == "lost":
            way_on = "" if self._playhead.reader.header.spec.emulate else "; resume it from the list (esc)"
            page.say(f"The engine was killed. Its log is here{way_on}.")

    def _answer_no_model(self, key: str | None) -> None:
        app = self._page.app
        if key == "r":
            self.send(commands.UseRules())
        elif key is None:  # The run goes on waiting, and asks again when it is next opened.
            app.call_later(app.run_action, "back")
        else:
            self.send(commands.Stop())
            app.exit(message="The run was stopped. For one without a model: watchfloor train --teacher rules")
