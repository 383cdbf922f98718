"""What `evaluate` is asked to play, once it has been checked. The command line and the Python API share it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from ...models.llm.fetch import Progress
from ...models.settings import PPOSettings
from ..agents.agent import Agent
from ..agents.attachments import attach
from ..agents.llm import require_used_by_llm
from ..agents.loading import make_agent
from ..config.footprint import require_memory
from ..config.loading import change_spec, load_spec
from ..config.players import base_of, kind_of
from ..config.spec import PolicySettings, RunSpec
from ..config.unused_settings import require_among, require_used
from ..errors import InputError
from ..games import GameSettings, find_game
from ..games.emulation import EMULATED_EPISODES, require_namespaces
from ..protocols import Game
from ..runs.preflight import require_emulator_settings
from ..store.records import Attachments, RunHeader
from ..store.saved import Misfit, find_saved
from .evaluation import Advance, Evaluation, evaluate

EPISODES = 1000


class EvaluationPlan(NamedTuple):
    """An agent with its files, and the cells in each of which it is to play so many episodes."""

    spec: RunSpec
    game: Game
    attachments: Attachments
    cells: list[tuple[str, int]]
    episodes: int

    def make_agent(self, trusted: Collection[str], progress: Progress = lambda *_: None) -> Agent:
        spec = self.spec
        return make_agent(spec.agent, self.game, spec.llm, progress, self.attachments, trusted, spec.device)

    def play(self, agent: Agent, advance: Advance) -> Evaluation:
        spec = self.spec
        return evaluate(agent, self.cells, self.episodes, spec.seed, advance, spec.gap if spec.emulate else None)


def plan_evaluation(
    given: Mapping[str, Any],
    typed: Collection[str],
    preset: str | None,
    reds: Sequence[str],
    lengths: Sequence[int],
    tell: Callable[[str], object],
) -> EvaluationPlan:
    """Check an evaluation. `given` holds every change to its spec, and `typed` the keys of those given as settings.

    `reds` and `lengths` choose the cells, and may be empty. The user is to be told whatever `tell` is called with.
    """
    spec = load_spec(preset or "champion", given)
    if spec.learns:
        raise InputError(f"{spec.agent} is a way to learn. Train with it, and then evaluate the run.")
    require_among(given, ("agent", "episodes", "seed", "device", "game", "llm", "emulate", "gap"), "evaluate")
    # Only the agent plays, in batches of a size that the evaluation chooses.
    spec = structs.replace(spec, teacher="none", monitor=None, games=1, policy=PolicySettings(), ppo=PPOSettings())
    names_game = bool(preset or given.keys() & {"game.name", "game.rules", "game.scenario", "game.block", "game.green"})
    own = None if names_game else _own_game(spec)
    if own:
        changes = {key: value for key, value in given.items() if key.startswith("game.")}
        # Only the settings that are terms come along. The rest may name files, or code that nobody has trusted.
        settings = GameSettings(**{**find_game(own.spec.game.option).settings, **own.game.terms})
        spec = change_spec(structs.replace(spec, game=settings), changes, "The command line", Path.cwd())
    require_used([spec], given, "The command line")
    game = own.game if own and not own.game.terms else spec.game.on(spec.game.load_scenario())
    if own:
        tell(f"This agent plays the game that it was trained on: {game.describe()}.")
    require_emulator_settings(spec, game)
    for option, key, listed in (("--red", "game.red", reds), ("--steps", "game.steps", lengths)):
        if listed and key in typed:
            raise InputError(f"{option} and --set {key} say the same thing. Keep one.")
    # Without --red or --steps, a preset or a --set decides. Otherwise the game's own cells are played.
    reds = reds or ((spec.game.red,) if preset or "game.red" in typed else ())
    lengths = lengths or ((spec.game.steps,) if preset or "game.steps" in typed else ())
    usual_episodes = EMULATED_EPISODES if spec.emulate else EPISODES
    episodes = spec.episodes if "episodes" in given else usual_episodes
    cells = _checked_cells(spec, game, reds, lengths)
    require_used_by_llm([spec], game, given)
    try:
        spec, attachments = attach(spec, game)
    except Misfit as error:
        raise InputError(f"{error} With no option that names a game, an agent plays its own.") from None
    if spec.emulate:
        require_namespaces()
    return EvaluationPlan(spec, game, attachments, cells, episodes)


def _own_game(spec: RunSpec) -> RunHeader | None:
    """Return the header of the run that trained the spec's agent, if the agent cannot play the spec's game."""
    if kind_of(base_of(spec.agent)) != "trained":
        return None
    header = find_saved(base_of(spec.agent)).usual_header
    return None if header.game.plays_like(spec.game.on(spec.game.load_scenario())) else header


def _checked_cells(spec: RunSpec, game: Game, reds: Sequence[str], lengths: Sequence[int]) -> list[tuple[str, int]]:
    """Return the game's cells, with any attackers and lengths that were chosen in place of their own, once checked."""
    cells = []
    own_reds, own_lengths = zip(*game.evaluation_cells, strict=True)
    for red, steps in product(reds or own_reds, lengths or own_lengths) if reds or lengths else game.evaluation_cells:
        cell = change_spec(spec, {"game.red": red, "game.steps": steps}, "The command line", Path.cwd())
        game.require_attacker(cell.game.red)
        game.require_length(steps)
        require_memory(cell, game)
        cells.append((cell.game.red, steps))
    return list(dict.fromkeys(cells))
