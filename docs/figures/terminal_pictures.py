"""Draws the console's screen as a picture, as a terminal with a dark or a light theme would show it."""

from functools import cache
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont
from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from rich.terminal_theme import TerminalTheme
from textual.app import App

CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 18, 8

Rgb = tuple[int, ...]
Screen = list[list[Segment]]


def _theme(*colours: str) -> TerminalTheme:
    """Make a theme from the background, the six colours from red to cyan, and the foreground."""
    palette = [tuple(bytes.fromhex(colour)) for colour in colours]
    return TerminalTheme(palette[0], palette[7], palette, [(120, 124, 153), *palette[1:]])


# The console uses the terminal's own 16 colours, so a picture needs a palette.
DARK = _theme("1c1c26", "f7768e", "9ece6a", "e0af68", "7aa2f7", "bb9af7", "7dcfff", "c8d0f0")
LIGHT = _theme("ffffff", "cf222e", "116329", "9a6700", "0969da", "8250df", "1b7c83", "24292f")
FONTS = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
REGULAR = ImageFont.truetype(FONTS / "DejaVuSansMono.ttf", 15)
BOLD = ImageFont.truetype(FONTS / "DejaVuSansMono-Bold.ttf", 15)
# The font has no braille, in which curves are drawn. These are the column and row of the dot for each bit.
BRAILLE_START = 0x2800
BRAILLE_DOTS = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]


def colours(style: Style, theme: TerminalTheme) -> tuple[Rgb, Rgb]:
    """Return the foreground and the background that a terminal would show for a style."""
    ink: Rgb = (style.color or Color.default()).get_truecolor(theme, foreground=True)
    paper: Rgb = (style.bgcolor or Color.default()).get_truecolor(theme, foreground=False)
    if style.dim:
        ink = tuple(round(0.6 * front + 0.4 * back) for front, back in zip(ink, paper, strict=True))
    return (paper, ink) if style.reverse else (ink, paper)


@cache
def draw_cell(character: str, style: Style, theme: TerminalTheme) -> Image.Image:
    """Draw one character of the terminal."""
    ink, paper = colours(style, theme)
    cell = Image.new("RGB", (CELL_WIDTH, CELL_HEIGHT), paper)
    pen = ImageDraw.Draw(cell)
    dots = ord(character) - BRAILLE_START
    if 0 <= dots < 256:
        for bit, (column, row) in enumerate(BRAILLE_DOTS):
            if dots >> bit & 1:
                left = 1 + 4 * column
                top = round(1 + 4.5 * row)
                pen.rectangle((left, top, left + 1, top + 1), ink)
    else:
        pen.text((0, 0), character, ink, BOLD if style.bold else REGULAR)
    return cell


def screen_of(app: App[None]) -> Screen:
    """Return the screen as Textual's own screenshot takes it, with a dialog over the page behind it."""
    update = app.screen._compositor.render_update(full=True, screen_stack=app._background_screens)
    return [[part for part in line if not part.control] for line in Segment.split_lines(app.console.render(update))]


def text_of(screen: Screen) -> str:
    return "\n".join("".join(part.text for part in line) for line in screen)


def picture(screen: Screen, theme: TerminalTheme = DARK) -> Image.Image:
    size = Segment.get_line_length(screen[0]) * CELL_WIDTH + 2 * MARGIN, len(screen) * CELL_HEIGHT + 2 * MARGIN
    image = Image.new("RGB", size, theme.background_color)
    for row, line in enumerate(screen):
        cells = [(character, part.style or Style()) for part in line for character in part.text]
        for column, (character, style) in enumerate(cells):
            image.paste(draw_cell(character, style, theme), (MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT))
    return image
