"""A run's episodes by return, and where the chosen one was lost."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical

from ...engine.errors import InputError
from ...engine.protocols import NOTHING
from ...engine.store import losses, measurements, review
from ...engine.store.records import Position
from ..playhead import Playhead
from ..reports.gap import describe_emulation
from ..reports.post_mortem import beyond_reach, blues_step, tells_damage_apart, true_step, where_it_was_lost
from ..text import AGENT, DANGER, FAINT, PLAIN, STRONG, Line, first_that_fits, spread
from ..widgets.costs import BEYOND, CostsPanel
from ..widgets.panel import Lines, paragraph
from ..widgets.rows import PAGE_ROW_KEYS, Rows
from ..widgets.signs import COST, LOST, POST_MORTEM_SIGNS, STEERED, explained
from ..widgets.strip import EpisodeStrip
from .help import Legend
from .page import COMMON_KEYS, PAINT_SECONDS, Page, group, key, read_in_background
from .run.keys import AGENT_HINT, AGENT_KEYS, DRONE_HINT

# From this width on, the list has a bar for each episode's cost.
WIDE_LIST = 34
HINTS = (
    ("←→", "step"),
    ("enter", "replay from here", "replay"),
    ("w", "replay where it was lost", "where lost"),
    ("s", "sort"),
    ("+-", "zoom"),
    ("?", "help"),
    ("esc", "back"),
)


class PostMortemScreen(Page):
    """Lists a run's episodes by return. It draws the chosen one as hosts by time, and says what it cost and why."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *group(
            "Episodes",
            *PAGE_ROW_KEYS,
            key("s", "sort", helps="sort with the best first, or the worst"),
            *AGENT_KEYS,
            key("c", "costs", helps="show the next table of costs"),
        ),
        *group(
            "Steps",
            key("right", "step(1)", "← →", "move the cursor a step; a click places it too"),
            key("left", "step(-1)"),
            key("home", "step(-1000000000)", "home end", "go to the first step, or the last"),
            key("end", "step(1000000000)"),
            key(
                "plus,equals_sign", "zoom(True)", "+ -", "give each step a column of its own, or fit the whole episode"
            ),
            key("minus", "zoom(False)"),
        ),
        *group(
            "Replay",
            key("enter", "open", helps="replay the episode from the cursor"),
            key("r", "open_at_start", helps="replay it from its start"),
            key("w", "open_at_loss", helps="replay it from the decision before the breach that cost most"),
        ),
        *COMMON_KEYS,
    ]
    LEGEND = """
A column shows the hosts as they stood after its step. Where several steps share a column, the gravest is drawn.

Red's and green's moves, the costs and the returns are the simulator's truth, which blue did not see."""

    def __init__(
        self, playhead: Playhead, go_to: Callable[[Position], None], change_agent: Callable[[int], None]
    ) -> None:
        """Show one agent's moves. `go_to` and `change_agent` move the run screen's playhead."""
        super().__init__()
        self._playhead = playhead
        self._reader = playhead.reader
        self._go_to = go_to
        self._change_agent = change_agent
        self._worst_first = True
        self._episodes_sorted: int | None = None  # how many episodes had ended when the list was sorted
        self._listed: list[review.Listed] = []
        self._episode: review.Episode | None = None
        # A listed episode has ended, and so never changes. A swarm's takes half of a key's time to read.
        self._read_episode = lru_cache(maxsize=4)(partial(review.episode, self._reader))
        self._rows = Rows(self._row, self._heading)
        self._strip = EpisodeStrip(playhead.game)
        self._costs = CostsPanel(playhead.game)
        self._loss: losses.Loss | None = None
        self._cursor = 1
        self._agent = playhead.agent  # whose moves are drawn
        self._verdict = Lines("where-lost")
        self._at_cursor = Lines("at-cursor")

    def compose(self) -> ComposeResult:
        self.show_title(f"Post-mortem of {self._reader.header.name}", "sorting…")
        hints = (*HINTS[:3], ("c", "other costs", "costs"), *HINTS[3:]) if self._costs.has_tables else HINTS
        next_agent = DRONE_HINT if self._playhead.game.is_swarm else AGENT_HINT
        self.hint((next_agent, *hints) if self._playhead.has_several_agents else hints)
        yield self.top
        yield self._verdict
        yield Horizontal(Vertical(self._rows, self._costs), self._strip, id="post-mortem")
        yield self._at_cursor
        yield self.foot

    def glyphs(self) -> Legend:
        if self._playhead.game.is_swarm:
            signs = *self._strip.palette.signs, COST, LOST, STEERED
            return {"Drones and steps": explained(*signs), "Blue's moves": explained(*self._strip.move_signs)}
        legend = {"Hosts and steps": explained(*POST_MORTEM_SIGNS), "Blue's moves": explained(*self._strip.move_signs)}
        if self._costs.has_tables:
            return legend | {"Costs": [(BEYOND, FAINT, "red's damage in a subnet that nobody defends")]}
        return legend

    def on_screen_resume(self) -> None:
        if self._playhead.has_several_agents:  # The run screen may have changed the agent meanwhile.
            self._agent = self._playhead.agent
            self._show_chosen()
        if (done := self._reader.status().episodes_done) != self._episodes_sorted:
            self._episodes_sorted = done
            self.set_timer(PAINT_SECONDS, self._sort)

    def action_sort(self) -> None:
        self._worst_first = not self._worst_first
        self._episode = None  # This sends the cursor to the top.
        self._sort()

    @work(exclusive=True)
    async def _sort(self) -> None:
        listed = await read_in_background(partial(review.episodes_by_return, self._reader, self._worst_first))
        self._listed = listed
        about = f"the {'worst' if self._worst_first else 'best'} {len(listed):,} that were logged"
        self.show_title(f"Post-mortem of {self._reader.header.name}", about if listed else "no episode has ended yet")
        shown = self._episode.number if self._episode else None
        self._rows.fill(len(listed), next((row for row, each in enumerate(listed) if each.episode == shown), 0))
        self._show_chosen()

    def _heading(self, width: int) -> list[Line]:
        measure = first_that_fits(width - 13, f"{self._playhead.game.measure} return", self._playhead.game.measure)
        left = "  episode  cost" if width - 2 >= WIDE_LIST else "  episode"
        lines = [spread([(left, FAINT)], [(f"{measure}  ", FAINT)], width)]
        if any(listed.steered_steps for listed in self._listed):
            lines.insert(0, [(f"  {STEERED.glyph}", STEERED.style), (f" {STEERED.explanation}", FAINT)])
        return lines

    def _row(self, row: int, width: int) -> Line:
        listed = self._listed[row]
        score = listed.normalised_return if self._playhead.game.measure == "normalised" else listed.raw_return
        number = [(f"{listed.episode:>7}", PLAIN), (STEERED.glyph if listed.steered_steps else "", STEERED.style)]
        if width >= WIDE_LIST:
            worst = min(self._listed[0].raw_return, self._listed[-1].raw_return, -1e-9)
            indent = " " if listed.steered_steps else "  "
            number.append((indent + "━" * round(listed.raw_return / worst * (width - 21)), DANGER))
        return spread(number, [(f"{score:.1f}  ", PLAIN)], width)

    def _show_chosen(self) -> None:
        """Draw the chosen episode. The cursor goes to where it was lost, unless it was the one on screen already."""
        if not self._listed:
            return
        game, listed, before = self._playhead.game, self._listed[self._rows.cursor], self._episode
        episode = before if before and before.number == listed.episode else self._read_episode(listed.episode)
        if episode is not before:
            self._episode, charged = episode, losses.losses(game, episode)
            self._loss = next(iter(charged), None)
            self._cursor = self._loss.step if self._loss else 1
            self._agent = self._playhead.agent
            if self._loss and (defender := game.defender_of(self._loss.host)) != NOTHING:
                self._agent = defender
            verdict = where_it_was_lost(game, episode, self._loss)
            aside = beyond_reach(game, episode)
            if self._reader.header.spec.emulate:
                aside += f" {describe_emulation(self._reader.header.spec.gap)}"
            self._verdict.show(partial(_verdict, verdict, aside))
            self._costs.update(episode, charged)
            self.set_timer(PAINT_SECONDS, self._read_ahead)
        self._strip.update(episode, listed.red, self._agent, self._loss)
        self.action_step(0)

    def _read_ahead(self) -> None:
        """Read the next episode before it is asked for. On a thread, that would slow a key that came meanwhile."""
        for listed in self._listed[self._rows.cursor + 1 : self._rows.cursor + 2]:
            with suppress(InputError):  # A damaged episode is reported when it is chosen.
                self._read_episode(listed.episode)

    def action_costs(self) -> None:
        self._costs.next_table()

    def action_step(self, steps: int) -> None:
        if self._episode:
            self._cursor = max(1, min(self._cursor + steps, len(self._episode.access)))
            self._strip.point_at(self._cursor)
            self._at_cursor.show(partial(self._describe_step, self._episode))

    def _describe_step(self, episode: review.Episode, width: int, _: int) -> list[Line]:
        if not len(episode.access):
            return []
        game, step = self._playhead.game, f"Step {self._cursor} "
        room = width - len(step) - len("truth ")
        blue = blues_step(game, episode, self._agent, self._cursor, room)
        truth = true_step(game, episode, self._cursor, room)
        moves = (move for move in episode.outcomes[0] if move.step == self._cursor)
        if faults := "".join(measurements.faults_at(self._reader, episode.number, move) for move in moves):
            truth = first_that_fits(room, f"{truth} · {faults}")
        return [
            [(step, STRONG), ("blue  ", AGENT), (blue, PLAIN)],
            [(" " * len(step), PLAIN), ("truth ", DANGER), (truth, PLAIN)],
        ]

    def on_episode_strip_clicked(self, event: EpisodeStrip.Clicked) -> None:
        self.action_step(event.step - self._cursor)

    def action_zoom(self, zoomed: bool) -> None:
        if self._episode:
            self._strip.zoom(zoomed)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return {"agent": self._playhead.has_several_agents, "costs": self._costs.has_tables}.get(action, True)

    def action_agent(self, direction: int) -> None:
        self._change_agent(self._agent + direction - self._playhead.agent)
        self._agent = self._playhead.agent
        self._show_chosen()

    def action_move(self, rows: int) -> None:
        self._rows.move(rows)
        self._show_chosen()

    def on_rows_moved(self, event: Rows.Moved) -> None:
        if event.chosen:
            self.action_open()
        else:
            self._show_chosen()

    def action_open(self) -> None:
        if self._episode:
            self._replay(Position(self._episode.number, self._cursor))

    def action_open_at_start(self) -> None:
        if self._episode:
            self._replay(Position(self._episode.number, 1))

    def action_open_at_loss(self) -> None:
        if (episode := self._episode) is None:
            return
        if (loss := self._loss) is None:
            self.say("No decision in this episode cost anything.")
            return
        position, game = Position(episode.number, loss.step), self._playhead.game
        self._agent = self._defender_of(loss.host, position)
        self._replay(position)
        otherwise = "Blue's move on" if tells_damage_apart(game) else "A cost begins on"
        breach = "Red takes" if self._playhead.game.is_swarm else "Red breaks into"
        what = breach if loss.breach else otherwise
        self.say(f"{what} {loss.host} here: {loss.cost:.1f} of the raw cost of {episode.costs.total():.1f}.")

    def _defender_of(self, host: str, position: Position) -> int:
        """Return the first agent that could act on a host at a step, or else the agent on screen."""
        game = self._playhead.game
        if (defender := game.defender_of(host)) != NOTHING:
            return defender
        if self._playhead.game.is_swarm:  # Only the drone itself can remove a shell.
            return game.host_numbers[host]
        on_host = [action.host != NOTHING and game.host_names[action.host] == host for action in game.actions]
        for agent in range(len(game.agents)):
            frame = self._reader.frame(position, agent)
            if frame and frame.decision and (frame.decision.allowed is None or frame.decision.allowed[on_host].any()):
                return agent
        return self._agent

    def _replay(self, position: Position) -> None:
        if self.is_active:
            self.app.pop_screen()
            if self._agent != self._playhead.agent:
                self._change_agent(self._agent - self._playhead.agent)
            self._go_to(position)


def _verdict(verdict: str, aside: str, width: int, height: int) -> list[Line]:
    whole = paragraph(verdict + aside, width)
    return whole if len(whole) <= height else paragraph(verdict, width)
