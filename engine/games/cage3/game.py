"""CAGE Challenge 3 as a `Game`: a blue agent on each of eighteen drones."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...protocols import Action, Array, Env, Game, Parts, Past, Teacher, TimeStep, Topology, View, Wording
from ...red_view import Attacker
from . import inbox
from .flag_words import describe_flags
from .host_logs import Cage3Logs
from .memory import FIRST_FROM_EVIDENCE, Flag
from .rules import ReactTeacher, RulesTeacher
from .terms import (
    ATTACKERS,
    DRONES,
    MAX_STEPS,
    OBSERVATION_SIZE,
    RED_FEATURES,
    REMOVE,
    SCORED_STEPS,
    SIDE,
    SLEEP,
    Cause,
    Field,
    Move,
    heartbeat,
)
from .view import EVIDENCE_FEATURES, MEMORY_FEATURES, PART_ACTIONS, SwarmView


def _at_each_drone(*kinds: str) -> tuple[Action, ...]:
    return tuple(Action(kind, drone) for kind in kinds for drone in range(DRONES))


class Cage3(Game):
    """CAGE Challenge 3. An agent acts only while blue holds its drone, and its evidence is the messages that it hears.

    Whatever needs the compiled kernel is imported when it is first asked for, so that the console never loads Numba.
    """

    id = "cage3-v0"
    agents = tuple(f"blue_agent_{drone}" for drone in range(DRONES))
    host_names = tuple(f"drone_{drone}" for drone in range(DRONES))
    actions = (*_at_each_drone("Retake"), Action("Remove"), *_at_each_drone("Block", "Allow"), Action("Sleep"))
    idle_action = SLEEP
    recoveries = ("Remove", "Retake")
    parts = Parts(np.tile(PART_ACTIONS, (DRONES, 1, 1)), len(Flag), FIRST_FROM_EVIDENCE, describe_flags)
    observation_size = OBSERVATION_SIZE
    observation_type = np.int8
    observation_limit = SIDE
    evidence_fields = tuple(field.name.lower() for field in Field)
    evidence_is_by_host = False
    topology = Topology(subnets={"swarm": range(DRONES)})
    attackers = ATTACKERS
    red_agents = tuple(f"red_agent_{drone}" for drone in range(DRONES))
    red_actions = (Action("Sleep"), *_at_each_drone(*(move.name.title() for move in Move if move != Move.SLEEP)))
    red_features = RED_FEATURES
    causes = tuple(cause.name.lower() for cause in Cause)
    cost_unit = 1
    damage = ("intercepted", "wipe_out")
    evaluation_cells = ((ATTACKERS[0], SCORED_STEPS),)
    max_steps = MAX_STEPS
    logs_sparsely = True
    loses_agents = True
    is_swarm = True
    has_memory = True
    own_prompts = "cage3"
    has_green = True
    wording = Wording("drone", "lost", ("flag", "process"), ("odd traffic from", "a new process on"))
    feature_bounds = (0, 1)

    def __init__(self, retake_bug: bool = True, messages: bool = True) -> None:
        """With the `retake_bug`, a Retake remembers its drops and blocks. Without `messages`, no agent sends any."""
        self.retake_bug, self.messages = retake_bug, messages

    def __reduce__(self) -> tuple[type[Cage3], tuple[bool, bool]]:
        return Cage3, (self.retake_bug, self.messages)

    def make_env(self, num_envs: int, red: str, steps: int) -> Env:
        from .env import Cage3Env

        return Cage3Env(self, num_envs, red, steps)

    def make_env_against(self, attacker: Attacker, num_envs: int, steps: int) -> Env:
        from .env import Cage3Env

        return Cage3Env(self, num_envs, attacker, steps)

    def make_view(self, time_step: TimeStep, keeps_past: bool = True) -> SwarmView:
        return SwarmView.at_start(self, time_step, Past([], [], []) if keeps_past else None)

    @property
    def teachers(self) -> Mapping[str, Callable[[], Teacher]]:
        return {"rules": partial(RulesTeacher, self), "react": partial(ReactTeacher, self)}

    @property
    def host_logs(self) -> Cage3Logs:
        return Cage3Logs()

    def targets(self, actions: Array, agents: Array) -> Array:
        return np.where(actions == REMOVE, agents, self.action_hosts[actions])

    def count_evidence(self, records: object, notes: dict[str, str] | None = None) -> Array:
        return inbox.from_records(records)

    def broadcasts(self, view: View, actions: Array) -> dict[str, list[int]]:
        """The bits are in lists, since the original's worm fails on a message that is an array."""
        acting = view.time_step.acting
        drones = view.agents[acting]
        sent = inbox.as_bits(heartbeat(drones, actions[acting])).tolist()
        return {self.agents[drone]: bits for drone, bits in zip(drones, sent, strict=True)}

    def feature_names(self, memory: bool) -> tuple[str, ...]:
        return MEMORY_FEATURES.names if memory else super().feature_names(memory)

    def evidence_feature_names(self) -> tuple[str, ...]:
        return EVIDENCE_FEATURES.names

    def action_set(self, name: str) -> NDArray[np.int64]:
        """Any action can help at some time, so `useful` holds them all. The view rules some out at each step."""
        return super().action_set("all" if name == "useful" else name)

    def evidence_lines(self, evidence: Array) -> dict[str, list[str]]:
        """A message has no sender's name, so it is no host's record."""
        return {}

    @property
    def terms(self) -> dict[str, bool]:
        return {"messages": self.messages, "retake_bug": self.retake_bug}

    def describe(self) -> str:
        return "CAGE 3"


def as_cage3(game: Game, feature: str) -> Cage3:
    """Return the game for a feature that only CAGE 3 has, or refuse the feature by name."""
    if not isinstance(game, Cage3):
        raise InputError(f"{feature} is only for CAGE 3, not for {game.describe()}.")
    return game
