"""A game as the rest of Watchfloor knows it, and what it may bring for teachers and language models."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, suggest
from ..red_view import Attacker
from ..user_code import is_code
from .env import Env
from .terms import NOTHING, Action, Array, Mission, Parts, Topology, Wording
from .view import Past, TimeStep, View


class Teacher(Protocol):
    """A policy that comes with a game. It may set `reads_evidence`, `needs_past` and `explores`, as an `Agent` does."""

    # Whether its advice depends on how an observation came about, so that it cannot be asked about an imagined one.
    remembers: bool
    # The most environments that it cares to follow side by side.
    max_envs: int

    def advise(self, view: View) -> NDArray[np.float32]:
        """Return a distribution over the actions for each row."""

    def explain(self, action: int, view: View) -> str:
        """Say why it advised an action, in a view of one row."""


class Policy(Protocol):
    """What a planner asks of an agent that plays on in its simulated futures. `Agent` describes each member."""

    explores: bool
    needs_past: bool
    max_envs: int

    def catch_up(self, view: View) -> None: ...

    def advise(self, view: View) -> NDArray[np.float32]: ...


class Situation(NamedTuple):
    """All that a language model is told of one host. It has no name, so hosts that are alike share a question."""

    lines: tuple[str, ...]  # the records that still stand, in words that give no verdict
    value: float  # what blue loses at each step while red has root there
    tier: str
    isolated: bool = False
    takes_decoy: bool = False
    rules_out: tuple[str, ...] = ()  # any further families of action that cannot be played on it


class HostLogs(Protocol):
    """What a game gives a language model that reads one host's log at a time. Each array is `[rows, places]`.

    A row's places are the hosts that its agent may defend. In a game with one agent, they are simply all the hosts.
    """

    @property
    def situations(self) -> Sequence[Situation]:
        """Every situation that a host can be in."""

    def hosts(self, view: View) -> Array:
        """Return the host in each place."""

    def of(self, view: View) -> Array:
        """Return each place's index in `situations`, or NOTHING if there is nothing to ask about it just now."""

    def actions(self, view: View, family: str) -> Array:
        """Return the action that a word such as Restore or Decoy stands for in each place, or NOTHING."""


class Game(ABC):
    """A description of a game, which is light enough for the console to load. It makes environments and views.

    All agents share one list of actions and one size of observation. Where they differ, pad to the most and mask.
    """

    # A name with a version, which changes whenever the same seed and actions would give another episode.
    id: str
    agents: tuple[str, ...] = ("blue",)
    host_names: tuple[str, ...]
    actions: Sequence[Action]
    # If the game's original numbers each agent's actions apart: by agent and by that index, the action.
    own_actions: NDArray[np.int64] | None = None
    # By host, the agent that defends it, or NOTHING. It is None unless the agents share the hosts out.
    defenders: NDArray[np.int64] | None = None
    parts: Parts | None = None
    mission: Mission | None = None
    observation_size: int
    # If the original gives some agents shorter observations, which are padded with zeros here: each agent's size.
    own_sizes: tuple[int, ...] | None = None
    observation_limit = 1  # an observation's numbers run from 0 to this
    observation_type: type[np.generic] = np.float32
    # What a time step's evidence counts on each host. A game with no such fields gives no evidence.
    evidence_fields: tuple[str, ...] = ()
    # If not, that axis has a meaning of the game's own. The log then leaves the evidence out, and it is played again.
    evidence_is_by_host = True
    topology: Topology
    attackers: tuple[str, ...]
    # The moves of an attacker from outside, of which the first does nothing, and what it knows of each host. A game
    # with no such moves plays only its own attackers.
    red_actions: Sequence[Action] = ()
    red_features: tuple[str, ...] = ()
    # If red is several agents, the log has their moves under these names.
    red_agents: tuple[str, ...] = ("red",)
    # Why blue can lose reward, and how many parts of a point `Env.costs` counts in.
    causes: tuple[str, ...]
    cost_unit = 10
    # The causes that are red's doing on a host. The post-mortem charges them to the breach of that host.
    damage: tuple[str, ...] = ("privileged", "outage")
    # The kinds of action that answer a user's access and root, whose precision and recall `evaluate` measures.
    recoveries = ("Remove", "Restore")
    # The attackers and episode lengths on which `evaluate` plays an agent.
    evaluation_cells: tuple[tuple[str, int], ...]
    # The longest episode that it can play, if it has a limit of its own.
    max_steps: int | None = None
    # An action that is always allowed, and does nothing.
    idle_action = 0
    # Whether its time steps have an action mask.
    masks_actions = False
    # Whether red can take an agent out of play for a time. Such an agent's observation and evidence are zeros.
    loses_agents = False
    # Whether its hosts are drones that move, each with an agent. Its `Env` then logs the `swarm_columns`.
    is_swarm = False
    # Whether the log leaves out the probabilities that are zero, which pays where a step has very many.
    logs_sparsely = False
    # Whether its views have features of blue's memory.
    has_memory = False
    # Whether the `graph` network can play it.
    is_host_graph = False
    # The least and the most that a feature of its memory or its evidence can be.
    feature_bounds = (-np.inf, np.inf)
    # The return that heads its curves: `raw`, or `normalised` if `normalise` changes it.
    measure = "raw"
    has_green = False
    wording = Wording()
    # If CAGE 2's prompts do not suit it, the folder in `prompts/templates` that has its own under the same names.
    own_prompts: str | None = None

    @abstractmethod
    def make_env(self, num_envs: int, red: str, steps: int) -> Env:
        """Make a batch of environments in which this attacker plays, and whose episodes are cut off after `steps`."""

    def make_env_against(self, attacker: Attacker, num_envs: int, steps: int) -> Env:
        """Make a batch of environments that asks this attacker for red's moves, if the game has `red_actions`."""
        raise InputError(f"Red cannot be played from outside in {self.describe()}.")

    def make_view(self, time_step: TimeStep, keeps_past: bool = True) -> View:
        """Make blue's view at the start of a batch of episodes."""
        return View(self, time_step, past=Past([], [], []) if keeps_past else None)

    @property
    def teachers(self) -> Mapping[str, Callable[[], Teacher]]:
        """What makes each built-in teacher, by name: `rules` or `planner`."""
        return {}

    @property
    def host_logs(self) -> HostLogs | None:
        """Each host's log, as a language model is shown it. Without this, the game refuses a language model."""
        return None

    @property
    def action_descriptions(self) -> Mapping[str, str]:
        """What each family of actions does and costs, for the built-in prompts. Their own words are CAGE 2's."""
        return {}

    @property
    def terms(self) -> dict[str, bool]:
        """The settings that a score must be quoted with, since they change it for the same agent."""
        return {}

    def targets(self, actions: Array, agents: Array) -> Array:
        """Return the host on which each of these agents' actions falls, even if the action does not name it."""
        return self.action_hosts[actions]

    def submitted_while_busy(self, agent: int, costs: Mapping[str, Mapping[str, float]]) -> int:
        """Return the ignored action for which a step's costs, by host and cause, show that a busy agent paid."""
        return self.idle_action

    def observations_from(self, sight: Array) -> Array | None:
        """Return the observations that the log's host columns stand for, if they fix them.

        Without them, a logged step's view is rebuilt by playing its episode again.
        """
        return None

    def evidence_lines(self, evidence: Array) -> dict[str, list[str]]:
        """Put one step's evidence, given as `[hosts, fields]`, into words for each host that has any."""
        hosts = np.flatnonzero(evidence.any(axis=1))
        described = ((self.host_names[host], self.describe_records(evidence[host].tolist())) for host in hosts)
        return {name: lines for name, lines in described if lines}

    def count_evidence(self, records: Any, notes: dict[str, Any] | None = None) -> Array:
        """Turn one row's records of one step, as a user's program has them, into counts in `[hosts, fields]`.

        `notes` is the row's own for the episode, and is for whatever the records say only once.
        """
        raise InputError(f"evidence: {self.describe()} takes it as an array of counts, not as a dictionary.")

    def broadcasts(self, view: View, actions: Array) -> dict[str, list[int]]:
        """Return the bits that each agent of one team sends along with its action, if they depend on its view."""
        raise InputError(f"Watchfloor's agents send no messages in {self.describe()}.")

    def starts_episode(self, time_step: TimeStep) -> Array | None:
        """Return which rows are at the start of an episode, if the time step shows that."""
        return None

    def describe_records(self, counts: Sequence[int]) -> list[str]:
        """Say what one host's counts record, with no verdict on what it means."""
        return [f"{field}: {count}" for field, count in zip(self.evidence_fields, counts, strict=True) if count]

    def by_host(self, observations: Array) -> Array | None:
        """Return observations as `[rows, hosts, numbers]`, if any mix of hosts' numbers is again an observation.

        Behaviour cloning then imagines new states by mixing them.
        """
        return None

    def from_hosts(self, hosts: Array) -> Array:
        """Return the observations that `by_host` would turn into these numbers."""
        return hosts.reshape(len(hosts), -1)

    def feature_names(self, memory: bool) -> tuple[str, ...]:
        """Return the name of each of a view's features."""
        return tuple(f"observation {place}" for place in range(self.observation_size))

    def evidence_feature_names(self) -> tuple[str, ...]:
        """Return the name of each feature that a view has of the evidence."""
        return tuple(f"{host} {field}" for host in self.host_names for field in self.evidence_fields)

    def action_set(self, name: str) -> NDArray[np.int64]:
        """Return the actions that a learner chooses among, in order. The idle action is one of them."""
        if name != "all":
            raise InputError(f"policy.actions: there is no set '{name}' for {self.describe()}. Use all.")
        return np.arange(len(self.actions))

    def require_attacker(self, red: str) -> None:
        """Refuse an attacker that cannot play this game. It imports no code."""
        if is_code(red) and not self.red_actions:
            own = ", ".join(self.attackers)
            raise InputError(f"game.red: {self.describe()} cannot play your code, {red}. Its attackers are {own}.")
        if not is_code(red) and red not in self.attackers:
            own = " Name your own as module:attribute." if self.red_actions else ""
            raise InputError(f"game.red: '{red}' is not a choice. {suggest(red, self.attackers)}{own}")

    def require_length(self, steps: int) -> None:
        if self.max_steps is not None and steps > self.max_steps:
            raise InputError(f"game.steps: an episode of {self.describe()} has at most {self.max_steps:,} steps.")

    def normalise(self, raw: NDArray[np.float64], steps: int | Array = 1) -> NDArray[np.float64]:
        """Return the normalised reward for one step, or the normalised return over several."""
        return raw

    @cached_property
    def hosts(self) -> int:
        return len(self.host_names)

    def hosts_of(self, agent: int | None = None) -> NDArray[np.bool_]:
        """Return which hosts an agent defends or, with no agent, which hosts any of them does."""
        if self.defenders is None:
            return np.ones(self.hosts, np.bool_)
        return np.asarray(self.defenders != NOTHING if agent is None else self.defenders == agent)

    @cached_property
    def host_numbers(self) -> dict[str, int]:
        return {name: host for host, name in enumerate(self.host_names)}

    @cached_property
    def subnet_of(self) -> dict[str, str]:
        """By the name of each host, that of its subnet."""
        return {self.host_names[host]: subnet for subnet, hosts in self.topology.subnets.items() for host in hosts}

    def defender_of(self, place: str) -> int:
        """Return the agent that has the host or the subnet of this name to itself, or else NOTHING."""
        host = self.host_numbers.get(place, next(iter(self.topology.subnets.get(place, ())), None))
        return NOTHING if host is None or self.defenders is None else int(self.defenders[host])

    @cached_property
    def action_names(self) -> tuple[str, ...]:
        return tuple(action.name(self.host_names) for action in self.actions)

    @cached_property
    def red_action_names(self) -> tuple[str, ...]:
        return tuple(action.name(self.host_names) for action in self.red_actions)

    @cached_property
    def action_hosts(self) -> NDArray[np.int64]:
        return np.array([action.host for action in self.actions])

    @cached_property
    def own_indices(self) -> NDArray[np.int64]:
        """The inverse of `own_actions`: by agent and action, the first index that stands for it, or NOTHING."""
        assert self.own_actions is not None
        indices = np.full((len(self.agents), len(self.actions)), NOTHING)
        for agent, actions in enumerate(self.own_actions):
            distinct, first = np.unique(actions, return_index=True)
            indices[agent, distinct] = first
        return indices

    @cached_property
    def while_waiting(self) -> NDArray[np.int64]:
        """By an agent's last action, what it does while it does not act: that action if it lasts, or the idle one."""
        return np.array([number if each.duration > 1 else self.idle_action for number, each in enumerate(self.actions)])

    def action_named(self, name: str) -> int:
        wanted = " ".join(name.casefold().split())
        for index, known in enumerate(self.action_names):
            if known.casefold() == wanted:
                return index
        raise InputError(f"There is no action '{name}'. {suggest(name, self.action_names)}")

    def agent_named(self, name: str) -> int:
        """Find an agent by its name or its number. In a swarm, its drone's name serves too."""
        for index, known in enumerate(self.agents):
            others = (str(index), self.host_names[index]) if self.is_swarm else (str(index),)
            if name.casefold() in (known.casefold(), *others):
                return index
        raise InputError(f"This game has no agent '{name}'. {suggest(name, self.agents)}")

    def certain_of(self, actions: Array) -> NDArray[np.float32]:
        """Return, for each row, the distribution that is sure of its action."""
        certain = np.zeros((len(actions), len(self.actions)), np.float32)
        certain[np.arange(len(actions)), actions] = 1
        return certain

    def plays_like(self, other: "Game") -> bool:
        """Return whether observations and actions mean the same in both games."""
        return (self.id, self.action_names) == (other.id, other.action_names)

    def describe(self) -> str:
        return f"the game {self.id}"

    def contrast(self, other: "Game") -> str:
        """Say how a game that does not play like this one differs, in words that follow this one's description."""
        ours, theirs = self.host_names, other.host_names
        if (self.id, len(self.actions), self.hosts) != (other.id, len(other.actions), other.hosts) or ours == theirs:
            return f"not {other.describe()}"
        place = next(place for place in range(self.hosts) if ours[place] != theirs[place])
        how = "the same hosts in another order" if set(ours) == set(theirs) else "other hosts"
        return f"and this network has {how}: its host number {place + 1} is {theirs[place]}, not {ours[place]}"
