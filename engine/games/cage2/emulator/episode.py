"""One episode on a range: it turns each side's moves into orders, and measures what came of them.

The simulator's arrays hold red's plans and blue's beliefs here, and the kernel updates those. What the arrays say of
the hosts themselves is read from the range, and no move is ever played on them.
"""

import numpy as np

from ....protocols import NOTHING
from ...status import PATCH_UNIT
from ..counting import count_records
from ..evidence import File
from ..game import Cage2Action
from ..kernel import turns
from ..kernel.blue import PATCH_GAIN
from ..kernel.red import PATCH_WEAR
from ..simulator import Simulator
from ..state import Table
from ..terms import (
    CMD_FILE,
    CMD_FOUND,
    ESCALATE_FILE,
    ESCALATE_FOUND,
    EXPLOITS,
    LOGIN_ATTEMPTS,
    NEW_PROCESS,
    OUT_TO_4444,
    RANK_OF_PORT,
    Move,
    Trace,
    Verb,
    classify_records,
)
from .gap import Gap
from .inside import messages
from .inside.messages import CRITICAL_SERVICE, ROOT, SHELL, LogEntry, Luck, Machine, Outcome
from .monitoring import Monitoring, decoys_on
from .range import Range

_SUCCESSES = Outcome.SHELL_OPENED, Outcome.LOGGED_IN, Outcome.DONE
_TRACES = {
    Outcome.HARDENED: Trace.CONNECTION,
    Outcome.SHELL_OPENED: Trace.CONNECTION,
    Outcome.DECOYED: Trace.DECOY_HIT,
    Outcome.WRONG_PASSWORD: Trace.FAILED_LOGINS,
    Outcome.LOGGED_IN: Trace.LOGIN,
}


class Episode:
    """An episode of one of the simulator's environments, which has just been reset, as has the range."""

    def __init__(self, simulator: Simulator, env_index: int, range_: Range, gap: Gap) -> None:
        self._game, self._range, self._gap = simulator.game, range_, gap
        self._scenario = simulator.game.scenario
        self._described = list(self._scenario.hosts.values())
        state = simulator.state
        self._kernel_arguments = *simulator.network, *state, env_index
        self._as_batch = state.episodes[env_index : env_index + 1]
        self._episode, self._hosts, self._sight = (part[env_index] for part in state[:3])
        # The gap has streams of its own, so that red and green draw as they would in the simulator.
        records_rng, self._traffic_rng = np.random.default_rng([int(self._episode["seed"]), 2]).spawn(2)
        self._boots_at: dict[int, int] = {}
        self.machines: list[Machine] = range_.ask(messages.Survey(), list[Machine])
        self._numbers = {machine.address: host for host, machine in enumerate(self.machines)}
        self.monitoring = Monitoring(self.machines, gap, records_rng)
        self._note_truth()

    def step(self, action_index: int) -> Table:
        """Play a step in the game's order, and return blue's evidence as counts."""
        action = self._game.actions[action_index]
        self._finish_restores()
        files = self._blue_acts(action)
        self._measure()
        gate_open = turns.open_turn(*self._kernel_arguments, action_index)
        self._range.do(messages.SetGate(gate_open))
        self._users_connect()
        if self._episode["green"] != NOTHING:
            self._scan(int(self._episode["green"]), by_red=False)
        listed = self._red_acts()
        self._measure()
        counts = self._monitor(action, files)
        self._note_truth()
        turns.close_turn(*self._kernel_arguments, np.array(listed, np.int64), self._activity(counts))
        return counts

    def _blue_acts(self, action: Cage2Action) -> list[File]:
        """Carry out blue's action, and return the files that it found."""
        host, do = action.host, self._range.do
        match action.verb:
            case Verb.ANALYSE:
                densities: dict[str, float] = self._range.ask(messages.ListFiles(host), dict[str, float])
                return [File(name, "/tmp/", density=density) for name, density in densities.items()]
            case Verb.REMOVE:
                do(messages.Kill(host, list(self.monitoring.suspects[host])))
            case Verb.RESTORE:
                self._restore(host)
            case Verb.DECOY if action.decoy and self._game.fits(action):
                decoy = action.decoy
                service = messages.Service(decoy.opens, EXPLOITS[RANK_OF_PORT[decoy.opens]].kind, decoy=True)
                do(messages.StartDecoy(host, decoy.service, service, decoy.must_be_free))
            case Verb.PATCH:
                do(messages.AddPatch(host, PATCH_GAIN, PATCH_UNIT))
            case Verb.ISOLATE | Verb.UNISOLATE:
                do(messages.SetLink(host, up=action.verb == Verb.UNISOLATE))
            case Verb.BLOCK | Verb.UNBLOCK:
                do(messages.SetBlock(host, action.source, blocked=action.verb == Verb.BLOCK))
        return []

    def _restore(self, host: int) -> None:
        """Rebuild a host, now or later. Red never loses the foothold, so that is never left off."""
        self.monitoring.forget(host)
        if self._gap.restore_steps and host != self._game.topology.foothold:
            self._range.do(messages.PowerOff(host))
            self._boots_at[host] = int(self._episode["step"]) + self._gap.restore_steps
        else:
            self._range.do(messages.Rebuild(host))

    def _finish_restores(self) -> None:
        for host in [host for host, step in self._boots_at.items() if step == self._episode["step"]]:
            del self._boots_at[host]
            self._range.do(messages.Rebuild(host))

    def _users_connect(self) -> None:
        """Make the background traffic. Each connection goes to a real service, from another host."""
        if not self._gap.background_traffic:
            return
        rng, count = self._traffic_rng, self._game.hosts
        for host in np.repeat(np.arange(count), rng.poisson(self._gap.background_traffic, count)).tolist():
            if services := self._described[host].services:
                source = (host + int(rng.integers(1, count))) % count
                self._range.do(messages.Visit(host, source, services[rng.integers(len(services))].port))

    def _scan(self, host: int, by_red: bool) -> list[int] | None:
        """Try the ports that can be open: those of the host's own services, and those that a decoy can take."""
        ports = dict.fromkeys([*(service.port for service in self._described[host].services), *RANK_OF_PORT])
        found: list[int] | None = self._range.ask(messages.Scan(host, list(ports), by_red), list[int] | None)
        return found

    def _red_acts(self) -> list[int]:
        """Carry out red's move, note what red is told of it, and return the hosts that a sweep listed."""
        episode = self._episode
        move, host = Move(episode["move"]), int(episode["target"])
        episode["success"], episode["trace"] = False, Trace.NONE
        if move == Move.SWEEP:
            listed: list[int] | None = self._range.ask(messages.Sweep(host), list[int] | None)
            episode["success"] = listed is not None
            return listed or []
        if move == Move.SCAN and self._hosts["address_known"][host]:
            ports = self._scan(host, by_red=True)
            episode["success"] = ports is not None
            if ports:
                self._hosts["seen_ports"][host] = sum(1 << RANK_OF_PORT[port] for port in ports if port in RANK_OF_PORT)
                episode["trace"] = Trace.SCAN
        elif move == Move.ESCALATE or (move == Move.EXPLOIT and episode["exploit"] != NOTHING):
            self._attempt(move, host)
        elif move == Move.IMPACT:
            episode["success"] = self._range.ask(messages.Impact(host), Outcome) in _SUCCESSES
        return []

    def _attempt(self, move: Move, host: int) -> None:
        """Try an exploit or an escalation.

        Its luck is drawn beforehand, from a copy of the random stream. The stream itself then moves on by only the
        draws that counted, as it does in the simulator.
        """
        episode, patched = self._episode, self.machines[host].patch > 0
        roll, noticed = turns.draw_luck(self._as_batch.copy(), patched, True)
        luck = Luck(roll, PATCH_WEAR, noticed)
        if move == Move.ESCALATE:
            outcome = self._range.ask(messages.Escalate(host, luck), Outcome)
        else:
            exploit = EXPLOITS[episode["exploit"]]
            order = messages.Exploit(host, exploit.port, messages.Token(exploit.kind, luck), LOGIN_ATTEMPTS)
            outcome = self._range.ask(order, Outcome)
            episode["trace"] = _TRACES.get(outcome, Trace.NONE)
        shell = move == Move.EXPLOIT and outcome == Outcome.SHELL_OPENED
        if shell and noticed:
            episode["trace"] = Trace.SHELL
        episode["success"] = outcome in _SUCCESSES
        turns.draw_luck(self._as_batch, patched and outcome != Outcome.UNREACHED, shell)

    def _measure(self) -> None:
        self.machines = self._range.ask(messages.Survey(), list[Machine])
        self._note_truth()

    def _note_truth(self) -> None:
        """Write into the arrays how the hosts were last found. The reward and the log are made from that."""
        machines, hosts = self.machines, self._hosts
        for field in ("privileged", "removable_session", "hidden_session", "blocks", "decoy_count"):
            hosts[field] = 0
        for host, machine in enumerate(machines):
            for task in machine.processes:
                if task.name == SHELL:
                    hosts[self._session_field(host, task)][host] = True
            if len(machine.processes) > 1:
                hosts["decoy_count"][host] = len(decoys_on(machine))
            for address in machine.blocks:
                hosts["blocks"][self._numbers[address]] += 1
        critical = self._scenario.number[self._scenario.critical]
        hosts["down"][critical] = all(task.name != CRITICAL_SERVICE for task in machines[critical].processes)
        self._sight["isolated"] = [not machine.connected for machine in machines]
        self._sight["patch"] = [machine.patch for machine in machines]

    def _session_field(self, host: int, session: messages.Task) -> str:
        if session.account == ROOT:
            return "privileged"
        return "removable_session" if session.pid in self.monitoring.suspects[host] else "hidden_session"

    def _monitor(self, action: Cage2Action, files: list[File]) -> Table:
        """Gather the step's records, and return those that reached blue as counts."""
        episode, monitoring, names = self._episode, self.monitoring, self._game.host_names
        logs: list[list[LogEntry]] = self._range.ask(messages.CollectLogs(), list[list[LogEntry]])
        monitoring.collect(int(episode["step"]), self.machines, logs)
        monitoring.report(action.host, files)
        counts = count_records(names, dict(zip(names, monitoring.delivered, strict=True)))
        episode["placed"] = action.verb == Verb.DECOY and bool(monitoring.logged[action.host].processes)
        found = counts[action.host].tolist()
        episode["found"] = CMD_FILE * found[CMD_FOUND] | ESCALATE_FILE * found[ESCALATE_FOUND]
        return counts

    def _activity(self, counts: Table) -> Table:
        """Return the activity that the delivered records show on each host."""
        activity = np.zeros(len(counts), np.uint8)
        for host in np.flatnonzero(counts.any(axis=1)):
            connections = self.monitoring.delivered[host].connections
            shell, new_decoy = bool(counts[host, OUT_TO_4444]), bool(counts[host, NEW_PROCESS])
            ports = {connection.local_port for connection in connections}
            activity[host] = classify_records(len(connections) + new_decoy, len(ports), shell, new_decoy)
        return activity
