"""What the map of a swarm shows at a step: one drone's knowledge, the whole team's, or the truth."""

import math
from collections.abc import Mapping
from enum import Enum
from itertools import combinations
from typing import NamedTuple

from ...engine.games.cage3.terms import BANDWIDTH, LINK_RANGE
from ...engine.games.status import Access, Activity, Belief
from ...engine.protocols import Game
from ...engine.store.records import Frame
from ...engine.store.swarm import SwarmSight, SwarmTruth
from ..text import AGENT, DANGER, FAINT, GOOD, STRONG, WARNING
from . import signs
from .jobs import Task
from .signs import Sign

HEARD = Sign("○", "heard", GOOD, "its heartbeat came, so blue holds it (one drone's view)")
SILENT = Sign("▲", "silent", WARNING + STRONG, "it is connected, but no heartbeat came (one drone's view)")
NO_NEWS = Sign("◌", "no news", FAINT, "the drone on screen has heard nobody, so silence means nothing")
BLUE = Sign("○", "blue", GOOD, "blue holds it")
SHELL = Sign("◐", "shell", WARNING + STRONG, "blue holds it, but a worm has a shell on it (truth)")
RED = Sign("●", "red", DANGER + STRONG, "red holds it; the team knows that, since it stops reporting")
FLAGGED = Sign("?", "flagged", WARNING + STRONG, "its traffic was just flagged, which may be a false alarm")
PROCESS = Sign("!", "process", DANGER + STRONG, "it has just found a new process on itself")
BLOCKS = Sign("#", "blocks", signs.BLOCKED.style, "it refuses the traffic of some drone")
REFUSED = Sign("⊘", "refused", signs.BLOCKED.style, "the drone on screen refuses its traffic")
TROJAN = Sign("☠", "trojan", DANGER + STRONG, "the hardware trojan has just taken it (truth)")
FLOOD = Sign(
    "≈",
    "flood or overload",
    WARNING,
    "on links, a flood in the last step; after a drone, its bandwidth ran out then (truth)",
)
LINK = Sign("⠒", "link", FAINT, "the two are in range of each other; the links of the drone on screen are brighter")
ATTACK = Sign("→", "attack", DANGER + STRONG, "from a red drone: an exploit or a seizure in the last step (truth)")
RETAKE = Sign("→", "retake", AGENT + STRONG, "from a blue drone: its Retake at this step")
ESTIMATE = Sign("42%", "detector", WARNING, "the chance that red holds it, from this drone's view without heartbeats")
ADVISED = signs.ADVISED._replace(explanation="the teacher's advice is about this drone")
# They are in the order of the key.
SWARM_SIGNS = (
    *(HEARD, SILENT, NO_NEWS, BLUE, SHELL, RED),
    *(FLAGGED, PROCESS, BLOCKS, REFUSED, TROJAN, FLOOD, ATTACK, RETAKE, ADVISED, ESTIMATE, LINK),
)
HOLDERS = {Access.NONE: BLUE, Access.USER: SHELL, Access.PRIVILEGED: RED}

Point = tuple[float, float]
Pair = tuple[int, int]


class Viewpoint(Enum):
    DRONE = "drone"
    TEAM = "team"
    TRUTH = "truth"


class Drone(NamedTuple):
    """A drone as it is drawn. One that is out of sight has no position."""

    position: Point | None
    state: Sign
    marks: tuple[Sign, ...]
    refuses: frozenset[int] = frozenset()


class Scene(NamedTuple):
    """All that is drawn of a step. `arrows` lead from the drone that acts to its target."""

    viewpoint: Viewpoint
    drones: list[Drone]
    links: list[Pair]
    arrows: Mapping[Pair, Sign]
    flooding: frozenset[int] = frozenset()


def scene_of(game: Game, frame: Frame, viewpoint: Viewpoint) -> Scene:
    """Return a step from this viewpoint. A drone that red holds sees nothing, so the team's view stands in for it."""
    assert frame.swarm
    sight, truth = frame.swarm
    if viewpoint is Viewpoint.TRUTH and truth:
        return _truth(game, frame, truth)
    if viewpoint is Viewpoint.DRONE and not is_lost(frame, frame.agent):
        return _own_view(game, frame, sight)
    return _team_view(game, frame, sight)


def is_lost(frame: Frame, drone: int) -> bool:
    return frame.sightings[drone].belief == Belief.PRIVILEGED


def _own_view(game: Game, frame: Frame, sight: SwarmSight) -> Scene:
    """Draw on nothing but the observation and the messages of the drone on screen."""
    own = frame.agent
    heard, silent, refused = sight.heard[own], sight.silent(own), sight.blocked[own]
    drones = []
    for drone, position in enumerate(sight.positions):
        in_sight = drone == own or drone in sight.sees[own]
        state = HEARD if drone == own or drone in heard else SILENT if drone in silent else NO_NEWS
        marks = {
            PROCESS: drone == own and frame.sightings[own].activity == Activity.EXPLOIT,
            FLAGGED: drone in sight.flagged[own],
            REFUSED: drone in refused,
        }
        refuses = refused if drone == own else frozenset()
        drones.append(Drone(position if in_sight else None, state, _present(marks), refuses))
    retakes = {pair: sign for pair, sign in _retakes(game, frame).items() if pair[0] == own}
    return Scene(Viewpoint.DRONE, drones, _in_range(drones), retakes)


def _team_view(game: Game, frame: Frame, sight: SwarmSight) -> Scene:
    flagged = frozenset[int]().union(*sight.flagged)
    drones = []
    for drone, position in enumerate(sight.positions):
        marks = {
            PROCESS: frame.sightings[drone].activity == Activity.EXPLOIT,
            FLAGGED: drone in flagged,
            BLOCKS: bool(sight.blocked[drone]),
            REFUSED: drone in sight.blocked[frame.agent],
        }
        drones.append(Drone(position, RED if is_lost(frame, drone) else BLUE, _present(marks), sight.blocked[drone]))
    return Scene(Viewpoint.TEAM, drones, _in_range(drones), _retakes(game, frame))


def _truth(game: Game, frame: Frame, truth: SwarmTruth) -> Scene:
    drones = []
    for drone, position in enumerate(truth.positions):
        marks = {
            TROJAN: drone == truth.trojan,
            FLOOD: bool(truth.loads) and truth.loads[drone] > BANDWIDTH,
            BLOCKS: bool(truth.blocked[drone]),
            REFUSED: drone in truth.blocked[frame.agent],
        }
        drones.append(Drone(position, HOLDERS[frame.truths[drone].access], _present(marks), truth.blocked[drone]))
    links = [(drone, other) for drone, linked in enumerate(truth.links) for other in sorted(linked) if drone < other]
    attacks = {
        (drone, game.host_numbers[worm.target]): ATTACK
        for drone, worm in truth.worms.items()
        if worm.move in ("exploit", "seize")
    }
    floods = (drone for drone, worm in truth.worms.items() if worm.move == "flood")
    flooding = frozenset(drone for drone in floods if truth.loads[drone] >= BANDWIDTH)  # It may have blocked itself.
    return Scene(Viewpoint.TRUTH, drones, links, attacks | _retakes(game, frame), flooding)


def _present(marks: Mapping[Sign, bool]) -> tuple[Sign, ...]:
    return tuple(sign for sign, applies in marks.items() if applies)


def _in_range(drones: list[Drone]) -> list[Pair]:
    """Return the links that blue can work out. Its positions are rounded and one move old, so a few may be wrong."""
    placed = [(number, drone.position) for number, drone in enumerate(drones) if drone.position]
    return [
        (one, other) for (one, here), (other, there) in combinations(placed, 2) if math.dist(here, there) < LINK_RANGE
    ]


def _retakes(game: Game, frame: Frame) -> dict[Pair, Sign]:
    tasks = ((drone, Task.of(game, turn)) for drone, turn in enumerate(frame.team))
    actions = ((drone, game.actions[task.action]) for drone, task in tasks if task)
    return {(drone, action.host): RETAKE for drone, action in actions if action.kind == "Retake"}
