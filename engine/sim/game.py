"""A rule set on a network: the actions that blue has and the shape of what it sees."""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, suggest
from .scenario import Scenario
from .terms import DECOYS, NOTHING, Decoy, Verb

Rules = Literal["official", "thesis"]
Red = Literal["b_line", "meander", "sleep", "mixed"]

MAX_STEPS = 50_000
MAX_HOSTS_TO_BLOCK = 128
# The thesis maps a step's reward from [-13.1, 0] to [-2.5, 2.5], whatever the network.
WORST_REWARD = 13.1
BEST_NORMALISED = 2.5


class Action(NamedTuple):
    kind: str
    verb: Verb
    host: int = NOTHING
    decoy: Decoy | None = None
    source: int = NOTHING  # Block and Unblock take the connections from this host to `host`

    def name(self, host_names: tuple[str, ...]) -> str:
        return " ".join([self.kind, *(host_names[host] for host in (self.source, self.host) if host != NOTHING)])


_UNTARGETED = {"official": (Action("Sleep", Verb.SLEEP), Action("Monitor", Verb.SLEEP)), "thesis": ()}
_ANALYSE, _REMOVE, _RESTORE, _PATCH, _ISOLATE, _UNISOLATE = (
    Action(verb.name.title(), verb)
    for verb in (Verb.ANALYSE, Verb.REMOVE, Verb.RESTORE, Verb.PATCH, Verb.ISOLATE, Verb.UNISOLATE)
)
_TARGETED = {
    "official": (_ANALYSE, _REMOVE, *(Action(decoy.name, Verb.DECOY, decoy=decoy) for decoy in DECOYS), _RESTORE),
    "thesis": (_ANALYSE, _REMOVE, _RESTORE, _PATCH, _ISOLATE, _UNISOLATE),
}


@dataclass(frozen=True)
class Game:
    scenario: Scenario
    rules: str
    block: bool = False

    def __post_init__(self) -> None:
        if self.rules not in get_args(Rules):
            raise InputError(f"There is no rule set '{self.rules}'. {suggest(self.rules, get_args(Rules))}")
        if self.block and (self.rules != "thesis" or self.hosts > MAX_HOSTS_TO_BLOCK):
            raise InputError(f"block: it needs the thesis rules and at most {MAX_HOSTS_TO_BLOCK} hosts.")

    @cached_property
    def hosts(self) -> int:
        return len(self.scenario.hosts)

    @cached_property
    def actions(self) -> tuple[Action, ...]:
        targeted = (action._replace(host=host) for action in _TARGETED[self.rules] for host in range(self.hosts))
        paired = (
            Action(verb.name.title(), verb, host, source=source)
            for verb in (Verb.BLOCK, Verb.UNBLOCK) * self.block
            for source, host in permutations(range(self.hosts), 2)
        )
        return (*_UNTARGETED[self.rules], *targeted, *paired)

    @cached_property
    def action_names(self) -> tuple[str, ...]:
        return tuple(action.name(self.scenario.host_names) for action in self.actions)

    @cached_property
    def action_hosts(self) -> NDArray[np.int64]:
        return np.array([action.host for action in self.actions])

    @cached_property
    def first_actions(self) -> dict[str, int]:
        """The first index of each kind of action that takes one host; add the host's number to it."""
        first = len(_UNTARGETED[self.rules])
        return {action.kind: first + place * self.hosts for place, action in enumerate(_TARGETED[self.rules])}

    @cached_property
    def observation_size(self) -> int:
        return 4 * self.hosts + (2 if self.rules == "thesis" else 0)

    def describe(self) -> str:
        return f"the {self.rules} rules{' with Block' * self.block} on '{self.scenario.name}' ({self.hosts} hosts)"


def normalise(raw: NDArray[np.float64], steps: int = 1) -> NDArray[np.float64]:
    """The thesis's reward for one step, or its return over several."""
    return steps * BEST_NORMALISED + raw * (2 * BEST_NORMALISED / WORST_REWARD)
