"""How training is going, and the two things that the operator can change about it."""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Grid

from ...engine.errors import InputError
from ...engine.store import commands, overview
from ...engine.store.curve import FINAL
from ...engine.store.overview import WHOLE_RUN, Learning, Sampling, Series
from ...engine.store.records import Position, Status
from ..playhead import Playhead
from ..remote import Remote, Send
from ..text import AGENT, FAINT, PLAIN, TEACHER, Line, bar, duration, first_that_fits, percent
from ..widgets.curve import CurvePanel, TimeAxis, learning_curve, series_plot
from ..widgets.panel import SHORTCUTS, Contents, Panel, paragraph
from ..widgets.plot import Curve
from ..widgets.rows import cell
from ..widgets.signs import PLOT_SIGNS, explained
from .dialogs import Entry
from .help import Legend
from .page import COMMON_KEYS, PAINT_SECONDS, group, key
from .plot_page import PLOT_HINTS, PLOT_KEYS, PlotPage

REFRESH_SECONDS = 2.0
# A terminal smaller than this shows half of the panels at a time.
ROOMY = (110, 34)
LIVE_HINTS = (("w", "teacher's weight", "weight"), ("c", "checkpoint"), ("space", "run/pause", "pause"))
# For each column of the updates, its title and what it means.
UPDATE_PLOTS = {
    "actor_loss": ("Actor loss", "the policy's loss"),
    "critic_loss": ("Critic loss", "the error of the value estimates"),
    "entropy": ("Entropy", "how evenly the policy spreads its odds"),
    "approx_kl": ("KL", "how far an update moved the policy"),
    "explained_variance": ("Explained variance", "how much of the returns the critic foresees; 1 is all"),
}


class _Progress(NamedTuple):
    """All that the page draws, as it was read at one time."""

    status: Status
    sampling: Sampling
    learning: Learning
    updates: Series
    latest_updates: Series  # whatever the zoom
    actions_by_kind: Counter[str]
    actions_by_host: Counter[str]


class TrainingScreen(PlotPage[_Progress]):
    """Plots a run's returns, losses and speed. Here the operator can set the teacher's weight and keep a checkpoint."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *PLOT_KEYS,
        *group(
            "Panels",
            key("enter", "replay", helps="replay the episode at the cursor"),
            key("1", "enlarge(1)", "1-9", "show this plot alone; the same key, z or esc shows all again"),
            *(key(str(number), f"enlarge({number})") for number in range(2, 10)),
            key("z", "enlarge(0)"),
            key("tab,shift+tab,down,up", "turn", "tab", "show the other panels, in a small terminal"),
        ),
        *group(
            "Steer",
            key("w", "weight", helps="set the teacher's weight, from the next batch on"),
            key("c", "checkpoint", helps="save a checkpoint, which is kept for good"),
            key("space", "run_or_pause", helps="run or pause"),
        ),
        *COMMON_KEYS,
    ]
    LEGEND = f"""
Every plot runs over the same episodes. The number in its title is its value at the cursor, or else its latest.
Returns are the simulator's truth, which blue does not see.

The actions are those of the last {overview.RECENT_STEPS:,} logged steps."""

    def __init__(self, playhead: Playhead, remote: Remote, send: Send, go_to: Callable[[Position], None]) -> None:
        """`go_to` moves the run screen's playhead."""
        super().__init__()
        self._playhead = playhead
        self._reader = playhead.reader
        self._remote = remote
        self._send = send
        self._go_to = go_to
        measured, other = "raw_return", "normalised_return"
        if playhead.game.measure == "normalised":
            measured, other = other, measured
        *losses, last_loss = UPDATE_PLOTS
        self._plots = {name: CurvePanel(name) for name in (measured, "teacher", *losses, other, last_loss, "pace")}
        for panel, shortcut in zip(self._plots.values(), SHORTCUTS, strict=True):
            panel.shortcut = shortcut
        self._kinds = Panel("kinds")
        self._hosts = Panel("hosts")
        self._time = Panel("time")
        self._panels = [*self._plots.values(), self._kinds, self._hosts, self._time]
        self._grid = Grid(*self._panels, id="training")
        self._enlarged: Panel | None = None
        self._second_half = False
        self._progress: _Progress | None = None

    def compose(self) -> ComposeResult:
        self.show_title(f"Training of {self._reader.header.name}", "reading…")
        self._arrange()
        yield self.top
        yield self._grid
        yield self.foot

    def glyphs(self) -> Legend:
        columns = [
            ("final", PLAIN, f"the mean return of the last {FINAL} episodes"),
            ("weight", TEACHER, "how strongly the teacher guides"),
            ("agrees", AGENT, "how often the agent's own pick was the teacher's"),
            *((title, PLAIN, meaning) for title, meaning in UPDATE_PLOTS.values()),
        ]
        return {"Plots": [*explained(*PLOT_SIGNS), ("ep", FAINT, "the episode")], "What is plotted": columns}

    def on_mount(self) -> None:
        self.set_interval(REFRESH_SECONDS, self._catch_up)

    def on_screen_resume(self) -> None:
        self.set_timer(PAINT_SECONDS, self._catch_up)
        self.set_timer(PAINT_SECONDS, self.draw_plots)  # The run screen may be at another episode by now.

    def on_resize(self) -> None:
        self._arrange()
        if self._progress:
            self._draw_title(self._progress)

    @property
    def _is_roomy(self) -> bool:
        return self.app.size.width >= ROOMY[0] and self.app.size.height >= ROOMY[1]

    def _arrange(self) -> None:
        """Show the enlarged plot, or all the panels, or the half of them that is wanted."""
        half = len(self._panels) // 2
        shown, grid = self._panels, (3, 4)
        hints = [*PLOT_HINTS, ("1-9", "one plot", "one")]
        if self._enlarged:
            shown, grid = [self._enlarged], (1, 1)
            hints[-1] = ("z", "all plots", "all")
        elif not self._is_roomy:
            shown, grid = self._panels[half:] if self._second_half else self._panels[:half], (2, 3)
            hints.insert(0, ("tab", "more panels", "more"))
        self._grid.styles.grid_size_columns, self._grid.styles.grid_size_rows = grid
        self._grid.set_class(shown is self._panels, "whole")
        for panel in self._panels:
            panel.display = panel in shown
        live = self._progress is not None and self._progress.status.live
        hints += LIVE_HINTS if live and not self._reader.header.spec.external else [("enter", "replay")]
        self.hint((*hints, ("?", "help"), ("esc", "back")))

    def action_enlarge(self, number: int) -> None:
        """Show one plot alone, or all of them again. Number 0 stands for the one that is enlarged, or the first."""
        panel = self._panels[number - 1] if number else self._enlarged or self._panels[0]
        self._enlarged = None if panel is self._enlarged else panel
        self._arrange()

    def close_inner(self) -> bool:
        if was_enlarged := self._enlarged is not None:
            self.action_enlarge(0)
        return was_enlarged

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "turn" or not self._is_roomy

    def action_turn(self) -> None:
        self._enlarged = None
        self._second_half = not self._second_half
        self._arrange()

    def action_replay(self) -> None:
        if self.cursor is None:
            self.say("Put the cursor on an episode first, with ← or →.")
        elif self.is_active:
            self.app.pop_screen()
            self._go_to(self._reader.nearest(Position(self.cursor, 1), forward=True) or Position(self.cursor, 1))

    def starting_episode(self) -> int:
        frame = self._playhead.frame
        return min(frame.position.episode, self.episodes) if frame else self.episodes

    def _catch_up(self) -> None:
        if self.is_active:
            self.read_plots()

    def read_curves(self, sampling: Sampling) -> _Progress | None:
        run, before = self._reader, self._progress
        status = run.status()
        if before and before.status == status and before.sampling == sampling:
            return None
        learning, updates = overview.learning(run, sampling), overview.updates(run, sampling)
        latest = updates if sampling.span is None and sampling.smoothing is None else overview.updates(run)
        return _Progress(status, sampling, learning, updates, latest, *overview.recent_actions(run))

    def take_curves(self, curves: _Progress) -> None:
        self._progress = curves
        self.set_episodes(curves.learning.episodes.last)
        self.places = curves.learning.episodes.places
        self._arrange()
        self._draw_shares(curves)

    def draw_plots(self) -> None:
        if (progress := self._progress) is None:
            return
        learning, updates = progress.learning, progress.updates
        spec, episodes = self._reader.header.spec, learning.episodes
        axis = TimeAxis(self.span, self.cursor, self.starting_episode(), learning.handover)

        def draw(name: str, title: str, curves: list[Curve], if_empty: str, footnote: str = "") -> None:
            self._plots[name].draw(axis, partial(series_plot, title, curves, if_empty, footnote))

        self._plots["raw_return"].draw(axis, partial(learning_curve, learning, "raw_return"))
        if self._playhead.game.normalise(np.ones(1)) == 1:
            draw("normalised_return", "Normalised", [], "This game has only raw returns.")
        else:
            self._plots["normalised_return"].draw(axis, partial(learning_curve, learning, "normalised_return"))
        if spec.teacher == "none":
            draw("teacher", "Teacher", [], "This run has no teacher.")
        else:
            weight = Curve(episodes.places, episodes.means["teacher_weight"], TEACHER, "weight")
            agreement = Curve(episodes.places, episodes.means["agreed"], AGENT, "agrees")
            draw("teacher", "Teacher", [weight, agreement], "No episode has ended yet.")
        no_update = "Your learner has given none." if spec.external else "No update yet."
        if_empty = "This learner has none." if updates.last and not spec.external else no_update
        for name, (title, _) in UPDATE_PLOTS.items():
            draw(name, title, [Curve(updates.places, updates.means[name], AGENT)], if_empty)
        speed = Curve(updates.places, updates.means["steps_per_second"], AGENT)
        draw("pace", "Steps a second", [speed], no_update)

        self._draw_title(progress)

    def _draw_title(self, progress: _Progress) -> None:
        """Say how the run stands and how it is plotted. If not all fits, what the operator has changed is kept."""
        status, title = progress.status, f"Training of {self._reader.header.name}"
        total = self._reader.header.spec.episodes_in_all(status.episodes_done)
        count = f"ep {status.episodes_done:,}/{total:,}" if total else f"ep {status.episodes_done:,}"
        weight = "" if status.held_weight is None else f"weight {status.held_weight:.0%}"
        left = self._time_left(progress)
        plots = self.describe_plots(progress.learning.episodes.window)
        wordings: list[tuple[str, ...]] = [(status.state, count, weight, left, plots)]
        if progress.sampling == WHOLE_RUN and self.cursor is None:
            wordings += [(status.state, count, weight, left), (status.state, weight, left), (weight, left)]
        else:
            wordings += [(status.state, weight, plots), (plots,)]
        room = self.size.width - len(f" watchfloor  {title}  ")
        self.show_title(title, first_that_fits(room, *(" · ".join(filter(None, parts)) for parts in wordings)))

    def _time_left(self, progress: _Progress) -> str:
        spec, status, updates = self._reader.header.spec, progress.status, progress.latest_updates
        rate = np.nan_to_num(updates.means["steps_per_second"][-5:]).mean() if updates.last else status.steps_per_second
        steps_left = (spec.episodes - status.episodes_done) * spec.game.steps
        return (
            duration(steps_left / rate, " left")
            if rate and status.live and spec.episodes_in_all(status.episodes_done)
            else ""
        )

    def _draw_shares(self, progress: _Progress) -> None:
        means = progress.latest_updates.means
        seconds = {phase: np.nansum(means[f"{phase}_seconds"][-10:]) for phase in overview.PHASES}
        spent = Counter({phase: total for phase, total in seconds.items() if total > 0})
        if self._reader.header.spec.external:
            self._time.fill(
                lambda width, _: Contents("Time by phase", paragraph("Your loop is not timed.", width, FAINT))
            )
        else:
            self._time.fill(partial(_shares, "Time by phase", spent))
        self._kinds.fill(partial(_shares, "Actions by kind", progress.actions_by_kind))
        self._hosts.fill(partial(_shares, "Actions by host", progress.actions_by_host))

    def _require_live(self) -> None:
        """Refuse a key unless the run is live. The app shows the refusal as a notice."""
        if not self._reader.status().live:
            raise InputError("This run is not live. Resume it from the list of runs.")

    def action_run_or_pause(self) -> None:
        self._require_live()
        if self._remote.paused:
            self._send(commands.Run(), "Running.")
        else:
            self._send(commands.Pause(), "Paused.")

    def action_checkpoint(self) -> None:
        self._require_live()
        self._send(commands.SaveCheckpoint(), "The agent will be saved when this batch has been learned from.")

    async def action_weight(self) -> None:
        self._require_live()
        self._remote.require_steerable(commands.HoldWeight)
        hint = "0 to 1; empty gives it back to its schedule"
        await self.app.push_screen(Entry("The teacher's weight", hint, self._hold_weight))

    def _hold_weight(self, text: str) -> None:
        if text:
            weight = _parse_weight(text)
            self._send(commands.HoldWeight(weight), f"From the next batch the weight is {weight:.0%}.")
        else:
            self._send(commands.HoldWeight(None), "From the next batch the weight is on its schedule.")


def _parse_weight(text: str) -> float:
    try:
        weight = float(text.removesuffix("%"))
    except ValueError:
        weight = math.nan
    if text.endswith("%"):
        weight /= 100
    if not 0 <= weight <= 1:
        raise InputError("Give a weight from 0 to 1, or from 0% to 100%.")
    return weight


def _shares(title: str, counts: Counter[str], width: int, height: int) -> Contents:
    """Draw a bar for each name's share of the total, with the largest first."""
    ranked = counts.most_common(height)
    name_width = min(max((len(name) for name, _ in ranked), default=0), width - 6)
    bar_width = max(0, width - name_width - 6)
    lines: list[Line] = []
    for name, count in ranked:
        share = count / counts.total()
        lines.append([(cell(name, name_width), PLAIN), (f" {percent(share)} ", PLAIN), (bar(share, bar_width), AGENT)])
    return Contents(title, lines or [[("Nothing yet.", FAINT)]])
