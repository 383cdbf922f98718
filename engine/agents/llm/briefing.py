"""Turns blue's view into the reports that prompts are written from, and a prompt's answers back into actions."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ....models.settings import LLMSettings
from ....prompts.advice import DRONE_KINDS, WAIT, AdvicePrompt, HostPrompt, LogPrompt, NetworkPrompt
from ....prompts.rationale import RationalePrompt
from ....prompts.reports import HostLog, HostReport
from ....prompts.template import BUILT_IN, PARTS, PromptError, Template
from ... import documents
from ...errors import InputError
from ...games.cage2 import Cage2, as_cage2
from ...protocols import NOTHING, Array, Game, View
from ...store.records import NO_ATTACHMENTS, Attachments
from . import host_logs_of
from .networks import Networks
from .situations import Logs, Summaries


@contextmanager
def blaming_the_file() -> Iterator[None]:
    """Report a template's failure as an `InputError`, since it is a mistake in the user's file."""
    try:
        yield
    except PromptError as error:
        raise InputError(str(error)) from None


def prompt_text(name: str, attachments: Attachments = NO_ATTACHMENTS, game: Game | None = None) -> str:
    """Return the text of a built-in prompt by name, or of a file by path.

    A built-in prompt is the `game`'s own, or else its list of actions is given the game's descriptions. A file is
    taken word for word.
    """
    folder = PARTS if name == "rationale" else BUILT_IN
    if game and game.own_prompts and name in prompts_for(game):
        folder = BUILT_IN / game.own_prompts
    text = documents.read_named(name, folder, ".jinja", "prompt", attachments)
    if game and name in prompts_for(None):
        for kind, description in game.action_descriptions.items():
            if listed := re.search(rf'"{kind}": \("\w+", ("[^"]*")\)', text):
                text = text[: listed.start(1)] + json.dumps(description) + text[listed.end(1) :]
    return text


def prompts_for(game: Game | None) -> list[str]:
    """Return the names of the built-in prompts that a game can use. CAGE 2 can use them all."""
    if game is None or isinstance(game, Cage2):
        return [*sorted(file.stem for file in BUILT_IN.glob("*.jinja")), "rationale"]
    host_logs_of(game)
    return ["analyst"]


def load_template(name: str, attachments: Attachments = NO_ATTACHMENTS, game: Game | None = None) -> Template:
    with blaming_the_file():
        return Template(prompt_text(name, attachments, game), name)


class Briefing:
    """Translates between a game and its prompts: from blue's view to reports, and from answers to advice.

    Making one tries out the advice prompt and the rationale prompt, so a broken file is refused before a model loads.
    """

    def __init__(self, game: Game, settings: LLMSettings, attachments: Attachments = NO_ATTACHMENTS) -> None:
        self.game = game
        self.logs = host_logs_of(game)
        self._state = settings.state
        kinds = {action.family for action in game.actions}
        if not game.own_prompts:  # Its own Block names more than one host, so no answer about a host stands for it.
            kinds -= set(DRONE_KINDS)
        self._template = template = load_template(settings.prompt, attachments, game)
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
                self.prompt = NetworkPrompt(template, kinds, self.networks.quiet)
                question = self.prompt.question(self.networks.quiet)
            self.sample = self.prompt.preamble + question  # the prompt about a quiet host or network
            # A prompt that asks for a reading has its rationale in that.
            self.rationale = None
            if not outline.reading_tokens:
                self.rationale = RationalePrompt(load_template(settings.rationale, attachments))
        self.situations = Logs(self.logs) if outline.scope == "log" else self.summaries

    @property
    def _cage2(self) -> Cage2:
        """The game, for a prompt about a host's summary or the whole network. Those are written in CAGE 2's terms."""
        cure = 'Use analyst, or a prompt of your own whose scope is "log".'
        return as_cage2(self.game, f"The prompt {self._template.origin}", cure)

    @cached_property
    def summaries(self) -> Summaries:
        return Summaries(self._cage2, "Decoy" in self.kinds)

    @cached_property
    def networks(self) -> Networks:
        return Networks(self._cage2, self.labels, self.kinds, self._state)

    def require_examples(self) -> None:
        if not self.prompt.has_examples:
            raise InputError(f"lookup needs worked examples, and the prompt {self.prompt.template.origin} has none.")

    def actions(self, view: View) -> NDArray[np.int64]:
        """Return the action that each response stands for, as `[rows, places, kinds]`. That of Wait is NOTHING."""
        actions = np.full((*self.logs.hosts(view).shape, len(self.kinds)), NOTHING)
        for column, kind in enumerate(self.kinds):
            if kind != WAIT:
                actions[..., column] = self.logs.actions(view, kind)
        return actions

    def targets(self, view: View, actions: Array) -> Array:
        """Return the host on which each row's action falls, or NOTHING."""
        return self.game.targets(actions, view.agents) if self.game.loses_agents else self.game.action_hosts[actions]

    def advice(self, view: View, odds: NDArray[np.float64]) -> NDArray[np.float32]:
        """Turn log-odds, given as `[rows, places, kinds]`, into a distribution over the actions for each row.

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
