"""What a behaviour tree is made of."""

from collections.abc import Iterator
from typing import NamedTuple

MOST_NODES = 256
MOST_DEPTH = 16

BRANCHES = ("sequence", "fallback", "not")
# A condition succeeds if one of the named hosts is in that state. It puts the most important such host in focus.
OBSERVED_CONDITIONS = (
    "Exploited?",
    "Flagged?",
    "Privileged?",
    "Unsure?",
    "Scanned?",
    "Attacked?",
    "Isolated?",
    "FreePort?",
)
EVIDENCE_CONDITIONS = ("Breached?", "Removable?", "Rooted?", "Repelled?", "Probed?")
HOST_CONDITIONS = (*OBSERVED_CONDITIONS, *EVIDENCE_CONDITIONS)
# An action is played on the most important of the named hosts, or on the host in focus if none is named.
HOST_ACTIONS = ("Restore!", "Remove!", "Analyse!", "Decoy!", "Patch!", "Isolate!", "Unisolate!")
HOST_GROUPS = ("any", "user", "enterprise", "operational", "critical", "route", "same")
ATTACKERS = ("unknown", "b_line", "meander", "switched")
# These nodes take a file, or the name of a shipped one. Each value is the kind of file, and also the default name.
# Play! takes an agent, and has no default.
LEARNED = {"Play!": "", "Recognise!": "classifier", "DetectSwitch!": "classifier", "ID?": "monitor", "OOD?": "monitor"}
WORDS = (*BRANCHES, *HOST_CONDITIONS, "Attacker?", "Before?", *HOST_ACTIONS, "Sleep!", "GetSafeAction!", *LEARNED)


class Node(NamedTuple):
    """One node of a tree, with all the nodes under it. A tree is its root node."""

    word: str
    argument: str = ""
    children: tuple["Node", ...] = ()

    def walk(self, depth: int = 0) -> Iterator[tuple[int, "Node"]]:
        """Yield each node with its depth, in the order in which a tree's file lists them."""
        yield depth, self
        for child in self.children:
            yield from child.walk(depth + 1)

    @property
    def size(self) -> int:
        return 1 + sum(child.size for child in self.children)

    @property
    def label(self) -> str:
        return f"{self.word} {self.argument}".strip()

    @property
    def text(self) -> str:
        return "".join(f"{'  ' * depth}{node.label}\n" for depth, node in self.walk())
