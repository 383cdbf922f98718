"""Has the language model propose rules and trees, a word at a time, from among the words of the grammar."""

import msgspec
import numpy as np

from ....models.llm.client import LanguageModel
from ....models.llm.hub import Progress
from ....models.llm.protocol import Ask, Chat, Field, ModelError
from ....models.settings import LLMSettings
from ....prompts.chat import apply_chat_template
from ....prompts.template import PARTS, Template
from ... import paths
from ...agents.llm.settings import require_honoured_in_proposals
from ...agents.trees.grammar import HOST_GROUPS, Node
from ...games.cage2 import Cage2
from .breeding import vocabulary

RULES_IN_A_TREE = 3
# The model is shown this many of the earlier rules. With few, the questions repeat, and the cache answers most.
RULES_SHOWN = 1


class _Words(msgspec.Struct):
    """The template's variable that gives the model's word for each of the grammar's."""

    words: dict[str, str]


class Proposer:
    """Draws rules from a language model's probabilities. A rule is a condition, a group of hosts and an action."""

    def __init__(self, game: Cage2, settings: LLMSettings, progress: Progress, evidence: bool = False) -> None:
        require_honoured_in_proposals(settings)
        self._template = Template((PARTS / "tree.jinja").read_text(encoding="utf-8"), "tree")
        self._words = self._template.settings(_Words).words
        self._settings = settings
        conditions, actions = vocabulary(game, evidence)
        self._slots = conditions, [group for group in HOST_GROUPS if group in self._words], actions
        self._llm = LanguageModel.connect(settings, paths.cache(), apply_chat_template, progress)
        self.close = self._llm.backend.close

    def rule(self, before: list[Node], rng: np.random.Generator) -> Node:
        """Return a rule to follow the rules `before`."""
        shown = [words for node in before if (words := self._spelled(node))][-RULES_SHOWN:]
        turns = (("system", self._template.call("system")),)
        chosen: list[str] = []
        for offered in self._slots:
            field = Field("word", "", tuple(self._words[word] for word in offered))
            chat = Chat(turns, "", self._template.call("question", shown, chosen, offered))
            request = Ask(chat, (field,), self._settings.reader, self._settings.max_tokens)
            [(answer, rows)] = self._llm.ask([request], lambda said: said.probabilities)
            if rows is None:
                raise ModelError(
                    f"The model answered '{answer.said.text[:60]}', which is none of the words on offer. "
                    "Give it as a GGUF file or through llama-server, where it is held to those words."
                )
            chosen.append(offered[rng.choice(len(offered), p=rows[0])])
        condition, group, action = chosen
        return Node("sequence", "", (Node(condition, group), Node(action)))

    def _spelled(self, node: Node) -> list[str] | None:
        """Return a rule's three words, or None if it is not of the simple kind that the model writes."""
        if node.word != "sequence" or len(node.children) != 2:
            return None
        words = [node.children[0].word, node.children[0].argument, node.children[1].word]
        return words if all(word in slot for word, slot in zip(words, self._slots, strict=True)) else None

    def tree(self, rng: np.random.Generator) -> Node:
        rules: list[Node] = []
        for _ in range(RULES_IN_A_TREE):
            rules.append(self.rule(rules, rng))
        return Node("fallback", "", tuple(rules))
