"""A branch beside its parent, from the step at which they part."""

from collections.abc import Collection
from functools import partial
from typing import ClassVar, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from ...engine.errors import InputError
from ...engine.store import review
from ...engine.store.catalogue import find_parent
from ...engine.store.decisions import branched_agent
from ...engine.store.reader import RunReader
from ..text import first_that_fits, player_name, plural
from ..widgets.panel import ROOMY_COLUMNS, Contents, Panel
from ..widgets.red_moves import FAILED, WORKED
from ..widgets.rows import PAGE_ROW_KEYS
from ..widgets.signs import explained
from ..widgets.timeline import CURRENT, STARRED, Moves, footnote
from .help import Legend
from .page import COMMON_KEYS, Page, key
from .run.keys import AGENT_HINT

HINTS = (("T", "teach this fix"), ("↑↓", "scroll"), ("?", "help"), ("esc", "replay the branch"))


class _Side(NamedTuple):
    panel: Panel
    role: str
    name: str
    episode: review.Episode
    notes: tuple[str, ...] = ()


class OutcomesScreen(Page):
    """Lists one agent's steps in a branch beside its steps in the episode that the branch came from."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("T", "teach", helps="teach the agent this branch's action, and see its score before and after"),
        key("tab", "agent(1)", helps="show the next agent's steps; shift+tab shows the previous one's"),
        key("shift+tab", "agent(-1)"),
        *PAGE_ROW_KEYS,
        *COMMON_KEYS,
    ]
    LEGEND = """
Both start from one seed and make the same moves up to the branch. After it, red's
luck can differ too, so one pair is only an example. On a step, w gives the expected
cost. If the parent was learning, its nearest checkpoint plays the branch greedily,
unless the teacher led that step. Then the teacher plays on."""

    def __init__(self, branch: RunReader, trusted: Collection[str] = ()) -> None:
        super().__init__()
        parent = find_parent(branch)
        game, origin = branch.header.game, branch.header.parent
        assert origin
        if not parent.header.game.plays_like(game):
            raise InputError("The parent plays another game, so the two cannot be compared.")
        self._branch, self._trusted = branch, trusted
        self._origin = origin
        self._agents = game.agents
        self._changed = self._agent = branched_agent(branch)
        self._both_ended = branch.status().episodes_done > 0 and parent.status().episodes_done >= origin.episode
        self._moves = Moves(game)
        self._moves.agent = self._agent
        self._first = origin.step - 1  # the index of the first step in sight
        self._parent_side = _Side(Panel("parent"), "Parent", origin.name, review.episode(parent, origin.episode))
        self._branch_side = _Side(
            Panel("branch"),
            "Branch",
            branch.header.name,
            review.episode(branch, 1),
            notes=(f"played on by {player_name(branch.header.spec.agent)}",),
        )
        # An episode that has come to its end counts whole. One that is under way is compared as far as both have got.
        lengths = [len(side.episode.rewards) for side in (self._parent_side, self._branch_side)]
        self._shared = max(lengths) if self._both_ended else min(lengths)

    def compose(self) -> ComposeResult:
        parent, branch, shared = self._parent_side, self._branch_side, self._shared
        gain = f"{sum(branch.episode.rewards[:shared]) - sum(parent.episode.rewards[:shared]):+.1f}"
        about = [f"raw return {gain} against its parent by step {shared}", f"{gain} against its parent"]
        if not self._both_ended:
            about = [
                f"raw return {gain} against its parent, counting only the {plural(shared, 'step')} that both played",
                f"{gain} against its parent in {plural(shared, 'shared step')}",
                f"{gain} in the {plural(shared, 'shared step')}",
            ]
        whose = f", for {self._agents[self._changed]}" if len(self._agents) > 1 else ""
        self.show_title(f"Branch at {self._origin.episode}:{self._origin.step}{whose}", *about)
        self.hint((AGENT_HINT, *HINTS) if whose else HINTS)
        self.action_move(0)
        yield self.top
        yield Horizontal(parent.panel, branch.panel, classes="even")
        yield self.foot

    def on_resize(self, event: events.Resize) -> None:
        """In a narrow terminal, put the parent above the branch, so that no word has to be cut."""
        self.query_one(".even").set_class(event.size.width < ROOMY_COLUMNS, "stacked")

    async def action_teach(self) -> None:
        from .teach import teach_branch

        await teach_branch(self, self._branch, self._trusted)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "agent" or len(self._agents) > 1

    def action_agent(self, direction: int) -> None:
        self._agent = self._moves.agent = (self._agent + direction) % len(self._agents)
        self.action_move(0)

    def action_move(self, rows: int) -> None:
        sides = self._parent_side, self._branch_side
        longest = max(len(side.episode.outcomes[self._agent]) for side in sides)
        self._first = max(0, min(self._first + rows, longest - 1))
        for side in sides:
            side.panel.fill(partial(self._contents, side))

    def glyphs(self) -> Legend:
        parting = CURRENT._replace(explanation="the step at which the two part")
        return {"Steps": explained(parting, WORKED, FAILED, STARRED)}

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    def _contents(self, side: _Side, width: int, height: int) -> Contents:
        shown = side.episode.outcomes[self._agent][self._first : self._first + height - 1]
        lines = [self._moves.heading(width)]
        lines += [self._moves.line(outcome, outcome.step == self._origin.step, width) for outcome in shown]
        rewards = side.episode.rewards
        subtitle = f"true raw return {sum(rewards):.1f}"
        if len(rewards) > self._shared:
            subtitle = (
                f"true raw return {sum(rewards[: self._shared]):.1f} by step {self._shared}, then {sum(rewards):.1f}"
            )
        whose = "" if self._agent == self._changed else f", {self._agents[self._agent]}"
        title = first_that_fits(max(6, width - len(subtitle) - 5), f"{side.role} {side.name}{whose}", side.role + whose)
        return Contents(title, lines, subtitle, footnote([*side.notes, *self._moves.key(shown, width)], width))
