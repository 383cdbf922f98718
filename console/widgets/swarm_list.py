"""The list of drones beside the swarm's map: how each stands, what it plays, and what the detector makes of it."""

from collections.abc import Collection

from ...engine.protocols import Game
from ...engine.store.records import Frame
from ..text import AGENT, DANGER, FAINT, PLAIN, STRONG, Line, bar, first_that_fits, percent
from .agent import CHOOSER_STYLES
from .jobs import Task
from .panel import fitted, paragraph
from .red_moves import FAILED, WORKED
from .signs import ANSWERED
from .swarm_field import Estimates, label
from .swarm_scene import BLOCKS, HEARD, RED, SHELL, Scene, Viewpoint

NARROWEST_LIST, WIDEST_LIST = 34, 38
LABEL_WIDTH, DOING_WIDTH = 8, 15
HEADINGS = {Viewpoint.DRONE: "it knows", Viewpoint.TEAM: "plays", Viewpoint.TRUTH: "plays"}
NOTES = {
    Viewpoint.DRONE: "Its positions are rounded and one move old, and its links are worked out from them.",
    Viewpoint.TEAM: "No single drone knows all this. It is their observations together.",
    Viewpoint.TRUTH: "Blue's moves are of this step, and red's are of the step before.",
}


def list_lines(
    game: Game,
    frame: Frame,
    scene: Scene,
    estimates: Estimates | None,
    answered: Collection[int],
    width: int,
    height: int,
) -> list[Line]:
    """Return a heading and a line for each drone, with a count and a note under them if there is room."""
    rest = width - LABEL_WIDTH - DOING_WIDTH
    last = "detector" if estimates else "refuses"
    lines: list[Line] = [[("drone".ljust(LABEL_WIDTH) + HEADINGS[scene.viewpoint].ljust(DOING_WIDTH) + last, FAINT)]]
    for number, drone in enumerate(scene.drones):
        line = fitted(label(drone, number, number == frame.agent), LABEL_WIDTH)
        if number in answered:
            doing: Line = [(f"{ANSWERED.glyph} answered", ANSWERED.style)]
        elif scene.viewpoint is Viewpoint.DRONE:
            doing = _known(scene, number, frame.agent)
        else:
            doing = _playing(game, frame, scene, number)
        line += fitted(doing, DOING_WIDTH)
        if estimates is None:
            line.append((_numbers(drone.refuses, rest), BLOCKS.style))
        elif number != frame.agent:
            chance = estimates.red[number]
            line.append((f"{percent(chance)} {bar(chance, rest - 5)}", estimates.style(number)))
        lines.append(line)
    for note in (paragraph(_count(scene), width, STRONG), paragraph(NOTES[scene.viewpoint], width, FAINT)):
        if len(lines) + len(note) < height:
            lines += [[], *note]
    return lines


def _known(scene: Scene, number: int, own: int) -> Line:
    drone = scene.drones[number]
    if number == own:
        return [("itself", AGENT)]
    if drone.position is None:
        return [("out of reach", FAINT)]
    return [(drone.state.meaning, PLAIN if drone.state is HEARD else drone.state.style)]


def _playing(game: Game, frame: Frame, scene: Scene, number: int) -> Line:
    """Give blue's action on a drone or, if red holds it, its worm's last move where that may be shown."""
    turn = frame.team[number]
    if task := Task.of(game, turn):
        action = game.actions[task.action]
        name = action.name([str(drone) for drone in range(game.hosts)])
        style = CHOOSER_STYLES[turn.outcome.chosen_by if turn.outcome else "agent"]
        return [(name, style + STRONG if action.host >= 0 else FAINT)]
    truth = frame.swarm.truth if frame.swarm and scene.viewpoint is Viewpoint.TRUTH else None
    if truth and (worm := truth.worms.get(number)):
        sign = WORKED if worm.outcome == "succeeded" else FAILED
        return [(f"{sign.glyph} {worm.move} {game.host_numbers[worm.target]}", DANGER)]
    return [("lost", DANGER + FAINT)] if scene.drones[number].state is RED else []


def _numbers(drones: Collection[int], width: int) -> str:
    return first_that_fits(width, " ".join(map(str, sorted(drones))), f"{len(drones)} drones")


def _count(scene: Scene) -> str:
    states = [drone.state for drone in scene.drones]
    if scene.viewpoint is Viewpoint.DRONE:
        in_reach = sum(drone.position is not None for drone in scene.drones) - 1
        return f"It sees {in_reach} others, and hears {states.count(HEARD) - 1}."
    shells = f", {states.count(SHELL)} with a shell" if SHELL in states else ""
    return f"Blue holds {len(states) - states.count(RED)} of {len(states)}{shells}."
