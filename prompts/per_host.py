"""Asking about one host at a time, and combining the answers into advice for the whole network."""

import hashlib
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import FileSystemLoader
from jinja2.sandbox import ImmutableSandboxedEnvironment
from numpy.typing import NDArray

# A host's weight is exp(URGENCY * its expected threat level).
URGENCY = 2.0

Turns = tuple[tuple[str, str], ...]

_FOLDER = Path(__file__).parent / "templates"
_TEMPLATES = ImmutableSandboxedEnvironment(loader=FileSystemLoader(_FOLDER))


class HostReport(NamedTuple):
    """All that a prompt may say of a host."""

    tier: str
    activity: str
    belief: str
    isolated: bool


def templates_sha256() -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(_FOLDER.glob("*.jinja")))).hexdigest()


def _load(name: str) -> Any:
    return _TEMPLATES.get_template(f"{name}.jinja").module


def _role(report: HostReport) -> str:
    return str(_load("evidence").roles[report.tier])


class AdvicePrompt:
    def __init__(self, kinds: Collection[str]) -> None:
        """`kinds` are the game's actions; the model is offered those that the template has a word for."""
        self._template = template = _load("per_host")
        self.kinds = tuple(kind for kind in template.responses if kind in kinds)
        # What is written for the model, and the words that it may go on with.
        self.fields = (
            (template.response_lead, tuple(f" {template.responses[kind][0]}" for kind in self.kinds)),
            (template.threat_lead, tuple(f" {level}" for level in template.threats)),
        )
        turns = [("system", str(template.system(self.kinds)))]
        for role, host, kind, threat in template.examples:
            if kind in self.kinds:
                answer = f"{template.response_lead} {template.responses[kind][0]}{template.threat_lead} {threat}"
                turns += [("user", str(template.question(role, host))), ("assistant", answer)]
        self.turns: Turns = tuple(turns)

    def question(self, report: HostReport) -> str:
        return str(self._template.question(_role(report), report))


class RationalePrompt:
    def __init__(self) -> None:
        self._template = template = _load("rationale")
        turns = [("system", str(template.system))]
        for *case, answer in template.examples:
            turns += [("user", str(template.question(*case))), ("assistant", answer)]
        self.turns: Turns = tuple(turns)

    def question(self, name: str, report: HostReport, kind: str) -> str:
        return str(self._template.question(name, _role(report), report, kind))


def host_odds(responses: tuple[float, ...], threats: tuple[float, ...], temperature: float) -> NDArray[np.float64]:
    """The log-odds of each response on one host. A softmax over all hosts and responses then gives the advice."""
    expected_threat = np.dot(threats, np.arange(len(threats)))
    odds: NDArray[np.float64] = np.log(np.maximum(responses, 1e-30)) + URGENCY * expected_threat
    return odds / temperature
