"""Describes a host of any game at a logged step, from the log and from its episode played again."""

from ..games.status import describe_access, describe_sight
from ..protocols import NOTHING, Game
from ..store import recall
from ..store.frames import HISTORY
from ..store.reader import RunReader
from ..store.records import Frame, Position
from .drones import describe_drone
from .host_history import Rows, latest, played_again, reds_moves
from .messages import Findings, Refusal, Section


def describe_host(run: RunReader, position: Position, host: int) -> Findings | Refusal:
    """Say what blue knows of a host and then, unless the run is blind, the truth."""
    game = run.header.game
    name = game.host_names[host]
    defender = game.defender_of(name)
    frame = run.frame(position, max(defender, 0))
    if frame is None or frame.sightings[host].absent:
        return Refusal(f"{name} is not known at that step.")
    if frame.swarm:
        return describe_drone(run, position, host)
    sections = [Section(name, [("defender", "none, so blue cannot see it")])]
    if game.hosts_of()[host]:
        seen = recall.seen_up_to(run, position, frame.agent)
        records: Rows = [
            (f"step {step}", line)
            for step in sorted(seen)
            for line in seen[step].evidence.get(name, ())
            if step <= position.step
        ]
        moves: Rows = [
            (f"step {move.step}", game.action_names[move.action])
            for move in frame.history
            if move.acting and game.actions[move.action].host == host
        ]
        sections = [
            Section(name, _as_blue_sees_it(game, frame, host)),
            latest(f"Its records in the last {HISTORY} steps", records),
            latest(f"Blue's moves on it in the last {HISTORY} steps", moves),
        ]
    if not frame.withheld:
        sections.append(Section("The truth, which blue cannot see", _in_truth(run, frame, host)))
        sections.append(latest("Red's moves on it, in truth", reds_moves(run, position, name)))
    return Findings(sections)


def _as_blue_sees_it(game: Game, frame: Frame, host: int) -> Rows:
    seen, subnet = frame.sightings[host], game.subnet_of[game.host_names[host]]
    rows: Rows = [("subnet", subnet)]
    if (defender := game.defender_of(subnet)) != NOTHING:
        rows.append(("defender", game.agents[defender]))
    rows.append(("blue sees", describe_sight(seen.activity, seen.belief, seen.isolated)))
    if seen.decoys:
        rows.append(("decoys", str(seen.decoys)))
    if game.mission:
        blocked = ", ".join(sorted(source for zone, source in frame.firewall if zone == subnet))
        rows.append(("firewall", f"blocks {blocked or 'nothing'}"))
    if revealed := [game.host_names[end] for start, end in game.topology.links if start == host]:
        rows.append(("root reveals", ", ".join(revealed)))
    return rows


def _in_truth(run: RunReader, frame: Frame, host: int) -> Rows:
    return [("access", describe_access(frame.truths[host].access)), *played_again(run, frame.position, host)]
