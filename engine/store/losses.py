"""Charges each of an episode's costs to the step that started it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..protocols import NOTHING, Game
from .records import Firewall
from .review import Episode
from .swarm_losses import swarm_charges

# These costs go on for as long as an isolation or a block of a host stands.
STANDING = ("isolation", "block")
# This one comes of a block between two subnets, and may fall on a user at either end.
CUT_OFF = "access"

# Costs by subnet and by column.
Totals = dict[tuple[str | None, str], float]


class Loss(NamedTuple):
    """A step that started a cost: red broke into the host in it, or else blue's own move was what cost.

    For a block between subnets, `host` is the subnet that blocked the other.
    """

    step: int
    host: str
    breach: bool
    cost: float


def losses(game: Game, episode: Episode) -> list[Loss]:
    """Return the steps that started a cost, with the costliest first."""
    charges = swarm_charges(game, episode) if game.is_swarm else _charges(game, episode)
    found = (Loss(step, host, breach, round(cost, 1)) for (step, host, breach), cost in sorted(charges.items()))
    return sorted(found, key=lambda loss: -loss.cost)


def _charges(game: Game, episode: Episode) -> dict[tuple[int, str, bool], float]:
    """Add up an episode's costs by the step that started them, its host, and whether that was a breach.

    A breach is charged with all of red's damage to the host until the next breach, and with the Restore that ends it.
    Blue acts first in a step, so the breach's own step holds the last decision before it. An isolation or a block is
    charged to the step that began it, and any other move of blue's to itself. No decision loses the foothold, or a
    host that nobody defends. On the emulator a Restore can cause an outage, which is charged as that Restore is.
    """
    names, preventable = game.host_names, game.hosts_of() & (np.arange(game.hosts) != game.topology.foothold)
    charges = defaultdict[tuple[int, str, bool], float](float)
    breached_at: dict[str, int] = {}
    latest_restore: dict[str, tuple[int, str, bool]] = {}  # by host, what its latest Restore was charged to
    standing_since: dict[tuple[str, str], int] = {}
    blocked_since: dict[tuple[str, str], int] = {}
    held = np.zeros(game.hosts, bool)
    ordered, restored = _restores(game, episode)
    for step, (access, costs) in enumerate(zip(episode.access, episode.step_costs, strict=True), 1):
        for number in ordered[step]:
            breach_step = breached_at.get(names[number]) if held[number] else None
            latest_restore[names[number]] = breach_step or step, names[number], breach_step is not None
        if restored[step]:
            held[restored[step]] = False  # red may be back within the same step
        for number in ((access > 0) & ~held & preventable).nonzero()[0]:
            breached_at[names[number]] = step
        held = access > 0
        standing_since = {
            (host, cause): standing_since.get((host, cause), step) for host in costs for cause in costs[host]
        }
        if (firewall := episode.firewalls[step - 1]) != blocked_since.keys():
            blocked_since = {block: blocked_since.get(block, step) for block in firewall}
        for (host, cause), since in standing_since.items():
            cost = costs[host][cause]
            if host in latest_restore and (
                cause == "restore" or (cause == "outage" and not held[game.host_numbers[host]])
            ):
                charges[latest_restore[host]] += cost
            elif cause in game.damage:
                if host in breached_at:
                    charges[breached_at[host], host, True] += cost
            elif cause == CUT_OFF and (blocks := list(_cutting(game, host, episode.phases[step - 1], firewall))):
                for block in blocks:  # The log does not say which of them stopped the user, so they share the cost.
                    charges[blocked_since[block], block[0], False] += cost / len(blocks)
            else:
                charges[since if cause in STANDING else step, host, False] += cost
    return charges


def _restores(game: Game, episode: Episode) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
    """Return, by step, the hosts whose Restore is ordered and paid for, and those whose Restore takes effect."""
    ordered, restored = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
    for outcome in chain.from_iterable(episode.outcomes):
        if outcome.acting and (action := game.actions[outcome.action]).kind == "Restore":
            ordered[outcome.step].append(action.host)
            restored[outcome.step + action.duration - 1].append(action.host)
    return ordered, restored


def _cutting(game: Game, host: str, phase: int, firewall: Firewall) -> Iterator[tuple[str, str]]:
    """Yield the blocks that stand between a user's host and the subnets that it works with in this phase."""
    if game.mission and (own := game.subnet_of.get(host)):
        subnets = list(game.topology.subnets)
        for other, is_used in zip(subnets, game.mission.traffic[phase, subnets.index(own)].tolist(), strict=True):
            if is_used:
                yield from firewall & {(own, other), (other, own)}


def block_behind(game: Game, episode: Episode, loss: Loss) -> int | None:
    """Return the action that began a loss, if that was a block between subnets."""
    if loss.host not in game.topology.subnets or (defender := game.defender_of(loss.host)) == NOTHING:
        return None
    return next((move.action for move in episode.outcomes[defender] if move.step == loss.step), None)


def is_beyond_reach(game: Game, host: str, cause: str) -> bool:
    """Return whether a cost is red's damage to a host that nobody defends."""
    return cause in game.damage and game.defenders is not None and game.defender_of(host) == NOTHING


def by_subnet(game: Game, episode: Episode, column: Callable[[int, str], str]) -> Totals:
    """Add up the costs by subnet and by a `column` of their phase and cause. What is beyond reach has no subnet."""
    totals = defaultdict[tuple[str | None, str], float](float)
    for phase, costs in zip(episode.phases, episode.step_costs, strict=True):
        for host, causes in costs.items():
            for cause, cost in causes.items():
                subnet = None if is_beyond_reach(game, host, cause) else game.subnet_of.get(host, host)
                totals[subnet, column(phase, cause)] += cost
    return totals
