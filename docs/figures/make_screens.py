"""Make the manual's pictures of the console: python docs/figures/make_screens.py [FOLDER]

It follows docs/tutorial.md key by key in a temporary home, and then plays the run that the README shows. The pictures
go beside this file unless a folder is given. It also prints what the tutorial's last commands report, so that the
figures in the text can be checked. It needs the default LLM, and takes two or three minutes.
"""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, chdir, contextmanager
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont
from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from rich.terminal_theme import TerminalTheme
from textual.pilot import Pilot

from watchfloor.console.app import Console
from watchfloor.engine.store.reader import RunReader

WATCHFLOOR = Path(sys.executable).with_name("watchfloor")
COLUMNS, ROWS = 120, 32
CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 18, 8
PATIENCE_SECONDS = 180
# A screen that has not changed for this long is ready for its picture.
STILL_SECONDS = 3

# The console uses the terminal's own 16 colours, so a picture needs a palette.
PALETTE = [
    (28, 28, 38),
    (247, 118, 142),
    (158, 206, 106),
    (224, 175, 104),
    (122, 162, 247),
    (187, 154, 247),
    (125, 207, 255),
    (200, 208, 240),
]
THEME = TerminalTheme(PALETTE[0], PALETTE[7], PALETTE, [(120, 124, 153), *PALETTE[1:]])
FONTS = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
REGULAR = ImageFont.truetype(FONTS / "DejaVuSansMono.ttf", 15)
BOLD = ImageFont.truetype(FONTS / "DejaVuSansMono-Bold.ttf", 15)
# The font has no braille, in which curves are drawn. These are the column and row of the dot for each bit.
BRAILLE_START = 0x2800
BRAILLE_DOTS = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]

Rgb = tuple[int, ...]


def colours(style: Style) -> tuple[Rgb, Rgb]:
    """Return the foreground and the background that a terminal would show for a style."""
    ink: Rgb = (style.color or Color.default()).get_truecolor(THEME, foreground=True)
    paper: Rgb = (style.bgcolor or Color.default()).get_truecolor(THEME, foreground=False)
    if style.dim:
        ink = tuple(round(0.6 * front + 0.4 * back) for front, back in zip(ink, paper, strict=True))
    return (paper, ink) if style.reverse else (ink, paper)


def draw_cell(character: str, style: Style) -> Image.Image:
    """Draw one character of the terminal."""
    ink, paper = colours(style)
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


class Operator:
    """Presses keys in a console, waits for what they bring up, and takes its picture."""

    def __init__(self, pilot: Pilot[None], folder: Path) -> None:
        self._pilot = pilot
        self._folder = folder

    def _lines(self) -> list[list[Segment]]:
        """Return the screen as Textual's own screenshot takes it, with a dialog over the page behind it."""
        app = self._pilot.app
        update = app.screen._compositor.render_update(full=True, screen_stack=app._background_screens)
        return list(Segment.split_lines(app.console.render(update)))

    def text(self) -> str:
        """Return the screen as plain text."""
        return "\n".join("".join(part.text for part in line if not part.control) for line in self._lines())

    async def press(self, *keys: str, until: str) -> None:
        """Press some keys, and wait until the screen matches a pattern."""
        await self._pilot.press(*keys)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not re.search(until, self.text(), re.IGNORECASE):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{until!r} never appeared on this screen:\n{self.text()}")
            await asyncio.sleep(0.05)

    async def step(self) -> None:
        """Play one step of a paused run."""
        episode, step = self.position()
        await self.press("n", until=rf"ep (?!{episode}/\d+ +step {step}/)\d+/")

    def position(self) -> tuple[int, int]:
        """Return the episode and the step that the top line shows."""
        [(episode, step)] = re.findall(r"ep (\d+)/\d+ +step (\d+)/", self.text())
        return int(episode), int(step)

    async def photograph(self, name: str) -> None:
        """Wait for the screen to come to rest, and save it as a PNG."""
        before = ""
        while (now := self.text()) != before or "Writing" in now:
            before = now
            await asyncio.sleep(STILL_SECONDS)
        size = COLUMNS * CELL_WIDTH + 2 * MARGIN, ROWS * CELL_HEIGHT + 2 * MARGIN
        picture = Image.new("RGB", size, THEME.background_color)
        for row, line in enumerate(self._lines()):
            cells = [(character, part.style or Style()) for part in line if not part.control for character in part.text]
            for column, (character, style) in enumerate(cells):
                picture.paste(draw_cell(character, style), (MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT))
        picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(self._folder / f"{name}.png", optimize=True)
        print(f"Made {name}.png", flush=True)


@asynccontextmanager
async def console(run: Path | None, folder: Path) -> AsyncIterator[Operator]:
    """Open the console on a run, or else on the list of runs."""
    app = Console(RunReader(run) if run else None)
    async with app.run_test(size=(COLUMNS, ROWS)) as pilot:
        yield Operator(pilot, folder)


def watchfloor(*arguments: str) -> None:
    """Run a command to its end, and let it print."""
    print("$ watchfloor", *arguments, flush=True)
    subprocess.run([WATCHFLOOR, *arguments], check=True)


@contextmanager
def paused_training(run: Path, *options: str) -> Iterator[None]:
    """Start a run that waits at its first step, and stop it afterwards if it is still going."""
    with subprocess.Popen([WATCHFLOOR, "train", "--paused", "--headless", "--out", run, *options]) as engine:
        try:
            while not run.exists():
                if engine.poll() is not None:
                    raise RuntimeError(f"The run {run} did not start.")
                time.sleep(0.1)
            yield
        finally:
            engine.terminate()


def episodes_done(run: RunReader) -> int:
    """Count the episodes that a run has finished."""
    with run.open() as db:
        return int(db.execute("SELECT count(*) FROM episodes").fetchone()[0])


async def follow_tutorial(folder: Path) -> None:
    """Do the tutorial's steps, and take a picture at each."""
    first = Path("first.db")
    with paused_training(first, "--seed", "1", "--episodes", "500"):
        async with console(first, folder) as operator:
            await operator.press(until="not played")
            for _ in range(3):
                await operator.step()
            await operator.photograph("tutorial-watch")

            await operator.press("o", until="Override episode")
            await operator.press(*"iso user2", until="iso user2")
            await operator.photograph("tutorial-override")
            await operator.press("enter", until="step 5/")
            await operator.press("f", until="FINISHED")

            await operator.press("e", until="Cost by host")
            await operator.photograph("tutorial-post-mortem")
            await operator.press("w", until="REPLAY")
            await operator.press("j", until="Jump")
            await operator.press(*":5", "enter", until="step 5/")
            await operator.press(until="what if")  # the hints come back once the post-mortem's notice has gone
            await operator.press("w", until=r"\d +best")
            await operator.photograph("tutorial-what-if")

            await operator.press("escape", "b", until="Branch from")
            await operator.press(*"res user2", "enter", until="Parent")
            await operator.photograph("tutorial-branch")

    watchfloor("train", "--teacher", "operator", "--seed", "1", "--episodes", "500", "--headless", "--out", "second.db")
    async with console(None, folder) as operator:
        # The list has the newest run first: the second run, the first run, and under that its branch.
        await operator.press(until=r"(?s)(finished.*){3}")
        await operator.press("down", "space", "up", "up", "space", "c", until="means of")
        await operator.photograph("tutorial-compare")

    for run in ("first.db", "second.db"):
        watchfloor("evaluate", run, "--preset", "guided")
    watchfloor(
        "branch", "first.db", "--step", "323:4", "--action", "Analyse User2", "--agent", "second.db", "--headless"
    )


async def show_guided_run(folder: Path) -> None:
    """Stop the default run after episode 800, at the first step where the agent would isolate a workstation."""
    run = Path("guided.db")
    with paused_training(run):
        reader = RunReader(run)
        async with console(run, folder) as operator:
            await operator.press(until="not played")
            await operator.press("f", until="")
            # It pauses early and steps the rest of the way, because the place where a pause lands varies.
            while episodes_done(reader) < 600:
                await asyncio.sleep(0.01)
            await operator.press("space", until=r"(?s)PAUSED.*not played")
            await asyncio.sleep(STILL_SECONDS)
            while operator.position()[0] <= 800 or not re.search(r"▸Isolate User\d +█", operator.text()):
                await operator.step()
            await operator.photograph("console")


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent).resolve()
    os.environ["WATCHFLOOR_ASCII"] = "0"
    os.environ.pop("NO_COLOR", None)
    for make_pictures in (follow_tutorial, show_guided_run):
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            os.environ["WATCHFLOOR_HOME"] = str(Path(scratch) / "runs")
            asyncio.run(make_pictures(folder))


if __name__ == "__main__":
    main()
