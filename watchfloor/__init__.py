"""Watchfloor's public API. Importing it registers the Gymnasium ids; the rest loads on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING

import gymnasium

if TYPE_CHECKING:
    from .engine.agents import Agent

__all__ = ["load_agent"]

for _id, _rules, _steps in (("Cage2-v0", "official", 100), ("Cage2Thesis-v0", "thesis", 32)):
    gymnasium.register(
        f"watchfloor/{_id}",
        entry_point="watchfloor.engine.sim.gym:CageEnv",
        vector_entry_point="watchfloor.engine.sim.gym:CageVectorEnv",
        kwargs={"rules": _rules, "max_steps": _steps},
    )


def load_agent(agent: str, *, rules: str | None = None, scenario: str | None = None) -> Agent:
    """Load `sleep`, `random`, `rules`, `llm`, or the agent of a run, by name or path.

    A run's agent plays the game it was trained on; the others play the official game unless told otherwise.
    """
    from .engine.agents import load_agent

    return load_agent(agent, rules, scenario)
