"""Describes one host at a recorded step: its services, its decoys and its raw evidence."""

from collections import Counter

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
    name = game.host_names[number]
    host = game.scenario.hosts[name]
    seen = evidence.gather(game, simulator.state, 0)[name]
    true_access = Access(access(simulator.state.hosts)[0, number])
    decoy_rows = {decoy.name: (str(decoy.opens), decoy.service, decoy.name) for decoy in DECOYS}
    tier = "" if host.tier == "none" else f", in the {host.tier} tier"
    return {
        name: [
            ("system", f"{host.os}{tier}, worth {host.value:g} a step, at {seen.address}"),
            ("blue sees", describe_sight(*sight[number, :3].tolist())),
            ("planner", f"red is here with a chance of {probability:.0%}, going by what blue has seen"),
        ],
        "Raw evidence from the step before": _evidence_rows(seen) or [("none",)],
        "Services": [_service_row(service) for service in host.services] or [("none",)],
        "Decoys": [decoy_rows[decoy] for decoy in decoys] or [("none",)],
        TRUTH: [(describe_access(true_access),)],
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


def _evidence_rows(seen: evidence.HostEvidence) -> Rows:
    """Return a row for each process and file, and one for each group of like connections."""
    groups = Counter(
        (connection.local_port, connection.remote_address, connection.remote_port == SHELL_PORT)
        for connection in seen.connections
    )
    rows: Rows = []
    for (port, peer, is_shell), count in groups.items():
        direction = f"to {peer}:{SHELL_PORT}" if is_shell else f"from {peer}"
        rows.append(("connection", f"{count} on port {port}, {direction}"))
    for process in seen.processes:
        rows.append(("process", f"{process.service}, id {process.pid}, as {process.account}"))
    for file in seen.files:
        rows.append(("file", f"{file.folder}{file.name}, unsigned, density {file.density}"))
    return rows
