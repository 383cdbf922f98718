"""Turns a rollout's arrays into the columns of the run file's tables."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import msgspec
import numpy as np

from ..games.events import name_by_host, name_costs, named, texts, where
from ..games.status import DIGITS
from ..protocols import NOTHING, Array, Game
from ..store.by_action import pack_masks, pack_probabilities
from ..training.rollout import CHOOSERS, Rollout

# Given a learner's inputs as `[steps, rows, size]`, it gives the values at pairs of steps and rows.
Critic = Callable[[Array, Array, Array], Array] | None
# A list of values for each column, by its name.
Columns = dict[str, list[Any]]

_CODES = np.array([ord(digit) for digit in DIGITS], np.uint32)


def step_tables(rollout: Rollout, critic: Critic, envs: Array, first: int, pending: bool) -> dict[str, Columns]:
    """Return the states, decisions and events of these environments, from step `first` on, counting from 0.

    `pending` says that the next step's decisions stand ready, though it has not been played.
    """
    env_of, step_of = (grid.ravel() for grid in np.meshgrid(envs, range(first, rollout.played + 1), indexing="ij"))
    lengths = rollout.lengths()[env_of]
    reached, played = step_of <= lengths, step_of < lengths
    decided = played | (reached & pending & (step_of == rollout.played))
    tables = {
        "states": _states(rollout, step_of[reached], env_of[reached]),
        "decisions": _decisions(rollout, critic, step_of[decided], env_of[decided]),
        "events": _events(rollout, step_of[played], env_of[played]),
    }
    return {table: {name: values.tolist() for name, values in columns.items()} for table, columns in tables.items()}


def _states(rollout: Rollout, steps: Array, envs: Array) -> dict[str, Array]:
    snapshot = rollout.snapshot(steps, envs)
    columns = {name: _digits(values) for name, values in rollout.env.hosts(snapshot).items()}
    columns |= rollout.env.situation(snapshot)
    if rollout.game.evidence_fields and rollout.game.evidence_is_by_host:
        columns["evidence"] = _team_evidence(rollout, steps, envs)
    for name in rollout.measured[0] if rollout.measured else ():
        columns[name] = np.array([rollout.measured[step][name] for step in steps], object)
    return columns | {
        "episode": rollout.first_episode + envs,
        "step": steps + 1,
        "seed": where(steps == 0, rollout.seeds[envs]),
    }


def _team_evidence(rollout: Rollout, steps: Array, envs: Array) -> Array:
    """Return as JSON the records that any of an environment's agents was given."""
    rows = envs[:, None] * rollout.agents + np.arange(rollout.agents)
    by_agent = _from_time_steps(rollout, "evidence", steps[:, None], rows)
    return texts(partial(_evidence, rollout.game), by_agent.max(axis=1))


def _from_time_steps(rollout: Rollout, field: str, steps: Array, rows: Array) -> Array:
    """Return a field of the time steps at these steps and rows. No others are copied, since they can be very many."""
    if not steps.size:
        return np.asarray(getattr(rollout.time_steps[0], field)[rows])
    first = steps.min()
    kept, places = np.unique(rows, return_inverse=True)
    wanted = slice(None) if len(kept) == rollout.rows else kept
    stacked = np.stack([getattr(time_step, field)[wanted] for time_step in rollout.time_steps[first : steps.max() + 1]])
    return np.asarray(stacked[steps - first, places.reshape(rows.shape)])


def _decisions(rollout: Rollout, critic: Critic, steps: Array, envs: Array) -> dict[str, Array]:
    """Return a row for each agent that is in the game at each of these steps."""
    rows = (envs[:, None] * rollout.agents + np.arange(rollout.agents)).ravel()
    jobs = rollout.env.jobs(rollout.snapshot(np.minimum(steps + 1, rollout.played), envs))
    steps = steps.repeat(rollout.agents)
    live = rollout.live()[steps, rows]
    steps, rows = steps[live], rows[live]
    acting, played = rollout.acting()[steps, rows], steps < rollout.played
    columns = {
        "episode": rollout.first_episode + rows // rollout.agents,
        "step": steps + 1,
        "agent": rows % rollout.agents,
        "acting": acting.view(np.uint8),
    }
    columns |= _only(acting, _on_offer(rollout, critic, steps, rows))
    outcomes = _as_played(rollout, steps, rows) | {name: values.ravel()[live] for name, values in jobs.items()}
    return columns | _only(played, outcomes)


def _on_offer(rollout: Rollout, critic: Critic, steps: Array, rows: Array) -> dict[str, Array]:
    game, advised, questions = rollout.game, rollout.advised[steps, rows], rollout.questions[steps, rows]
    columns = {
        "agent_probs": pack_probabilities(game, rollout.probabilities[steps, rows]),
        "teacher_weight": np.full(len(steps), rollout.teacher_weight),
        "proposed": rollout.proposed[steps, rows],
    }
    if (advised != NOTHING).any():
        advice = {"advised": advised, "teacher_probs": pack_probabilities(game, rollout.advice[steps, rows])}
        columns |= _only(advised != NOTHING, advice)
    if questions.any():
        columns["question"] = where(questions != 0, questions)
        columns["asked_about"] = named(rollout.game.host_names, rollout.subjects[steps, rows])
    if rollout.masked is not None:
        columns["masked_probs"] = pack_probabilities(game, rollout.masked[steps, rows])
    if rollout.game.masks_actions:
        columns["allowed"] = pack_masks(game, _from_time_steps(rollout, "action_mask", steps, rows))
    if rollout.values is not None:
        columns["value"] = rollout.values[steps, rows]
    elif critic:
        columns["value"] = critic(rollout.inputs, steps, rows)
    if rollout.paths is not None:
        columns["tree_path"] = _digits(rollout.paths[steps, rows])
    return columns


def _as_played(rollout: Rollout, steps: Array, rows: Array) -> dict[str, Array]:
    columns = {
        "action": rollout.actions[steps, rows],
        "chosen_by": named(CHOOSERS, rollout.chosen_by[steps, rows]),
        "steered": rollout.steered[steps, rows].view(np.uint8),
        "shaped_reward": rollout.shaped_rewards[steps, rows],
    }
    if rollout.familiarity is not None:
        columns["familiarity"] = rollout.familiarity[steps, rows]
    return columns


def _events(rollout: Rollout, steps: Array, envs: Array) -> dict[str, Array]:
    after = rollout.snapshot(steps + 1, envs)
    costs = rollout.env.costs(after).astype(np.int32, copy=False)
    return rollout.env.events(after) | {
        "episode": rollout.first_episode + envs,
        "step": steps + 1,
        "reward": rollout.team_rewards(rollout.rewards)[steps, envs],
        "costs": texts(partial(_costs, rollout.game), costs),
    }


def episode_columns(rollout: Rollout, seconds: float) -> Columns:
    """Return the `episodes` table's rows for a batch that is over."""
    game, lengths = rollout.game, rollout.lengths()
    raw = np.rint(rollout.returns() * game.cost_unit) / game.cost_unit
    acting, advised = rollout.acting()[:-1], rollout.advised[:-1]

    def count(condition: Array) -> Array:
        return np.asarray(rollout.by_env(condition & acting).sum(axis=(0, 2)))

    decisions = np.maximum(count(acting), 1)
    always_advised = count(advised == NOTHING) == 0
    attackers = rollout.env.attackers(rollout.snapshot(0))
    columns = {
        "episode": rollout.first_episode + np.arange(rollout.num_envs),
        "raw_return": raw,
        "normalised_return": game.normalise(raw, lengths),
        "shaped_return": rollout.team_rewards(rollout.shaped_rewards).sum(axis=0),
        "seed": rollout.seeds,
        "red": np.full(rollout.num_envs, rollout.red) if attackers is None else attackers,
        "steps": lengths,
        "followed_teacher": where(always_advised, count(rollout.actions == advised) / decisions),
        "agreed": where(always_advised, count(rollout.proposed == advised) / decisions),
        "steered_steps": count(rollout.steered),
    }
    shared = {
        "teacher_weight": rollout.teacher_weight,
        "seconds": seconds,
        "batch": rollout.first_episode,
        "scenario": rollout.other_scenario,
    }
    repeated = {name: [value] * rollout.num_envs for name, value in shared.items()}
    return {name: column.tolist() for name, column in columns.items()} | repeated


@lru_cache(maxsize=1024)
def _costs(game: Game, costs: bytes) -> str:
    return msgspec.json.encode(name_costs(game, np.frombuffer(costs, np.int32).reshape(game.hosts, -1))).decode()


@lru_cache(maxsize=4096)
def _evidence(game: Game, counts: bytes) -> str:
    by_host = np.frombuffer(counts, np.uint8).reshape(game.hosts, -1)
    return msgspec.json.encode(name_by_host(game, by_host, game.evidence_fields)).decode()


def _only(present: Array, columns: dict[str, Array]) -> dict[str, Array]:
    """Return the columns with nulls in the rows to which they do not apply."""
    return columns if present.all() else {name: where(present, values) for name, values in columns.items()}


def _digits(values: Array) -> Array:
    return _CODES.take(values, mode="clip").view(f"U{values.shape[1]}")[:, 0]
