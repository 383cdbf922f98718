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
from ...engine.store.reader import RunReader
from ..text import first_that_fits, player_name
from ..widgets.panel import ROOMY_COLUMNS, Contents, Panel
from ..widgets.red_moves import FAILED, WORKED
from ..widgets.rows import PAGE_ROW_KEYS
from ..widgets.signs import explained
from ..widgets.timeline import CURRENT, STARRED, Moves, footnote
from .help import Legend
from .page import COMMON_KEYS, Page, key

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
        *PAGE_ROW_KEYS,
        *COMMON_KEYS,
    ]
    LEGEND = """
Both start from one seed and make the same moves up to the branch. After it, red's
luck can differ too, so one pair is only an example. On a step, w gives the expected
cost. If the parent was learning, its nearest checkpoint plays the branch greedily,
unless the teacher led that step. Then the teacher plays on."""

    def __init__(self, branch: RunReader, agent: int = 0, trusted: Collection[str] = ()) -> None:
        super().__init__()
        parent = find_parent(branch)
        game, origin = branch.header.game, branch.header.parent
        assert origin
        if not parent.header.game.plays_like(game):
            raise InputError("The parent plays another game, so the two cannot be compared.")
        self._branch, self._trusted = branch, trusted
        self._origin = origin
        self._agent = agent
        self._whose = f", for {game.agents[agent]}" if len(game.agents) > 1 else ""
        self._both_ended = branch.status().episodes_done > 0 and parent.status().episodes_done >= origin.episode
        self._moves = Moves(game)
        self._moves.agent = agent
        self._first = origin.step - 1  # the index of the first step in sight
        self._parent_side = _Side(Panel("parent"), "Parent", origin.name, review.episode(parent, origin.episode))
        self._branch_side = _Side(
            Panel("branch"),
            "Branch",
            branch.header.name,
            review.episode(branch, 1),
            notes=(f"played on by {player_name(branch.header.spec.agent)}",),
        )

    def compose(self) -> ComposeResult:
        parent, branch = self._parent_side, self._branch_side
        # An episode that has come to its end counts whole. One that is under way is compared as far as both have got.
        ours, theirs = branch.episode.rewards, parent.episode.rewards
        shared = max(len(ours), len(theirs)) if self._both_ended else min(len(ours), len(theirs))
        gain = sum(ours[:shared]) - sum(theirs[:shared])
        self.show_title(
            f"Branch at {self._origin.episode}:{self._origin.step}{self._whose}",
            f"raw return {gain:+.1f} against its parent by step {shared}",
        )
        self.hint(HINTS)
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
        subtitle = f"true raw return {sum(side.episode.rewards):.1f}"
        title = first_that_fits(max(6, width - len(subtitle) - 5), f"{side.role} {side.name}", side.role)
        return Contents(title, lines, subtitle, footnote([*side.notes, *self._moves.key(shown, width)], width))
