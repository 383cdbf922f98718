"""Draws a swarm on the square over which it flies: links in braille dots, then arrows and floods, then the drones."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

import numpy as np
from rich.style import Style

from ...engine.games.cage3.terms import SIDE
from ..text import AGENT, DANGER, FAINT, STRONG, WARNING, Line, percent, width_of
from .canvas import Canvas
from .plot import BRAILLE, DOTS
from .swarm_scene import ADVISED, FLOOD, RED, RETAKE, Drone, Pair, Scene

SELECTED = Style(reverse=True, bold=True)
# These start to the east, and turn towards the south.
ARROWS = "→↘↓↙←↖↑↗"
# The marks along a link or an arrow are this far apart, in widths of a character.
WAVE_GAP, ARROW_GAP = 3, 4
# Many drones may retake at once, so the arrows of those that are not on screen stop after so many marks.
SHORT_ARROW = 2
# A label that would cover another moves by the first of these offsets that frees it. A row is two columns high.
NUDGES = sorted(product(range(-24, 25), range(-12, 13)), key=lambda offset: math.hypot(offset[0], 2 * offset[1]))

Cell = tuple[int, int]


class Estimates(NamedTuple):
    """The detector's chance that red holds each drone, and the chance from which it calls a drone red."""

    red: Sequence[float]
    threshold: float

    def style(self, drone: int) -> Style:
        chance = self.red[drone]
        return DANGER + STRONG if chance >= self.threshold else WARNING if chance >= self.threshold / 2 else FAINT


class Field:
    """One drawing of a scene, with north at the top. `drones_at` has the drone whose label covers each cell."""

    def __init__(self, scene: Scene, selected: int, width: int, height: int) -> None:
        self._scene, self._selected = scene, selected
        self._width, self._height = width, height
        self._canvas = Canvas(width, height)
        # Lines join the cells and not the exact positions, so they hold still until a drone changes its cell.
        self._cells = {
            number: (
                round(drone.position[0] / SIDE * (width - 1)),
                round((1 - drone.position[1] / SIDE) * (height - 1)),
            )
            for number, drone in enumerate(scene.drones)
            if drone.position
        }
        self.drones_at: dict[Cell, int] = {}

    def draw(self, advised: int, estimates: Estimates | None) -> list[Line]:
        scene = self._scene
        labels = {number: self._label(number, advised, estimates) for number in self._cells}
        corners = self._place(labels)
        own = [link for link in scene.links if self._selected in link]
        reds = [link for link in scene.links if RED in (scene.drones[link[0]].state, scene.drones[link[1]].state)]
        self._draw_links(scene.links, FAINT, every=2)
        self._draw_links(reds, DANGER + FAINT, every=2)
        self._draw_links(own, AGENT, every=1)
        for link in scene.links:
            if not scene.flooding.isdisjoint(link):
                for cell in self._along(link, WAVE_GAP):
                    self._canvas.write(*cell, FLOOD.glyph, FLOOD.style)
        for pair, sign in scene.arrows.items():
            if self._cells.keys() >= set(pair):
                length = SHORT_ARROW if sign is RETAKE and pair[0] != self._selected else None
                for cell in islice(self._along(pair, ARROW_GAP), length):
                    self._canvas.write(*cell, self._arrow(pair), sign.style)
        for number, (left, top) in corners.items():
            for y, line in enumerate(labels[number], top):
                x = left
                for text, style in line:
                    self._canvas.write(x, y, text, style)
                    x += len(text)
        return self._canvas.lines()

    def _label(self, number: int, advised: int, estimates: Estimates | None) -> list[Line]:
        line = label(self._scene.drones[number], number, number == self._selected)
        if number == advised:
            line.append((ADVISED.glyph, ADVISED.style))
        if estimates is None or number == self._selected:
            return [line]
        return [line, [(percent(estimates.red[number]).strip(), estimates.style(number))]]

    def _place(self, labels: dict[int, list[Line]]) -> dict[int, Cell]:
        """Return the corner of each label, which is as near to its drone as the others allow. Move the drone there."""
        corners = {}
        taken: set[Cell] = set()
        for number, lines in labels.items():
            wide, high = max(map(width_of, lines)), len(lines)
            x, y = self._cells[number]
            x, y = max(0, min(x - 1, self._width - wide)), min(y, self._height - high)
            for across, down in NUDGES:
                left, top = x + across, y + down
                fits = 0 <= left <= self._width - wide and 0 <= top <= self._height - high
                if fits and taken.isdisjoint(product(range(left, left + wide), range(top, top + high))):
                    x, y = left, top
                    break
            taken.update(product(range(x - 1, x + wide + 1), range(y, y + high)))
            self.drones_at |= dict.fromkeys(product(range(x, x + wide), range(y, y + high)), number)
            corners[number] = x, y
            self._cells[number] = min(x + 1, self._width - 1), max(0, y)
        return corners

    def _draw_links(self, links: Sequence[Pair], style: Style, every: int) -> None:
        """Light one in `every` dots along each link. A character has two dots across and four down."""
        bits = np.zeros((self._height, self._width), np.int64)
        for link in links:
            start, end = (np.array(self._cells[drone]) * (2, 4) + (0.5, 1.5) for drone in link)
            count = int(np.abs(end - start).max()) // every + 1
            x, y = np.rint(np.linspace(start, end, count)).astype(int).T
            np.bitwise_or.at(bits, (y // 4, x // 2), DOTS[y % 4, x % 2])
        for y, x in np.argwhere(bits).tolist():
            self._canvas.write(x, y, chr(BRAILLE + bits[y, x]), style)

    def _along(self, pair: Pair, gap: int) -> Iterator[Cell]:
        """Yield cells that are evenly spread between two drones."""
        (x, y), (to_x, to_y) = (self._cells[drone] for drone in pair)
        parts = max(2, round(math.hypot(to_x - x, 2 * (to_y - y)) / gap))
        for part in range(1, parts):
            yield round(x + (to_x - x) * part / parts), round(y + (to_y - y) * part / parts)

    def _arrow(self, pair: Pair) -> str:
        (x, y), (to_x, to_y) = (self._cells[drone] for drone in pair)
        return ARROWS[round(math.atan2(2 * (to_y - y), to_x - x) / math.tau * len(ARROWS)) % len(ARROWS)]


def label(drone: Drone, number: int, selected: bool) -> Line:
    """Return a drone's state, its number and its marks."""
    style = drone.state.style + STRONG
    if selected:
        style = SELECTED + (DANGER if drone.state is RED else AGENT)
    return [(f"{drone.state.glyph}{number}", style), *((mark.glyph, mark.style) for mark in drone.marks)]
