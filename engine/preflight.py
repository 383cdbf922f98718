"""Refuses, before a run is made, what its engine would trip over later."""

from contextlib import suppress

from msgspec import structs

from ..models.guidance.techniques import AuxiliaryLoss, Mask, Rehearsal
from ..models.settings import LLMSettings
from .errors import InputError
from .sim.game import Game
from .sim.scenarios import load_scenario
from .spec import AGENTS, LEARNERS, OPERATOR, TEACHERS, RunSpec, is_operator, is_saved, is_tree
from .store import review
from .store.catalogue import find_run, run_files
from .store.parts import read_part
from .store.reader import RunReader
from .store.saved import find_saved
from .trees.text import read_tree

# The probabilities of one batch of episodes are held in memory, three times over.
MAX_BATCH_PROBABILITIES = 1 << 28


def game_of(spec: RunSpec) -> Game:
    game = spec.game.on(load_scenario(spec.game.scenario))
    require_fit(spec, game)
    return game


def require_fit(spec: RunSpec, game: Game) -> None:
    if spec.game.red in ("b_line", "mixed", "switch"):
        game.scenario.routes()
    if spec.most_games * spec.game.steps * len(game.actions) > MAX_BATCH_PROBABILITIES:
        raise InputError(
            f"games x game.steps x {len(game.actions)} actions is past the limit of {MAX_BATCH_PROBABILITIES:,}. "
            "Play fewer games at once."
        )
    if spec.learns and spec.games != 1:
        raise InputError(f"games is for an agent that does not learn. Set {spec.agent}.games.")
    for place, technique in enumerate(spec.techniques if spec.agent == "dqn" else ()):
        if isinstance(technique, AuxiliaryLoss | Rehearsal) or (
            isinstance(technique, Mask) and technique.mode != "sampling"
        ):
            raise InputError(
                f"guidance.{place}: this technique changes how an actor is trained, and DQN has none. "
                "Use masks at sampling, reward_shaping or features."
            )
    if spec.opening and any(action >= len(game.actions) for action, *_ in spec.opening.moves):
        raise InputError(f"opening.moves: this game's actions run from 0 to {len(game.actions) - 1}.")


def check(spec: RunSpec) -> tuple[RunSpec, Game]:
    game = game_of(spec)
    return pin(spec, game), game


def pin(spec: RunSpec, game: Game) -> RunSpec:
    """The spec with each run that it names pinned to a file and a checkpoint. Every file that it names is tried."""

    def pinned(name: str, built_in: tuple[str, ...], what: str) -> str:
        if is_saved(name) or (name in (*LEARNERS, *AGENTS, *TEACHERS) and name not in built_in):
            return find_saved(name, game, built_in, what).name
        if is_tree(name):
            read_tree(name, game)
        elif name == "llm" and (spec.llm.prompt, spec.llm.rationale) != (LLMSettings().prompt, LLMSettings().rationale):
            from .teachers.briefing import Briefing

            Briefing(game, spec.llm)
        return pin_operator(name, game) if is_operator(name) else name

    start = spec.policy.start_from and find_saved(spec.policy.start_from, game, ("champion",)).name
    critic = spec.ppo.critic_from and find_saved(spec.ppo.critic_from, game, (), "critic").name
    if spec.monitor:
        read_part(spec.monitor, "monitor", game)
    return structs.replace(
        spec,
        agent=pinned(spec.agent, (*LEARNERS, *AGENTS), "agent"),
        teacher=pinned(spec.teacher, TEACHERS, "teacher"),
        policy=structs.replace(spec.policy, start_from=start),
        ppo=structs.replace(spec.ppo, critic_from=critic),
    )


def pin_operator(name: str, game: Game) -> str:
    """`operator@RUN`; plain `operator` means the newest run of this game that has overrides."""
    named = name.partition("@")[2]
    for file in [find_run(named).path] if named else run_files():
        with suppress(*(() if named else (InputError,))):
            run = RunReader(file)
            if run.header.game.plays_like(game) and review.overrides(run):
                return f"{OPERATOR}@{file.resolve()}"
    which = f"The run {named} has no" if named else "No run has"
    raise InputError(f"{which} overrides for {game.describe()}. Make some with o or b in the console.")
