"""One line in plain words: who is in charge, what just happened and what was played, or what the engine is doing."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from ...engine.games.status import Activity
from ...engine.protocols import Game
from ...engine.store.overview import Learning
from ...engine.store.recall import Seen
from ...engine.store.records import Frame
from ..playhead import Playhead
from ..text import (
    AGENT,
    DANGER,
    FAINT,
    OPERATOR,
    PLAIN,
    STRONG,
    TEACHER,
    WARNING,
    Line,
    absence,
    action_label,
    bar,
    duration,
    first_that_fits,
    short_names,
    spinner,
    width_of,
)
from .agent import explores
from .panel import ROOMY_COLUMNS, Lines

# A wait that is shorter than this does not interrupt the story.
PATIENCE_SECONDS = 0.6
# Above this many steps a second nobody can read about each one, so the line tells how the run is going.
READABLE_SPEED = 4
PROGRESS_WIDTH = 20
ESTIMATE_SECONDS = 5
ALERT_STYLES = {Activity.SCAN: WARNING, Activity.EXPLOIT: DANGER + STRONG}
SILENCE_STYLE = WARNING + STRONG


class Narration(Lines):
    """Tells of the step at the playhead, in as many words as fit."""

    def __init__(self, playhead: Playhead) -> None:
        super().__init__("narration")
        self._playhead = playhead
        self._learning: Learning | None = None
        self._task_at_hand = ""
        self._task_began = 0.0
        self._baseline: tuple[float, float] | None = None  # the seconds and the progress at which it began to move

    def update(self, learning: Learning | None) -> None:
        self._learning = learning
        playhead = self._playhead
        status = playhead.status
        task = ""
        if status.live and (playhead.following or playhead.frame is None):
            task = status.message or ("" if playhead.frame else "Starting")
        if (name := task.partition(" (")[0]) != self._task_at_hand:  # A count in brackets makes no new task.
            self._task_at_hand = name
            self._task_began = time.monotonic()
            self._baseline = None
        seconds = time.monotonic() - self._task_began
        if status.state == "no_model":
            self.show(lambda *_: [[(" The language model cannot be had.", WARNING)]])
        elif task and (playhead.frame is None or seconds > PATIENCE_SECONDS):
            self.show(partial(_waiting, task, status.progress, seconds, self._time_left(seconds)))
        else:
            self.show(self._story)

    def _time_left(self, seconds: float) -> float | None:
        """Estimate how long the task will still take, once it has been seen to move for a while."""
        progress = self._playhead.status.progress or 0.0
        if self._baseline is None or progress <= self._baseline[1]:
            self._baseline = seconds, progress
        taken, gained = seconds - self._baseline[0], progress - self._baseline[1]
        return taken * (1 - progress) / gained if taken > ESTIMATE_SECONDS and progress < 1 else None

    def tick(self) -> None:
        """Keep the line moving while the engine is busy."""
        if self._task_at_hand:
            self.update(self._learning)

    def _story(self, width: int, _: int) -> list[Line]:
        line: Line = []
        for line in self._wordings():
            if width_of(line) < width:
                break
        return [[(" ", PLAIN), *line]]

    def _wordings(self) -> Iterator[Line]:
        """Yield ways to say the same thing, from the longest to the shortest."""
        playhead = self._playhead
        frame, status = playhead.frame, playhead.status
        too_fast = status.live and not status.paused and (status.speed is None or status.speed > READABLE_SPEED)
        if frame is None:
            yield [("Nothing was played.", FAINT)]
        elif playhead.following and ((too_fast and not frame.over) or status.state == "finished"):
            yield from self._about_the_run(frame)
        elif frame.over:
            yield [(f"Episode {frame.position.episode} is over.", STRONG), (_result(playhead.game, frame), PLAIN)]
        else:
            yield from self._about_the_step(frame)

    def _about_the_run(self, frame: Frame) -> Iterator[Line]:
        playhead = self._playhead
        finished = playhead.status.state == "finished"
        openings = _in_charge(playhead, frame, for_this_step=False)
        if finished:
            openings = [[("The run has finished.", STRONG)]]
        if finished or not (frame.latest_decision and frame.latest_decision.teacher_weight):
            news = _standing(self._learning, "The agent" if finished else "It")
        elif (handover := playhead.handover) is not None:
            news = [
                f" The agent learns from it, and takes over after episode {handover}.",
                " The agent learns from it.",
            ]
        else:
            news = [" The agent learns from it."]
        can_pause = not (finished or playhead.reader.header.spec.external)
        advice = " Press space to stop and look." if can_pause else " Press e to look back at an episode."
        for text, hint, opening in product(news, (advice, ""), openings):
            yield [*opening, (text, PLAIN), (hint, FAINT)]

    def _about_the_step(self, frame: Frame) -> Iterator[Line]:
        playhead = self._playhead
        game, seen = playhead.game, playhead.news
        subject = game.agents[frame.agent] if playhead.has_several_agents else "Blue"
        if frame.swarm:
            subject = game.host_names[frame.agent]
        long_opening, short_opening = _in_charge(playhead, frame, for_this_step=True)
        whole, short = game.host_names, short_names(game.host_names)
        for opening, names, detail in (
            (long_opening, whole, 3),
            (long_opening, whole, 2),
            (short_opening, whole, 2),
            (short_opening, short, 2),
            (short_opening, whole, 1),
            (short_opening, short, 1),
            ([], short, 1),
        ):
            saw = _sighting(seen, game, names, most=max(1, detail - 1))
            yield [
                *opening,
                *_moves(game, frame, f" {subject}", saw, names, detail, _is_yours(playhead)),
            ]


def _waiting(task: str, progress: float | None, seconds: float, left: float | None, width: int, _: int) -> list[Line]:
    taken = duration(seconds) if seconds >= 1 else ""
    figures: Line = [(f"  {taken if left is None else duration(left, ' left')}", FAINT)]
    if progress is not None:
        room = PROGRESS_WIDTH if width >= ROOMY_COLUMNS else PROGRESS_WIDTH // 2
        filled = bar(progress, room).rstrip()
        rest = "·" * (room - len(filled))
        figures = [(f"  {filled}", TEACHER), (rest, FAINT), (f" {progress:.0%}", PLAIN), *figures]
    return [
        [
            (f" {spinner(seconds)} ", TEACHER),
            (first_that_fits(width - 4 - width_of(figures), f"{task}…"), PLAIN),
            *figures,
        ]
    ]


def _is_yours(playhead: Playhead) -> bool:
    """Return whether the operator is stepping through a game by hand."""
    return playhead.at_the_controls and playhead.status.paused and not playhead.reader.header.spec.learns


def _in_charge(playhead: Playhead, frame: Frame, for_this_step: bool) -> list[Line]:
    """Say who is in charge, at length and then in short. Only a line about one step says that the agent explores."""
    decision, spec = frame.latest_decision, playhead.reader.header.spec
    if frame.outcome and frame.outcome.steered:
        words, style = ("You decided this step.", "You decided."), OPERATOR
    elif decision and frame.outcome is None and _is_yours(playhead):
        words, style = ("You are in charge.", "Your move."), OPERATOR
    elif decision and decision.teacher_leads:
        words, style = ("The teacher is in charge.", "The teacher leads."), TEACHER
    elif decision and decision.teacher_weight:
        words, style = ("The agent is in charge, guided by its teacher.", "The agent is guided."), AGENT
    elif decision and for_this_step and not frame.busy and explores(spec, decision):
        role = "has taken over from the teacher" if spec.techniques else "is in charge"
        words, style = (f"The agent {role}, and explores at random.", "The agent explores."), AGENT
    elif decision and spec.techniques:
        words, style = ("The agent has taken over from the teacher.", "The agent is alone."), AGENT
    else:
        words, style = ("The agent is in charge.", "The agent leads."), AGENT
    return [[(text, style + STRONG)] for text in words]


def _sighting(seen: Seen, game: Game, names: tuple[str, ...], most: int) -> Line:
    """Name the gravest alerts, up to so many of them, and count the rest."""
    parts = [(names[drone], SILENCE_STYLE) for drone in seen.silent[:most]]
    if parts:
        parts[-1] = f"{parts[-1][0]} silent", SILENCE_STYLE
    parts += [
        (f"{game.wording.sightings[level - 1]} {names[host]}", ALERT_STYLES[level]) for level, host in seen.alerts
    ]
    if parts:
        more = len(seen.silent) + len(seen.alerts) - most
        line: Line = []
        for part in parts[:most]:
            line += [(" and " if line else "", PLAIN), part]
        return [*line, (f" (+{more})", PLAIN)] if more > 0 else line
    if seen.evidence:
        return [(f"new records on {names[game.host_names.index(next(iter(seen.evidence)))]}", WARNING)]
    return [("nothing new", PLAIN)]


def _moves(game: Game, frame: Frame, subject: str, saw: Line, names: tuple[str, ...], detail: int, yours: bool) -> Line:
    """Say what blue saw and what it played, in the order in which they came. `yours` gives the operator the move."""

    decision, outcome = frame.decision, frame.outcome

    def named(action: int) -> str:
        return action_label(game, action, names)

    def played(action: int) -> Line:
        if action == game.idle_action:  # Its name may well suggest that it does something.
            return [("waited", STRONG)]
        return [("played ", PLAIN), (named(action), STRONG)]

    if outcome and outcome.acting:
        line = [(f"{subject} saw ", PLAIN), *saw, (", and ", PLAIN), *played(outcome.action)]
        if detail > 1 and decision and decision.proposed != outcome.action:
            line.append((f" in place of the agent's {named(decision.proposed)}", FAINT))
        return [*line, (".", PLAIN)]
    if decision is None:
        state = f"still busy with {named(frame.history[-1].action)}" if frame.busy and frame.history else absence(game)
        return [(f"{subject} is {state}.", PLAIN)]
    if frame.history and game.loses_agents and not frame.history[-1].acting:
        line = [(f"{subject} was retaken, and saw ", PLAIN), *saw, (".", PLAIN)]
    elif frame.history:
        last = frame.history[-1].action
        line = [(f"{subject} ", PLAIN), *played(last), (f"{_how_it_went(game, frame, last)}, then saw ", PLAIN)]
        line += [*saw, (".", PLAIN)]
    else:
        line = [(f"{subject} starts a new episode.", PLAIN)]
    if (detail > 1 or not frame.history) and decision.due is not None:
        move = "wait" if decision.due == game.idle_action else f"play {named(decision.due)}"
        line.append((f" The agent would {move}." if yours else f" Next it will {move}.", PLAIN))
    return line


def _how_it_went(game: Game, frame: Frame, action: int) -> str:
    """Say what a drone was told of its Retake. Its other actions seldom have anything to tell."""
    if frame.swarm is None or game.actions[action].kind != "Retake":
        return ""
    return ", which worked" if frame.swarm.sight.results[frame.agent] else " in vain"


def _result(game: Game, frame: Frame) -> str:
    if frame.withheld:
        return " Its return is withheld until the run ends."
    if game.measure == "raw":
        return f" Its true raw return is {frame.raw_return:.1f}."
    normalised = game.normalise(np.array(frame.raw_return), frame.position.step - 1)
    return f" Its true return is {frame.raw_return:.1f} raw, or {normalised:.1f} normalised."


def _standing(learning: Learning | None, subject: str) -> list[str]:
    """Say how the agent's final return stands to its teacher's, at length and then in short."""
    if learning is None or (final := learning.final.get(learning.column)) is None:
        return [""]
    if (level := learning.levels.get(learning.column)) is None:
        return [f" Blue's mean {learning.measure} return stands at {final:.1f}.", ""]
    figures = f" {learning.measure.capitalize()} return: agent {final:.1f}, teacher {level:.1f}."
    if round(final, 1) == round(level, 1):
        return [f" {subject} is level with its teacher, at a {learning.measure} return of {final:.1f}.", figures]
    verdict = "has passed its teacher" if final > level else "is behind its teacher"
    return [f" {subject} {verdict}, with a {learning.measure} return of {final:.1f} against {level:.1f}.", figures]
