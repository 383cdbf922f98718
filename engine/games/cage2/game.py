"""CAGE Challenge 2 as a `Game`: a rule set on a network, with the actions that blue has there."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import permutations, product
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError, suggest
from ...protocols import NOTHING, Action, Array, Env, Game, Past, Teacher, TimeStep, Topology
from ...red_view import Attacker
from .counting import count_records
from .host_logs import Cage2Logs
from .log_lines import describe_records
from .routes import Route, find_routes
from .rules import RulesTeacher
from .scenario import Scenario
from .state import SIGHT
from .terms import COST_UNIT, DECOYS, EVIDENCE_FIELDS, EXPLOITS, RANK_OF_PORT, RED_FEATURES, Cause, Decoy, Verb
from .view import BlueView, by_host, from_hosts

if TYPE_CHECKING:
    from .features import MemoryKernel

Rules = Literal["official", "thesis"]
Red = Literal["b_line", "meander", "sleep", "mixed", "switch", "opportunist"]

TITLES = {"official": "the official game", "thesis": "the thesis's game"}

MAX_STEPS = 50_000
MAX_HOSTS_TO_BLOCK = 128
# The thesis maps a step's reward from [-13.1, 0] to [-2.5, 2.5], whatever the network.
WORST_REWARD = 13.1
BEST_NORMALISED = 2.5
# The four numbers that each rule set's observation has for a host.
_OBSERVED = {
    "thesis": ("activity", "belief", "isolated", "patch"),
    "official": ("activity bit 1", "activity bit 2", "belief bit 1", "belief bit 2"),
}


@dataclass(frozen=True, slots=True)
class Cage2Action(Action):
    """An action with what the kernel needs to play it."""

    verb: Verb = Verb.SLEEP
    decoy: Decoy | None = None
    source: int = NOTHING  # Block and Unblock take the connections from this host to `host`

    @property
    def family(self) -> str:
        return "Decoy" if self.decoy else self.kind

    def name(self, host_names: Sequence[str]) -> str:
        return " ".join([self.kind, *(host_names[host] for host in (self.source, self.host) if host != NOTHING)])


@dataclass(frozen=True, slots=True)
class Sweep(Action):
    """Red's sweep of a subnet. Its `host` is the subnet's first."""

    subnet: str = ""

    def name(self, host_names: Sequence[str]) -> str:
        return f"{self.kind} {self.subnet}"


_UNTARGETED = {"official": (Cage2Action("Sleep"), Cage2Action("Monitor")), "thesis": ()}
_ANALYSE, _REMOVE, _RESTORE, _PATCH, _ISOLATE, _UNISOLATE = (
    Cage2Action(verb.name.title(), verb=verb)
    for verb in (Verb.ANALYSE, Verb.REMOVE, Verb.RESTORE, Verb.PATCH, Verb.ISOLATE, Verb.UNISOLATE)
)
_DECOYS = (Cage2Action(decoy.name, verb=Verb.DECOY, decoy=decoy) for decoy in DECOYS)
_TARGETED = {
    "official": (_ANALYSE, _REMOVE, *_DECOYS, _RESTORE),
    "thesis": (_ANALYSE, _REMOVE, _RESTORE, _PATCH, _ISOLATE, _UNISOLATE),
}


class Cage2(Game):
    """CAGE Challenge 2 on one network, under the official rules or the thesis's.

    Whatever needs the compiled kernel is imported when it is first asked for, so that the console never loads Numba.
    """

    attackers = get_args(Red)
    causes = tuple(cause.name.lower() for cause in Cause)
    cost_unit = COST_UNIT
    evidence_fields = EVIDENCE_FIELDS
    red_features = RED_FEATURES
    has_memory = True
    feature_bounds = (-1.0, 1.0)
    evaluation_cells = tuple(product(("b_line", "meander", "sleep"), (30, 50, 100)))

    def __init__(self, scenario: Scenario, rules: str, block: bool = False, green: bool | None = None) -> None:
        """By default green plays under the thesis's rules, and not under the official ones."""
        if rules not in get_args(Rules):
            raise InputError(f"There is no rule set '{rules}'. {suggest(rules, get_args(Rules))}")
        if block and (rules != "thesis" or len(scenario.hosts) > MAX_HOSTS_TO_BLOCK):
            raise InputError(f"block: it needs the thesis's game and at most {MAX_HOSTS_TO_BLOCK} hosts.")
        self.scenario, self.rules, self.block, self.green = scenario, rules, block, green
        thesis = rules == "thesis"
        self.id = "cage2-thesis-v0" if thesis else "cage2-v0"
        self.host_names = scenario.host_names
        self.observation_size = 4 * self.hosts + (2 if thesis else 0)
        self.observation_type = np.float32 if thesis else np.int8
        self.measure = "normalised" if thesis else "raw"
        self.is_host_graph = not block  # Block is aimed at a pair of hosts
        self.has_green = thesis if green is None else green
        # The thesis's game has no Sleep, so there it is Analyse on the foothold, where there is nothing to learn.
        self.idle_action = scenario.number[scenario.foothold] if thesis else 0

    def __reduce__(self) -> tuple[type[Cage2], tuple[Scenario, str, bool, bool | None]]:
        return Cage2, (self.scenario, self.rules, self.block, self.green)

    def make_env(self, num_envs: int, red: str, steps: int) -> Env:
        from .env import Cage2Env

        return Cage2Env(self, num_envs, red, steps)

    def make_env_against(self, attacker: Attacker, num_envs: int, steps: int) -> Env:
        from .env import Cage2Env

        return Cage2Env(self, num_envs, attacker, steps)

    def make_view(self, time_step: TimeStep, keeps_past: bool = True) -> BlueView:
        return BlueView(self, time_step, past=Past([], [], []) if keeps_past else None)

    @property
    def teachers(self) -> Mapping[str, Callable[[], Teacher]]:
        return {"rules": partial(RulesTeacher, self), "planner": self._make_planner}

    def _make_planner(self) -> Teacher:
        from .planner.teacher import PlannerTeacher

        return PlannerTeacher(self)

    @cached_property
    def host_logs(self) -> Cage2Logs:
        return Cage2Logs(self)

    @cached_property
    def memory_kernel(self) -> MemoryKernel:
        from .features import MemoryKernel

        return MemoryKernel(self)

    def observations_from(self, sight: Array) -> Array:
        from .simulator import encode

        return encode(self, np.ascontiguousarray(sight).view(SIGHT)[..., 0])

    def count_evidence(self, records: Mapping[Any, Any], notes: dict[str, Any] | None = None) -> Array:
        return count_records(self.host_names, records)

    def describe_records(self, counts: Sequence[int]) -> list[str]:
        return describe_records(counts)

    def by_host(self, observations: Array) -> Array:
        return by_host(self, observations)

    def from_hosts(self, hosts: Array) -> Array:
        return from_hosts(self, hosts)

    def feature_names(self, memory: bool) -> tuple[str, ...]:
        if memory:
            return self.memory_kernel.names
        by_host = tuple(f"{host} {feature}" for host in self.host_names for feature in _OBSERVED[self.rules])
        return (*by_host, "isolated share", "compromised share") if self.rules == "thesis" else by_host

    def evidence_feature_names(self) -> tuple[str, ...]:
        return self.memory_kernel.evidence_names

    def action_set(self, name: str) -> NDArray[np.int64]:
        if name == "useful":
            return self.useful_actions
        if name == "no_decoys":
            return np.flatnonzero([not (action.decoy or action.kind == "Monitor") for action in self.actions])
        return super().action_set(name)

    def require_attacker(self, red: str) -> None:
        super().require_attacker(red)
        if red in ("b_line", "mixed", "switch"):
            _ = self.routes

    def normalise(self, raw: NDArray[np.float64], steps: int | Array = 1) -> NDArray[np.float64]:
        return steps * BEST_NORMALISED + raw * (2 * BEST_NORMALISED / WORST_REWARD)

    @cached_property
    def topology(self) -> Topology:  # type: ignore[override]
        scenario, index = self.scenario, self.scenario.number
        return Topology(
            subnets={name: [index[host] for host in subnet.hosts] for name, subnet in scenario.subnets.items()},
            links=[(index[name], index[other]) for name, host in scenario.hosts.items() for other in host.reveals],
            gated=frozenset(name for name, subnet in scenario.subnets.items() if subnet.gated),
            foothold=index[scenario.foothold],
            critical=index[scenario.critical],
        )

    @cached_property
    def routes(self) -> list[Route]:
        """B-line's routes. It raises `InputError` if B-line cannot play here."""
        return find_routes(self.scenario)

    @cached_property
    def has_routes(self) -> bool:
        """Whether B-line can play here."""
        try:
            return bool(self.routes)
        except InputError:
            return False

    @cached_property
    def actions(self) -> tuple[Cage2Action, ...]:  # type: ignore[override]
        targeted = (replace(action, host=host) for action in _TARGETED[self.rules] for host in range(self.hosts))
        paired = (
            Cage2Action(verb.name.title(), host, verb=verb, source=source)
            for verb in ((Verb.BLOCK, Verb.UNBLOCK) if self.block else ())
            for source, host in permutations(range(self.hosts), 2)
        )
        return (*_UNTARGETED[self.rules], *targeted, *paired)

    @cached_property
    def red_actions(self) -> tuple[Action, ...]:  # type: ignore[override]
        sweeps = (Sweep("Sweep", hosts[0], subnet=name) for name, hosts in self.topology.subnets.items())
        aimed = (Action(kind, host) for kind in ("Scan", "Exploit", "Escalate") for host in range(self.hosts))
        return (Action("Sleep"), *sweeps, *aimed, Action("Impact", self.topology.critical))

    @cached_property
    def first_actions(self) -> dict[str, int]:
        """The first index of each kind of action that takes one host; add the host's number to it."""
        first = len(_UNTARGETED[self.rules])
        return {action.kind: first + place * self.hosts for place, action in enumerate(_TARGETED[self.rules])}

    def fits(self, action: Cage2Action) -> bool:
        """Whether the action is a decoy that its host's system and real listeners allow."""
        if action.decoy is None:
            return False
        host = self.scenario.hosts[self.scenario.host_names[action.host]]
        return action.decoy.os in (None, host.os) and action.decoy.must_be_free not in self._ports[action.host]

    @cached_property
    def _ports(self) -> list[set[int]]:
        return [{service.port for service in host.services} for host in self.scenario.hosts.values()]

    @cached_property
    def useful_actions(self) -> NDArray[np.int64]:
        """One way to do nothing, and then each action that can change anything: one decoy for each closed port."""
        foothold = self.scenario.number[self.scenario.foothold]
        useful: dict[object, int] = {None: self.idle_action}
        for number, action in enumerate(self.actions):
            if action.host in (NOTHING, foothold) or action.source not in (NOTHING, foothold):
                continue
            if action.decoy is None:
                useful[action] = number
            elif self.fits(action) and action.decoy.opens not in self._ports[action.host]:
                useful.setdefault((action.host, action.decoy.opens), number)
        return np.array(list(useful.values()))

    @cached_property
    def next_decoy(self) -> NDArray[np.int64]:
        """By host and by the mask of its decoys' ports, the decoy that red would rank highest, or NOTHING."""
        masks = np.arange(1 << len(EXPLOITS))
        table = np.full((self.hosts, len(masks)), NOTHING)
        decoys = [(number, decoy) for number in self.useful_actions if (decoy := self.actions[number].decoy)]
        for number, decoy in sorted(decoys, key=lambda pair: -RANK_OF_PORT[pair[1].opens]):
            needed = 1 << RANK_OF_PORT[decoy.opens] | 1 << RANK_OF_PORT[decoy.must_be_free]
            table[self.actions[number].host, masks & needed == 0] = number
        return table

    def describe(self) -> str:
        title = f"{TITLES[self.rules]} with Block" if self.block else TITLES[self.rules]
        return f"{title} on '{self.scenario.name}' ({self.hosts} hosts)"


def as_cage2(game: Game, feature: str, cure: str = "") -> Cage2:
    """Return the game for a feature that only CAGE 2 has, or refuse the feature by name."""
    if not isinstance(game, Cage2):
        raise InputError(f"{feature} is only for CAGE 2, not for {game.describe()}. {cure}".strip())
    return game
