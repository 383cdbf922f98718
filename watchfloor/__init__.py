"""Watchfloor's public API. Importing it registers the Gymnasium ids; the rest loads on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .recording import export_tensorboard, record
from .registration import register

if TYPE_CHECKING:
    from collections.abc import Iterable

    from .engine.agents.agent import Agent

__all__ = ["export_tensorboard", "load_agent", "record"]

register()


def load_agent(
    agent: str, *, rules: str | None = None, scenario: str | None = None, trust: str | Iterable[str] = ()
) -> Agent:
    """Load a built-in agent such as `champion`, a run, an agent's or a tree's file, or `module:attribute`.

    A trained agent plays the game it was trained on; the others play the official game unless told otherwise.
    An agent's file never runs code or calls a server by itself. If the agent has your own network, or was trained to
    see the advice of your code or of a server, name each of those in `trust`.
    """
    from .engine.agents.loading import load_agent

    return load_agent(agent, rules, scenario, [trust] if isinstance(trust, str) else list(trust or ()))
