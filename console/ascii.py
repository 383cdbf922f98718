"""Draws the console in ASCII alone, for terminals and fonts that have nothing else."""

import os
import re

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

GLYPHS = {
    "+": "╭╮╰╯├┤┬┴┼┏┓┗┛┣┫┳┻╋✓",
    "|": "│┃▌",
    "-": "─┄▂▃",
    "=": "━▋▊▉▄▅",
    ":": "┊▒▎▍",
    ".": "·░▏…",
    "_": "▁",
    "#": "█▓▆▇",
    ">": "▸▶→",
    "<": "◀←",
    "^": "↑",
    "v": "↓",
    "o": "○",
    "~": "◌≠",
    "u": "◐",
    "R": "●",
    "X": "✖",
    "x": "✗",
    "*": "★◆",
    "@": "☠◈",
    "/": "⊘",
    "&": "±",
}
_PLAIN = {glyph: plain for plain, glyphs in GLYPHS.items() for glyph in glyphs}
_BRAILLE_TOP, _BRAILLE_BOTTOM = 0b00011011, 0b11100100


def wanted() -> bool:
    """WATCHFLOOR_ASCII decides, or else a locale that has been set to something other than UTF-8."""
    if choice := os.environ.get("WATCHFLOOR_ASCII"):
        return choice != "0"
    return os.environ.get("LC_ALL") in ("C", "POSIX") or os.environ.get("TERM") in ("vt100", "vt220")


def _plain(match: re.Match[str]) -> str:
    if 0 <= (dots := ord(match[0]) - 0x2800) < 256:
        return " '.:"[bool(dots & _BRAILLE_TOP) + 2 * bool(dots & _BRAILLE_BOTTOM)]
    return _PLAIN.get(match[0]) or "?" * cell_len(match[0])


class Ascii(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(re.sub(r"[^\x00-\x7f]", _plain, text), *rest) for text, *rest in segments]  # type: ignore[arg-type]
