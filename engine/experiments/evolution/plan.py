"""What `evolve` is asked to do, once it has been checked."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from ....models.llm.hub import Progress
from ... import paths
from ...agents.fingerprints import fingerprints, tree_fingerprint
from ...agents.trees.text import parse
from ...config.spec import RunSpec
from ...config.unused_settings import require_among
from ...errors import InputError
from ...games import GameSettings
from ...games.cage2 import Cage2, Scenario, as_cage2
from ...runs.preflight import require_fit
from ...user_code import is_code

# What the language model proposes: some of the first trees, new rules, or both.
Proposes = Literal["none", "first", "mutations", "both"]


class Plan(Struct, frozen=True):
    """Everything that the course of an evolution depends on. The same plan always breeds the same trees."""

    seed: int
    game: GameSettings
    scenario: Scenario
    population: Annotated[int, Meta(ge=4)]
    episodes: int
    penalty: float  # what each node of a tree takes off its fitness, in raw return
    llm: Proposes
    model: str  # the language model's hash and reader, if one takes part
    leaves: tuple[str, ...]
    leaf_fingerprints: tuple[str, ...] = ()  # a hash of the files that each leaf names
    # Whether trees may have conditions on the evidence. If not, it is left out of the JSON that names the folder.
    evidence: Literal[True] | UnsetType = UNSET

    @property
    def digest(self) -> str:
        """A short hash of the plan, which names its folder."""
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:8]

    def make_game(self) -> Cage2:
        return as_cage2(self.game.on(self.scenario), "`evolve`")


def plan_evolution(
    spec: RunSpec,
    given: Mapping[str, Any],
    *,
    population: int,
    episodes: int,
    penalty: float,
    leaves: Sequence[str],
    llm: Proposes,
    evidence: bool,
    on_cluster: bool,
    progress: Progress,
) -> Plan:
    """Check an evolution, and fetch its language model if it has one. `given` holds the user's changes to the spec."""
    if llm == "none" and any(key.startswith("llm.") for key in given):
        raise InputError("No language model takes part, so its settings would have no effect. Add --llm both.")
    require_among(given, ("seed", "game", "llm"), "evolve")
    game = as_cage2(spec.game.on(spec.game.load_scenario()), "`evolve`")
    require_fit(spec, game)
    nodes = [parse(leaf, game, "--leaf") for leaf in leaves]
    # Once it is parsed, a leaf that names one of the user's files has its absolute path.
    if on_cluster and any(" /" in node.text for node in nodes):
        raise InputError("--leaf: a cluster's workers have only the shipped agents, not your files.")
    hashes = [tree_fingerprint(node) for node in nodes]
    if is_code(spec.game.red):
        hashes += fingerprints(spec.game.red, spec, game, {}).values()
    return Plan(
        seed=spec.seed,
        game=spec.game,
        scenario=game.scenario,
        population=population,
        episodes=episodes,
        penalty=penalty,
        llm=llm,
        model="" if llm == "none" else _checked_model(spec, given, progress),
        leaves=tuple(node.text for node in nodes),
        leaf_fingerprints=tuple(hashes),
        evidence=True if evidence or spec.policy.evidence else UNSET,
    )


def _checked_model(spec: RunSpec, given: Mapping[str, Any], progress: Progress) -> str:
    from ....models.llm.client import model_hash
    from ...agents.llm.settings import require_honoured_in_proposals

    require_honoured_in_proposals(spec.llm, given)
    return f"{model_hash(spec.llm, paths.models(), progress)} {spec.llm.reader}"
