"""A rule set on a network: the actions that blue has and the shape of what it sees."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, suggest
from .scenario import Scenario
from .terms import DECOYS, NOTHING, Decoy, Verb

Rules = Literal["official", "thesis"]
Red = Literal["b_line", "meander", "sleep", "mixed"]

MAX_STEPS = 50_000
# The thesis maps a step's reward from [-13.1, 0] to [-2.5, 2.5], whatever the network.
WORST_REWARD = 13.1
BEST_NORMALISED = 2.5


class Action(NamedTuple):
    kind: str
    verb: Verb
    host: int = NOTHING
    decoy: Decoy | None = None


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

    def __post_init__(self) -> None:
        if self.rules not in get_args(Rules):
            raise InputError(f"There is no rule set '{self.rules}'. {suggest(self.rules, get_args(Rules))}")

    @cached_property
    def hosts(self) -> int:
        return len(self.scenario.hosts)

    @cached_property
    def actions(self) -> tuple[Action, ...]:
        targeted = (action._replace(host=host) for action in _TARGETED[self.rules] for host in range(self.hosts))
        return (*_UNTARGETED[self.rules], *targeted)

    @cached_property
    def action_names(self) -> tuple[str, ...]:
        names = self.scenario.host_names
        return tuple(a.kind if a.host == NOTHING else f"{a.kind} {names[a.host]}" for a in self.actions)

    @cached_property
    def blocks(self) -> dict[str, int]:
        """The first index of each kind of action that takes a host; add the host's number to it."""
        first = len(_UNTARGETED[self.rules])
        return {action.kind: first + place * self.hosts for place, action in enumerate(_TARGETED[self.rules])}

    @property
    def observation_size(self) -> int:
        return 4 * self.hosts + (2 if self.rules == "thesis" else 0)

    def describe(self) -> str:
        return f"the {self.rules} rules on '{self.scenario.name}' ({self.hosts} hosts)"


def normalise(raw: NDArray[np.float64], steps: int = 1) -> NDArray[np.float64]:
    """The thesis's reward for one step, or its return over several."""
    return steps * BEST_NORMALISED + raw * (2 * BEST_NORMALISED / WORST_REWARD)
