"""Refuses, before a run is made, what its engine would trip over later."""

from msgspec import structs

from ..models.guidance.techniques import AuxiliaryLoss, Mask, Rehearsal
from .errors import InputError
from .sim.game import Game
from .sim.scenarios import load_scenario
from .spec import AGENTS, LEARNERS, TEACHERS, RunSpec, names_code
from .store.catalogue import find_checkpoint

# The probabilities of one batch of episodes are held in memory, three times over.
MAX_BATCH_PROBABILITIES = 1 << 28


def game_of(spec: RunSpec) -> Game:
    game = Game(load_scenario(spec.game.scenario), spec.game.rules, spec.game.block)
    if spec.game.red in ("b_line", "mixed"):
        game.scenario.routes()
    if spec.most_games * spec.game.steps * len(game.actions) > MAX_BATCH_PROBABILITIES:
        raise InputError(
            f"games x game.steps x {len(game.actions)} actions is past the limit of {MAX_BATCH_PROBABILITIES:,}. "
            "Play fewer games at once."
        )
    for place, technique in enumerate(spec.techniques if spec.agent == "dqn" else ()):
        if isinstance(technique, AuxiliaryLoss | Rehearsal) or (
            isinstance(technique, Mask) and technique.mode != "sampling"
        ):
            raise InputError(
                f"guidance.{place}: this technique changes how an actor is trained, and DQN has none. "
                "Use masks at sampling, reward_shaping or features."
            )
    return game


def check(spec: RunSpec) -> tuple[RunSpec, Game]:
    """The spec with each run that it names pinned to a file and a checkpoint, and its game."""
    game = game_of(spec)

    def pinned(name: str, built_in: tuple[str, ...], what: str) -> str:
        return name if name in built_in or names_code(name) else find_checkpoint(name, game, built_in, what).name

    critic = spec.ppo.critic_from and find_checkpoint(spec.ppo.critic_from, game, (), "critic").name
    spec = structs.replace(
        spec,
        agent=pinned(spec.agent, (*LEARNERS, *AGENTS), "agent"),
        teacher=pinned(spec.teacher, TEACHERS, "teacher"),
        ppo=structs.replace(spec.ppo, critic_from=critic),
    )
    return spec, game
