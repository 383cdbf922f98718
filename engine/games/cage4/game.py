"""CAGE Challenge 4 as a `Game`: five blue agents, and one list of all their actions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import cast

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...protocols import NOTHING, Action, Array, Env, Game, Mission, Parts, Past, Teacher, TimeStep, Topology
from ...red_view import Attacker
from . import cyborg
from .evidence import AgentEvidence, count
from .flag_words import describe_flags
from .host_logs import ACTION_DESCRIPTIONS, Cage4Logs
from .log_lines import describe_records
from .memory import FIRST_FROM_EVIDENCE, FIRST_HOST, FIRST_LINK, PARTS, Flag
from .rules import RulesTeacher
from .terms import (
    ATTACKERS,
    BLUE_AGENTS,
    DEFENDER,
    FIREWALL_VERBS,
    HOST_VERBS,
    HOSTS,
    MAX_STEPS,
    MOVE_STEPS,
    NET,
    OBSERVATION_SIZE,
    OBSERVATION_SIZES,
    ORDER,
    ORDERS,
    PARTNERS,
    PHASES,
    POLICY,
    RED_AGENTS,
    RED_FEATURES,
    REVEALS,
    SCORED_STEPS,
    SERVER_SLOTS,
    SLOTS,
    SUBNETS,
    VERB_STEPS,
    ZONE,
    Cause,
    Field,
    Move,
    Subnet,
    Verb,
)
from .view import EVIDENCE_FEATURES, MEMORY_FEATURES, TeamView

_SLOT_NAMES = [f"Server{slot}" if slot < SERVER_SLOTS else f"User{slot - SERVER_SLOTS}" for slot in range(SLOTS)]
_APART = ~np.eye(SUBNETS, dtype=np.bool_)


@dataclass(frozen=True, slots=True)
class Cage4Action(Action):
    """An action of one of the five agents. Block and Allow take the connections from a `source` subnet to a `zone`."""

    verb: Verb = Verb.SLEEP
    zone: int = NOTHING
    source: int = NOTHING

    @classmethod
    def of(cls, verb: int, target: int, source: int) -> Cage4Action:
        """Return the action for an entry of `terms.ORDERS`."""
        kind, steps = Verb(verb).name.title(), int(VERB_STEPS[verb])
        if verb in FIREWALL_VERBS:
            return cls(kind, NOTHING, steps, Verb(verb), target, source)
        return cls(kind, target if verb in HOST_VERBS else NOTHING, steps, Verb(verb))

    def name(self, host_names: Sequence[str]) -> str:
        if self.verb in FIREWALL_VERBS:
            return f"{self.kind} {Subnet(self.source).name} to {Subnet(self.zone).name}"
        return Action.name(self, host_names)


@dataclass(frozen=True, slots=True)
class Sweep(Action):
    """Red's sweep of a subnet. Its `host` is the subnet's server 0."""

    def name(self, host_names: Sequence[str]) -> str:
        return f"{self.kind} {Subnet(self.host // SLOTS).name}"


class Cage4(Game):
    """CAGE Challenge 4. Each episode fills some of the host slots, and each agent may play only its own actions.

    Whatever needs the compiled kernel is imported when it is first asked for, so that the console never loads Numba.
    """

    id = "cage4-v0"
    agents = tuple(f"blue_agent_{agent}" for agent in range(BLUE_AGENTS))
    host_names = tuple(f"{subnet.name}-{slot}" for subnet in Subnet for slot in _SLOT_NAMES)
    observation_size = OBSERVATION_SIZE
    own_sizes = OBSERVATION_SIZES
    observation_type = np.int8
    observation_limit = PHASES - 1
    evidence_fields = tuple(field.name.lower() for field in Field)
    topology = Topology(
        subnets={subnet.name: range(SLOTS * subnet, SLOTS * (subnet + 1)) for subnet in Subnet},
        links=[(SLOTS * one, SLOTS * other) for one in Subnet for other in Subnet if REVEALS[one] >> other & 1],
    )
    mission = Mission(
        phases=("preplanning", "mission A", "mission B"),
        policy=(POLICY > 0) & _APART,
        traffic=(PARTNERS[..., None] >> np.arange(SUBNETS) & 1 > 0) & _APART,
    )
    attackers = ATTACKERS
    red_agents = tuple(f"red_agent_{agent}" for agent in range(RED_AGENTS))
    red_features = RED_FEATURES
    causes = tuple(cause.name.lower() for cause in Cause)
    cost_unit = 1
    damage = ("work", "impact")
    evaluation_cells = ((ATTACKERS[0], SCORED_STEPS),)
    max_steps = MAX_STEPS
    masks_actions = True
    logs_sparsely = True
    has_memory = True
    has_green = True
    feature_bounds = (0, PHASES - 1)

    def __reduce__(self) -> tuple[type[Cage4], tuple[()]]:
        return Cage4, ()

    def make_env(self, num_envs: int, red: str, steps: int) -> Env:
        from .env import Cage4Env

        return Cage4Env(self, num_envs, red, steps)

    def make_env_against(self, attacker: Attacker, num_envs: int, steps: int) -> Env:
        from .env import Cage4Env

        return Cage4Env(self, num_envs, attacker, steps)

    def make_view(self, time_step: TimeStep, keeps_past: bool = True) -> TeamView:
        return TeamView.at_start(self, time_step, Past([], [], []) if keeps_past else None)

    @property
    def teachers(self) -> Mapping[str, Callable[[], Teacher]]:
        return {"rules": partial(RulesTeacher, self)}

    @cached_property
    def host_logs(self) -> Cage4Logs:
        return Cage4Logs(self)

    @property
    def action_descriptions(self) -> Mapping[str, str]:
        return ACTION_DESCRIPTIONS

    @cached_property
    def orders(self) -> NDArray[np.void]:
        """What each action stands for in the kernel: Sleep, Monitor, and then each agent's own in their order."""
        untargeted = [(Verb.SLEEP, 0, 0), (Verb.MONITOR, 0, 0)]
        return np.array(list(dict.fromkeys([*untargeted, *ORDERS.ravel().tolist()])), ORDER)

    @cached_property
    def actions(self) -> tuple[Cage4Action, ...]:  # type: ignore[override]
        return tuple(Cage4Action.of(*order) for order in self.orders.tolist())

    @cached_property
    def red_actions(self) -> tuple[Action, ...]:  # type: ignore[override]
        """They are in the order that `terms.FIRST_RED_ACTION` gives."""
        sweeps = (Sweep("Sweep", SLOTS * subnet) for subnet in range(SUBNETS))
        kinds = ((move.name.title().replace("_", ""), int(MOVE_STEPS[move])) for move in Move if move != Move.SWEEP)
        aimed = (Action(kind, host, steps) for kind, steps in kinds for host in range(HOSTS))
        return (Action("Sleep"), *sweeps, *aimed)

    @cached_property
    def own_actions(self) -> NDArray[np.int64]:  # type: ignore[override]
        numbers = {order: number for number, order in enumerate(self.orders.tolist())}
        return np.array([[numbers[order] for order in orders] for orders in ORDERS.tolist()])

    @cached_property
    def defenders(self) -> NDArray[np.int64]:  # type: ignore[override]
        return DEFENDER.astype(np.int64).repeat(SLOTS)

    @cached_property
    def parts(self) -> Parts:  # type: ignore[override]
        table = np.full((BLUE_AGENTS, PARTS, len(HOST_VERBS)), NOTHING)
        table[:, 0, :2] = 0, 1
        for number, action in enumerate(self.actions):
            if action.verb in HOST_VERBS:
                part = FIRST_HOST + SLOTS * int(ZONE[action.host // SLOTS]) + action.host % SLOTS
                table[self.defenders[action.host], part, HOST_VERBS.index(action.verb)] = number
            elif action.verb in FIREWALL_VERBS:
                link = (SUBNETS - 1) * int(ZONE[action.zone]) + action.source - (action.source > action.zone)
                table[DEFENDER[action.zone], FIRST_LINK + link, FIREWALL_VERBS.index(action.verb)] = number
        return Parts(table, len(Flag), FIRST_FROM_EVIDENCE, describe_flags)

    def count_evidence(self, records: object, notes: dict[str, str] | None = None) -> Array:
        """`notes` keeps the addresses that the original tells an agent only at reset."""
        notes = {} if notes is None else notes
        try:
            evidence = cyborg.read(records, notes) if isinstance(records, Mapping) else cast(AgentEvidence, records)
            return count(self.host_names, evidence)
        except InputError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                "evidence: an agent's entry is neither from an environment's evidence() nor the original's dictionary "
                f"for that agent ({type(error).__name__}: {error})."
            ) from None

    def submitted_while_busy(self, agent: int, costs: Mapping[str, Mapping[str, float]]) -> int:
        for host, causes in costs.items():
            if self.causes[Cause.RESTORE] in causes and self.defender_of(host) == agent:
                return self.action_named(f"Restore {host}")
        return self.idle_action

    def starts_episode(self, time_step: TimeStep) -> Array | None:
        return None if time_step.evidence is None else np.asarray(time_step.evidence[..., Field.LISTED].any(axis=1))

    def describe_records(self, counts: Sequence[int]) -> list[str]:
        return describe_records(counts)

    def feature_names(self, memory: bool) -> tuple[str, ...]:
        return MEMORY_FEATURES.names if memory else super().feature_names(memory)

    def evidence_feature_names(self) -> tuple[str, ...]:
        return EVIDENCE_FEATURES.names

    @cached_property
    def useful_actions(self) -> NDArray[np.int64]:
        """All but Monitor, which is Sleep, and the firewall's rules for the internet, from which nothing comes."""
        return np.flatnonzero([action.verb != Verb.MONITOR and action.source != NET for action in self.actions])

    def action_set(self, name: str) -> NDArray[np.int64]:
        if name == "useful":
            return self.useful_actions
        if name == "no_decoys":
            return np.flatnonzero([action.verb not in (Verb.MONITOR, Verb.DECOY) for action in self.actions])
        return super().action_set(name)

    def describe(self) -> str:
        return "CAGE 4"


def as_cage4(game: Game, feature: str) -> Cage4:
    """Return the game for a feature that only CAGE 4 has, or refuse the feature by name."""
    if not isinstance(game, Cage4):
        raise InputError(f"{feature} is only for CAGE 4, not for {game.describe()}.")
    return game
