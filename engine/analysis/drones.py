"""Describes a drone of CAGE 3 at a logged step."""

from collections.abc import Iterable

from ..games.cage3.terms import BANDWIDTH
from ..protocols import NOTHING
from ..store.frames import HISTORY
from ..store.reader import RunReader
from ..store.records import Position
from ..store.swarm import ARRIVED
from .host_history import Rows, latest, played_again, reds_moves
from .messages import Findings, Section


def describe_drone(run: RunReader, position: Position, drone: int) -> Findings:
    """Say what the team knows of a drone, what the drone itself knows and has played, and then the truth."""
    game, frame = run.header.game, run.frame(position, drone)
    assert frame
    assert frame.swarm
    name, (sight, truth) = game.host_names[drone], frame.swarm
    place, is_held = sight.positions[drone], drone in sight.sees[drone]
    rows: Rows = [
        ("holder", "blue" if is_held else "red, since it has stopped reporting"),
        ("position", "{}, {} before the last move".format(*place) if place else "out of every blue drone's reach"),
        ("flagged by", _numbers(other for other, flagged in enumerate(sight.flagged) if drone in flagged)),
        ("refused by", _numbers(other for other, refused in enumerate(sight.blocked) if drone in refused)),
    ]
    sections = [Section(f"{name}, as the team knows it", rows)]
    if is_held:
        rows = [("sees", _numbers(sight.sees[drone] - {drone})), ("silent", _numbers(sight.silent(drone)))]
        rows += [("flags", _numbers(sight.flagged[drone])), ("refuses", _numbers(sight.blocked[drone]))]
        sections.append(Section("What it knows of the others", rows))
    moves = (move for move in frame.history if move.acting and game.actions[move.action].host != NOTHING)
    rows = [(f"step {move.step}", game.action_names[move.action]) for move in moves]
    sections.append(latest(f"Its moves on drones in the last {HISTORY} steps", rows))
    if truth:
        rows = [
            ("position", "{:.1f}, {:.1f}".format(*truth.positions[drone])),
            ("linked to", _numbers(truth.links[drone])),
            ("refuses", _numbers(truth.blocked[drone])),
        ]
        if truth.loads:
            send = truth.sends[drone]
            fate = send.fate.replace("_", " ")
            where = "" if send.fate in (ARRIVED, "no_route") else f" at {game.host_names[send.at]}"
            rows.append(("last load", f"{truth.loads[drone]} of {BANDWIDTH}"))
            rows.append(("last message", f"to {game.host_names[send.target]}: {fate}{where}"))
        sections.append(Section("The truth, which blue cannot see", rows + played_again(run, position, drone)))
        sections.append(latest("Red's moves on it, in truth", reds_moves(run, position, name)))
    return Findings(sections)


def _numbers(drones: Iterable[int]) -> str:
    if not (numbers := [str(drone) for drone in sorted(drones)]):
        return "none"
    return f"drones {', '.join(numbers)}" if len(numbers) > 1 else f"drone {numbers[0]}"
