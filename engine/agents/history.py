"""Rebuilds what blue knew at a step, from the moves, observations and evidence before it."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import repeat

import numpy as np

from ..errors import InputError
from ..protocols import Array, Env, Game, TimeStep, View
from ..red_view import Attacker, LoggedAttacker
from ..store.reader import RunReader
from ..store.records import WITHHELD, History, Position
from ..user_code import is_code


def batch_views(
    game: Game,
    moves: Iterable[Array],
    observations: Iterable[Array],
    evidence: Iterable[Array] | None = None,
    first_mask: Array | None = None,
) -> Iterator[View]:
    """Yield blue's view at each step of a batch of episodes. Each is good until the next is made."""
    records = repeat(None) if evidence is None else evidence
    time_steps = (TimeStep.of(seen, evidence=recorded) for seen, recorded in zip(observations, records, strict=False))
    view = game.make_view(next(time_steps)._replace(action_mask=first_mask))
    yield view
    for actions, time_step in zip(moves, time_steps, strict=False):
        view = view.after(actions, time_step)
        yield view


def views_before(view: View) -> Iterator[View]:
    """Yield the views that came before this one, if it has kept its past. Each is good until the next is made."""
    moves, observations, evidence = view.past
    if moves and view.start:
        first = view.start
        has_evidence = first.evidence is not None and len(evidence) == len(moves)
        records = map(np.array, [first.evidence, *evidence]) if has_evidence else None
        seen = map(np.array, [first.observation, *observations])
        yield from batch_views(view.game, moves[:-1], seen, records, first.action_mask)


def views_along(game: Game, history: History, agent: int = 0) -> Iterator[View]:
    """Yield one agent's view at each step of a logged episode. Each is good until the next is made."""
    if (observations := game.observations_from(history.sight)) is not None:
        evidence = _evidence_of(game, history, observations)
        yield from batch_views(
            game, history.moves, observations[:, None], None if evidence is None else evidence[:, None]
        )
        return
    yield from team_views_along(game, history, slice(agent, agent + 1))


def team_views_along(game: Game, history: History, agents: slice = slice(None)) -> Iterator[View]:
    """Play a logged episode again, and yield the view of all its agents, or of some, at each step."""
    time_steps = (time_step.only(agents) for time_step in _played_again(game, history))
    view = game.make_view(next(time_steps))
    yield view
    for actions, time_step in zip(history.moves, time_steps, strict=True):
        view = view.after(actions[agents], time_step)
        yield view


def attacker_of(history: History) -> str | Attacker:
    """Return what plays red when an episode is played again. A user's code is never run: its logged moves stand in."""
    return LoggedAttacker(history.red_moves) if is_code(history.red) else history.red


def env_for(game: Game, history: History) -> Env:
    """Make the environment in which a logged episode can be played again."""
    if history.red == WITHHELD:
        raise InputError("This needs the episode to be played again, which must wait until the blind run ends.")
    red = attacker_of(history)
    return (
        game.make_env(1, red, history.steps) if isinstance(red, str) else game.make_env_against(red, 1, history.steps)
    )


def _played_again(game: Game, history: History) -> Iterator[TimeStep]:
    with closing(env_for(game, history)) as env:
        if not env.repeatable:
            raise InputError(f"An episode of {game.describe()} cannot be played again, so its views are not known.")
        yield env.reset(np.array([history.seed]))
        yield from map(env.step, history.moves)


def _evidence_of(game: Game, history: History, observations: Array) -> Array | None:
    """Return an episode's evidence. A run from before format 4 logged none, so its episode is played again for it.

    There is none if that gives other observations than the logged ones.
    """
    if history.evidence is not None or not game.evidence_fields:
        return history.evidence
    time_steps = list(_played_again(game, history))
    if not np.array_equal(np.concatenate([time_step.observation for time_step in time_steps]), observations):
        return None
    return np.concatenate([time_step.evidence for time_step in time_steps if time_step.evidence is not None])


def view_after(game: Game, history: History, agent: int = 0) -> View:
    *_, view = views_along(game, history, agent)
    return view


def view_at(run: RunReader, position: Position, agent: int = 0) -> View:
    return view_after(run.header.game, run.history(position), agent)
