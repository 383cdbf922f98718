"""Makes and changes trees at random, always within the grammar."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from ...agents.trees.grammar import HOST_ACTIONS, HOST_CONDITIONS, HOST_GROUPS, OBSERVED_CONDITIONS, Node
from ...agents.trees.text import playable
from ...games.cage2 import Cage2

MOST_BRED_NODES = 40
MOST_BRED_DEPTH = 5
# A mutation is drawn from these, so the ones that are listed twice are twice as likely.
MUTATIONS = ("cross", "graft", "insert", "insert", "remove", "move", "reword", "reword", "replace")

Item = TypeVar("Item")
# The way from a tree's root to one of its nodes, as the index of the child taken at each level.
Path = tuple[int, ...]


class Breeder:
    """Makes random trees for a game, and mutates them."""

    def __init__(
        self, game: Cage2, rng: np.random.Generator, extras: Sequence[Node] = (), evidence: bool = False
    ) -> None:
        """`extras` are more leaves to build with, such as trained policies. `evidence` adds the conditions on that."""
        self._rng = rng
        self._extras = list(extras)
        self.conditions, self.actions = vocabulary(game, evidence)

    def pick(self, items: Sequence[Item]) -> Item:
        return items[int(self._rng.integers(len(items)))]

    def _condition(self) -> Node:
        return Node(self.pick(self.conditions), self.pick(HOST_GROUPS))

    def _action(self) -> Node:
        if self._extras and self._rng.random() < 0.3:
            return self.pick(self._extras)
        return Node(self.pick(self.actions), "" if self._rng.random() < 0.7 else self.pick(HOST_GROUPS))

    def rule(self) -> Node:
        """Return a random rule: one condition, or sometimes two, followed by an action."""
        conditions = [self._condition() for _ in range(self.pick((1, 1, 1, 2)))]
        return Node("sequence", "", (*conditions, self._action()))

    def tree(self) -> Node:
        """Return a random tree, which is a fallback over one to four rules."""
        return Node("fallback", "", tuple(self.rule() for _ in range(self._rng.integers(1, 5))))

    def _subtree(self) -> Node:
        makers: Sequence[Callable[[], Node]] = self._condition, self._action, self.rule, self.rule, self.tree
        return self.pick(makers)() if self._rng.random() < 0.9 else Node("not", "", (self._condition(),))

    def mutate(self, tree: Node, donor: Node, proposal: Callable[[], Node] | None = None) -> Node:
        """Return the tree with one random change, or unchanged if 20 tries give no tree that is allowed.

        A change takes a part of the `donor`, adds something new, removes or moves a child, or swaps a node's word. If a
        `proposal` is given, it makes any rule that is inserted at the root.
        """
        for _ in range(20):
            path, node = self.pick(_nodes_by_path(tree))
            before = list(node.children)
            children = list(node.children)
            place = self._rng.integers(len(node.children) + 1)
            match self.pick(MUTATIONS):
                case "cross":
                    node = self.pick(_nodes_by_path(donor))[1]
                case "graft" if children and donor.children:
                    children.insert(place, self.pick(donor.children))
                case "insert" if children:
                    children.insert(place, proposal() if proposal and not path else self._subtree())
                case "remove" if len(children) > 1:
                    children.pop(place - 1)
                case "move" if len(children) > 1:
                    children.insert(place, children.pop(self._rng.integers(len(children))))
                case "reword" if node.word in (*HOST_CONDITIONS, *HOST_ACTIONS):
                    other = self._condition() if node.word in HOST_CONDITIONS else self._action()
                    keeps_hosts = other not in self._extras and self._rng.random() < 0.3
                    node = other._replace(argument=node.argument) if keeps_hosts else other
                case "replace":
                    node = self._subtree()
            if children != before:
                node = node._replace(children=tuple(children))
            bred = _replace_at(tree, path, node)
            if bred != tree and _allowed(bred):
                return bred
        return tree


def vocabulary(game: Cage2, evidence: bool = False) -> tuple[list[str], list[str]]:
    """Return the conditions that can hold in this game, and the actions that it has."""
    actions = playable(game)
    needs = {"Isolated?": "Isolate!", "FreePort?": "Decoy!"}
    conditions = HOST_CONDITIONS if evidence else OBSERVED_CONDITIONS
    return [word for word in conditions if word not in needs or needs[word] in actions], actions


def _nodes_by_path(tree: Node, path: Path = ()) -> list[tuple[Path, Node]]:
    """Return each node of the tree with its path, parents before their children."""
    found = [(path, tree)]
    for index, child in enumerate(tree.children):
        found += _nodes_by_path(child, (*path, index))
    return found


def _replace_at(tree: Node, path: Path, node: Node) -> Node:
    if not path:
        return node
    children = list(tree.children)
    children[path[0]] = _replace_at(children[path[0]], path[1:], node)
    return tree._replace(children=tuple(children))


def _allowed(tree: Node) -> bool:
    """Return whether a bred tree is small enough, and gives each `not` exactly one child."""
    nodes = list(tree.walk())
    sound = all(depth <= MOST_BRED_DEPTH and (node.word != "not" or len(node.children) == 1) for depth, node in nodes)
    return sound and len(nodes) <= MOST_BRED_NODES
