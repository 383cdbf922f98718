"""Turns blue's view of CAGE 2 into the report that a whole-network prompt is written from."""

from collections.abc import Sequence
from ipaddress import IPv4Address
from typing import cast

from ....prompts.reports import NamedHost, NetworkReport
from ...games.cage2 import EXPLOITS, BlueView, Cage2
from ...games.status import PATCH_UNIT, Activity, Belief
from ...protocols import NOTHING, View

# A whole-network prompt is told this many of the latest steps.
HISTORY_STEPS = 12


class Networks:
    """Reports on the network for one prompt, which has these `labels` for the hosts and offers these `kinds`."""

    def __init__(self, game: Cage2, labels: Sequence[str], kinds: tuple[str, ...], state: str | None) -> None:
        self._game, self._labels, self._kinds, self._state = game, labels, kinds, state
        self.quiet = self.report(BlueView.at_start(game), 0)

    def report(self, view: View, row: int) -> NetworkReport:
        """Return the report on the whole network in one row of a view."""
        view = cast(BlueView, view)
        scenario = self._game.scenario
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
                label=self._labels[number],
                address=addresses[name],
                hops=scenario.hops.get(name),
                os=host.os,
                tier=self._game.host_logs.tiers[number],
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
        return NetworkReport(view.step + 1, tuple(hosts), source, self._kinds, self._state, self._moves(view, row))

    def _moves(self, view: BlueView, row: int) -> tuple[tuple[int, str, str], ...]:
        """Return the step, the kind and the host's label of each of blue's latest moves that was aimed at a host."""
        recent = view.past.moves[-HISTORY_STEPS:]
        actions = enumerate((self._game.actions[moves[row]] for moves in recent), view.step - len(recent) + 1)
        return tuple((step, move.family, self._labels[move.host]) for step, move in actions if move.host != NOTHING)
