"""What each agent of a team is doing in a step, as a line beside its zone."""

from typing import NamedTuple

from ...engine.protocols import NOTHING, Game
from ...engine.store.records import Turn
from ..text import AGENT, FAINT, PLAIN, STRONG, TEACHER, Line, first_that_fits, spread
from .agent import CHOOSER_STYLES
from .red_moves import within_subnet
from .signs import ADVISED, ANSWERED, JOB_DONE, TO_MOVE

# From this width on, a job has a bar.
ROOMY = 32


class Task(NamedTuple):
    """The action that an agent is busy with, has played, or will play unless the operator steps in."""

    action: int
    steps_left: int  # This counts the step on screen.

    @classmethod
    def of(cls, game: Game, turn: Turn) -> "Task | None":
        if turn.job:
            return cls(turn.job.action, turn.job.steps_left)
        if turn.decision is None:
            return None
        action = turn.outcome.action if turn.outcome else turn.decision.due
        action = turn.decision.proposed if action is None else action
        return cls(action, game.actions[action].duration)


def job_line(game: Game, turn: Turn, answered: bool, subnet: str, width: int) -> Line:
    """A busy agent's line is faint and counts down. That of an agent with a choice is bright, and marked."""
    if (task := Task.of(game, turn)) is None:
        return []
    if answered:
        return [(f"{ANSWERED.glyph} answered", ANSWERED.style)]
    duration = game.actions[task.action].duration
    clock: Line = []
    if width >= ROOMY:
        done = duration - task.steps_left
        clock = [(JOB_DONE.glyph * done, JOB_DONE.style), (f"{'─' * task.steps_left} ", FAINT)]
    if turn.job:
        mark, style = " ", FAINT
        clock.append((f"{task.steps_left} left", PLAIN))
    else:
        mark, style = TO_MOVE.glyph, CHOOSER_STYLES[turn.outcome.chosen_by if turn.outcome else "agent"] + STRONG
        clock.append((f"takes {duration}" if width >= ROOMY else "", FAINT))
    room = width - 3 - sum(len(text) for text, _ in clock)
    return spread([(f"{mark} {first_that_fits(room, _label(game, task.action, subnet))}", style)], clock, width)


def advice_line(game: Game, turn: Turn, subnet: str, width: int) -> Line:
    """Give the teacher's advice, or else the agent's own pick, if that is not what its job's line shows."""
    if turn.decision is None or (advised := turn.decision.advised) is None or (task := Task.of(game, turn)) is None:
        return []
    if advised != task.action:
        return [(first_that_fits(width, f"{ADVISED.glyph} {_label(game, advised, subnet)}"), TEACHER)]
    if turn.decision.proposed != task.action:
        return [(first_that_fits(width, f"◇ {_label(game, turn.decision.proposed, subnet)}"), AGENT)]
    return []


def _label(game: Game, action: int, subnet: str) -> str:
    """Name an action. A host of the subnet that it stands beside needs no more than its own name."""
    name, host = game.action_names[action], game.actions[action].host
    if host == NOTHING or game.subnet_of[whole := game.host_names[host]] != subnet:
        return name
    return name.replace(whole, within_subnet(game, whole))
