"""Describes a host of an emulated run at a logged step, from what was measured on the range."""

from ..games.cage2 import Cage2
from ..games.cage2.emulator import Machine
from ..games.cage2.evidence import HostEvidence
from ..games.cage2.inspection import TRUTH, Rows, as_blue_knows_it, evidence_rows
from ..games.status import describe_access
from ..store import measurements
from ..store.reader import RunReader
from ..store.records import Position


def inspect_machine(run: RunReader, game: Cage2, position: Position, host: int, probability: float) -> dict[str, Rows]:
    """Say what blue knows of a host and then, unless the run is blind, how its machine really stood."""
    if (frame := run.frame(position)) is None:
        raise run.not_logged(position)
    name, sighting = game.host_names[host], frame.sightings[host]
    measured = measurements.measured_at(run, position)
    seen = measured.records.get(name) or HostEvidence(measured.addresses.get(name, "an address that was not logged"))
    standing = measurements.decoys_laid(run, position, host)[-sighting.decoys :] if sighting.decoys else []
    sight = sighting.activity, sighting.belief, sighting.isolated
    tables = as_blue_knows_it(game, host, sight, probability, seen, standing)
    if sighting.off:
        tables[name].insert(1, ("machine", "off, until blue's Restore of it ends"))
    if frame.withheld or (machine := measured.machines.get(name)) is None:
        return tables
    tables[TRUTH] = [("access", describe_access(frame.truths[host].access)), *_machine_rows(machine)]
    if missing := measured.missing(name):
        tables["Written in that step, but lost or still on its way"] = evidence_rows(missing)
    if late := measured.late(name):
        tables["Written in an earlier step, and late to arrive"] = evidence_rows(late)
    return tables


def _machine_rows(machine: Machine) -> Rows:
    if not machine.running:
        return [("machine", "off, while it is being restored")]
    rows: Rows = [("machine", f"running, with its link {'up' if machine.connected else 'down'}")]
    if machine.blocks:
        rows.append(("no route to", ", ".join(machine.blocks)))
    rows += [("process", f"{task.name}, id {task.pid}, as {task.account}") for task in machine.processes]
    return rows + [("file", f"/tmp/{name}") for name in machine.files]
