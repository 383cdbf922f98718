"""The run spec: all that is needed to repeat a run. A preset is one, in TOML."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, structs, to_builtins

from ...models.guidance import Guidance
from ...models.guidance.techniques import AnyTechnique, Features
from ...models.settings import Count, DAggerSettings, DQNSettings, Handover, LLMSettings, Positive, PPOSettings
from ..games import GameSettings
from ..games.cage2 import MAX_HOSTS, MIN_HOSTS
from ..games.emulation import Gap
from ..protocols import Game
from .players import LEARNERS, base_of

# The settings that can name a file. `map_files` is the one way to go through them.
FILE_SETTINGS = (
    "agent",
    "teacher",
    "monitor",
    "game.scenario",
    "policy.start_from",
    "policy.detector",
    "ppo.critic_from",
    "llm.prompt",
    "llm.rationale",
)

# A batch whose size the user did not choose holds at most this many probabilities.
BATCH_PROBABILITIES = 1 << 24

Seed = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]
HostCount = Annotated[int, Meta(ge=MIN_HOSTS, le=MAX_HOSTS)]


class RewardSettings(Struct, frozen=True):
    """What the learner is given. The log keeps the raw reward too."""

    function: str | None = None  # the user's `module:attribute`, whose result takes the place of the raw reward
    credit: Literal["team", "own"] = "team"  # with `own`, an agent answers only for the costs on its own hosts
    without: tuple[str, ...] = ()  # causes of cost that are left out, since no action can change them
    base: Literal["normalised", "raw"] = "normalised"
    scale: Positive = 1.0
    floor: float | None = None  # a raw reward below this counts as this


class PolicySettings(Struct, frozen=True):
    """What a learner sees and may do."""

    network: str = "mlp"  # one of `NETWORKS`, or the user's `module:attribute`
    memory: bool = False  # features of blue's memory, in place of the bare observation
    # Features of the raw evidence too. With `auto`, that is only if the game gives any.
    evidence: bool | Literal["auto"] = False
    actions: Literal["all", "no_decoys", "useful"] = "all"
    start_from: str | None = None  # a trained agent whose weights it starts with
    message_passing: bool = True  # whether the graph network's hosts hear each other
    detector: str | None = None  # a detector of compromised drones, whose estimates are features too


class ScenarioSettings(Struct, frozen=True):
    """The other networks that a learner trains on. Each batch draws a new one, and an attacker."""

    families: tuple[Literal["generated", "varied"], ...] = ()  # with none, every batch is on `game.scenario`
    hosts: tuple[HostCount, HostCount] = (6, 48)  # the fewest and the most
    reds: tuple[str, ...] = ()  # by default, only `game.red`
    own_every: Count = 32  # one batch in this many is on `game.scenario`, and only its steps are logged and shown


class LogSettings(Struct, frozen=True):
    """How much of a run is kept in its file."""

    steps_every: Count = 1  # steps are kept for one episode in this many
    # The agent is kept as it stands after each of these episodes, as well as at the end.
    checkpoints: tuple[Count, ...] = (1, 8, 16, 50, 100, 200, 300, 500)
    tensorboard: bool = False  # whether event files are written too, in a folder beside the run


class External(Struct, frozen=True):
    """What is known of the user's own learner, in a run that `watchfloor.record` made."""

    learner: str = ""  # its name, such as PPO
    settings: dict[str, str] = {}  # its hyperparameters
    expected: bool = False  # whether the spec's `episodes` says how many there will be
    gives_probabilities: bool = False


class Opening(Struct, frozen=True):
    """How a branch's episode starts: from its parent's seed, and with these moves.

    A move is the action, who chose it and whether the operator steered. Each step has one for each agent, in order.
    A busy agent's move is what it submits all the same, which only a recorded learner can have made other than idle.
    """

    seed: Seed
    moves: tuple[tuple[Annotated[int, Meta(ge=0)], Literal["agent", "teacher", "operator"], bool], ...]
    # Each red agent's move at each of those steps, if the user's code chose it. It need not choose the same again.
    red_moves: tuple[Annotated[int, Meta(ge=0)], ...] = ()
    agent: Annotated[int, Meta(ge=0)] = 0  # the one whose move at the last of those steps differs from the parent's


class RunSpec(Struct, frozen=True):
    """Every setting of a run. The manual's page on training describes each one."""

    seed: Seed = 0
    episodes: Count = 500
    agent: str = "ppo"
    teacher: str = "none"
    advice: Literal["top", "sampled"] = "top"  # how the teacher's one action is taken from its distribution
    games: Count = 1  # the environments that an agent which does not learn plays side by side
    monitor: str | None = None  # a file from `watchfloor fit monitor`, or the name of a shipped OOD detector
    threads: Annotated[int, Meta(ge=1, le=512)] = 1
    device: Literal["cpu", "cuda"] = "cpu"
    # Code and servers that a trained agent among its players needs, such as the agent's own network.
    trust: tuple[str, ...] = ()
    emulate: bool = False  # whether the game is played on real processes, sockets and files, in place of the simulator
    guidance: tuple[AnyTechnique, ...] = ()
    game: GameSettings = field(default_factory=GameSettings)
    gap: Gap = field(default_factory=Gap)  # what a real network has and the simulator lacks
    scenarios: ScenarioSettings = field(default_factory=ScenarioSettings)
    policy: PolicySettings = field(default_factory=PolicySettings)
    reward: RewardSettings = field(default_factory=RewardSettings)
    ppo: PPOSettings = field(default_factory=PPOSettings)
    handover: Handover = field(default_factory=Handover)
    corrections: DAggerSettings = field(default_factory=DAggerSettings)
    dqn: DQNSettings = field(default_factory=DQNSettings)
    llm: LLMSettings = field(default_factory=LLMSettings)
    log: LogSettings = field(default_factory=LogSettings)
    opening: Opening | None = None
    external: External | None = None
    # The numbers of episodes at which the run was to end before `resume --episodes` made it longer.
    extended_after: tuple[Count, ...] = ()

    def by_dotted_key(self) -> dict[str, Any]:
        """Return every setting as a plain value, under the key that --set takes."""
        return dict(_flattened(to_builtins(self)))

    def end_ahead(self, done: int) -> int:
        """Return the end that schedules and batches lead up to once so many episodes are over.

        An extended run passes each earlier end as it did when that was the last, so that it can be played again.
        """
        return next((end for end in self.extended_after if end > done), self.episodes)

    @property
    def agent_name(self) -> str:
        """The agent as people know it, which for a recorded run is the name that the user gave their learner."""
        return (self.external.learner if self.external else "") or self.agent

    def episodes_in_all(self, done: int) -> int | None:
        """Return how many episodes the run will have. A recorded run may not know, or may have gone beyond that."""
        return None if self.external and not (self.external.expected and done <= self.episodes) else self.episodes

    @property
    def learns(self) -> bool:
        return self.agent in LEARNERS

    @property
    def varies_scenario(self) -> bool:
        """Whether the agent trains on other networks besides the run's own."""
        return self.learns and bool(self.scenarios.families)

    @property
    def hidden(self) -> tuple[int, ...]:
        """The widths of the learner's hidden layers."""
        return self.dqn.hidden if self.agent == "dqn" else self.ppo.hidden

    @property
    def overlaps(self) -> bool:
        """Whether a batch may be played while the agent learns from the one before."""
        return self.agent == "ppo" and self.ppo.overlap

    @property
    def bases(self) -> tuple[str, str]:
        """The agent and the teacher, each without any `planner@` before it."""
        return base_of(self.agent), base_of(self.teacher)

    @property
    def techniques(self) -> tuple[AnyTechnique, ...]:
        """The guidance in force: there is none without a learner and a teacher."""
        return self.guidance if self.learns and self.teacher != "none" else ()

    @property
    def shows_advice(self) -> bool:
        """Whether the teacher's advice is among the agent's inputs, so that it cannot play without that teacher."""
        return any(isinstance(technique, Features) for technique in self.techniques)

    def guidance_after(self, episodes: int, game: Game, held: float | None = None) -> Guidance:
        """Return the guidance once so many episodes are over. A weight that is `held` replaces the schedule's."""
        return Guidance(self.techniques, episodes, game.action_hosts, held)

    def planned_handover(self, game: Game) -> int | None:
        """Return after how many episodes the schedule ends the guidance, if there is any and it ends within the run."""
        over = bisect_left(range(self.episodes), True, key=lambda done: not self.guidance_after(done, game).weight)
        return over if 0 < over < self.episodes else None

    @property
    def max_envs(self) -> int:
        """The most episodes that are played side by side."""
        phases = structs.astuple(self.handover)
        learners = {"ppo": max(phase.games or self.ppo.games for phase in phases), "dqn": self.dqn.games}
        return learners.get(self.agent, self.games)


def _flattened(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    holds_tables = isinstance(value, list | tuple) and any(isinstance(item, dict) for item in value)
    if isinstance(value, dict) or holds_tables:
        for name, inner in enumerate(value) if holds_tables else value.items():
            yield from _flattened(inner, f"{key}.{name}".lstrip("."))
    else:
        yield key, value


def envs_that_fit(wanted: int, steps: int, game: Game) -> int:
    """Return how many environments to play side by side where the user has not said, up to the number `wanted`."""
    return max(1, min(wanted, BATCH_PROBABILITIES // (steps * len(game.agents) * len(game.actions))))


def map_files(spec: RunSpec, change: Callable[[str, str], str]) -> RunSpec:
    """Return the spec with `change(key, name)` in place of each name that can be a file's."""
    for key in FILE_SETTINGS:
        section, _, setting = key.rpartition(".")
        table = getattr(spec, section) if section else spec
        if name := getattr(table, setting):
            changed = structs.replace(table, **{setting: change(key, name)})
            spec = structs.replace(spec, **{section: changed}) if section else changed
    return spec
