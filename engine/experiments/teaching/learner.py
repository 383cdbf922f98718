"""Finds the fix that a run holds, and the trained agent that is to learn it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from ...config.players import NO_AGENT, kind_of
from ...errors import InputError
from ...store.catalogue import find_parent
from ...store.decisions import branched_agent
from ...store.reader import RunReader
from ...store.records import Position
from ...store.saved import Saved, find_saved, split_checkpoint
from .messages import Fix

_CANNOT_LEARN = "is not a trained network, so it has no weights to fit"
_CURE = "Teach in a run that trains or plays a trained agent, or name one: watchfloor teach RUN --agent AGENT."


def fix_of_branch(branch: RunReader) -> Fix:
    """Return the action with which a branch left its parent."""
    header = branch.header
    if header.parent is None or header.spec.opening is None or len(header.spec.opening.moves) < len(header.game.agents):
        raise InputError(f"{header.name} is not a branch, so name the step and the action to teach.")
    last_moves = header.spec.opening.moves[-len(header.game.agents) :]
    agent_index = branched_agent(branch)
    action, _, _ = last_moves[agent_index]
    return Fix(Position(1, header.parent.step), action, agent_index)


def require_learner(run: RunReader, name: str | None = None) -> Callable[[], Saved]:
    """Return a function that reads the agent to teach, or refuse if there is none that can learn.

    That is the agent of this name or, by default, the run's own as it last stood. A branch is played by an earlier
    checkpoint of its parent, or by the teacher. Its fix is for the parent's agent.
    """
    run.require_revealed("Teaching")  # the scores would give the attacker away
    spec, game = run.header.spec, run.header.game
    if name:
        if kind_of(name) != "trained":
            raise InputError(f"{name} {_CANNOT_LEARN}. Name a run, an agent's file or a shipped agent.")
        return partial(find_saved, name, game)
    if spec.external:
        raise InputError(f"{NO_AGENT} There is nothing here to teach.")
    if spec.learns:
        if not run.checkpoints():
            raise InputError("This run has not saved an agent yet. It does so once it has learned from a batch.")
        return partial(Saved.in_run, run)
    is_trained = kind_of(spec.agent) == "trained"
    with suppress(InputError):  # It has no parent, or one that has gone or has no agent to teach.
        parent = find_parent(run)
        inherited = not is_trained or Path(split_checkpoint(spec.agent)[0]) == parent.path.resolve()
        if inherited and parent.header.created < run.header.created:
            return require_learner(parent)
    if not is_trained:
        raise InputError(f"This run's agent, {Path(spec.agent).name}, {_CANNOT_LEARN}. {_CURE}")
    return lambda: find_saved(spec.agent, game, run.attachments())
