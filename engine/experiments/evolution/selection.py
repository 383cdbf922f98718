"""Makes each generation of trees from the last, by elitism, tournament selection and mutation."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ....models.llm.hub import Progress
from ...agents.trees.grammar import Node
from ...agents.trees.text import parse
from ...config.spec import RunSpec
from ...games.cage2 import Cage2
from .breeding import Breeder
from .log import Scored
from .plan import Plan

# This many of the fittest trees go on unchanged.
ELITES = 2
# A parent is the fittest of this many trees, drawn at random.
TOURNAMENT = 3
# If a language model takes part, it proposes these shares of the first trees and of the rules added at a root.
PROPOSED_TREES = 0.25
PROPOSED_RULES = 0.5


class Selector:
    """Chooses parents and has them bred. It holds the language model, if the plan has one, until it is closed."""

    def __init__(self, plan: Plan, spec: RunSpec, game: Cage2, progress: Progress) -> None:
        self._plan = plan
        self._game = game
        self._proposer = None
        self._extras = [parse(leaf, game, "--leaf") for leaf in plan.leaves]
        if plan.llm != "none":
            from .proposals import Proposer

            self._proposer = Proposer(game, spec.llm, progress, bool(plan.evidence))

    def close(self) -> None:
        if self._proposer:
            self._proposer.close()

    def next_generation(self, last: Sequence[Scored], rng: np.random.Generator) -> list[Node]:
        """Return the trees that follow the last generation, which comes fittest first and is empty at the start."""
        breeder = Breeder(self._game, rng, self._extras, bool(self._plan.evidence))
        if not last:
            return self._first_generation(breeder, rng)
        trees = [scored.tree for scored in last[:ELITES]]
        while len(trees) < self._plan.population:
            # The fittest tree of a tournament is the one with the lowest index.
            parent, donor = rng.integers(len(last), size=(2, TOURNAMENT)).min(axis=1)
            trees.append(self._child(last[parent].tree, last[donor].tree, breeder, rng))
        return trees

    def _first_generation(self, breeder: Breeder, rng: np.random.Generator) -> list[Node]:
        trees = []
        if self._proposer and self._plan.llm in ("first", "both"):
            trees = [self._proposer.tree(rng) for _ in range(round(PROPOSED_TREES * self._plan.population))]
        return trees + [breeder.tree() for _ in range(self._plan.population - len(trees))]

    def _child(self, tree: Node, donor: Node, breeder: Breeder, rng: np.random.Generator) -> Node:
        """Return the tree after one to three mutations."""
        for _ in range(rng.integers(1, 4)):
            proposal: Callable[[], Node] | None = None
            if self._proposer and self._plan.llm != "first" and rng.random() < PROPOSED_RULES:
                proposal = partial(self._proposer.rule, list(tree.children), rng)
            tree = breeder.mutate(tree, donor, proposal)
        return tree
