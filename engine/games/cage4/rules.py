"""The `rules` teacher. Each agent follows the first of a few fixed rules that fits one of its hosts."""

from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ...protocols import View
from ..given_evidence import require_evidence
from .memory import FIRST_HOST, FIRST_LINK, Flag
from .terms import HOST_VERBS, MAX_STEPS, Verb
from .view import TeamView

if TYPE_CHECKING:
    from .game import Cage4


class Rule(NamedTuple):
    """Play this verb on a host that has this flag."""

    flag: Flag
    verb: Verb
    reason: str


RULES = (
    Rule(Flag.ROOT, Verb.RESTORE, "Analyse found escalate.sh on {host}, and only Restore evicts a root session."),
    Rule(Flag.SHELL, Verb.REMOVE, "An exploit has opened a shell on {host}. Remove is free, if it comes before root."),
    Rule(Flag.SOURCE, Verb.RESTORE, "{host} has scanned or attacked, so it holds an implant that Remove would miss."),
    Rule(Flag.UNVERIFIED, Verb.ANALYSE, "Red may have gained root on {host} before the Remove, and Analyse will tell."),
    Rule(Flag.HOST, Verb.ANALYSE, "Nothing shows, so check {host}, which has gone longest unchecked."),
)


class RulesTeacher:
    """Among the hosts that fit the same rule, it takes the one that has gone longest unchecked."""

    remembers = True
    reads_evidence = True
    needs_past = False
    max_envs = 4096

    def __init__(self, game: "Cage4") -> None:
        self.game = game

    def _choose(self, view: TeamView) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        """Return each row's action, and the rule that gives it."""
        require_evidence(view, "The rules teacher")
        flags, rows = view.part_flags()[:, FIRST_HOST:FIRST_LINK], np.arange(len(view))
        rules = np.full(flags.shape, len(RULES), np.int16)
        for number, rule in reversed(list(enumerate(RULES))):
            rules[flags & 1 << rule.flag != 0] = number
        hosts = (rules * (MAX_STEPS + 1) + view.memory["hosts"]["last_checked"]).argmin(axis=1)
        chosen = rules[rows, hosts].clip(max=len(RULES) - 1)
        verbs = np.array([HOST_VERBS.index(rule.verb) for rule in RULES])[chosen]
        return self.game.parts.actions[view.agents, FIRST_HOST + hosts, verbs], chosen

    def advise(self, view: View) -> NDArray[np.float32]:
        return self.game.certain_of(self._choose(cast(TeamView, view))[0])

    def explain(self, action: int, view: View) -> str:
        [action], [rule] = self._choose(cast(TeamView, view))
        return RULES[rule].reason.format(host=self.game.host_names[self.game.actions[action].host])
