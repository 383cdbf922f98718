"""The map of a swarm of drones. Where there is room, a list of the drones stands beside it."""

from collections import Counter
from collections.abc import Collection, Sequence

from textual import events

from ...engine.protocols import NOTHING, Game
from ...engine.store.records import Frame
from ..text import FAINT, PLAIN, Line, first_that_fits
from .network import AgentChosen
from .panel import Contents, Panel, fitted, padded
from .signs import Sign, key_lines
from .swarm_field import Estimates, Field
from .swarm_list import NARROWEST_LIST, WIDEST_LIST, list_lines
from .swarm_scene import ADVISED, ESTIMATE, FLOOD, LINK, SWARM_SIGNS, Scene, Viewpoint, is_lost, scene_of

NARROWEST_FIELD = 36
RULE = " │ "
# From this height on, the key has two lines.
TALL = 24


class SwarmMap(Panel):
    """Draws the swarm as the drone on screen sees it, as the team does, or as it truly is."""

    def __init__(self, game: Game) -> None:
        super().__init__("network")
        self._game = game
        self._frame: Frame | None = None
        self._scene: Scene | None = None
        self._drones_at: dict[tuple[int, int], int] = {}
        self._width = 0
        self.shows_team = False  # whether blue's view is the whole team's
        self.estimates: Estimates | None = None  # Without any chances in it, they are awaited.
        self.answered: Collection[int] = ()  # the drones for which the operator has decided the step on screen

    def on_click(self, event: events.Click) -> None:
        cell = event.x - (self.size.width - self._width) // 2, event.y - 1
        if (drone := self._drones_at.get(cell)) is not None:
            self.post_message(AgentChosen(drone))

    def update(self, frame: Frame | None, truth: bool) -> None:
        viewpoint = Viewpoint.TRUTH if truth else Viewpoint.TEAM if self.shows_team else Viewpoint.DRONE
        self._frame = frame
        self._scene = scene_of(self._game, frame, viewpoint) if frame and frame.swarm else None
        self.fill(self._contents)

    def _contents(self, width: int, height: int) -> Contents:
        frame, scene = self._frame, self._scene
        if frame is None or scene is None:
            return Contents("Swarm", [[("The drones will be shown here.", FAINT)]])
        self._width = width
        key_rows = 2 if height >= TALL else 1
        rows = max(2, height - key_rows)
        columns = min(width, 2 * rows + 2)  # A character is twice as high as it is wide.
        list_width = 0
        if width >= NARROWEST_FIELD + len(RULE) + NARROWEST_LIST:
            list_width = min(WIDEST_LIST, max(NARROWEST_LIST, width - columns - len(RULE)))
        room = width - list_width - len(RULE) if list_width else width
        columns = min(room, columns * 5 // 4)
        margin = (room - columns) // 2

        advice = frame.decision.advised if frame.decision else None
        advised = NOTHING if advice is None else self._game.actions[advice].host
        estimates = self.estimates if self.estimates and self.estimates.red else None
        field = Field(scene, frame.agent, columns, rows)
        lines: list[Line] = [[(" " * margin, PLAIN), *line] for line in field.draw(advised, estimates)]
        self._drones_at = {(x + margin, y): drone for (x, y), drone in field.drones_at.items()}
        lines += _key(_signs_in(scene, advised, estimates), room, key_rows)
        if list_width:
            listed = list_lines(self._game, frame, scene, estimates, self.answered, list_width, height)
            pairs = zip(padded(lines, height), padded(listed, height), strict=False)
            lines = [[*fitted(left, room), (RULE, FAINT), *right] for left, right in pairs]
            for drone in range(len(scene.drones)):
                self._drones_at |= {(x, drone + 1): drone for x in range(width - list_width, width)}
        return Contents(
            "Swarm", lines, self._subtitle(frame, scene, width - 10), self._footnote(frame, scene, width - 2)
        )

    def _subtitle(self, frame: Frame, scene: Scene, width: int) -> str:
        name = self._game.host_names[frame.agent]
        truth = "" if frame.withheld else "v: truth, "
        if scene.viewpoint is Viewpoint.TRUTH:
            score = f"true raw return {frame.raw_return + frame.reward:.0f}"
            return first_that_fits(width, f"the truth (v: blue) · {score}", "the truth (v: blue)", "the truth")
        if scene.viewpoint is Viewpoint.DRONE:
            return first_that_fits(
                width, f"{name}'s view ({truth}V: team)", f"{name}'s view (V: team)", f"{name}'s view"
            )
        if not self.shows_team:
            return first_that_fits(width, f"the team's view, since {name} is lost", "the team's view")
        return first_that_fits(width, f"the team's view ({truth}V: drone)", "the team's view (V: drone)", "team's view")

    def _footnote(self, frame: Frame, scene: Scene, width: int) -> str:
        """Say what became of the last step's traffic or, in blue's view, which drones are out of sight."""
        detector = "c: detector"
        if is_lost(frame, frame.agent):  # It sees nothing, so it has no estimate.
            detector = ""
        elif self.estimates:
            detector = "the detector hears no heartbeats" if self.estimates.red else "the detector is starting…"
        if scene.viewpoint is Viewpoint.TRUTH and frame.swarm and frame.swarm.truth:
            wordings = _traffic([send.fate for send in frame.swarm.truth.sends])
        elif hidden := [str(number) for number, drone in enumerate(scene.drones) if drone.position is None]:
            wordings = [f"out of reach: {' '.join(hidden)}", f"{len(hidden)} out of reach"]
        else:
            wordings = ["all are in reach"]
        with_hint = (" · ".join(filter(None, (wording, detector))) for wording in wordings)
        return first_that_fits(width, *with_hint, *wordings)


def _traffic(fates: Sequence[str]) -> list[str]:
    """Count the messages that failed in a step, from the longest wording to the shortest."""
    failed = Counter(fate.replace("_", " ") for fate in fates if fate != "arrived")
    if not failed:
        return ["all traffic arrived" if fates else ""]
    causes = ", ".join(f"{count} {cause}" for cause, count in failed.most_common())
    count = f"{failed.total()} of {len(fates)}"
    return [f"{count} messages failed in the last step: {causes}", f"{count} failed: {causes}", f"{count} failed"]


def _signs_in(scene: Scene, advised: int, estimates: Estimates | None) -> list[Sign]:
    placed = {number: drone for number, drone in enumerate(scene.drones) if drone.position}
    used = {LINK, *scene.arrows.values(), *(sign for drone in placed.values() for sign in (drone.state, *drone.marks))}
    optional = {FLOOD: bool(scene.flooding), ADVISED: advised in placed, ESTIMATE: estimates is not None}
    return [sign for sign in SWARM_SIGNS if sign in used or optional.get(sign)]


def _key(used: list[Sign], width: int, rows: int) -> list[Line]:
    """Return the key. If it is too long, the link goes first, and then the first sign, which is blue's own."""
    shorter = (key_lines(signs, width) for signs in (used, used[:-1], used[1:-1]))
    return next((lines for lines in shorter if len(lines) <= rows), key_lines(used[1:-1], width)[:rows])
