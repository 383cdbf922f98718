"""Gathers the files that a run or an agent depends on, so that it can hold copies and needs nothing outside itself.

What ships with Watchfloor is not copied, apart from a detector. Nor are a language model, which is too large, and the
user's code, which a file must never bring along.
"""

from pathlib import Path

from msgspec import structs

from ...models.settings import LLMSettings
from ..config.players import AGENTS, LEARNERS, ON_TOP, PRETRAINED, TEACHERS, TREES, kind_of
from ..config.spec import RunSpec, map_files
from ..errors import InputError
from ..games.cage3 import as_cage3
from ..new_file import new_file
from ..protocols import Game
from ..store.overrides import find_overridden_run, read_overrides
from ..store.records import NO_ATTACHMENTS, Attachments
from ..store.saved import Saved, find_saved
from ..store.tensor_file import SHIPPED, read_file
from .detector_file import detector_bytes, read_detector
from .llm import host_logs_of
from .parts import locate_part, read_part
from .trees.grammar import LEARNED
from .trees.text import read_tree, tree_text

# An agent can hold its teacher, which holds its own teacher, and so on.
MOST_NESTED = 16
_BUILT_IN = {"agent": (*LEARNERS, *AGENTS), "teacher": TEACHERS}


def attach(spec: RunSpec, game: Game, inherited: Attachments = NO_ATTACHMENTS) -> tuple[RunSpec, Attachments]:
    """Read and check every file that the spec names, taking the `inherited` copy where there is one.

    Returns the spec with each run that it names pinned to a file and a checkpoint, and the copies to hold.
    """
    gatherer = _Gatherer(game, spec.llm, inherited, depth=0)

    def gather(key: str, name: str) -> str:
        match key:
            case "agent" | "teacher":
                return gatherer.player(name, _BUILT_IN[key], key)
            case "policy.start_from" | "ppo.critic_from":
                return gatherer.weights(name)
            case "policy.detector":
                return gatherer.detector(name)
            case "monitor":
                return gatherer.part(name, "monitor")
        return name  # the run's header holds the scenario, and prompts go with the player `llm`

    return map_files(spec, gather), gatherer.files


def export_agent(saved: Saved, path: Path) -> None:
    with new_file(path) as draft:
        draft.write_bytes(self_contained(saved).as_file())


def self_contained(saved: Saved, depth: int = 0) -> Saved:
    """Return the agent with the files that it needs to play, and with no folder names that it does not need."""
    spec = saved.header.spec
    gatherer = _Gatherer(saved.header.game, spec.llm, saved.attachments, depth + 1)
    if spec.shows_advice:
        spec = structs.replace(spec, teacher=gatherer.player(spec.teacher, TEACHERS, "teacher"))
    if spec.policy.detector:
        gatherer.detector(spec.policy.detector)
    spec = map_files(spec, lambda _, name: name if name in gatherer.files else Path(name).name)
    return saved._replace(header=structs.replace(saved.header, spec=spec), attachments=gatherer.files)


class _Gatherer:
    """Each method copies what a name stands for into `files`, and returns the name under which it is found there."""

    def __init__(self, game: Game, llm: LLMSettings, inherited: Attachments, depth: int) -> None:
        if depth > MOST_NESTED:
            raise InputError(f"This agent needs a chain of more than {MOST_NESTED} teachers, or is its own teacher.")
        self._game, self._llm, self._inherited, self._depth = game, llm, inherited, depth
        self.files: dict[str, bytes] = {}

    def player(self, name: str, built_in: tuple[str, ...], role: str) -> str:
        kind = kind_of(name)
        if kind == "trained" or (kind in ("learner", "sleep", "random", "none") and name not in built_in):
            saved = find_saved(name, self._game, self._inherited, built_in, role)
            return self._agent(saved.name, saved)
        if kind == "operator":
            return self._overrides(name)
        if kind in ("rules", "planner") and (own := name.partition("@")[0]) not in self._game.teachers:
            cure = " Add --game cage3." if own == "react" else ""
            raise InputError(f"There is no {own} for {self._game.describe()}.{cure}")
        if name.startswith(ON_TOP):
            return ON_TOP + self._base(name.removeprefix(ON_TOP))
        if kind == "tree":
            self._tree(name)
        elif kind == "llm":
            self._prompts()
        return name

    def _base(self, name: str) -> str:
        if not name or kind_of(name) in ("planner", "learner", "none"):
            raise InputError(f"{ON_TOP}{name}: after the @, name another agent that can play, as in {ON_TOP}champion.")
        return self.player(name, AGENTS, "agent")

    def weights(self, name: str) -> str:
        """Copy an agent that only lends its weights, and so needs no teacher."""
        saved = find_saved(name, self._game, self._inherited, PRETRAINED)
        if saved.name not in PRETRAINED:
            self.files.setdefault(saved.name, saved._replace(attachments=NO_ATTACHMENTS).as_file())
        return saved.name

    def part(self, name: str, kind: str) -> str:
        read_part(name, kind, self._game, self._inherited)
        if (path := locate_part(name)).parent != SHIPPED:
            self.files[str(path)] = read_file(path, self._inherited)
        return name

    def detector(self, name: str) -> str:
        """Copy even the shipped one, since an agent's weights would not suit the estimates of a later version."""
        as_cage3(self._game, "policy.detector")
        read_detector(name, self._inherited)
        self.files[name] = detector_bytes(name, self._inherited)
        return name

    def _agent(self, name: str, saved: Saved) -> str:
        if name not in PRETRAINED:
            self.files[name] = self_contained(saved, self._depth).as_file()
        return name

    def _tree(self, name: str) -> None:
        for _, node in read_tree(name, self._game, self._inherited).walk():
            if node.word not in LEARNED or not node.argument.startswith("/"):
                continue
            if kind := LEARNED[node.word]:
                self.part(node.argument, kind)
            else:
                self._agent(node.argument, find_saved(node.argument, self._game, self._inherited))
        if name not in TREES:
            self.files[name] = tree_text(name, self._inherited).encode()

    def _overrides(self, name: str) -> str:
        if name not in self._inherited:
            name = f"operator@{find_overridden_run(name, self._game).path.resolve()}"
        overrides = read_overrides(name, self._game, self._inherited)
        inner = _Gatherer(self._game, self._llm, overrides.attachments, self._depth + 1)
        otherwise = inner.player(overrides.otherwise, TEACHERS, "agent")
        self.files[name] = overrides._replace(otherwise=otherwise, attachments=inner.files).as_file()
        return name

    def _prompts(self) -> None:
        host_logs_of(self._game, "Name another teacher, as in --teacher rules.")
        own, usual = {self._llm.prompt, self._llm.rationale}, LLMSettings()
        if own - {usual.prompt, usual.rationale}:  # Jinja takes a while to import, and the usual prompts are sound
            from .llm.briefing import Briefing, prompt_text

            Briefing(self._game, self._llm, self._inherited)
            self.files |= {name: prompt_text(name, self._inherited).encode() for name in own if name.startswith("/")}
