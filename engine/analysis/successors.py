"""Finds the agent that plays on in a what-if's futures. That is the run's own, unless the operator names another."""

import sys
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from ...models.llm.protocol import ModelError
from ..agents.agent import Agent
from ..agents.attachments import attach
from ..agents.loading import load_trained, make_agent
from ..agents.planner import require_quick
from ..config.loading import change_spec
from ..config.players import kind_of, plays_as_teacher
from ..config.spec import RunSpec
from ..config.trust import unnamed
from ..errors import InputError
from ..games.cage2.planner.belief import Filter
from ..games.cage2.planner.lookahead import Lookahead
from ..store.reader import RunReader
from ..store.saved import Saved
from .messages import PlaysOn, Successor

# So many agents stay loaded.
KEPT = 4


class _Loaded(NamedTuple):
    lookahead: Lookahead
    agent: Agent | None  # the compiled rules need none


class Successors:
    """Loads the agents that play on in one run's futures, and keeps the latest few."""

    def __init__(self, run: RunReader, beliefs: Filter) -> None:
        self._run = run
        self._beliefs = beliefs
        self._loaded = OrderedDict[PlaysOn, _Loaded]()
        # Why each agent cannot play on, given what was trusted. Finding that out can take loading a model.
        self._refused: dict[tuple[PlaysOn, tuple[str, ...]], str] = {}

    def find(self, wanted: Successor, episode: int) -> tuple[Lookahead, PlaysOn]:
        """Return what prices the actions of an episode, and who plays on in it.

        An agent that the operator named is refused if it cannot play on. The run's own has a stand-in, with the reason.
        """
        if wanted.agent is not None:
            return self._load(PlaysOn(wanted.agent), wanted.trusted)
        try:
            return self._own(episode, wanted.trusted)
        except InputError as error:
            why_not = str(error)
        lookahead, stand_in = self._stand_in(wanted.trusted)
        return lookahead, structs.replace(stand_in, why_not=why_not)

    def _own(self, episode: int, trusted: tuple[str, ...]) -> tuple[Lookahead, PlaysOn]:
        """Load the run's own agent. A learner is its checkpoint nearest the episode, as it is for a branch."""
        spec = self._run.header.spec
        if not spec.learns:
            return self._load(PlaysOn(spec.agent), trusted)
        if not (kept := self._run.checkpoints()):
            raise InputError("The agent has no checkpoint yet.")
        return self._load(PlaysOn(spec.agent, min(kept, key=lambda episodes: abs(episodes - episode))), trusted)

    def _stand_in(self, trusted: tuple[str, ...]) -> tuple[Lookahead, PlaysOn]:
        """Load the agent under the run's planner, or a learner's teacher if that needs no model, or else the rules."""
        spec = self._run.header.spec
        agent, teacher = spec.bases
        with suppress(InputError):
            if agent != spec.agent:
                return self._load(PlaysOn(agent), trusted)
            if spec.techniques and teacher != "llm":
                return self._load(PlaysOn(teacher), trusted)
        return self._load(PlaysOn("rules"), trusted)

    def _load(self, who: PlaysOn, trusted: tuple[str, ...]) -> tuple[Lookahead, PlaysOn]:
        if reason := self._refused.get((who, trusted)):
            raise InputError(reason)
        if who not in self._loaded:
            try:
                agent = None if who.agent == "rules" else self._make(who, trusted)
            except (InputError, ModelError) as error:
                self._refused[who, trusted] = str(error)
                raise InputError(str(error)) from error
            self._loaded[who] = _Loaded(Lookahead(self._beliefs, agent), agent)
            if len(self._loaded) > KEPT and (oldest := self._loaded.popitem(last=False)[1].agent):
                oldest.close()
        self._loaded.move_to_end(who)
        return self._loaded[who].lookahead, who

    def _make(self, who: PlaysOn, trusted: tuple[str, ...]) -> Agent:
        spec = self._run.header.spec
        if kind_of(who.agent) == "planner":
            raise InputError("The planner is too slow to play on in its own futures.")
        agent: Agent
        if who.checkpoint is None:
            agent = self._make_named(who.agent, trusted)
        else:
            agent = load_trained(Saved.in_run(self._run, who.checkpoint), trusted)
        require_quick(agent, "The agent" if who.agent == spec.agent else who.agent)
        if spec.advice == "sampled" and who.agent == spec.agent:  # it draws from its advice, as it does in the loop
            agent.explores |= plays_as_teacher(spec.agent) or spec.agent == spec.teacher
        if "torch" in sys.modules:
            from ...models.networks import prepare_torch

            prepare_torch(threads=1)
        return agent

    def _make_named(self, name: str, trusted: tuple[str, ...]) -> Agent:
        """Make one of the run's own players from the run's copies, and any other as the command line would."""
        spec, game = self._run.header.spec, self._run.header.game
        attachments = self._run.attachments()
        if name not in spec.bases:
            named = change_spec(RunSpec(llm=spec.llm), {"agent": name}, "Who plays on", Path.cwd())
            named, attachments = attach(named, game, attachments)
            name = named.agent
        if needed := unnamed(name, spec, trusted):
            raise InputError(f"A file never starts {needed} by itself. Name it again, here or with --trust.")
        return make_agent(name, game, spec.llm, attachments=attachments, trusted=trusted)
