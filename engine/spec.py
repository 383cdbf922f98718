"""The run spec: all that is needed to repeat a run. A preset is one, in TOML."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field, structs

from ..models.guidance import Guidance
from ..models.guidance.techniques import AnyTechnique
from ..models.settings import Count, DQNSettings, Handover, Positive, PPOSettings
from . import documents, paths
from .errors import InputError
from .sim.game import MAX_STEPS, Game, Red, Rules

PRESETS = Path(__file__).parent / "presets"
LEARNERS = ("ppo", "dqn")
AGENTS = ("sleep", "random", "rules", "llm")
TEACHERS = ("llm", "rules", "none")


class GameSettings(Struct, frozen=True):
    rules: Rules = "thesis"
    scenario: str = "cage2"
    red: Red = "b_line"
    steps: Annotated[int, Meta(ge=1, le=MAX_STEPS)] = 32
    green: bool | None = None  # by default, as the rule set has it
    block: bool = False


class RewardSettings(Struct, frozen=True):
    """What the learner is given. The log keeps the raw reward too."""

    base: Literal["normalised", "raw"] = "normalised"
    scale: Positive = 1.0


class LLMSettings(Struct, frozen=True):
    model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    temperature: Annotated[float, Meta(ge=0.001)] = 0.5
    threads: Annotated[int, Meta(ge=0, le=512)] = 0
    cache: bool = True


class LogSettings(Struct, frozen=True):
    steps_every: Count = 1  # steps are kept for one episode in this many
    # The agent is kept as it stands after each of these episodes, as well as at the end.
    checkpoints: tuple[Count, ...] = (1, 8, 16, 50, 100, 200, 300, 500)


class RunSpec(Struct, frozen=True):
    seed: Annotated[int, Meta(ge=0, le=(1 << 63) - 1)] = 0
    episodes: Count = 500
    agent: str = "ppo"
    teacher: str = "none"
    advice: Literal["top", "sampled"] = "top"  # how the teacher's one action is taken from its distribution
    threads: Annotated[int, Meta(ge=1, le=512)] = 1
    guidance: tuple[AnyTechnique, ...] = ()
    game: GameSettings = field(default_factory=GameSettings)
    reward: RewardSettings = field(default_factory=RewardSettings)
    ppo: PPOSettings = field(default_factory=PPOSettings)
    handover: Handover = field(default_factory=Handover)
    dqn: DQNSettings = field(default_factory=DQNSettings)
    llm: LLMSettings = field(default_factory=LLMSettings)
    log: LogSettings = field(default_factory=LogSettings)

    @property
    def learns(self) -> bool:
        return self.agent in LEARNERS

    @property
    def techniques(self) -> tuple[AnyTechnique, ...]:
        """The guidance in force: there is none without a learner and a teacher."""
        return self.guidance if self.learns and self.teacher != "none" else ()

    def guidance_after(self, episodes: int, game: Game) -> Guidance:
        return Guidance(self.techniques, episodes, game.action_hosts)

    @property
    def most_games(self) -> int:
        """The most episodes that are played side by side."""
        phases = structs.astuple(self.handover)
        return {"ppo": max(phase.games or self.ppo.games for phase in phases), "dqn": self.dqn.games}.get(self.agent, 1)


def names_code(name: str) -> bool:
    """Whether a teacher's name has the form `module:attribute`."""
    return re.fullmatch(r"\w[\w.]*:\w+", name) is not None


def load_spec(name: str, changes: Mapping[str, Any] | None = None) -> RunSpec:
    """A preset by name or a TOML file by path, with the command line's `changes`."""
    path = documents.locate(name, PRESETS, (".toml",), "preset")
    source = name if path.parent == PRESETS else path
    if not (data := documents.read_toml(path)):
        raise InputError(f"{path}: the file holds no settings. Add some, or name a preset.")
    written = _anchor(documents.convert(data, RunSpec, source), path.parent)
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
        is_file = re.search(r"\.(ya?ml|gguf|db(@\d+)?)$", name, re.IGNORECASE)
        return str(paths.absolute(name, folder)) if is_file else name

    return structs.replace(
        spec,
        agent=anchored(spec.agent, (*LEARNERS, *AGENTS)),
        teacher=anchored(spec.teacher, TEACHERS),
        game=structs.replace(spec.game, scenario=anchored(spec.game.scenario)),
        ppo=structs.replace(spec.ppo, critic_from=spec.ppo.critic_from and anchored(spec.ppo.critic_from)),
        llm=structs.replace(spec.llm, model=anchored(spec.llm.model)),
    )
