"""Makes the agent that a name stands for."""

from __future__ import annotations

import logging
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from ...models.llm.fetch import Progress
from ...models.settings import LLMSettings
from ..config.loading import change_spec
from ..config.players import NO_AGENT, base_of, kind_of
from ..config.spec import RunSpec
from ..config.trust import require_among_named, unnamed
from ..errors import InputError
from ..games import GameSettings, find_game, require_own_settings
from ..protocols import Game
from ..store.overrides import read_overrides
from ..store.records import NO_ATTACHMENTS, Attachments
from ..store.saved import Saved, find_saved
from .agent import Agent
from .attachments import attach
from .operator import OperatorAgent
from .planner import PlannerAgent, require_quick
from .scripted import BuiltInAgent, RandomAgent, SleepAgent
from .user_agent import import_agent

if TYPE_CHECKING:
    from .trained import TrainedAgent


def make_agent(
    name: str,
    game: Game,
    llm: LLMSettings,
    progress: Progress = lambda *_: None,
    attachments: Attachments = NO_ATTACHMENTS,
    trusted: Collection[str] = (),
    device: str = "cpu",
    with_values: bool = False,
) -> Agent:
    """Make an agent or a teacher, from its attached files where there are any.

    `progress` hears from one that keeps its caller waiting, and may raise to give up. The last three arguments are for
    a trained agent, as `load_trained` describes them.
    """
    agent: Agent
    # The LLM and trees import their own libraries, which takes up to seconds.
    match kind_of(name):
        case "sleep":
            agent = SleepAgent(game)
        case "random":
            agent = RandomAgent(game)
        case "rules":
            agent = BuiltInAgent(game, name)
        case "planner" if base_of(name) in ("planner", "rules"):
            agent = BuiltInAgent(game, "planner")
        case "planner":
            base = make_agent(base_of(name), game, llm, progress, attachments, trusted, device)
            require_quick(base, base_of(name))
            agent = PlannerAgent(game, base)
        case "code":
            agent = import_agent(name, game)
        case "llm":
            from .llm.agent import LLMAgent, LookupAgent

            kind = LookupAgent if name == "lookup" else LLMAgent
            agent = kind(game, llm, progress, attachments)
        case "tree":
            from .trees.agent import load_tree

            agent = load_tree(name, game, attachments, partial(load_trained, trusted=trusted))
        case "operator":
            overrides = read_overrides(name, game, attachments)
            otherwise = make_agent(overrides.otherwise, game, llm, progress, overrides.attachments, trusted)
            agent = OperatorAgent(game, overrides, otherwise)
        case "trained":
            agent = load_trained(find_saved(name, game, attachments), trusted, device, with_values)
            agent.game = game  # The one that it was trained on plays like this, but may differ in green or its network.
        case "external":
            raise InputError(NO_AGENT)
        case _:
            raise InputError(f"{name} is not an agent that can play. To learn with it, train, and then name the run.")
    agent.remake = partial(make_agent, name, game, llm, attachments=attachments, trusted=trusted, device=device)
    return agent


def load_trained(
    saved: Saved, trusted: Collection[str] = (), device: str = "cpu", with_values: bool = False
) -> TrainedAgent:
    """Load a saved agent. Its network or its teacher, if that is code or a server, must be among the `trusted`."""
    spec = saved.header.spec
    if kind_of(spec.policy.network) == "code":
        require_among_named([spec.policy.network], trusted, f"The agent {saved.name}")
        _tell_of_change(spec.policy.network, saved, "was trained")
    from .trained import TrainedAgent  # torch takes seconds, and a bad file has been refused by now

    def make_teacher() -> Agent:
        if needed := unnamed(spec.teacher, spec, trusted):
            raise InputError(
                f"{saved.name}: this agent is shown the advice of {needed}. A file never runs code or calls a "
                f"server by itself, so name it again: --trust {needed}, or --teacher where a command has no --trust."
            )
        if kind_of(base_of(spec.teacher)) == "code":
            _tell_of_change(spec.teacher, saved, "was trained on its advice")
        return make_agent(spec.teacher, saved.header.game, spec.llm, attachments=saved.attachments, trusted=trusted)

    return TrainedAgent(saved, make_teacher, device, with_values)


def _tell_of_change(code: str, saved: Saved, since: str) -> None:
    """Say so if code that an agent depends on has been edited. To refuse would lock the agent away."""
    from .fingerprints import edited_since

    for name in edited_since(saved.header, code, saved.attachments):
        logging.getLogger(__name__).warning(
            "%s has changed since this agent %s, so the agent may play differently.", name, since
        )


def load_agent(
    name: str, rules: str | None, scenario: str | None, trusted: Collection[str] = (), option: str | None = None
) -> Agent:
    """Load an agent for a user's own program, in the game that `option` names.

    Without one, a trained agent plays its own game, and any other the official CAGE 2.
    """
    spec = change_spec(RunSpec(), {"agent": str(name)}, "load_agent", Path.cwd())
    settings, network, header = GameSettings(rules="official"), None, None
    if kind_of(base := base_of(spec.agent)) == "trained":
        header = find_saved(base).usual_header
        settings, network = header.spec.game, header.scenario
    if option is not None and option != settings.option:
        settings, network = GameSettings(**find_game(option).settings), None
    require_own_settings(settings.option, {"rules": rules, "scenario": scenario})
    if option is not None and rules not in (None, settings.rules):
        raise InputError(f"rules: the game '{option}' has the {settings.rules} rules. Give only one of the two.")
    if rules:
        settings = structs.replace(settings, rules=rules)
    if scenario:
        settings, network = structs.replace(settings, scenario=str(scenario)), None
    game = settings.on(network or settings.load_scenario())
    if header and option is not None and header.game.id != game.id:
        raise InputError(
            f"The agent {name} was trained for {header.game.describe()}, {header.game.contrast(game)}. "
            f"Leave out game={option!r}, or load an agent for that game."
        )
    spec, attachments = attach(spec, game)
    return make_agent(spec.agent, game, spec.llm, attachments=attachments, trusted=trusted)
