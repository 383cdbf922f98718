"""The main loop of an evolution: it breeds a generation, scores it in parallel, and logs it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from ....models.llm.hub import Progress
from ...agents.agent import Agent
from ...agents.loading import load_trained
from ...agents.scripted import BuiltInAgent
from ...agents.trees.agent import TreeAgent
from ...agents.trees.text import parse
from ...config.spec import RunSpec
from ...errors import InputError
from ...games.cage2 import Cage2
from ..evaluation import mean_return
from ..executors import Executor
from ..fitting import FITTING_STREAM
from .log import Generation, Scored, open_log
from .plan import Plan
from .selection import Selector

# A generation's trees are shared among this many tasks for the executor.
TASKS = 16
# This stands for the rules teacher among the texts of trees.
RULES = ""


def score(encoded_plan: bytes, generation: int, texts: Sequence[str]) -> list[float]:
    """Return the mean return of each tree. All the trees of a generation play the same episodes."""
    plan = msgspec.json.decode(encoded_plan, type=Plan)
    game = plan.make_game()
    seed = FITTING_STREAM + ((plan.seed + 1) << 64) + generation
    return [mean_return(_agent(text, game), plan.game.red, plan.game.steps, plan.episodes, seed) for text in texts]


def _agent(text: str, game: Cage2) -> Agent:
    if text == RULES:
        return BuiltInAgent(game, "rules")
    return TreeAgent(game, parse(text, game, "A bred tree"), load_trained)


def evolve(
    plan: Plan, spec: RunSpec, game: Cage2, folder: Path, generations: int, executor: Executor, progress: Progress
) -> Iterator[Generation]:
    """Yield the generations that the folder holds already, and then breed and yield the rest."""
    with open_log(folder, plan) as log, closing(Selector(plan, spec, game, progress)) as selector:
        past = log.generations()
        if len(past) > generations:
            raise InputError(f"{folder} holds {len(past)} generations already. Ask for as many or more, or use --out.")
        yield from past
        population = log.population(len(past), game)
        started = time.monotonic() - (past[-1].seconds if past else 0)
        for number in range(len(past) + 1, generations + 1):
            trees = selector.next_generation(population, np.random.default_rng([plan.seed, number]))
            returns = _score_all(plan, number, [RULES, *(tree.text for tree in trees)], executor)
            population = [Scored(tree, returns[tree.text]) for tree in trees]
            population.sort(key=lambda scored: -scored.fitness(plan.penalty))
            best = population[0]
            generation = Generation(
                generation=number,
                best_fitness=best.fitness(plan.penalty),
                best_return=best.raw_return,
                best_size=best.tree.size,
                mean_return=float(np.mean([scored.raw_return for scored in population])),
                rules_return=returns[RULES],
                seconds=time.monotonic() - started,
                best=best.tree.text,
            )
            log.add(generation, population)
            yield generation


def _score_all(plan: Plan, generation: int, texts: list[str], executor: Executor) -> dict[str, float]:
    """Score each distinct tree on the executor, and return the mean returns by text."""
    distinct = list(dict.fromkeys(texts))
    returns: dict[str, float] = {}
    shares = [distinct[start::TASKS] for start in range(min(TASKS, len(distinct)))]
    for number, result in executor.each(score, [(msgspec.json.encode(plan), generation, share) for share in shares]):
        if isinstance(result, BaseException):
            raise InputError(f"Generation {generation} could not be scored: {result} The earlier ones are kept.")
        returns.update(zip(shares[number], result, strict=True))
    return returns
