"""Turns the dictionaries by agent that a user's program has, as PettingZoo and CybORG give them, into rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..games.cage4 import Cage4
from ..games.own_terms import action_counts
from ..protocols import Array, Game


def named_agents(game: Game, observations: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the agents that these observations are for, in the game's order."""
    if observations and set(observations) <= set(Cage4.agents) - set(game.agents):
        raise InputError(
            f"These observations are CAGE 4's, but this agent plays {game.describe()}. Load one for CAGE 4, as in "
            'load_agent("cage4-champion") or load_agent("rules", game="cage4").'
        )
    if not observations or (len(game.agents) == 1 and tuple(observations) != game.agents):
        raise InputError("The observation is an array of numbers. A raw dictionary goes second, as the evidence.")
    for name in observations:
        if name not in game.agents:
            raise InputError(f"observation: there is no agent {name!r}. Those here are {', '.join(game.agents)}.")
    return tuple(name for name in game.agents if name in observations)


def entries(keyword: str, given: Any, names: Sequence[str]) -> list[Any]:
    """Return the entry of each of these agents. Any other entries, such as red's, are never read."""
    if not isinstance(given, Mapping) or not all(name in given for name in names):
        raise InputError(f"{keyword}: give a dictionary with an entry for each of {', '.join(names)}.")
    return [given[name] for name in names]


def with_lost_agents(game: Game, observations: Mapping[str, Any], evidence: Any, masks: Any) -> tuple[Any, Any, Any]:
    """Return these dictionaries with an entry for every agent. One that has no observation is shown nothing."""
    names = list(observations)

    def filled(keyword: str, given: Any, blank: Array) -> dict[str, Any] | None:
        if given is None:
            return None
        return dict.fromkeys(game.agents, blank) | dict(zip(names, entries(keyword, given, names), strict=True))

    return (
        filled("observation", observations, np.zeros(game.observation_size, game.observation_type)),
        filled("evidence", evidence, np.zeros((game.hosts, len(game.evidence_fields)), np.uint8)),
        filled("action_mask", masks, np.ones(len(game.actions), np.bool_)),
    )


def padded_observations(game: Game, given: Any, names: Sequence[str]) -> Array:
    return _padded("observation", game, given, names, game.own_sizes or [game.observation_size] * len(game.agents))


def padded_masks(game: Game, given: Any, names: Sequence[str]) -> Array:
    sizes = [len(game.actions)] * len(game.agents) if game.own_actions is None else action_counts(game)
    return _padded("action_mask", game, given, names, sizes)


def _padded(keyword: str, game: Game, given: Any, names: Sequence[str], sizes: Sequence[int]) -> Array:
    """Return a row for each of these agents. Each entry has its agent's own size, or has been padded already."""
    rows, longest = np.zeros((len(names), max(sizes))), max(sizes)
    for row, name, entry in zip(rows, names, entries(keyword, given, names), strict=True):
        numbers, size = np.asarray(entry), sizes[game.agents.index(name)]
        if numbers.dtype.kind not in "biuf" or numbers.shape not in ((size,), (longest,)):
            wanted = f"{size} numbers" if size == longest else f"{size} numbers, or {longest} if it is padded"
            raise InputError(f"{keyword}: that of {name} is {wanted}, not {numbers.dtype} of shape {numbers.shape}.")
        row[: len(numbers)] = numbers
    return rows
