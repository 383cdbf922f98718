"""ASCII stand-ins for the glyphs, for terminals and fonts that have nothing else."""

import codecs
import locale
import os
import re
import sys

# For each ASCII character, the glyphs that it stands in for.
GLYPHS = {
    "+": "◌╭╮╰╯├┤┬┴┼┏┓┗┛┣┫┳┻╋✓",
    "|": "│┃▌",
    "-": "─┄▔▂▃",
    "=": "━▋▊▉▄▅",
    ":": "┊▒▎▍",
    ".": "·░▏…",
    "_": "▁",
    "#": "█▓▆▇",
    ">": "▸▶→",
    "<": "◀←",
    "^": "↑▴",
    "v": "↓▼",
    "o": "○◇",
    "O": "◎",
    "~": "▲≠±≈",
    "U": "◐",
    "%": "●",
    "X": "✖",
    "x": "✗",
    "*": "◆",
    "$": "★",
    "@": "☠◈",
    "/": "⊘↗↙",
    "\\": "↘↖",
    "&": "☺",
    **dict(zip("123456789", "¹²³⁴⁵⁶⁷⁸⁹", strict=True)),
    " ": "\N{NO-BREAK SPACE}",
}
_PLAIN = {glyph: plain for plain, glyphs in GLYPHS.items() for glyph in glyphs}
_BRAILLE_TOP = 0b00011011
_BRAILLE_BOTTOM = 0b11100100
# By whether a Braille character has dots in its top half, and in its bottom half.
_PLAIN_DOTS = {(False, False): " ", (True, False): "'", (False, True): ".", (True, True): ":"}


def wanted() -> bool:
    """Return whether to draw in ASCII. WATCHFLOOR_ASCII decides; without it, any lack of UTF-8 does."""
    if choice := os.environ.get("WATCHFLOOR_ASCII"):
        return choice != "0"
    if os.environ.get("LC_ALL") in ("C", "POSIX") or os.environ.get("TERM") in ("vt100", "vt220"):
        return True
    # A locale that is not installed, as is common over SSH, reads as ASCII and says nothing of the terminal.
    if codecs.lookup(locale.getencoding()).name not in ("utf-8", "ascii"):
        return True
    return codecs.lookup(getattr(sys.stdin, "encoding", None) or "utf-8").name != "utf-8"


def _stand_in(match: re.Match[str]) -> str:
    from rich.cells import cell_len  # It is imported here so that `--help` does not wait for it.

    if 0 <= (dots := ord(match[0]) - 0x2800) < 256:
        return _PLAIN_DOTS[bool(dots & _BRAILLE_TOP), bool(dots & _BRAILLE_BOTTOM)]
    return _PLAIN.get(match[0]) or "?" * cell_len(match[0])


def plain(text: str) -> str:
    """Return the text in ASCII, at the same width."""
    return re.sub(r"[^\x00-\x7f]", _stand_in, text)
