"""A network as a graph of hosts, with features that mean the same on any network.

All of it comes from blue's description of its own network, and from its view. No feature names a host or an attacker.
"""

from collections import Counter
from itertools import pairwise

import numpy as np

from ...protocols import NOTHING, Array
from .features import exploit_choices
from .game import Cage2
from .kernel import forensics, recall
from .kernel.red import SSH
from .network import NO_LISTENER, ROOT_LISTENER, USER_LISTENER
from .view import BlueView

# The hosts that a host hears, by kind of link.
LINKS = ("hosts that lead to it", "hosts that it leads to", "its subnet", "the whole network")
# What an exploit can gain. Remove undoes only the first.
GAINS = ("a user's shell", "a login", "root")
ODDS_FEATURES = (
    *(f"chance of {gain}" for gain in GAINS),
    "what the next decoy takes off the chance of a login or root",
    *(f"chance of {gain} when scanned" for gain in GAINS),
)


class HostGraph:
    """What never changes about each host, the links between hosts, and the features that each view gives."""

    def __init__(self, game: Cage2) -> None:
        self._game = game
        self._hosts = np.arange(game.hosts)
        index = game.scenario.number
        self._routes = [[index[stop.host] for stop in route] for route in (game.routes if game.has_routes else ())]
        self._links = sorted({*game.topology.links, *(link for route in self._routes for link in pairwise(route))})
        chances = _chances(game.memory_kernel.facts)
        lasting = chances[..., 1:].sum(axis=2)
        ports = game.memory_kernel.actions["opens"][game.next_decoy].astype(np.int64)
        laid: Array = np.arange(lasting.shape[1]) | np.where(game.next_decoy == NOTHING, 0, 1 << ports)
        gain = lasting - np.take_along_axis(lasting, laid, axis=1)
        # Each of these has a row for each host and set of decoys.
        self._odds = np.dstack([chances, gain]).reshape(-1, len(GAINS) + 1)
        self._first_odds = self._hosts * lasting.shape[1]
        all_decoys = np.zeros(game.hosts, np.int64)
        for _ in range(lasting.shape[1].bit_length()):
            all_decoys = laid[self._hosts, all_decoys]
        named = self._facts_by_name(chances[self._hosts, all_decoys])
        self.fact_names = tuple(named)
        self.facts = np.stack(list(named.values()), axis=1, dtype=np.float32, casting="unsafe")
        self.groups, self.heard = self._neighbourhoods()

    def _facts_by_name(self, best_chances: Array) -> dict[str, Array]:
        """`best_chances` are those of each gain once a host has all its decoys."""
        scenario, topology, numbers = self._game.scenario, self._game.topology, self._hosts
        hosts = list(scenario.hosts.values())
        subnets = [scenario.subnets[scenario.subnet_of[name]] for name in scenario.hosts]
        value = _levelled(np.array([host.value for host in hosts]))
        through = Counter(host for route in self._routes for host in route)
        share = np.array([through[host] for host in range(len(hosts))]) / max(len(self._routes), 1)
        from_start, to_end = np.full((2, len(hosts)), np.inf)
        for route in self._routes:
            from_start[route] = np.minimum(from_start[route], np.arange(len(route)))
            to_end[route] = np.minimum(to_end[route], np.arange(len(route))[::-1])
        sources, targets = np.array(self._links, np.int64).reshape(-1, 2).T

        def most_ahead(values: Array) -> Array:
            most = np.zeros(len(hosts))
            np.maximum.at(most, sources, values[targets])
            return most

        return {
            "value": value,
            "outage cost": _levelled(np.array([host.outage_cost for host in hosts]) / 10),
            "foothold": numbers == topology.foothold,
            **{tier: np.array([host.tier == tier for host in hosts]) for tier in ("user", "enterprise", "operational")},
            "gated": np.array([subnet.gated for subnet in subnets]),
            "share of its subnet": np.array([1 / len(subnet.hosts) for subnet in subnets]),
            "on a route": share > 0,
            "share of the routes": share,
            "first stop": from_start == 0,
            "second stop": from_start == 1,
            "nearness to the start": 1 / (1 + from_start),
            "last stop but one": to_end == 1,
            "nearness to the end": 1 / (1 + to_end),
            "reveals a host": np.array([bool(host.reveals) for host in hosts]),
            **{f"chance of {gain} with all decoys": best_chances[:, place] for place, gain in enumerate(GAINS)},
            "value ahead": most_ahead(value),
            "chance of a login or root ahead": most_ahead(best_chances[:, 1:].sum(axis=1)),
        }

    def _neighbourhoods(self) -> tuple[list[tuple[int, ...]], Array]:
        """Return the distinct groups of hosts that any host hears, and each host's group for each of `LINKS`."""
        hosts = self._game.hosts
        before: list[list[int]] = [[] for _ in range(hosts)]
        after: list[list[int]] = [[] for _ in range(hosts)]
        for source, target in self._links:
            before[target].append(source)
            after[source].append(target)
        groups: dict[tuple[int, ...], int] = {}

        def number_of(members: list[int] | range) -> int:
            return groups.setdefault(tuple(members), len(groups))

        heard = np.empty((hosts, len(LINKS)), np.int64)
        heard[:, 0] = [number_of(members) for members in before]
        heard[:, 1] = [number_of(members) for members in after]
        for members in self._game.topology.subnets.values():
            heard[list(members), 2] = number_of(list(members))
        heard[:, 3] = number_of(range(hosts))
        return list(groups), heard

    def feature_names(self, evidence: bool) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the names of a host's features, and then of the overall ones."""
        remembered = recall.HOST_FEATURES[: recall.REVEALED_ACTIVE]
        if self._game.rules == "thesis":
            remembered += recall.THESIS_FEATURES
        inferred = forensics.HOST_FEATURES[: forensics.COVER] if evidence else ()
        overall = (*recall.OVERALL_FEATURES, *(forensics.OVERALL_FEATURES if evidence else ()))
        return ("has news", *remembered, *inferred, *ODDS_FEATURES), overall

    def features(self, view: BlueView, evidence: bool) -> tuple[Array, Array]:
        """Return each host's features as `[rows, hosts, features]`, and the overall features."""
        memory, hosts = view.memory, self._game.hosts
        width = len(recall.HOST_FEATURES) + (len(recall.THESIS_FEATURES) if self._game.rules == "thesis" else 0)
        remembered = view.features(memory=True)
        by_host = remembered[:, : hosts * width].reshape(len(view), hosts, width)
        # What a host reveals is left to the messages.
        parts = [by_host[..., : recall.REVEALED_ACTIVE], by_host[..., len(recall.HOST_FEATURES) :]]
        overall = [remembered[:, -len(recall.OVERALL_FEATURES) :]]
        news = memory["last_activity"] | memory["last_target"]
        if evidence:
            width = len(forensics.HOST_FEATURES)
            inferred = view.evidence_features()
            parts.append(inferred[:, : hosts * width].reshape(len(view), hosts, width)[..., : forensics.COVER])
            overall.append(inferred[:, hosts * width :])
            news |= memory["last_alert"] | memory["last_scanned"]
        scanned, seen = ("last_scanned", "decoys_seen") if evidence else ("scans", "decoys_scanned")
        now = self._odds.take(self._first_odds + memory["decoys"], axis=0)
        then = self._odds.take(self._first_odds + memory[seen], axis=0)[..., : len(GAINS)]
        parts = [news[..., None] > 0, *parts, now, then * (memory[scanned][..., None] > 0)]
        return np.concatenate(parts, axis=2, dtype=np.float32), np.hstack(overall)

    def next_decoys(self, view: BlueView) -> Array:
        """Return, as `[rows, hosts]`, the free decoy that red would rank highest, or NOTHING."""
        return np.asarray(self._game.next_decoy.take(self._first_odds + view.memory["decoys"]))


def _chances(facts: Array) -> Array:
    """Return the chance that an exploit makes each of the `GAINS`, as `[hosts, decoys' ports, gains]`."""
    meets, choices = facts["meets"], exploit_choices()
    is_ssh = np.arange(meets.shape[1]) == SSH
    logins = is_ssh & (meets != NO_LISTENER) & facts["weak_password"][:, None]
    gains = np.stack([~is_ssh & (meets == USER_LISTENER), logins, ~is_ssh & (meets == ROOT_LISTENER)], axis=2)
    open_ports = facts["ports"][:, None] | np.arange(len(choices))
    return np.take_along_axis(choices @ gains, open_ports[..., None], axis=1).astype(np.float32)


def _levelled(costs: Array) -> Array:
    """Return costs on a scale that keeps 1 at 1, and on which none is above 2."""
    return np.asarray(2 * costs / (1 + costs))
