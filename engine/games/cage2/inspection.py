"""Describes one host at a recorded step: its services, its decoys and its raw evidence."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ...errors import InputError
from ...protocols import Array
from ...red_view import Attacker
from ..status import Access, describe_access, describe_sight
from . import evidence
from .game import Cage2
from .scenario import Listener
from .simulator import Simulator, access
from .terms import DECOYS, SHELL_PORT

Rows = list[tuple[str, ...]]

# The title of the one table that holds more than blue can know.
TRUTH = "The truth, which blue cannot see"


def inspect_host(
    game: Cage2, red: str | Attacker, seed: int, moves: Array, sight: Array, number: int, probability: float
) -> dict[str, Rows]:
    """Play an episode's `moves` again, and describe the host with this `number` in rows of text under titles.

    `sight` is what the log says that blue saw after those moves. `probability` is the planner's estimate that red is
    on the host.
    """
    simulator, decoys = _replay(game, red, seed, moves, number)
    if simulator.state.sight.tobytes() != sight.tobytes():
        raise InputError("This episode does not repeat from its seed, so its raw evidence cannot be rebuilt.")
    seen = evidence.gather(game, simulator.state, 0)[game.host_names[number]]
    true_access = Access(access(simulator.state.hosts)[0, number])
    tables = as_blue_knows_it(game, number, sight[number, :3].tolist(), probability, seen, decoys)
    return tables | {TRUTH: [(describe_access(true_access),)]}


def as_blue_knows_it(
    game: Cage2, number: int, sight: Sequence[Any], probability: float, seen: evidence.HostEvidence, decoys: list[str]
) -> dict[str, Rows]:
    """Describe a host by what blue knows. `sight` holds its activity, the belief about it, and its isolation."""
    name = game.host_names[number]
    host = game.scenario.hosts[name]
    decoy_rows = {decoy.name: (str(decoy.opens), decoy.service, decoy.name) for decoy in DECOYS}
    tier = "" if host.tier == "none" else f", in the {host.tier} tier"
    return {
        name: [
            ("system", f"{host.os}{tier}, worth {host.value:g} a step, at {seen.address}"),
            ("blue sees", describe_sight(*sight)),
            ("planner", f"red is here with a chance of {probability:.0%}, going by what blue has seen"),
        ],
        "Raw evidence from the step before": evidence_rows(seen) or [("none",)],
        "Services": [_service_row(service) for service in host.services] or [("none",)],
        "Decoys": [decoy_rows[decoy] for decoy in decoys] or [("none",)],
    }


def _replay(game: Cage2, red: str | Attacker, seed: int, moves: Array, host: int) -> tuple[Simulator, list[str]]:
    """Play the moves, and return the simulator with the names of the decoys that then stand on the host."""
    simulator = Simulator(game, 1, red, len(moves) + 1)
    simulator.reset([seed])
    decoys = []
    for move in moves.tolist():
        simulator.step([move])
        action = game.actions[move]
        if action.host == host and simulator.state.episodes["placed"][0]:
            decoys.append(action.kind)
        if not simulator.state.hosts["decoy_count"][0, host]:
            decoys.clear()
    return simulator, decoys


def _service_row(service: Listener) -> tuple[str, ...]:
    return str(service.port), service.kind, "root" if service.root else "user", "hardened" if service.hardened else ""


def evidence_rows(seen: evidence.HostEvidence) -> Rows:
    """Return a row for each process and file, and one for each group of like connections."""
    groups = defaultdict[tuple[int, str, bool], list[evidence.Connection]](list)
    for connection in seen.connections:
        groups[connection.local_port, connection.remote_address, connection.remote_port == SHELL_PORT].append(
            connection
        )
    rows: Rows = []
    for (port, peer, is_shell), (first, *others) in groups.items():
        end = peer if others or first.remote_port is None else f"{peer}:{first.remote_port}"
        owner = "" if first.pid is None else f", by process {first.pid}"
        rows.append(("connection", f"{1 + len(others)} on port {port}, {'to' if is_shell else 'from'} {end}{owner}"))
    for process in seen.processes:
        rows.append(("process", f"{process.service}, id {process.pid}, as {process.account}"))
    for file in seen.files:
        rows.append(("file", f"{file.folder}{file.name}, unsigned, density {file.density}"))
    return rows
