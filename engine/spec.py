"""The run spec: all that is needed to repeat a run. A preset is one, in TOML."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field, structs

from ..models.guidance import AnyTechnique
from ..models.settings import Count, Positive, PPOSettings
from . import documents
from .errors import InputError
from .sim.game import MAX_STEPS, Red, Rules

PRESETS = Path(__file__).parent / "presets"
LEARNER = "ppo"
AGENTS = ("sleep", "random", "rules", "llm")
TEACHERS = ("llm", "rules", "none")


class GameSettings(Struct, frozen=True):
    rules: Rules = "thesis"
    scenario: str = "cage2"
    red: Red = "b_line"
    steps: Annotated[int, Meta(ge=1, le=MAX_STEPS)] = 32
    green: bool | None = None  # by default, as the rule set has it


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


class RunSpec(Struct, frozen=True):
    seed: Annotated[int, Meta(ge=0, le=(1 << 63) - 1)] = 0
    episodes: Count = 500
    agent: str = LEARNER
    teacher: str = "none"
    threads: Annotated[int, Meta(ge=1, le=512)] = 1
    guidance: tuple[AnyTechnique, ...] = ()
    game: GameSettings = field(default_factory=GameSettings)
    reward: RewardSettings = field(default_factory=RewardSettings)
    ppo: PPOSettings = field(default_factory=PPOSettings)
    llm: LLMSettings = field(default_factory=LLMSettings)
    log: LogSettings = field(default_factory=LogSettings)

    @property
    def learns(self) -> bool:
        return self.agent == LEARNER

    @property
    def games(self) -> int:
        """How many episodes are played side by side."""
        return self.ppo.games if self.learns else 1


def load_spec(name: str, changes: Mapping[str, Any] | None = None) -> RunSpec:
    """A preset by name or a TOML file by path, with `changes` by dotted key."""
    path = documents.locate(name, PRESETS, (".toml",), "preset")
    source = name if path.parent == PRESETS else path
    spec = _anchor(documents.convert(documents.read_toml(path), RunSpec, source), path.parent)
    for key, value in (changes or {}).items():
        spec = _anchor(_change(spec, key, value), Path.cwd())
    return spec


def parse_change(text: str) -> tuple[str, Any]:
    """`dotted.key=value`. The value is read as TOML; a bare word or path is a string."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise InputError(f"--set {text}: write it as dotted.key=value, as in --set ppo.epochs=10.")
    try:
        return key, tomllib.loads(f"value = {value.lower() if value.lower() in ('true', 'false') else value}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return key, value


def _change(spec: RunSpec, key: str, value: Any) -> RunSpec:
    data = msgspec.json.decode(msgspec.json.encode(spec))
    *parents, last = key.lower().replace("-", "_").split(".")
    try:
        table = data
        for part in parents:
            table = table[int(part)] if isinstance(table, list) else table.setdefault(part, {})
        place = int(last) if isinstance(table, list) else last
        table[place] = value
    except (ValueError, IndexError, TypeError, AttributeError):
        raise InputError(f"{key}: there is no such setting. Lists count from 0, as in guidance.0.hold.") from None
    return documents.convert(data, RunSpec, "The command line")


def _anchor(spec: RunSpec, folder: Path) -> RunSpec:
    """Make the spec's file names absolute, so that it means the same from anywhere, and its names lower case."""

    def anchored(name: str, built_in: tuple[str, ...] = ()) -> str:
        if name.lower() in built_in:
            return name.lower()
        is_file = re.search(r"\.(ya?ml|gguf|db)$", name, re.IGNORECASE)
        return str((folder / Path(name).expanduser()).absolute()) if is_file else name

    return structs.replace(
        spec,
        agent=anchored(spec.agent, (LEARNER, *AGENTS)),
        teacher=anchored(spec.teacher, TEACHERS),
        game=structs.replace(spec.game, scenario=anchored(spec.game.scenario)),
        llm=structs.replace(spec.llm, model=anchored(spec.llm.model)),
    )
