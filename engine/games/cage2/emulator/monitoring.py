"""Blue's monitoring: it gathers the hosts' records, and loses or delays them as far as the gap settings say."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ..evidence import Connection, File, HostEvidence, Process
from ..terms import DECOYS, SHELL_PORT
from .gap import Gap
from .inside.messages import LogEntry, Machine, Task

_DECOY_NAMES = {decoy.service for decoy in DECOYS}


class Record(NamedTuple):
    """Something that happened on a host. `restores` counts how often the host had been restored by then."""

    host: int
    restores: int
    event: Connection | Process


def decoys_on(machine: Machine) -> list[Task]:
    return [task for task in machine.processes if task.name in _DECOY_NAMES]


class Monitoring:
    """What blue has been told in one episode.

    `logged` is what the hosts recorded in the latest step, and `delivered` is what reached blue in it. `suspects` holds
    the ids of the processes on each host that blue has seen connect to red.
    """

    def __init__(self, machines: list[Machine], gap: Gap, rng: np.random.Generator) -> None:
        self._gap, self._rng = gap, rng
        self._under_way: defaultdict[int, list[Record]] = defaultdict(list)  # by the step at which they arrive
        self._restores = [0] * len(machines)
        self._decoys: list[set[Task]] = [set() for _ in machines]
        self.suspects: list[set[int]] = [set() for _ in machines]
        self.logged, self.delivered = _blank(machines), _blank(machines)

    def forget(self, host: int) -> None:
        """Forget the processes of a host that is being restored, since their ids will be used again."""
        self._restores[host] += 1
        self._decoys[host].clear()
        self.suspects[host].clear()

    def collect(self, step: int, machines: list[Machine], logs: list[list[LogEntry]]) -> None:
        """Take in a step's connection logs and process tables, and deliver the records that are due."""
        self.logged, self.delivered = _blank(machines), _blank(machines)
        for host, (machine, log) in enumerate(zip(machines, logs, strict=True)):
            decoys = decoys_on(machine)
            events: list[Connection | Process] = [
                *(Connection(line.local_port, line.remote_address, line.remote_port, line.pid) for line in log),
                *(Process(task.pid, task.account, task.name) for task in decoys if task not in self._decoys[host]),
            ]
            self._decoys[host] = set(decoys)
            for event in events:
                _file(event, self.logged[host])
                self._send(step, Record(host, self._restores[host], event))
        for host, restores, event in self._under_way.pop(step, ()):
            _file(event, self.delivered[host])
            calls_red = isinstance(event, Connection) and event.remote_port == SHELL_PORT
            if calls_red and event.pid is not None and restores == self._restores[host]:
                self.suspects[host].add(event.pid)

    def report(self, host: int, files: list[File]) -> None:
        """Add what an Analyse found. Blue asked for that, so it is neither late nor lost."""
        self.logged[host].files += files
        self.delivered[host].files += files

    def _send(self, step: int, record: Record) -> None:
        if self._rng.random() < self._gap.lost_records:
            return
        if self._rng.random() < self._gap.late_records:
            step += int(self._rng.integers(self._gap.longest_delay)) + 1
        self._under_way[step].append(record)


def _blank(machines: list[Machine]) -> list[HostEvidence]:
    return [HostEvidence(machine.address) for machine in machines]


def _file(event: Connection | Process, evidence: HostEvidence) -> None:
    if isinstance(event, Connection):
        evidence.connections.append(event)
    else:
        evidence.processes.append(event)
