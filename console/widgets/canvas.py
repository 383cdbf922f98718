"""A grid of characters on which the wires of one net join up, and those of different nets cross."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import groupby, pairwise

from rich.style import Style

from ..text import DANGER, FAINT, PLAIN, Line

UP, DOWN, LEFT, RIGHT = 1, 2, 4, 8
# A cell's character is found at the sum of the directions in which wires leave it.
LIGHT = " │││─╯╮┤─╰╭├─┴┬┼"
HEAVY = " ┃┃┃━┛┓┫━┗┏┣━┻┳╋"


class Canvas:
    """A grid to write text and draw wires on. Whatever falls outside it is left out."""

    def __init__(self, width: int, height: int) -> None:
        self._cells = [[(" ", PLAIN)] * width for _ in range(height)]
        self._wires = defaultdict[tuple[int, int], dict[Hashable, int]](dict)  # each net's directions, by cell
        self._hot: set[tuple[tuple[int, int], Hashable]] = set()

    def write(self, x: int, y: int, text: str, style: Style) -> None:
        if 0 <= y < len(self._cells) and x >= 0:
            row = self._cells[y]
            row[x : x + len(text)] = [(character, style) for character in text][: max(0, len(row) - x)]

    def wire(self, *corners: tuple[int, int], net: Hashable, hot: bool = False) -> None:
        """Draw a wire through these corners. A `hot` one is heavy and red. Where nets cross, the upright is on top."""
        cells = [corners[0]]
        for x, y in corners[1:]:
            while (last := cells[-1]) != (x, y):
                cells.append((last[0] + _sign(x - last[0]), last[1] + _sign(y - last[1])))
        for pair in pairwise(cells):
            first, second = sorted(pair)
            across = first[1] == second[1]
            self._wires[first][net] = self._wires[first].get(net, 0) | (RIGHT if across else DOWN)
            self._wires[second][net] = self._wires[second].get(net, 0) | (LEFT if across else UP)
        if hot:
            self._hot.update((cell, net) for cell in cells)
        for cell in cells:
            on_top, directions = max(self._wires[cell].items(), key=lambda wire: wire[1] & (UP | DOWN))
            table, style = (HEAVY, DANGER) if (cell, on_top) in self._hot else (LIGHT, FAINT)
            self.write(*cell, table[directions], style)

    def lines(self) -> list[Line]:
        """Return the rows, with neighbouring cells of the same style joined."""
        return [
            [("".join(character for character, _ in run), style) for style, run in groupby(row, lambda cell: cell[1])]
            for row in self._cells
        ]


def _sign(number: int) -> int:
    return (number > 0) - (number < 0)
