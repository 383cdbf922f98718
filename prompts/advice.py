"""The two kinds of advice prompt: about one host at a time, and about the whole network."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from .reports import HostReport, NetworkReport
from .template import PromptError, Template

# A host's weight is exp(URGENCY * its expected threat level).
URGENCY = 2.0
KINDS = ("Analyse", "Remove", "Restore", "Patch", "Isolate", "Unisolate", "Decoy")

Turns = tuple[tuple[str, str], ...]
Word = Annotated[str, Meta(pattern=r"^\S(.*\S)?$", max_length=60)]


class Blank(NamedTuple):
    """A part of the answer: `lead`, and then one of `words`. Free text that holds none is compared with `meanings`."""

    name: str
    lead: str
    words: tuple[str, ...]
    meanings: tuple[str, ...]


class _Settings(Struct):
    scope: Literal["host", "network"]
    responses: dict[str, tuple[Word, str]]
    aliases: bool = False


class _HostSettings(Struct):
    threats: Annotated[tuple[Word, ...], Meta(min_length=2)]
    response_lead: str
    threat_lead: str
    examples: tuple[tuple[dict[str, Any], str, str], ...] = ()


class AdvicePrompt:
    def __init__(self, template: Template, kinds: Collection[str]) -> None:
        """`kinds` are the game's actions; the model is offered those that the template has a word for."""
        self.template, self._settings = template, template.settings(_Settings)
        self.scope, self.aliases = self._settings.scope, self._settings.aliases
        self._require(set(self._settings.responses) <= set(KINDS), f"responses: the actions are {', '.join(KINDS)}")
        self.kinds = tuple(kind for kind in self._settings.responses if kind in kinds)
        self._require(bool(self.kinds), "responses: none of these actions is in this game")
        self.turns: Turns = (("system", template.call("system", self.kinds)),) if template.has("system") else ()

    def _require(self, holds: bool, problem: str) -> None:
        if not holds:
            raise PromptError(f"{self.template.origin}: {problem}.")

    def _blank(self, name: str, lead: str, gap: str, words: Sequence[str], meanings: Sequence[str]) -> Blank:
        self._require(len({word.casefold() for word in words}) == len(words), f"two words for the {name} are the same")
        return Blank(name, lead, tuple(gap + word for word in words), tuple(meanings))

    def _response(self, lead: str, gap: str) -> Blank:
        words, meanings = zip(*(self._settings.responses[kind] for kind in self.kinds), strict=True)
        return self._blank(
            "response", lead, gap, words, [f"{k}: {m}" for k, m in zip(self.kinds, meanings, strict=True)]
        )

    def question(self, report: HostReport | NetworkReport) -> str:
        return self.template.call("question", report)


class HostPrompt(AdvicePrompt):
    preamble = ""

    def __init__(self, template: Template, kinds: Collection[str]) -> None:
        super().__init__(template, kinds)
        given = template.settings(_HostSettings)
        threat = self._blank("threat", given.threat_lead, " ", given.threats, [f"{t} threat" for t in given.threats])
        self.blanks = self._response(given.response_lead, " "), threat
        for host, kind, level in given.examples:
            self._require(set(host) <= set(HostReport._fields), f"examples: a host has {', '.join(HostReport._fields)}")
            self._require(kind in self._settings.responses, f"examples: '{kind}' is not among the responses")
            self._require(level in given.threats, f"examples: '{level}' is not among the threats")
            if kind in self.kinds:
                answer = f"{given.response_lead} {self._settings.responses[kind][0]}{given.threat_lead} {level}"
                self.turns += ("user", self.question(HostReport(**host))), ("assistant", answer)


class NetworkPrompt(AdvicePrompt):
    def __init__(self, template: Template, kinds: Collection[str], quiet: NetworkReport) -> None:
        """The preamble is written once, from the `quiet` network."""
        super().__init__(template, kinds)
        self.preamble = template.call("preamble", quiet) if template.has("preamble") else ""
        labels = [host.label for host in quiet.hosts]
        self.blanks = self._response("", ""), self._blank("host", "", " ", labels, labels)


def host_odds(responses: Sequence[float], threats: Sequence[float], temperature: float) -> NDArray[np.float64]:
    """The log-odds of each response on one host. A softmax over all hosts and responses then gives the advice."""
    expected_threat = np.dot(threats, np.arange(len(threats)))
    odds: NDArray[np.float64] = np.log(np.maximum(responses, 1e-30)) + URGENCY * expected_threat
    return odds / temperature


def network_odds(responses: Sequence[float], hosts: Sequence[float], temperature: float) -> NDArray[np.float64]:
    """The log of P(host) times P(response), as `[hosts, responses]` (Appendix E)."""
    odds: NDArray[np.float64] = np.log(np.maximum(np.outer(hosts, responses), 1e-300))
    return odds / temperature
