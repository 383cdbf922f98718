"""The agent that plays a behaviour tree. At each step the tree is ticked from its root until a node acts."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from ...games.cage2 import BlueView, Cage2, as_cage2
from ...games.given_evidence import require_evidence
from ...games.status import Activity, Belief
from ...protocols import NOTHING, Game, View
from ...store.records import NO_ATTACHMENTS, Attachments, Reason
from ...store.saved import Saved, find_saved
from ..agent import Agent, Assessment
from ..history import views_before
from ..ood import OODDetector, load_ood_detector
from ..parts import locate_part
from . import grammar
from .blackboard import Blackboard, Hosts, Mask
from .grammar import ATTACKERS, Node
from .text import read_tree

if TYPE_CHECKING:
    from .classifier import Classifier

# How a node fared, as the blackboard's path records it. A node that was not ticked has 0.
FAILED, SUCCEEDED = 1, 2
# The classifier must be this sure of an attacker before the tree believes it.
SURE = 0.9

# A function that ticks one node in some of the rows, and returns the rows in which it succeeded.
Tick = Callable[[Blackboard, Mask], Mask]


class TreeAgent(Agent):
    """Plays a behaviour tree. Each node is compiled to a `Tick`, which works on all the rows of a view at once."""

    game: Cage2

    def __init__(
        self,
        game: Cage2,
        root: Node,
        load_trained: Callable[[Saved], Agent],
        detector: OODDetector | None = None,
        attachments: Attachments = NO_ATTACHMENTS,
    ) -> None:
        """`load_trained` makes the agent of each Play! node. A detector given here replaces any that the tree names."""
        super().__init__(game)
        self._attachments = attachments
        self._load_trained = load_trained
        self.outline = tuple((depth, _shown(node)) for depth, node in root.walk())
        words = {node.word for _, node in root.walk()}
        self._keeps_attacker = bool(words & {"Recognise!", "DetectSwitch!"})
        self.reads_evidence = bool(words & {*grammar.EVIDENCE_CONDITIONS})  # a Play! node may yet set it
        recalling = {*grammar.LEARNED, *grammar.EVIDENCE_CONDITIONS, "Attacked?", "FreePort?", "Before?", "Decoy!"}
        self.remembers = bool(words & recalling)
        self._hosts = Hosts(game)
        self._nodes = 0
        # Nodes that name the same file share what is loaded from it.
        self._detector = cache(lambda name: detector or load_ood_detector(name, game, attachments))
        self._classifier = cache(self._load_classifier)
        self._players: list[Agent] = []  # those of its Play! nodes
        self._tick = self._compile(root)
        # The step of the latest tick, the moves that led to it, and its blackboard.
        self._last: tuple[int, object, Blackboard] | None = None
        # The view that it last caught up with, and the attacker that it had recognised by then.
        self._caught_up: tuple[View, NDArray[np.intp]] | None = None

    def assess(self, view: View) -> Assessment:
        if self.reads_evidence:
            require_evidence(view, "This tree")
        board = self._run(cast(BlueView, view), self._attacker_so_far(view))
        latest_moves = view.past.moves[-1] if view.past.moves else None
        self._last = view.step, latest_moves, board
        return Assessment(board.advice, paths=board.path)

    def consults(self) -> Sequence[Agent]:
        return self._players

    def catch_up(self, view: View) -> None:
        """Tick through the episode so far in one row only, since all rows have the same past."""
        self._last = None
        self._caught_up = view, self._attacker_so_far(view.only(slice(1))).repeat(len(view))
        super().catch_up(view)

    def _run(self, view: BlueView, attacker: NDArray[np.intp]) -> Blackboard:
        """Tick the tree once, and return its blackboard. A row in which no node acts gets the idle action."""
        board = Blackboard(view, attacker, self._nodes)
        self._tick(board, board.undecided.copy())
        board.decide(board.undecided.copy(), self.game.idle_action)
        return board

    def _attacker_so_far(self, view: View) -> NDArray[np.intp]:
        """Return the attacker that the tree had recognised in each row before this step.

        That comes from the latest tick if it was of the step before. Otherwise the episode is ticked through again.
        """
        attacker = np.zeros(len(view), np.intp)
        moves = view.past.moves
        if not (self._keeps_attacker and moves):
            return attacker
        if self._caught_up and self._caught_up[0] is view:
            return self._caught_up[1]
        if self._last:
            step, latest, board = self._last
            if (step, len(board.attacker)) == (view.step - 1, len(view)) and (not step or latest is moves[-2]):
                return board.attacker
        for earlier in views_before(view):
            attacker = self._run(cast(BlueView, earlier), attacker).attacker
        return attacker

    def explain(self, action: int, view: View) -> None:
        """Give as the reason the leaves that succeeded, in the order in which they were ticked."""
        board = self._run(cast(BlueView, view), self._attacker_so_far(view))
        nodes = zip(self.outline, board.path[0], strict=True)
        passed = [text for (_, text), fared in nodes if fared == SUCCEEDED and text not in grammar.BRANCHES]
        self._reason = Reason(" → ".join(passed) or "No node acted, so the tree does nothing.", done=True)

    def _compile(self, node: Node) -> Tick:
        """Return the tick of a node, which also records in the blackboard's path how the node fared."""
        number = self._nodes
        self._nodes += 1
        inner = self._branch(node) if node.children else self._leaf(node)

        def tick(board: Blackboard, rows: Mask) -> Mask:
            succeeded = inner(board, rows)
            # The sum is 0 where the node was not ticked, and otherwise FAILED or SUCCEEDED.
            board.path[:, number] = rows.view(np.uint8) + succeeded.view(np.uint8)
            return succeeded

        return tick

    def _branch(self, node: Node) -> Tick:
        """Return the tick of a sequence, a fallback or a `not`.

        A sequence goes on while its children succeed, and the other two go on while they fail. A row stops as soon as a
        node has acted in it.
        """
        children = [self._compile(child) for child in node.children]

        def tick(board: Blackboard, rows: Mask) -> Mask:
            going = rows
            for child in children:
                if not np.count_nonzero(going):
                    break
                succeeded = child(board, going)
                going = (succeeded if node.word == "sequence" else going & ~succeeded) & board.undecided
            if node.word == "fallback":
                return rows & ~going
            return going | (rows & ~board.undecided)

        return tick

    def _leaf(self, node: Node) -> Tick:
        word, argument = node.word, node.argument
        if word in grammar.HOST_CONDITIONS:
            return lambda board, rows: self._find(board, rows, word, argument or "any")
        if word in grammar.HOST_ACTIONS:
            return lambda board, rows: self._act(board, rows, word[:-1], argument or "same")
        if word in grammar.LEARNED:
            return self._learned(word, str(locate_part(argument or grammar.LEARNED[word])))
        if word == "Attacker?":
            return lambda board, rows: rows & (board.attacker == ATTACKERS.index(argument))
        if word == "Before?":
            return lambda board, rows: rows & (board.view.step + 1 < int(argument))
        if word == "GetSafeAction!":
            return self._restore_affected
        return lambda board, rows: board.decide(rows, self.game.idle_action)

    def _find(self, board: Blackboard, rows: Mask, condition: str, group: str) -> Mask:
        """Succeed where a host of the group meets the condition, and put the most important such host in focus."""
        hosts = self._hosts.foremost(self._hosts.meeting(condition, board.view) & self._hosts.named(group, board))
        found = rows & (hosts != NOTHING)
        np.copyto(board.focus, hosts, where=found)
        return np.asarray(found)

    def _act(self, board: Blackboard, rows: Mask, kind: str, group: str) -> Mask:
        """Play an action of this kind on the most important host of the group, and fail where there is none."""
        named = self._hosts.named(group, board) & rows[:, None]
        if kind != "Decoy":
            hosts = self._hosts.foremost(named)
            return board.decide(rows & (hosts != NOTHING), self.game.first_actions[kind] + hosts)
        decoys = self._hosts.next_decoys(board.view)
        hosts = self._hosts.foremost(named & (decoys != NOTHING))
        return board.decide(rows & (hosts != NOTHING), decoys[np.arange(len(hosts)), hosts])

    def _restore_affected(self, board: Blackboard, rows: Mask) -> Mask:
        """Restore the host with the gravest sign of an intruder, and fail where no host shows any."""
        view = board.view
        gravity = 2 * (view.activity == Activity.EXPLOIT) + (view.belief >= Belief.USER) + (view.belief > Belief.NO)
        hosts = self._hosts.foremost(gravity)
        return board.decide(rows & (hosts != NOTHING), self.game.first_actions["Restore"] + hosts)

    def _load_classifier(self, file: str) -> "Classifier":
        from .classifier import Classifier

        return Classifier.load(file, self.game, self._attachments)

    def _learned(self, word: str, file: str) -> Tick:
        """Return the tick of a leaf that uses a trained agent, an OOD detector or a classifier from this file."""
        if word == "Play!":
            return self._play(file)
        if word in ("ID?", "OOD?"):
            return self._test_familiarity(file, wanted=word == "ID?")
        if word == "Recognise!":
            return self._classify(file, source="unknown", targets=("b_line", "meander"))
        return self._classify(file, source="meander", targets=("switched",))

    def _test_familiarity(self, file: str, wanted: bool) -> Tick:
        """Return a tick that succeeds where the last transition was familiar, or if not `wanted`, where it was not."""
        self.ood_detector = detector = self._detector(file)

        def tick(board: Blackboard, rows: Mask) -> Mask:
            moves, seen, _ = board.view.past
            if not moves:  # the start of an episode counts as familiar
                return rows & wanted
            before = seen[-2] if len(seen) > 1 else np.zeros_like(seen[-1])
            familiar = detector.familiarity(before, moves[-1], seen[-1]) > detector.threshold
            return rows & (familiar if wanted else ~familiar)

        return tick

    def _classify(self, file: str, source: str, targets: tuple[str, ...]) -> Tick:
        """Return a tick that changes the attacker from `source` to one of `targets` where the classifier is sure."""
        classifier = self._classifier(file)
        before = ATTACKERS.index(source)
        after = np.array([ATTACKERS.index(target) for target in targets])
        classes = after - 1  # the classifier has no class for the first attacker, which is `unknown`

        def tick(board: Blackboard, rows: Mask) -> Mask:
            open_rows = rows & (board.attacker == before)
            if np.count_nonzero(open_rows):
                probabilities = classifier.probabilities(board.view)[:, classes]
                sure = open_rows & (probabilities.max(axis=1) >= SURE)
                board.attacker = np.where(sure, after[probabilities.argmax(axis=1)], board.attacker)
            return rows

        return tick

    def _play(self, file: str) -> Tick:
        """Return a tick that hands the decision to a trained agent."""
        trained = self._load_trained(find_saved(file, self.game, self._attachments))
        self._players.append(trained)
        self.reads_evidence |= trained.reads_evidence

        def play(board: Blackboard, rows: Mask) -> Mask:
            board.advice[rows] = trained.advise(board.view)[rows]
            board.undecided &= ~rows
            return rows

        return play


def _shown(node: Node) -> str:
    """Return a node's text for the console, with any file shortened to its name."""
    if node.word in grammar.LEARNED and node.argument:
        return node._replace(argument=locate_part(node.argument).stem).label
    return node.label


def load_tree(name: str, game: Game, attachments: Attachments, load_trained: Callable[[Saved], Agent]) -> TreeAgent:
    """Make the agent of a built-in tree by name, or of a file by path."""
    root = read_tree(name, game, attachments)
    return TreeAgent(as_cage2(game, "A behaviour tree"), root, load_trained, attachments=attachments)
