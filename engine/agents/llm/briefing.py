"""Turns blue's view into the reports that prompts are written from, and a prompt's answers back into actions."""

from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv4Address

import numpy as np
from numpy.typing import NDArray

from ....models.settings import LLMSettings
from ....prompts.advice import WAIT, AdvicePrompt, HostPrompt, LogPrompt, NetworkPrompt
from ....prompts.rationale import RationalePrompt
from ....prompts.reports import HostLog, HostReport, NamedHost, NetworkReport
from ....prompts.template import BUILT_IN, PARTS, PromptError, Template
from ... import documents
from ...errors import InputError
from ...games.cage2 import EXPLOITS, BlueView, Cage2
from ...games.status import PATCH_UNIT, Activity, Belief
from ...protocols import NOTHING
from ...store.records import NO_ATTACHMENTS, Attachments
from .situations import Logs, Summaries, next_decoys, tiers_of

# A whole-network prompt is told this many of the latest steps.
HISTORY_STEPS = 12


@contextmanager
def blaming_the_file() -> Iterator[None]:
    """Report a template's failure as an `InputError`, since it is a mistake in the user's file."""
    try:
        yield
    except PromptError as error:
        raise InputError(str(error)) from None


def prompt_text(name: str, attachments: Attachments = NO_ATTACHMENTS) -> str:
    """Return the text of a built-in prompt by name, or of a file by path."""
    return documents.read_named(name, PARTS if name == "rationale" else BUILT_IN, ".jinja", "prompt", attachments)


def load_template(name: str, attachments: Attachments = NO_ATTACHMENTS) -> Template:
    with blaming_the_file():
        return Template(prompt_text(name, attachments), name)


class Briefing:
    """Translates between a game and its prompts: from blue's view to reports, and from answers to advice.

    Making one tries out the advice prompt and the rationale prompt, so a broken file is refused before a model loads.
    """

    def __init__(self, game: Cage2, settings: LLMSettings, attachments: Attachments = NO_ATTACHMENTS) -> None:
        self.game = game
        self._state = settings.state
        self._tiers = tiers_of(game)
        kinds = {action.family for action in game.actions}
        template = load_template(settings.prompt, attachments)
        quiet = BlueView.at_start(game)
        self.prompt: LogPrompt | HostPrompt | NetworkPrompt
        with blaming_the_file():
            outline = AdvicePrompt(template, kinds)
            self.kinds = outline.kinds
            names = game.host_names
            self.labels = [f"host{number}" if outline.aliases else name for number, name in enumerate(names, 1)]
            if outline.scope == "log":
                self.prompt = LogPrompt(template, kinds)
                question = self.prompt.question(HostLog())
            elif outline.scope == "host":
                self.prompt = HostPrompt(template, kinds)
                question = self.prompt.question(HostReport())
            else:
                self.prompt = NetworkPrompt(template, kinds, self.network(quiet, 0))
                question = self.prompt.question(self.network(quiet, 0))
            self.sample = self.prompt.preamble + question  # the prompt about a quiet host or network
            # A prompt that asks for a reading has its rationale in that.
            self.rationale = None
            if not outline.reading_tokens:
                self.rationale = RationalePrompt(load_template(settings.rationale, attachments))
        self.summaries = Summaries(game, "Decoy" in self.kinds)
        self.situations = Logs(game) if outline.scope == "log" else self.summaries
        first_actions = np.array([game.first_actions.get(kind, NOTHING) for kind in self.kinds])
        self._actions = np.where(first_actions == NOTHING, NOTHING, np.add.outer(np.arange(game.hosts), first_actions))

    def require_examples(self) -> None:
        if not self.prompt.has_examples:
            raise InputError(f"lookup needs worked examples, and the prompt {self.prompt.template.origin} has none.")

    def actions(self, view: BlueView) -> NDArray[np.int64]:
        """Return the action that each response stands for on each host, as `[rows, hosts, kinds]`.

        Decoy stands for the decoy on the host's free port that red would try first. It is NOTHING if there is no such
        port, and so is Wait.
        """
        actions = np.broadcast_to(self._actions, (len(view), *self._actions.shape))
        if "Decoy" in self.kinds:
            actions = actions.copy()
            actions[..., self.kinds.index("Decoy")] = next_decoys(view)
        return actions

    def network(self, view: BlueView, row: int) -> NetworkReport:
        """Return the report on the whole network in one row of a view."""
        scenario = self.game.scenario
        addresses = {
            name: str(IPv4Address("10.0.0.10") + (number << 16) + place)
            for number, subnet in enumerate(scenario.subnets.values())
            for place, name in enumerate(subnet.hosts)
        }
        logs = view.log_lines(row, HISTORY_STEPS)
        hosts = []
        for number, (name, host) in enumerate(scenario.hosts.items()):
            known = view.memory[row, number]
            named_host = NamedHost(
                label=self.labels[number],
                address=addresses[name],
                hops=scenario.hops.get(name),
                os=host.os,
                tier=self._tiers[number],
                activity=Activity(view.activity[row, number]).name.lower(),
                belief=Belief(view.belief[row, number]).name.lower(),
                isolated=bool(view.isolated[row, number]),
                patch=int(view.patch[row, number]) / PATCH_UNIT,
                ports=tuple(dict.fromkeys(service.port for service in host.services)),
                decoys=tuple(exploit.port for rank, exploit in enumerate(EXPLOITS) if known["decoys"] >> rank & 1),
                last_analysed=int(known["last_analysed"]),
                value=host.value,
                log=tuple(logs.get(name, ())),
            )
            hosts.append(named_host)
        source = addresses[scenario.foothold]
        return NetworkReport(view.step + 1, tuple(hosts), source, self.kinds, self._state, self._moves(view, row))

    def _moves(self, view: BlueView, row: int) -> tuple[tuple[int, str, str], ...]:
        """Return the step, the kind and the host's label of each of blue's latest moves that was aimed at a host."""
        recent = view.past.moves[-HISTORY_STEPS:]
        actions = enumerate((self.game.actions[moves[row]] for moves in recent), view.step - len(recent) + 1)
        return tuple((step, move.family, self.labels[move.host]) for step, move in actions if move.host != NOTHING)

    def advice(self, view: BlueView, odds: NDArray[np.float64]) -> NDArray[np.float32]:
        """Turn log-odds, given as `[rows, hosts, kinds]`, into a distribution over the actions for each row.

        Doing nothing has the best odds that any host gives to Wait. It is also the advice if no answer could be read.
        """
        actions = self.actions(view)
        waiting = odds[..., self.kinds.index(WAIT)].max(axis=1) if WAIT in self.kinds else np.full(len(odds), -np.inf)
        odds = np.where(actions == NOTHING, -np.inf, odds)
        best = np.maximum(odds.max(axis=(1, 2)), waiting)
        unread = np.isinf(best)
        best[unread] = waiting[unread] = 0
        weights, idle_weights = np.exp(odds - best[:, None, None]), np.exp(waiting - best)
        totals = weights.sum(axis=(1, 2)) + idle_weights
        # The extra last column takes the actions that are NOTHING, which is -1, and is dropped at the end.
        advice = np.zeros((len(odds), len(self.game.actions) + 1), np.float32)
        advice[np.arange(len(odds))[:, None, None], actions] = weights / totals[:, None, None]
        advice[:, self.game.idle_action] += idle_weights / totals
        return advice[:, :-1]
