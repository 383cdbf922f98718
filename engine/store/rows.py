"""Turns a rollout's arrays into rows of the run file, a column at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..rollout import CHOOSERS, Rollout
from ..sim.game import normalise
from ..sim.simulator import access, name_costs
from ..sim.terms import EXPLOITS, NOTHING, Attacker, Cause, Move, Trace, Verb
from .format import DIGITS, PROBABILITY
from .schema import FRAME_COLUMNS

Array = NDArray[Any]
# Gives the values of a learner's inputs.
Critic = Callable[[Array], Array] | None

_CODES = np.array([ord(digit) for digit in DIGITS], np.uint32)
_FILES = ("", "cmd", "escalate", "cmd escalate")


def frame_rows(rollout: Rollout, critic: Critic, games: Array, first: int, pending: bool) -> Iterator[tuple[Any, ...]]:
    """These games' frames from step `first` (from 0) on. `pending` says that the next decision stands ready."""
    game_of, step_of = (grid.ravel() for grid in np.meshgrid(games, range(first, rollout.played + 1), indexing="ij"))
    played, decided = step_of < rollout.played, step_of < rollout.played + pending
    columns = {name: np.full(len(step_of), None) for name in FRAME_COLUMNS}
    for rows, part in (
        (slice(None), _hosts(rollout, step_of, game_of)),
        (decided, _decisions(rollout, critic, step_of[decided], game_of[decided])),
        (played, _outcomes(rollout, step_of[played], game_of[played])),
    ):
        for name, values in part.items():
            columns[name][rows] = values
    return zip(*(column.tolist() for column in columns.values()), strict=True)


def _hosts(rollout: Rollout, steps: Array, games: Array) -> dict[str, Any]:
    sight, hosts = rollout.sight[steps, games], rollout.hosts[steps, games]
    by_host = {name: sight[name] for name in ("activity", "belief", "isolated", "patch")}
    by_host |= {"decoys": hosts["decoy_count"], "blocks": hosts["blocks"]}
    by_host |= {"access": access(hosts), "down": hosts["down"]}
    return {name: _digits(values) for name, values in by_host.items()} | {
        "episode": rollout.first_episode + games,
        "step": steps + 1,
        "seed": _where(steps == 0, rollout.episodes["seed"][0, games]),
    }


def _digits(values: Array) -> Array:
    return _CODES.take(values, mode="clip").view(f"U{values.shape[1]}")[:, 0]


def _decisions(rollout: Rollout, critic: Critic, steps: Array, games: Array) -> dict[str, Any]:
    advised = rollout.advised[steps, games]
    return {
        "agent_probs": _blobs(rollout.probabilities[steps, games]),
        "masked_probs": _blobs(rollout.masked[steps, games]) if rollout.is_masked else None,
        "teacher_probs": _where(advised != NOTHING, _blobs(rollout.advice[steps, games])),
        "value": critic and critic(rollout.inputs[steps, games])
        if rollout.values is None
        else rollout.values[steps, games],
        "question": _where(rollout.questions[steps, games] != 0, rollout.questions[steps, games]),
        "tree_path": None if rollout.paths is None else _digits(rollout.paths[steps, games]),
        "teacher_weight": rollout.teacher_weight,
        "proposed": rollout.proposed[steps, games],
        "advised": _where(advised != NOTHING, advised),
    }


def _outcomes(rollout: Rollout, steps: Array, games: Array) -> dict[str, Any]:
    simulator, after = rollout.simulator, (steps + 1, games)
    scenario, episodes, actions = simulator.game.scenario, rollout.episodes[after], rollout.actions[steps, games]
    move, target, verbs = episodes["move"], episodes["target"], simulator.verbs[actions]
    subnets = _named([scenario.subnet_of[name] for name in scenario.hosts], target)
    costs = simulator.itemise(episodes, rollout.hosts[after], rollout.sight[after])
    return {
        "action": actions,
        "chosen_by": _named(CHOOSERS, rollout.chosen_by[steps, games]),
        "steered": rollout.steered[steps, games].view(np.uint8),
        "reward": rollout.rewards[steps, games],
        "shaped_reward": rollout.shaped_rewards[steps, games],
        "costs": [_costs(scenario.host_names, step.tobytes()) for step in costs],
        "decoy_placed": _where(verbs == Verb.DECOY, episodes["placed"].view(np.uint8)),
        "files_found": _where(verbs == Verb.ANALYSE, _named(_FILES, episodes["found"])),
        "red_move": _named([kind.name.lower() for kind in Move], move),
        "red_target": _where(move != Move.SLEEP, np.where(move == Move.SWEEP, subnets, _named(scenario.hosts, target))),
        "red_success": _where(move != Move.SLEEP, episodes["success"].view(np.uint8)),
        "red_exploit": _named([exploit.name for exploit in EXPLOITS], episodes["exploit"]),
        "trace": _named([trace.name.lower() if trace else None for trace in Trace], episodes["trace"]),
        "familiarity": None if rollout.familiarity is None else rollout.familiarity[steps, games],
        "green_target": _named(scenario.hosts, episodes["green"]),
    }


def episode_columns(rollout: Rollout, seconds: float) -> dict[str, list[Any]]:
    raw, start = rollout.rewards.sum(axis=0).round(1), rollout.episodes[0]
    advised = (rollout.advised[:-1] != NOTHING).all(axis=0)
    columns = {
        "episode": rollout.first_episode + np.arange(rollout.games),
        "raw_return": raw,
        "normalised_return": normalise(raw, rollout.steps),
        "shaped_return": rollout.shaped_rewards.sum(axis=0),
        "seed": start["seed"],
        "red": _named(
            [attacker.name.lower() for attacker in Attacker],
            np.where(start["switch_at"], Attacker.SWITCH, start["attacker"]),
        ),
        "followed_teacher": _where(advised, (rollout.actions == rollout.advised[:-1]).mean(axis=0)),
        "agreed": _where(advised, (rollout.proposed == rollout.advised[:-1]).mean(axis=0)),
        "steered_steps": rollout.steered.sum(axis=0),
    }
    shared = {"steps": rollout.steps, "teacher_weight": rollout.teacher_weight, "seconds": seconds}
    shared["batch"] = rollout.first_episode
    return {name: column.tolist() for name, column in columns.items()} | {
        name: [value] * rollout.games for name, value in shared.items()
    }


@lru_cache(maxsize=1024)
def _costs(host_names: tuple[str, ...], costs: bytes) -> str:
    return msgspec.json.encode(name_costs(host_names, np.frombuffer(costs, np.int32).reshape(-1, len(Cause)))).decode()


def _blobs(probabilities: Array) -> Array:
    return probabilities.astype(PROBABILITY).view(f"V{probabilities.shape[1] * 4}")[:, 0].astype(object)


def _named(names: Iterable[str | None], numbers: Array) -> Array:
    """NOTHING, being -1, picks the null at the end."""
    named: Array = np.array([*names, None], object)[numbers]
    return named


def _where(present: Array, values: Array) -> Array:
    return np.where(present, values.astype(object), np.array(None))
