"""Estimates the memory that a run will need, so that settings which cannot fit are refused before it starts."""

import resource
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import psutil
from msgspec import structs

from ...models.guidance.techniques import BehaviourCloning
from ..errors import InputError
from ..protocols import Game
from .spec import RunSpec

# A checkpoint is one value in SQLite, which limits a value to 1 GB.
MOST_WEIGHTS = 240_000_000
# What the libraries take before any work is done, with torch and without it.
LEARNER_BYTES, PLAYER_BYTES = 500_000_000, 250_000_000
# Libraries and threads reserve this much address space beyond the memory that they use.
RESERVED_BYTES = 1_000_000_000
# The weights stand beside their gradient, the moments of up to three optimisers, and copies while they are saved.
COPIES_OF_WEIGHTS = 13
# A logged step's row takes this much as Python objects, besides its probabilities and its hosts.
ROW_BYTES = 1500
# About how many features blue's memory gives of a host, and how many bytes the simulator's state takes for one.
MEMORY_FEATURES, HOST_BYTES = 26, 48
# About how much text an emulated run logs of a host in each step, counting the copy that SQLite is handed.
MEASURED_BYTES = 500
# About how many inputs the graph network has for a host, and how many numbers it keeps there for each hidden unit.
GRAPH_INPUTS_PER_HOST, GRAPH_ACTIVATIONS = 42, 3


def require_memory(spec: RunSpec, game: Game) -> None:
    """Refuse a spec whose run would not fit, and name the setting that takes the most."""
    if spec.learns:
        require_storable(spec, game)
    parts = estimate(spec, game)
    needed = sum(parts.values()) + (LEARNER_BYTES if spec.learns else PLAYER_BYTES)
    if needed > (limit := memory_limit()):
        largest = max(parts, key=parts.__getitem__)
        raise InputError(
            f"This run needs about {needed / 1e9:,.1f} GB of memory, and it can have {max(limit, 0) / 1e9:.1f} GB. "
            f"Of that, {parts[largest] / 1e9:,.1f} GB is for {largest}."
        )


def require_storable(spec: RunSpec, game: Game) -> None:
    if _weights(spec, game) > MOST_WEIGHTS:
        raise InputError(f"{spec.agent}.hidden: the agent would have more than the limit of {MOST_WEIGHTS:,} weights.")


def estimate(spec: RunSpec, game: Game) -> dict[str, int]:
    """Return the bytes that each part of a run takes at its peak, by what it is and how to make it smaller."""
    actions = len(game.actions)
    rows = min(spec.max_envs, spec.episodes) * len(game.agents)
    steps = rows * (spec.game.steps + 1)
    logged_steps = -(-rows // spec.log.steps_every) * spec.game.steps
    distributions = 1 + (spec.teacher != "none") + bool(spec.techniques)
    batch = steps * (3 * 4 * actions + HOST_BYTES * game.hosts + 100)
    batch += logged_steps * (ROW_BYTES + 2 * distributions * 4 * actions + 2 * HOST_BYTES * game.hosts)
    if spec.emulate:
        batch += steps * game.hosts * MEASURED_BYTES
    episodes = f"the episodes that are played side by side. Lower {_batch_setting(spec)} or game.steps"
    if spec.max_envs == 1:
        episodes = "one episode. Lower game.steps"
    if not spec.learns:
        return {episodes: batch}
    inputs, *hidden = _layers(spec, game)
    if spec.policy.network == "graph":
        hidden = [GRAPH_ACTIVATIONS * game.hosts * width for width in hidden]
    # An update holds each sample's inputs and activations, and their gradients.
    sample = 4 * (3 * inputs + 2 * sum(hidden) + 6 * actions)
    parts = {
        episodes: batch + 4 * 2 * inputs * steps,
        f"the networks. Lower {spec.agent}.hidden": 4 * COPIES_OF_WEIGHTS * _weights(spec, game),
    }
    if spec.agent == "ppo":
        parts[episodes] += sample * steps // spec.ppo.minibatches
        if spec.overlaps:  # two batches wait in shared memory, and a third here, beside a second copy of the libraries
            parts[episodes] += 3 * 4 * (inputs + actions) * steps
            parts["the learner's own process. Set ppo.overlap=false"] = LEARNER_BYTES // 2
        if spec.varies_scenario and spec.scenarios.hosts[1] > game.hosts:
            largest = parts.pop(episodes) * spec.scenarios.hosts[1] // game.hosts
            parts["the episodes on the largest network. Lower scenarios.hosts, ppo.games or game.steps"] = largest
    else:
        # It holds each state and the next, and a resumed run holds a second copy while it loads them.
        parts["the replay buffer. Lower dqn.buffer"] = (
            2 * spec.dqn.buffer * (2 * inputs * input_type(spec, game)().itemsize + 12)
        )
        parts["one batch of training. Lower dqn.batch"] = 2 * sample * spec.dqn.batch
    for place, technique in enumerate(spec.techniques):
        if isinstance(technique, BehaviourCloning):
            states = f"the states that are rehearsed. Lower guidance.{place}.imagined or guidance.{place}.batch"
            parts[states] = sample * technique.batch + 4 * (4 * inputs + 8 * actions) * technique.imagined
    return parts


def _batch_setting(spec: RunSpec) -> str:
    """Return the key of the setting that gives the run's largest batch."""
    phases = structs.asdict(spec.handover) if spec.agent == "ppo" else {}
    for name, phase in phases.items():
        if phase.games == spec.max_envs != spec.ppo.games:
            return f"handover.{name}.games"
    return f"{spec.agent}.games" if spec.learns else "games"


def input_type(spec: RunSpec, game: Game) -> type[np.generic]:
    """Return the type of a learner's inputs. A bare observation can be bytes, and the per-host flags are words."""
    if spec.policy.network == "per-host" and not spec.shows_advice:
        return np.uint16
    masked = spec.policy.actions == "useful" or game.masks_actions
    derived = spec.policy.memory or spec.policy.evidence or spec.policy.detector or spec.policy.network == "graph"
    return np.float32 if derived or masked or spec.shows_advice else game.observation_type


def _layers(spec: RunSpec, game: Game) -> list[int]:
    """Return the widths of the inputs, roughly, and of the hidden layers."""
    features = MEMORY_FEATURES * game.hosts if spec.policy.memory else game.observation_size
    if spec.policy.evidence:
        features += len(game.evidence_fields) * game.hosts
    if spec.policy.detector:
        features += game.hosts
    if spec.policy.network == "per-host" and game.parts:
        features = game.parts.actions[0].size
    if spec.policy.network == "graph":
        features = GRAPH_INPUTS_PER_HOST * game.hosts
    return [spec.guidance_after(0, game).inputs(features), *spec.hidden]


def _weights(spec: RunSpec, game: Game) -> int:
    layers, outputs = _layers(spec, game), len(game.actions)
    if spec.policy.network == "graph":  # all hosts share the weights
        layers[0], outputs = GRAPH_INPUTS_PER_HOST, outputs // game.hosts
    trunk = sum(before * after for before, after in pairwise(layers))
    has_critic = spec.agent == "ppo" and not spec.ppo.shared
    return trunk * (2 if has_critic else 1) + layers[-1] * outputs


def memory_limit() -> int:
    """Return the most memory that this process may use: the machine's, or less under a ulimit, Slurm or a container."""
    limits = [psutil.virtual_memory().total, *_cgroup_limits()]
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(limit - RESERVED_BYTES)
    return int(min(limits))


def _cgroup_limits(root: Path = Path("/")) -> list[int]:
    """Return the limits of this process's control group and of those above it, in either version of cgroups."""
    limits = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers not in ("", "memory"):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # no limit is written as "max"
                    limits.append(int((root / "sys/fs/cgroup" / controllers / folder / name).read_text()))
    return limits
