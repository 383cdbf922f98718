"""Teachers: they advise from what blue can know, and say why."""

from ...models.llm.fetch import Progress
from ...models.settings import LLMSettings
from ..sim.game import Game
from ..spec import is_operator, is_saved, is_tree, names_code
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
    if name == "planner":
        from .planner import PlannerTeacher

        return PlannerTeacher(game)
    if is_tree(name):
        from ..trees.teacher import load_tree

        return load_tree(name, game)
    if is_operator(name):
        return _operator(name, game, llm)
    if names_code(name):
        return import_teacher(name, game)
    from ..store.saved import find_saved

    saved = find_saved(name, game)  # before torch is imported
    from ..trained import Trained

    return PolicyTeacher(game, name, Trained(saved))


def _operator(name: str, game: Game, llm: LLMSettings) -> Teacher:
    from ..preflight import pin_operator
    from ..store.catalogue import find_run
    from .operator import OperatorTeacher

    run = find_run(pin_operator(name, game).partition("@")[2])
    agent = str(run.path) if run.checkpoints() else run.header.spec.agent
    usable = is_saved(agent) or is_tree(agent) or agent == "planner"
    return OperatorTeacher(game, run, make_teacher(agent if usable else "rules", game, llm))
