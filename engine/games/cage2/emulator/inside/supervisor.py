"""The range's supervisor, which carries out the engine's orders. It answers each once it has taken effect."""

import os

from . import linux
from .host import Host
from .messages import (
    AddPatch,
    BlueOrder,
    Blueprint,
    CollectLogs,
    Escalate,
    Exploit,
    Impact,
    Kill,
    Line,
    ListFiles,
    Machine,
    Order,
    PowerOff,
    Rebuild,
    Reset,
    Scan,
    SetBlock,
    SetGate,
    SetLink,
    StartDecoy,
    Survey,
    Sweep,
    Visit,
)
from .traffic import Traffic
from .wiring import Wiring


def supervise(engine: Line) -> None:
    """Build the range that the engine describes, and then answer its orders for ever."""
    linux.set_name("range")
    os.chdir("/")
    linux.mount("proc", "/proc")
    supervisor = Supervisor(engine.receive(Blueprint))
    engine.send(None)
    while True:
        engine.send(supervisor.carry_out(engine.receive(Order)))


class Supervisor:
    def __init__(self, blueprint: Blueprint) -> None:
        self._foothold = blueprint.foothold
        self._wiring = Wiring(blueprint)
        self._traffic = Traffic(blueprint, self._wiring)
        self._hosts = [Host(blueprint, number, network) for number, network in enumerate(self._wiring.namespaces)]
        self._reset()

    def carry_out(self, order: Order) -> object:
        match order:
            case Reset():
                self._reset()
            case Survey():
                return self._survey()
            case CollectLogs():
                return [host.collect_log() for host in self._hosts]
            case SetGate():
                self._wiring.set_gate(order.open)
            case Visit():
                self._traffic.visit(order)
            case Sweep():
                return self._traffic.sweep(order.host)
            case Scan():
                return self._traffic.scan(order)
            case Exploit():
                return self._traffic.exploit(order)
            case Escalate() | Impact():
                return self._traffic.command(order)
            case _:
                return self._defend(order)
        return None

    def _defend(self, order: BlueOrder) -> object:
        host = self._hosts[order.host]
        match order:
            case ListFiles():
                return host.analyse()
            case Kill() | StartDecoy():
                host.tell(order)
            case PowerOff():
                host.power_off()
            case Rebuild():
                host.power_on(restored=True)
                self._await_boot(order.host)
            case AddPatch():
                host.patch.write(min(host.patch.read() + order.gain, order.most))
            case SetLink():
                self._wiring.set_link(order.host, order.up)
            case SetBlock():
                self._wiring.set_block(order.source, self._wiring.addresses[order.host], order.blocked)
        return None

    def _reset(self) -> None:
        """Bring the range back to its first state. Only the hosts that differ from that are built again."""
        for number, host in enumerate(self._hosts):
            self._wiring.set_link(number, up=True)
            for address in self._wiring.blocks(number):
                self._wiring.set_block(number, address, blocked=False)
            host.patch.write(0)
            host.collect_log()
        touched = [number for number, host in enumerate(self._hosts) if not host.is_untouched()]
        for number in touched:
            self._hosts[number].power_on(restored=False)
            self._traffic.drop_sessions(number)
        for number in touched:
            self._await_boot(number)

    def _await_boot(self, number: int) -> None:
        self._hosts[number].await_boot()
        if number == self._foothold:
            self._traffic.accept_session(number)

    def _survey(self) -> list[Machine]:
        """Read how each host stands. The foothold's routes then follow that, as a routing daemon would have them."""
        wiring, machines = self._wiring, []
        for number, host in enumerate(self._hosts):
            processes = host.processes()
            running = bool(processes)
            address, connected, blocks = wiring.addresses[number], wiring.is_up(number), wiring.blocks(number)
            machines.append(
                Machine(address, running, connected, host.patch.read(), blocks, processes, host.file_names())
            )
        wiring.announce(
            {number for number, machine in enumerate(machines) if not (machine.running and machine.connected)}
        )
        return machines
