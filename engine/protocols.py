"""The seam between a game and the rest of Watchfloor: `Game`, `Env`, `TimeStep` and `View`.

A row is one agent in one environment: row `env_index * len(game.agents) + agent`. The loop, the learners, guidance and
the teachers all work on rows, so a game with one agent needs no special case. Nothing here imports Numba or torch.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from .errors import InputError, suggest
from .red_view import Attacker, RedView
from .user_code import is_code

# Marks "no host", "no action" and the like in an array of indices.
NOTHING = -1

Array = NDArray[Any]
# An environment's true state, as arrays whose first axis counts the environments. Only its own `Env` reads it.
Snapshot = tuple[Array, ...]


@dataclass(frozen=True, slots=True)
class Action:
    """One thing that an agent can do. The agent is busy with it for `duration` steps."""

    kind: str
    host: int = NOTHING
    duration: int = 1

    @property
    def family(self) -> str:
        """The name under which the console counts it with its like, as it does with all the decoys."""
        return self.kind

    def name(self, host_names: Sequence[str]) -> str:
        return self.kind if self.host == NOTHING else f"{self.kind} {host_names[self.host]}"


class Topology(NamedTuple):
    """What the map draws. A host is an index into `Game.host_names`."""

    subnets: Mapping[str, Sequence[int]]
    links: Sequence[tuple[int, int]] = ()  # red can find its way from the first host to the second
    gated: frozenset[str] = frozenset()  # subnets that red must first gain access to
    foothold: int = NOTHING
    critical: int = NOTHING


class Mission(NamedTuple):
    """The phases of a game whose subnets have firewalls. Both arrays are `[phases, subnets, subnets]`."""

    phases: tuple[str, ...]
    policy: NDArray[np.bool_]  # the first subnet is advised to block the connections from the second
    traffic: NDArray[np.bool_]  # users work across the two subnets, so a block in either direction costs `access`


class Parts(NamedTuple):
    """Each agent's world as a list of like parts, such as its hosts, for a policy that treats them all alike.

    A part has a few actions, and is shown as up to 63 flags. Its first flags say which of its actions may be played.
    The first action of the first part is the idle one.
    """

    actions: NDArray[np.int64]  # `[agents, parts, actions of a part]`, with NOTHING where there is none
    flag_names: tuple[str, ...]
    first_from_evidence: int  # the flags from this one on come from the raw evidence


class TimeStep(NamedTuple):
    """What an environment returns for each row. The caller may keep these arrays, and must not change them."""

    observation: Array
    reward: NDArray[np.float64]
    terminated: NDArray[np.bool_]  # the row's episode has come to an end of its own; it stays set until the next reset
    truncated: NDArray[np.bool_]  # the episode was cut off at its length
    acting: NDArray[np.bool_]  # the row's next action counts: it is neither busy nor out of the game
    action_mask: NDArray[np.bool_] | None = None  # `[rows, actions]`, true where allowed; None allows all
    evidence: Array | None = None  # blue's raw records of this step, as counts in `[rows, hosts, evidence_fields]`

    @classmethod
    def of(
        cls, observation: Array, action_mask: NDArray[np.bool_] | None = None, evidence: Array | None = None
    ) -> Self:
        """Return a time step in which every row acts, nothing has ended and there is no reward."""
        never = np.zeros(len(observation), np.bool_)
        return cls(observation, np.zeros(len(observation)), never, never, ~never, action_mask, evidence)

    def mapped(self, change: Callable[[Array], Array]) -> "TimeStep":
        """Return the time step with this change made to each of its arrays."""
        return TimeStep._make(None if part is None else change(part) for part in self)

    def only(self, rows: slice | Array) -> "TimeStep":
        """Return the time step of some of the rows."""
        return self.mapped(lambda part: part[rows])


class Past(NamedTuple):
    """An episode so far: for each step the moves of all rows, and the observations and evidence that followed them.

    `evidence` is empty if the time steps had none.
    """

    moves: Sequence[Array] = ()
    observations: Sequence[Array] = ()
    evidence: Sequence[Array] = ()


class Graph(NamedTuple):
    """A view as a graph: features as `[rows, hosts, features]`, and the links between hosts as `[links, 2]`."""

    nodes: Array
    links: NDArray[np.intp]


class View:
    """What blue knows so far, for a batch of rows. It is made only from blue's own time steps and moves.

    Agents, teachers and prompts are handed a view and nothing else. This class suits a game in which blue knows just
    its observations; a game whose defender remembers more extends it.
    """

    # The episode's first time step, once it lies in a past that is kept.
    start: TimeStep | None = None

    def __init__(self, game: "Game", time_step: TimeStep, step: int = 0, past: Past | None = None) -> None:
        """`step` counts the steps played. The `past` grows with each step if it is made of lists."""
        self.game, self.time_step, self.step, self.past = game, time_step, step, past or Past()
        self.observations, self.evidence = time_step.observation, time_step.evidence

    def __len__(self) -> int:
        return len(self.observations)

    def after(self, actions: Array, time_step: TimeStep) -> Self:
        """Return the view once these actions have been played. This one must not be used afterwards."""
        for kept, latest in zip(self.past, (actions, time_step.observation, time_step.evidence), strict=True):
            if isinstance(kept, list) and latest is not None:
                kept.append(latest.copy())
                kept[-1].flags.writeable = False
        view = type(self)(self.game, time_step, self.step + 1, self.past)
        leaves_start = not self.step and isinstance(self.past.moves, list)
        view.start = self.time_step.mapped(np.copy) if leaves_start else self.start
        return view

    def _mapped(self, change: Callable[[Array], Array], past: Past | None) -> Self:
        view = type(self)(self.game, self.time_step.mapped(change), self.step, past)
        view.start = self.start.mapped(change) if self.start and past else None
        return view

    def only(self, rows: slice | Array) -> Self:
        """Return the view of some of the rows, which are given as a slice or as indices."""
        past = Past(*([step[rows] for step in steps] if steps != () else () for steps in self.past))
        return self._mapped(lambda part: part[rows], past)

    def repeated(self, rows: int, keeps_past: bool = True) -> Self:
        """Return a view of so many copies of the first row, each of which can then go its own way."""
        past = None
        if keeps_past:
            past = Past(*([np.broadcast_to(step[0], (rows, *step.shape[1:])) for step in steps] for steps in self.past))
        return self._mapped(lambda part: part[:1].repeat(rows, axis=0), past)

    def copy(self) -> Self:
        """Return a view that may be changed. The past is shared, and is read-only."""
        return self._mapped(np.copy, self.past)

    def transplanted(self, rows: Array, donors: Array) -> Self:
        """Return an imagined view of these rows, with no past, in which some hosts have another's records and memory.

        `donors` is `[len(rows), hosts]`. An entry is `row * hosts + host` in this view, or NOTHING for no change.
        """
        raise NotImplementedError

    def features(self, memory: bool = False) -> Array:
        """Return what a learner is shown, in the order of `Game.feature_names`."""
        return self.observations

    def evidence_features(self) -> Array:
        """Return what a learner is shown of the evidence, in the order of `Game.evidence_feature_names`.

        By default that is log(1 + count) for each of this step's counts.
        """
        assert self.evidence is not None
        return np.log1p(self.evidence.reshape(len(self), -1), dtype=np.float32)

    def useless(self, evidence: bool = False) -> Array:
        """Return which of the game's `useful` actions cannot help just now, as `[rows, actions]`.

        The answer draws on the raw evidence only if `evidence` is set.
        """
        raise NotImplementedError

    @property
    def agents(self) -> NDArray[np.intp]:
        """Which agent each row is. Only a game with `own_actions` or `parts` is asked."""
        raise NotImplementedError

    def part_flags(self, evidence: bool = True, only_useful: bool = False) -> NDArray[np.int64]:
        """Return the flags of each of the game's `parts`, as bits in `[rows, parts]`. An empty part has none.

        With `only_useful`, the flags also rule out the actions that cannot help just now.
        """
        raise NotImplementedError

    def gist(self) -> Array:
        """Return the observations without passing detail. Rows with the same gist call for the same action."""
        return self.observations

    def graph(self) -> Graph:
        """Return each host's part of the observation. By default the observation starts with equal parts."""
        hosts = self.game.hosts
        each = self.observations.shape[1] // hosts
        nodes = self.observations[:, : hosts * each].reshape(len(self), hosts, each)
        return Graph(nodes, np.array(self.game.topology.links, np.intp).reshape(-1, 2))

    def log_lines(self, row: int, steps: int = 8) -> dict[str, list[str]]:
        """Put each host's records of the latest `steps` steps into words, oldest first. Quiet hosts are left out."""
        recent = self.past.evidence[-steps:] or ([] if self.evidence is None else [self.evidence])
        lines: dict[str, list[str]] = {}
        for step, evidence in enumerate(recent, self.step - len(recent) + 1):
            for name, records in self.game.evidence_lines(evidence[row]).items():
                lines.setdefault(name, []).extend(f"step {step}: {record}" for record in records)
        return lines


class Env(ABC):
    """A batch of environments of one game. A single environment is a batch of one.

    An episode is over when each of its rows is terminated or truncated. From then on its rows get no reward and do not
    act, while the others play on. The action of a row that is not acting is ignored.
    """

    # Whether a seed and the actions fix an episode. Resuming, branching and rebuilding a view depend on it.
    repeatable = True

    @abstractmethod
    def reset(self, seeds: Array) -> TimeStep:
        """Start an episode in each environment, from a seed each."""

    @abstractmethod
    def step(self, actions: Array) -> TimeStep:
        """Play one action for each row."""

    def step_as_submitted(self, actions: Array) -> TimeStep:
        """Play a step as the game's original would, if that charges a busy agent for an action which it ignores."""
        return self.step(actions)

    @abstractmethod
    def snapshot(self) -> Snapshot:
        """Return the true state, for the log. The next step may overwrite these arrays."""

    @abstractmethod
    def hosts(self, snapshot: Snapshot) -> dict[str, Array]:
        """Return each host's status as `[environments, hosts]`, under names from `games.status.HOST_COLUMNS`."""

    @abstractmethod
    def costs(self, snapshot: Snapshot) -> Array:
        """Return what the step that led here cost, as `[environments, hosts, causes]`, in whole `cost_unit`ths."""

    def events(self, snapshot: Snapshot) -> dict[str, Array]:
        """Return what red and green did in the step that led here, under names from `games.events.EVENT_COLUMNS`."""
        return {}

    def situation(self, snapshot: Snapshot) -> dict[str, Array]:
        """Return how the whole network stands, under names from `games.status.NETWORK_COLUMNS`. Blue may know it."""
        return {}

    def jobs(self, snapshot: Snapshot) -> dict[str, Array]:
        """Return how the step that led here left each agent's job, under names from `games.events.JOB_COLUMNS`.

        Each array is `[environments, agents]`.
        """
        return {}

    def describe_host(self, host: int) -> dict[str, str]:
        """Return what the log leaves out of a host's true state in the first environment, in words by their labels."""
        return {}

    def attackers(self, snapshot: Snapshot) -> Array | None:
        """Return the name of each environment's attacker, if the game draws one for each episode."""
        return None

    def red_view(self) -> RedView:
        """Return what red knows now. Only an `Env` from `Game.make_env_against` need know."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027 - a simulator holds nothing
        """Release whatever the environments hold."""


class Teacher(Protocol):
    """A policy that comes with a game. It may also set `reads_evidence` and `needs_past`, as an `Agent` does."""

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
    # The attackers and episode lengths on which `evaluate` plays an agent.
    evaluation_cells: tuple[tuple[str, int], ...]
    # The longest episode that it can play, if it has a limit of its own.
    max_steps: int | None = None
    # An action that is always allowed, and does nothing.
    idle_action = 0
    # Whether its time steps have an action mask.
    masks_actions = False
    # Whether its views have features of blue's memory.
    has_memory = False
    # The least and the most that a feature of its memory or its evidence can be.
    feature_bounds = (-np.inf, np.inf)
    # The return that heads its curves: `raw`, or `normalised` if `normalise` changes it.
    measure = "raw"
    has_green = False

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
        """Return the actions that a learner chooses among. The first of them does nothing."""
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

    def action_named(self, name: str) -> int:
        wanted = " ".join(name.casefold().split())
        for index, known in enumerate(self.action_names):
            if known.casefold() == wanted:
                return index
        raise InputError(f"There is no action '{name}'. {suggest(name, self.action_names)}")

    def agent_named(self, name: str) -> int:
        for index, known in enumerate(self.agents):
            if known.casefold() == name.casefold():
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
