"""Teaches an agent one fix, shows what that did, and lets the operator keep the new agent or drop it."""

import time
from collections.abc import Collection
from functools import partial
from typing import ClassVar

import msgspec
from msgspec import structs
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from ...engine.errors import InputError
from ...engine.experiments.teaching import messages
from ...engine.experiments.teaching.learner import fix_of_branch, require_learner
from ...engine.experiments.teaching.messages import Fix, Lesson, News, Progress, Refusal, Report
from ...engine.store.kept import keep, unused_agent_name
from ...engine.store.labels import make_labels
from ...engine.store.reader import RunReader
from ...engine.store.records import Frame, Position
from ...models.subprocesses import Died, Subprocess
from ..reports import teaching
from ..text import AGENT, FAINT, GOOD, OPERATOR, PLAIN, STRONG, WARNING, bar, first_that_fits, player_name
from ..widgets.maps import map_for, map_signs
from ..widgets.panel import Contents, Panel, paragraph
from ..widgets.signs import explained
from .chooser import Choices
from .dialogs import Entry
from .help import Legend
from .page import COMMON_KEYS, PAINT_SECONDS, Page, group, key
from .run.action_list import action_choices

POLL_SECONDS = 0.1
_ANOTHER, _HELP = ("o", "another action"), ("?", "help")
WORKING_HINTS = (_ANOTHER, _HELP, ("esc", "give up"))
TAUGHT_HINTS = (("enter", "keep as a new agent"), _ANOTHER, _HELP, ("esc", "drop it"))
DONE_HINTS = (_ANOTHER, _HELP, ("esc", "back"))


async def teach_branch(page: Page, branch: RunReader, trusted: Collection[str] = ()) -> None:
    """Teach the action with which a branch left its parent."""
    fix = structs.replace(fix_of_branch(branch), trusted=tuple(trusted))
    require_learner(branch)
    await page.app.push_screen(TeachScreen(branch, fix))


async def teach_step(page: Page, run: RunReader, frame: Frame, trusted: Collection[str]) -> None:
    """Teach the action that the operator chose at a step. If they chose none, ask for one."""
    require_learner(run)

    async def teach(action: int) -> None:
        if page.is_active:
            fix = Fix(frame.position, action, frame.agent, trusted=tuple(trusted))
            await page.app.push_screen(TeachScreen(run, fix))

    if frame.outcome and frame.outcome.chosen_by == "operator":
        await teach(frame.outcome.action)
    else:
        await page.choose(_choices(run, frame), teach)


def _choices(run: RunReader, frame: Frame) -> Choices:
    return action_choices(f"Teach {_place(run, frame.position)}", "teaches it", run.header, frame)


def _place(run: RunReader, position: Position) -> str:
    """Say where a step is. A branch has one episode, which the operator knows by its number in the parent."""
    if parent := run.header.parent:
        return f"at step {position.step} of the branch made at {parent.episode}:{parent.step}"
    return f"at episode {position.episode}, step {position.step}"


class TeachScreen(Page):
    """Follows the process that teaches a fix. Nothing is written unless the operator keeps the agent."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *group(
            "Teach",
            key("enter", "keep", helps="keep the taught agent, under a name that evaluate and play take"),
            key("o", "another", helps="drop this fix, and teach another action in the same state"),
            key("v", "view", helps="show the truth on the map, or blue's view"),
        ),
        *COMMON_KEYS,
    ]
    LEGEND = """
A copy of the agent is fitted until it plays your action in this state, and is held to its old picks in other states.
The run and its agent stay as they are. If you leave without keeping the copy, it is dropped.

Both agents play as they would in an evaluation, on episodes that start from the same seeds. Neither was trained on
those episodes. The difference is taken episode by episode, so luck that both share drops out of its interval."""

    def __init__(self, run: RunReader, fix: Fix) -> None:
        super().__init__()
        if (frame := run.frame(fix.position, fix.agent_index)) is None:
            raise InputError("Episode {}, step {} has not been logged yet.".format(*fix.position))
        self._run, self._fix, self._frame = run, fix, frame
        self._map = map_for(run.header.game)
        self._policy = Panel("policy", AGENT)
        self._score = Panel("score")
        self._process: Subprocess | None = None
        self._news: News = Progress("Starting", 0)
        self._started = time.monotonic()
        self._kept_as = ""
        self._shows_truth = False

    def glyphs(self) -> Legend:
        return {
            "The fix": [
                (teaching.TAUGHT, OPERATOR + STRONG, "the action that you taught"),
                ("±", PLAIN, "half the width of a mean's 95% interval"),
                ("├●┤", PLAIN, "the difference and its interval, beside zero"),
            ],
            "Map": explained(*map_signs(self._run.header.game)),
        }

    def compose(self) -> ComposeResult:
        self._map.update(self._frame, truth=False)
        self._draw()
        yield self.top
        yield Horizontal(self._map, self._policy, id="lesson")
        yield self._score
        yield self.foot

    def on_mount(self) -> None:
        self._poll_timer = self.set_interval(POLL_SECONDS, self._poll, pause=True)
        self.set_timer(PAINT_SECONDS, self._start)

    def on_unmount(self) -> None:
        self._stop()

    def _start(self) -> None:
        self._stop()
        self._news, self._kept_as = Progress("Starting", 0), ""
        self._started = time.monotonic()
        self._process = Subprocess(f"{messages.__package__}.worker", str(self._run.path))
        self._process.send(self._fix)
        self._poll_timer.resume()
        self._draw()

    def _stop(self) -> None:
        self._poll_timer.pause()
        if self._process:
            self._process.close()
        self._process = None

    def _poll(self) -> None:
        try:
            while self._process and isinstance(self._news, Progress) and (message := self._process.receive()):
                self._news = msgspec.json.decode(message, type=News)
        except Died as error:
            self._news = Refusal(f"The process that teaches {error}")
        if not isinstance(self._news, Progress):
            self._stop()
        self._draw()

    def _draw(self) -> None:
        game, news = self._run.header.game, self._news
        place = _place(self._run, self._fix.position)
        whose = f", for {game.agents[self._fix.agent_index]}" if len(game.agents) > 1 else ""
        episode = parent.episode if (parent := self._run.header.parent) else self._fix.position.episode
        brief = f"at {episode}:{self._fix.position.step}{whose}"
        self.show_title(f"Teach {game.action_names[self._fix.action]}", place + whose, brief)
        if isinstance(news, Lesson):
            self._policy.fill(partial(_policy_contents, news.report))
            self._score.fill(partial(self._score_contents, news.report))
            self.hint(DONE_HINTS if self._kept_as else TAUGHT_HINTS)
        elif isinstance(news, Refusal):
            self._policy.fill(lambda width, _: Contents("Policy here", paragraph("Nothing was changed.", width, FAINT)))
            self._score.fill(lambda width, _: Contents("Not taught", paragraph(news.reason, width, WARNING)))
            self.hint(DONE_HINTS)
        else:
            waiting = "The policy in this state, before and after the fix, will be here."
            self._policy.fill(lambda width, _: Contents("Policy here", paragraph(waiting, width, FAINT)))
            self._score.fill(partial(self._progress_contents, news))
            self.hint(WORKING_HINTS)

    def _progress_contents(self, progress: Progress, width: int, _: int) -> Contents:
        length = max(1, min(60, width - 6))
        filled = bar(progress.share, length).rstrip()
        meter = [(filled, AGENT), ("░" * (length - len(filled)), FAINT), (f" {progress.share:4.0%}", PLAIN)]
        lines = [[], *paragraph(f"{progress.doing}…", width), [], meter]
        return Contents("Teaching", lines, f"{time.monotonic() - self._started:.0f} s")

    def _score_contents(self, report: Report, width: int, height: int) -> Contents:
        lines = teaching.score_lines(report, width)
        if name := self._kept_as:
            lines += paragraph(f"Kept as {name}. To score it in full: watchfloor evaluate {name}", width, GOOD)
        if len(lines) + len(spread := teaching.spread_lines(report.score, width)) < height:
            lines += [[], *spread]
        return Contents("Raw return", lines, teaching.describe_episodes(report.score), "± is a 95% interval")

    def action_view(self) -> None:
        self._shows_truth = not self._shows_truth
        self._map.update(self._frame, self._shows_truth)

    async def action_keep(self) -> None:
        lesson = self._news
        if self._kept_as:
            self.say(f"It has been kept as {self._kept_as}.")
            return
        if not isinstance(lesson, Lesson):
            self.say("There is no taught agent to keep.")
            return

        def submit(name: str) -> None:
            keep(lesson.agent, make_labels(name, note=teaching.note_for(lesson.report)))
            self._kept_as = name
            self._draw()

        name = unused_agent_name(player_name(lesson.report.learner))
        await self.app.push_screen(Entry("Keep the taught agent as", "A name", submit, name))

    async def action_another(self) -> None:
        def teach(action: int) -> None:
            self._fix = structs.replace(self._fix, action=action)
            self._start()

        await self.choose(_choices(self._run, self._frame), teach)


def _policy_contents(report: Report, width: int, height: int) -> Contents:
    title = "Action values here" if report.measure == "value" else "Policy here"
    learner = first_that_fits(max(1, width - len(title) - 5), player_name(report.learner))
    return Contents(title, teaching.policy_lines(report, width, height), learner, f"{teaching.TAUGHT} your fix")
