"""The run spec: all that is needed to repeat a run. A preset is one, in TOML."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field, structs

from ..models.guidance import Guidance
from ..models.guidance.techniques import AnyTechnique
from ..models.settings import CorrectionSettings, Count, DQNSettings, Handover, LLMSettings, Positive, PPOSettings
from . import documents, paths
from .errors import InputError
from .sim.game import MAX_STEPS, Game, Red, Rules
from .sim.scenario import Scenario

PRESETS = Path(__file__).parent / "presets"
LEARNERS = ("ppo", "dqn")
# Built in, and both agents and teachers.
TREES = ("tree", "tree-guarded", "tree-no-switch")
OPERATOR = "operator"
ADVISERS = ("champion", "llm", "planner", "rules", *TREES, OPERATOR)
AGENTS = ("sleep", "random", *ADVISERS)
TEACHERS = (*ADVISERS, "none")

# Games times steps times actions in a batch whose size the user did not choose, at most.
BATCH_PROBABILITIES = 1 << 24

Seed = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]


class GameSettings(Struct, frozen=True):
    rules: Rules = "thesis"
    scenario: str = "cage2"
    red: Red = "b_line"
    steps: Annotated[int, Meta(ge=1, le=MAX_STEPS)] = 32
    green: bool | None = None  # by default, as the rule set has it
    block: bool = False

    def on(self, scenario: Scenario) -> Game:
        return Game(scenario, self.rules, self.block, self.green)


class RewardSettings(Struct, frozen=True):
    """What the learner is given. The log keeps the raw reward too."""

    base: Literal["normalised", "raw"] = "normalised"
    scale: Positive = 1.0
    floor: float | None = None  # a raw reward below this counts as this


class PolicySettings(Struct, frozen=True):
    """What a learner sees and may do."""

    memory: bool = False  # features of blue's memory, in place of the bare observation
    actions: Literal["all", "no_decoys", "useful"] = "all"
    start_from: str | None = None  # a trained agent whose weights it starts with


class LogSettings(Struct, frozen=True):
    steps_every: Count = 1  # steps are kept for one episode in this many
    # The agent is kept as it stands after each of these episodes, as well as at the end.
    checkpoints: tuple[Count, ...] = (1, 8, 16, 50, 100, 200, 300, 500)


class Opening(Struct, frozen=True):
    """How a branch's episode starts: from its parent's seed, with moves of (action, who chose it, whether steered)."""

    seed: Seed
    moves: tuple[tuple[Annotated[int, Meta(ge=0)], Literal["agent", "teacher", "operator"], bool], ...]


class RunSpec(Struct, frozen=True):
    seed: Seed = 0
    episodes: Count = 500
    agent: str = "ppo"
    teacher: str = "none"
    advice: Literal["top", "sampled"] = "top"  # how the teacher's one action is taken from its distribution
    games: Count = 1  # played side by side by an agent that does not learn
    monitor: str | None = None  # a file from `watchfloor fit monitor`, or a shipped monitor's name
    threads: Annotated[int, Meta(ge=1, le=512)] = 1
    device: Literal["cpu", "cuda"] = "cpu"
    guidance: tuple[AnyTechnique, ...] = ()
    game: GameSettings = field(default_factory=GameSettings)
    policy: PolicySettings = field(default_factory=PolicySettings)
    reward: RewardSettings = field(default_factory=RewardSettings)
    ppo: PPOSettings = field(default_factory=PPOSettings)
    handover: Handover = field(default_factory=Handover)
    corrections: CorrectionSettings = field(default_factory=CorrectionSettings)
    dqn: DQNSettings = field(default_factory=DQNSettings)
    llm: LLMSettings = field(default_factory=LLMSettings)
    log: LogSettings = field(default_factory=LogSettings)
    opening: Opening | None = None

    @property
    def learns(self) -> bool:
        return self.agent in LEARNERS

    @property
    def techniques(self) -> tuple[AnyTechnique, ...]:
        """The guidance in force: there is none without a learner and a teacher."""
        return self.guidance if self.learns and self.teacher != "none" else ()

    def guidance_after(self, episodes: int, game: Game, held: float | None = None) -> Guidance:
        return Guidance(self.techniques, episodes, game.action_hosts, held)

    @property
    def most_games(self) -> int:
        """The most episodes that are played side by side."""
        phases = structs.astuple(self.handover)
        learners = {"ppo": max(phase.games or self.ppo.games for phase in phases), "dqn": self.dqn.games}
        return learners.get(self.agent, self.games)


def games_that_fit(wanted: int, steps: int, game: Game) -> int:
    return max(1, min(wanted, BATCH_PROBABILITIES // (steps * len(game.actions))))


def names_code(name: str) -> bool:
    """Whether a teacher's name has the form `module:attribute`."""
    return re.fullmatch(r"\w[\w.]*:\w+", name) is not None


def is_teacher(agent: str) -> bool:
    """Whether an agent is a teacher that plays its own advice."""
    return not (agent in (*LEARNERS, "sleep", "random") or is_saved(agent))


def is_saved(name: str) -> bool:
    """Whether an agent's or a teacher's name is that of a trained agent."""
    return name == "champion" or not (
        name in (*LEARNERS, *AGENTS, *TEACHERS) or names_code(name) or is_tree(name) or is_operator(name)
    )


def is_tree(name: str) -> bool:
    return name in TREES or name.lower().endswith(".tree")


def is_operator(name: str) -> bool:
    return name.partition("@")[0] == OPERATOR


def load_spec(name: str, changes: Mapping[str, Any] | None = None) -> RunSpec:
    """A preset by name or a TOML file by path, with the command line's `changes`."""
    path = documents.locate(name, PRESETS, (".toml",), "preset")
    source = name if path.parent == PRESETS else path
    if not (data := documents.read_toml(path)):
        raise InputError(f"{path}: the file holds no settings. Add some, or name a preset.")
    written = _anchor(documents.convert_file(data, RunSpec, path, source), path.parent)
    spec = change_spec(written, changes or {}, "The command line", Path.cwd())
    require_teacher(spec, [*(changes or ()), *(data if written.guidance else ())], source)
    return spec


def require_teacher(spec: RunSpec, keys: Iterable[str], source: object) -> None:
    """Guidance is left out only if the `keys` that came with it, or after it, ask for no teacher."""
    if spec.guidance and spec.teacher == "none" and "teacher" not in map(str.lower, keys):
        raise InputError(f"{source}: there is guidance but no teacher. Set teacher, to llm or rules for example.")


def change_spec(spec: RunSpec, changes: Mapping[str, Any], source: str, folder: Path) -> RunSpec:
    """Apply `changes` by dotted key. They come from `source`, and file names in them count from `folder`."""
    for key, value in _dotted(changes):
        spec = _anchor(_change(spec, key, value, source), folder)
    return spec


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A table changes only the settings that it names. One with a `kind` is a whole technique."""
    for key, value in table.items():
        if isinstance(value, dict) and "kind" not in map(str.lower, value) and prefix.count(".") < documents.MAX_DEPTH:
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def parse_change(text: str) -> tuple[str, Any]:
    """`dotted.key=value`. The value is read as TOML; a bare word or path is a string."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise InputError(f"--set {text}: write it as dotted.key=value, as in --set ppo.epochs=10.")
    return key, parse_value(value)


def parse_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text.lower() if text.lower() in ('true', 'false') else text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text


def _change(spec: RunSpec, key: str, value: Any, source: str) -> RunSpec:
    data = msgspec.json.decode(msgspec.json.encode(spec))
    *parents, last = key.lower().replace("-", "_").split(".")
    try:
        table = data
        for part in parents:
            table = table[int(part)] if isinstance(table, list) else table.setdefault(part, {})
        place = int(last) if isinstance(table, list) else last
        table[place] = value
    except (ValueError, IndexError, TypeError, AttributeError):
        raise InputError(
            f"{source}: {key}: there is no such setting. Lists count from 0, as in guidance.0.hold."
        ) from None
    return documents.convert(data, RunSpec, source)


def _anchor(spec: RunSpec, folder: Path) -> RunSpec:
    """Make the spec's file names absolute, so that it means the same from anywhere, and its names lower case."""

    def anchored(name: str, built_in: tuple[str, ...] = ()) -> str:
        if name.lower() in built_in:
            return name.lower()
        if is_operator(name):
            return f"{OPERATOR}@{anchored(name.partition('@')[2])}"
        is_file = re.search(r"\.(ya?ml|jinja|tree|safetensors|db(@\d+)?)$", name, re.IGNORECASE)
        return str(paths.absolute(name, folder)) if is_file else name

    return structs.replace(
        spec,
        agent=anchored(spec.agent, (*LEARNERS, *AGENTS)),
        teacher=anchored(spec.teacher, TEACHERS),
        monitor=spec.monitor and anchored(spec.monitor),
        game=structs.replace(spec.game, scenario=anchored(spec.game.scenario)),
        policy=structs.replace(spec.policy, start_from=spec.policy.start_from and anchored(spec.policy.start_from)),
        ppo=structs.replace(spec.ppo, critic_from=spec.ppo.critic_from and anchored(spec.ppo.critic_from)),
        llm=structs.replace(
            spec.llm,
            model=_anchor_model(spec.llm, folder),
            prompt=anchored(spec.llm.prompt),
            rationale=anchored(spec.llm.rationale),
        ),
    )


def _anchor_model(llm: LLMSettings, folder: Path) -> str:
    """A model is a path if it exists, or could be no name on the hub."""
    path = paths.absolute(llm.model, folder)
    on_hub = re.fullmatch(r"\w[\w.-]*/(\w[\w.-]*(?<!\.gguf))(:\w+|/.+\.gguf)?", llm.model, re.IGNORECASE)
    return llm.model if llm.is_server or (on_hub and not os.path.exists(path)) else str(path)  # noqa: PTH110
