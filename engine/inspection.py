"""One host at a recorded step: its services, its decoys, and the raw evidence, rebuilt from the seed and the moves."""

from collections import Counter

from .errors import InputError
from .inquiries import Section
from .records import Position
from .sim import evidence
from .sim.simulator import Simulator, access
from .sim.terms import DECOYS, Access, Activity, Belief
from .store import review
from .store.reader import RunReader


def inspect_host(run: RunReader, position: Position, number: int, chance: float) -> list[Section]:
    game, settings = run.header.game, run.header.spec.game
    name, (moves, sight) = game.scenario.host_names[number], run.past(position)
    simulator, decoys = Simulator(game, 1, settings.red, settings.steps), list[str]()
    simulator.reset([review.episode_seed(run, position.episode)])
    for move in moves.tolist():
        simulator.step([move])
        action, state = game.actions[move], simulator.state
        decoys += [action.kind] * bool(action.host == number and state.episodes["placed"][0])
        decoys = decoys if state.hosts["decoy_count"][0, number] else []
    if simulator.state.sight.tobytes() != sight[-1].tobytes():
        raise InputError("This episode does not repeat from its seed, so its raw evidence cannot be rebuilt.")
    host, seen = game.scenario.hosts[name], evidence.gather(game, simulator.state, 0)[name]
    activity, belief, isolated, _ = sight[-1, number].tolist()
    facts = [
        ("system", f"{host.os}, tier {host.tier}, worth {host.value:g} a step, at {seen.address}"),
        (
            "blue sees",
            f"activity {Activity(activity).name}, belief {Belief(belief).name}{', isolated' * isolated}".lower(),
        ),
        ("planner", f"red is here with a chance of {chance:.0%}"),
        ("truth", f"red's access is {Access(access(simulator.state.hosts)[0, number]).name.lower()}"),
    ]
    services = [(str(s.port), s.kind, "root" if s.root else "user", "hardened" * s.hardened) for s in host.services]
    opens = {decoy.name: (str(decoy.opens), decoy.service) for decoy in DECOYS}
    connections = Counter(
        (c.local_port, c.remote_address, c.remote_port == evidence.SHELL_PORT) for c in seen.connections
    )
    raw = [
        *(
            ("connection", f"{count} on port {port}, {f'to {peer}:{evidence.SHELL_PORT}' if shell else f'from {peer}'}")
            for (port, peer, shell), count in connections.items()
        ),
        *(("process", f"{process.service}, id {process.pid}, as {process.account}") for process in seen.processes),
        *(("file", f"{file.folder}{file.name}, unsigned, density {file.density}") for file in seen.files),
    ]
    return [
        Section(name, facts),
        Section("Raw evidence from the step before", raw or [("none",)]),
        Section("Services", services or [("none",)]),
        Section("Decoys", [(*opens[decoy], decoy) for decoy in decoys] or [("none",)]),
    ]
