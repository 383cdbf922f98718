"""The three kinds of advice prompt: about one host's log, about one host's summary, and about the whole network."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from .reports import HostLog, HostReport, NetworkReport
from .template import PromptError, Template

# A host's weight is exp(URGENCY * the level that the model expects for it).
URGENCY = 2.0
WAIT = "Wait"
DRONE_KINDS = ("Retake", "Block", "Allow")
KINDS = (WAIT, "Analyse", "Remove", "Restore", "Patch", "Isolate", "Unisolate", "Decoy", *DRONE_KINDS)
READING_LEAD = "Reading:"

Turns = tuple[tuple[str, str], ...]
Word = Annotated[str, Meta(pattern=r"^\S(.*\S)?$", max_length=60)]
Words = Annotated[tuple[Word, ...], Meta(min_length=2)]
# For each blank, by its name, the probability of each of its words.
Filled = dict[str, Sequence[float]]


class Blank(NamedTuple):
    """A blank in the answer, which the model fills with one of `words` after the text `lead`.

    If the model writes free text that holds none of the words, that text is compared with their `meanings`.
    """

    name: str
    lead: str
    words: tuple[str, ...]
    meanings: tuple[str, ...]


class _Settings(Struct):
    """The variables that every advice template sets. `responses` gives each action's word and its meaning."""

    scope: Literal["log", "host", "network"]
    responses: dict[str, tuple[Word, str]]
    aliases: bool = False
    reading_tokens: Annotated[int, Meta(ge=0, le=32_768)] = 0  # how much the model may write before it chooses


class _HostSettings(Struct):
    """The further variables of a template that asks about one host's summary."""

    threats: Words
    response_lead: str
    threat_lead: str
    examples: tuple[tuple[dict[str, Any], str, str], ...] = ()


class _LogExample(Struct):
    """A worked example of a log. It is answered with the first of its `responses` that the game offers."""

    host: dict[str, Any]
    reading: str
    inside: bool
    responses: tuple[str, ...]
    urgency: str


class _LogSettings(Struct):
    """The further variables of a template that asks about one host's log.

    If there are `cases`, the model names one before it names the action. No code makes use of that word.
    """

    urgencies: Words
    cases: tuple[Word, ...] = ()
    examples: tuple[_LogExample, ...] = ()


class AdvicePrompt:
    """What all kinds of advice prompt share: the template, the actions on offer and the opening turns."""

    blanks: tuple[Blank, ...]
    preamble = ""
    reading_ends = "\n"

    def __init__(self, template: Template, kinds: Collection[str]) -> None:
        """`kinds` are the game's kinds of action. The model is offered those for which the template has a word."""
        self.template = template
        self._settings = template.settings(_Settings)
        self.scope = self._settings.scope
        self.aliases = self._settings.aliases
        self.reading_tokens = self._settings.reading_tokens
        self._require(set(self._settings.responses) <= set(KINDS), f"responses: the actions are {', '.join(KINDS)}")
        self.kinds = tuple(kind for kind in self._settings.responses if kind in (WAIT, *kinds))
        self._require(bool(set(self.kinds) - {WAIT}), "responses: none of these actions is in this game")
        self.turns: Turns = (("system", template.call("system", self.kinds)),) if template.has("system") else ()

    @property
    def has_examples(self) -> bool:
        return any(role == "assistant" for role, _ in self.turns)

    def _require(self, holds: bool, problem: str) -> None:
        if not holds:
            raise PromptError(f"{self.template.origin}: {problem}.")

    def _blank(self, name: str, lead: str, gap: str, words: Sequence[str], meanings: Sequence[str]) -> Blank:
        self._require(len({word.casefold() for word in words}) == len(words), f"two words for the {name} are the same")
        return Blank(name, lead, tuple(gap + word for word in words), tuple(meanings))

    def _response(self, lead: str, gap: str) -> Blank:
        """Return the blank in which the model names an action. `gap` goes between the lead and each word."""
        words, meanings = [], []
        for kind in self.kinds:
            word, meaning = self._settings.responses[kind]
            words.append(word)
            meanings.append(f"{kind}: {meaning}")
        return self._blank("response", lead, gap, words, meanings)

    def question(self, report: HostLog | HostReport | NetworkReport) -> str:
        return self.template.call("question", report)

    def answer(self, reading: str, words: Sequence[str]) -> str:
        """Return an answer in the form that the model is asked for, given its reading and a word for each blank."""
        choice = "".join(f"{blank.lead} {word}" for blank, word in zip(self.blanks, words, strict=True))
        return f"{READING_LEAD} {reading}{choice}" if self.reading_tokens else choice

    def word_for(self, kind: str) -> str:
        return self._settings.responses[kind][0]


class LogPrompt(AdvicePrompt):
    """Gives the model one host's role and log. It writes its reading, and then a verdict, an action and an urgency."""

    def __init__(self, template: Template, kinds: Collection[str]) -> None:
        super().__init__(template, kinds)
        given = template.settings(_LogSettings)
        self.urgencies, self._names_case = given.urgencies, bool(given.cases)
        self._require(WAIT in self.kinds, f"responses: a prompt about a log must offer {WAIT}")
        self._require(self.reading_tokens > 0, "a prompt about a log must set reading_tokens")
        self.blanks = (
            self._blank("inside", "\nIntruder inside:", " ", ("yes", "no"), ("an intruder is inside", "it is clean")),
            *([self._blank("case", "\nCase:", " ", given.cases, given.cases)] if given.cases else []),
            self._response("\nAction:", " "),
            self._blank("urgency", "\nUrgency:", " ", given.urgencies, [f"{each} urgency" for each in given.urgencies]),
        )
        for example in given.examples:
            self._add(example)

    def _add(self, example: _LogExample) -> None:
        self._require(set(example.host) <= set(HostLog._fields), f"examples: a host has {', '.join(HostLog._fields)}")
        for kind in example.responses:
            self._require(kind in self._settings.responses, f"examples: '{kind}' is not among the responses")
        if offered := [kind for kind in example.responses if kind in self.kinds]:
            host = HostLog(**example.host)
            answer = self.worked_answer(host, example.reading, example.inside, offered[0], example.urgency)
            self.turns += ("user", self.question(host)), ("assistant", answer)

    def worked_answer(self, host: HostLog, reading: str, inside: bool, kind: str, urgency: str) -> str:
        """Return a whole answer about a host. Its case is the one that the template's macro `case` gives."""
        case = [self.template.call("case", host, inside)] if self._names_case else []
        words = "yes" if inside else "no", *case, self.word_for(kind), urgency
        for blank, word in zip(self.blanks, words, strict=True):
            allowed = ",".join(blank.words)
            self._require(
                f" {word}" in blank.words, f"'{word}' is not a word for the {blank.name}. Use one of{allowed}"
            )
        return self.answer(reading, words)

    def odds(self, filled: Filled, possible: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Return the log-odds of each response on one host, where doing nothing has 0. Not all are `possible` there.

        If the model chose an action that can be played, that has log-odds above 0, which grow with its urgency.
        Otherwise every action on this host is less likely than doing nothing.
        """
        responses = np.maximum(filled["response"], 1e-30)
        choice = int(responses.argmax())
        odds = np.where(possible, np.log(responses / responses[choice]), -np.inf)
        if possible[choice] and self.kinds[choice] != WAIT:
            odds += URGENCY * (1 + expected_level(filled["urgency"]))
        else:
            odds -= URGENCY
        odds[self.kinds.index(WAIT)] = 0
        return odds


class HostPrompt(AdvicePrompt):
    """Gives the model the summary of one host, and asks for a response and a threat level."""

    def __init__(self, template: Template, kinds: Collection[str]) -> None:
        super().__init__(template, kinds)
        given = template.settings(_HostSettings)
        self._require(not self.reading_tokens, 'a reading needs the scope "log" or "network"')
        meanings = [f"{level} threat" for level in given.threats]
        threat = self._blank("threat", given.threat_lead, " ", given.threats, meanings)
        self.blanks = self._response(given.response_lead, " "), threat
        for host, kind, level in given.examples:
            self._require(set(host) <= set(HostReport._fields), f"examples: a host has {', '.join(HostReport._fields)}")
            self._require(kind in self._settings.responses, f"examples: '{kind}' is not among the responses")
            self._require(level in given.threats, f"examples: '{level}' is not among the threats")
            if kind in self.kinds:
                answer = self.answer("", (self.word_for(kind), level))
                self.turns += ("user", self.question(HostReport(**host))), ("assistant", answer)

    def odds(self, filled: Filled, possible: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Return the log-odds of each response on one host. A softmax over all hosts and responses gives the advice."""
        odds = np.log(np.maximum(filled["response"], 1e-30)) + URGENCY * expected_level(filled["threat"])
        return np.where(possible, odds, -np.inf)


class NetworkPrompt(AdvicePrompt):
    """Asks about the whole network at once, for a response and the host to apply it to."""

    reading_ends = "\nAction:"

    def __init__(self, template: Template, kinds: Collection[str], quiet: NetworkReport) -> None:
        """`quiet` is a report on the network with no alerts, from which the preamble is written once."""
        super().__init__(template, kinds)
        self.preamble = template.call("preamble", quiet) if template.has("preamble") else ""
        labels = [host.label for host in quiet.hosts]
        if self.reading_tokens:
            self.blanks = self._response(self.reading_ends, " "), self._blank("host", "\nHost:", " ", labels, labels)
        else:
            self.blanks = self._response("", ""), self._blank("host", "", " ", labels, labels)

    def odds(self, filled: Filled) -> NDArray[np.float64]:
        """Return the log of P(host) times P(response), as `[hosts, responses]`. See the thesis's Appendix E."""
        odds: NDArray[np.float64] = np.log(np.maximum(np.outer(filled["host"], filled["response"]), 1e-300))
        return odds


def expected_level(probabilities: Sequence[float]) -> float:
    """Return the mean of some levels that count from 0, given the probability of each."""
    return float(np.dot(probabilities, np.arange(len(probabilities))))
