"""Describes a host of any game at a logged step, from the log and from its episode played again."""

from collections.abc import Iterable
from contextlib import closing

import numpy as np

from ..agents.history import env_for
from ..games.cage3.terms import BANDWIDTH
from ..games.status import describe_access, describe_sight
from ..protocols import NOTHING, Game
from ..store import recall, review
from ..store.frames import HISTORY
from ..store.reader import RunReader
from ..store.records import Frame, Position
from ..store.swarm import ARRIVED
from .messages import Findings, Refusal, Section

# Each list of what has happened on the host has this many of the latest entries.
LATEST = 8
Rows = list[tuple[str, ...]]


def describe_host(run: RunReader, position: Position, host: int) -> Findings | Refusal:
    """Say what blue knows of a host and then, unless the run is blind, the truth."""
    game = run.header.game
    name = game.host_names[host]
    defender = game.defender_of(name)
    frame = run.frame(position, max(defender, 0))
    if frame is None or frame.sightings[host].absent:
        return Refusal(f"{name} is not known at that step.")
    if frame.swarm:
        return _describe_drone(run, position, host)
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
            _latest(f"Its records in the last {HISTORY} steps", records),
            _latest(f"Blue's moves on it in the last {HISTORY} steps", moves),
        ]
    if not frame.withheld:
        sections.append(Section("The truth, which blue cannot see", _in_truth(run, frame, host)))
        sections.append(_latest("Red's moves on it, in truth", _reds_moves(run, position, name)))
    return Findings(sections)


def _describe_drone(run: RunReader, position: Position, drone: int) -> Findings:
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
    sections.append(_latest(f"Its moves on drones in the last {HISTORY} steps", rows))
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
        sections.append(Section("The truth, which blue cannot see", rows + _played_again(run, position, drone)))
        sections.append(_latest("Red's moves on it, in truth", _reds_moves(run, position, name)))
    return Findings(sections)


def _numbers(drones: Iterable[int]) -> str:
    if not (numbers := [str(drone) for drone in sorted(drones)]):
        return "none"
    return f"drones {', '.join(numbers)}" if len(numbers) > 1 else f"drone {numbers[0]}"


def _latest(title: str, rows: Rows) -> Section:
    return Section(title, rows[-LATEST:] or [("none",)])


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
    return [("access", describe_access(frame.truths[host].access)), *_played_again(run, frame.position, host)]


def _played_again(run: RunReader, position: Position, host: int) -> Rows:
    """Return what the log leaves out of a host's true state, if its episode can be played again."""
    history = run.history(position)
    rows: Rows = []
    with closing(env_for(run.header.game, history)) as env:
        if env.repeatable:
            env.reset(np.array([history.seed]))
            for actions in history.moves:
                env.step(actions)
            rows += env.describe_host(host).items()
    return rows


def _reds_moves(run: RunReader, position: Position, name: str) -> Rows:
    rows: Rows = []
    for outcome in max(review.episode(run, position.episode).outcomes, key=len)[: position.step - 1]:
        step = f"step {outcome.step}"
        if name in outcome.phished:
            rows.append((step, "phish", "succeeded"))
        if outcome.trojan == name:
            rows.append((step, "trojan", "succeeded"))
        if outcome.red_target == name and outcome.red_move:
            rows.append((step, outcome.red_move, "succeeded" if outcome.red_success else "failed"))
        due = (move for move in outcome.red_moves if move.target == name and not move.steps_left)
        rows += [(step, move.words, move.outcome) for move in due]
    return rows
