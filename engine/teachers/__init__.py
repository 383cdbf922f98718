"""Teachers: they advise from what blue can know, and say why."""

from ...models.llm.fetch import Progress
from ..sim.game import Game
from ..spec import LLMSettings, names_code
from .policy import PolicyTeacher, import_teacher
from .rules import RulesTeacher
from .teacher import Teacher

__all__ = ["Teacher", "make_teacher"]


def make_teacher(name: str, game: Game, llm: LLMSettings, progress: Progress = lambda *_: None) -> Teacher:
    """`progress` hears from a teacher that keeps its caller waiting, and may raise to give up."""
    if name == "rules":
        return RulesTeacher(game)
    if name == "llm":
        from .llm import LLMTeacher

        return LLMTeacher(game, llm, progress)
    if names_code(name):
        return import_teacher(name, game)
    from ..trained import load_trained

    return PolicyTeacher(game, name, load_trained(name, game))
