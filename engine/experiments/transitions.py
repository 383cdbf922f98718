"""Episodes of CAGE 2 as the OOD detector takes them, and each of their transitions in words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..agents.agent import Agent
from ..agents.ood import OODDetector
from ..errors import listed
from ..games.cage2 import BlueView, Cage2
from ..games.emulation import Gap, faults_in, read_measured
from ..games.status import Activity
from ..protocols import Array
from ..training.callbacks import Batches
from ..training.rollout import Rollout
from .evaluation import play

_SIGNS = {Activity.EXPLOIT: "an exploit on", Activity.SCAN: "a scan on"}


class Episodes(NamedTuple):
    """Some episodes of one length. Each array is `[steps, episodes, ...]`, with one more step of observations."""

    observations: Array
    actions: Array
    rewards: Array
    truths: list[list[str]]  # on the emulator: by episode and by step, a sentence on what really happened

    @property
    def returns(self) -> Array:
        return np.asarray(self.rewards.sum(axis=0))

    def first(self, count: int) -> "Episodes":
        return Episodes(
            self.observations[:, :count], self.actions[:, :count], self.rewards[:, :count], self.truths[:count]
        )

    def agrees_with(self, other: "Episodes") -> Array:
        """Return, for each step, whether the two have had the same actions, observations and rewards up to its end."""
        same = (self.observations[1:] == other.observations[1:]).all(axis=2)
        return np.logical_and.accumulate(
            same & (self.actions == other.actions) & np.isclose(self.rewards, other.rewards)
        )

    def unfamiliar_to(self, detector: OODDetector) -> Array:
        """Return, for each step, whether the detector flags its transition."""
        steps = map(detector.familiarity, self.observations, self.actions, self.observations[1:])
        return np.array(list(steps)) <= detector.threshold

    def describe(self, game: Cage2, episode: int, step: int) -> str:
        """Say what blue saw, what it played and what it saw next in an emulated step, and then what lay behind that."""
        view = BlueView.of(game, self.observations[step : step + 2, episode])
        before, after = (_describe_activity(game, activity) for activity in view.activity)
        action = int(self.actions[step, episode])
        move = "waited" if action == game.idle_action else f"played {game.action_names[action]}"
        return f"Blue saw {before}, and {move}. It then saw {after}. {self.truths[episode][step]}"


def play_episodes(agent: Agent, red: str, steps: int, episodes: int, seed: int, gap: Gap | None) -> Episodes:
    """Play on the emulator if its `gap` is given, and otherwise on the simulator."""
    batches: list[tuple[Array, Array, Array]] = []
    truths: list[list[str]] = []

    def take(rollout: Rollout) -> None:
        batches.append((rollout.observations, rollout.actions, rollout.rewards))
        if gap is not None:
            truths.append(list(_truths(rollout, gap)))

    play(agent, red, steps, episodes, seed, Batches(take), gap)
    observations, actions, rewards = (np.concatenate(parts, axis=1) for parts in zip(*batches, strict=True))
    return Episodes(observations, actions, rewards, truths)


def _describe_activity(game: Cage2, activity: Array) -> str:
    hosts = {words: np.array(game.host_names)[activity == sign].tolist() for sign, words in _SIGNS.items()}
    return listed([f"{words} {listed(names)}" for words, names in hosts.items() if names]) or "nothing"


def _truths(rollout: Rollout, gap: Gap) -> Iterator[str]:
    """Yield a sentence for each step of one emulated episode. A step with no fault of its own names the latest."""
    events = rollout.env.events(rollout.snapshot(np.arange(1, rollout.played + 1), np.zeros(rollout.played, np.intp)))
    foothold, latest = rollout.game.host_names[rollout.game.topology.foothold], ""
    for step, columns in enumerate(rollout.measured[1:]):
        event = {name: values[step] for name, values in events.items()}
        target, outcome = event["red_target"], "succeeded" if event["red_success"] else "failed"
        red = f"red's {event['red_move']} on {target} {outcome}" if target else "red slept"
        touched = target if event["trace"] else None, event["green_target"]
        if faults := faults_in(read_measured(columns), gap, foothold, touched):
            latest = f" Earlier, {faults}."
            yield f"In truth, {red}; {faults}."
        else:
            yield f"In truth, {red}.{latest}"
