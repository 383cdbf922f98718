"""Make the manual's pictures of the console: python docs/figures/make_screens.py [FOLDER [tutorial|cage4|cage3]]

It follows docs/tutorial.md key by key in a temporary home. The pictures go beside this file unless a folder is given.
It also prints each screen and what the last commands report, so that the figures in the text can be checked.
The tutorial needs the default LLM, and takes two or three minutes. After it come the pictures of CAGE 4 and CAGE 3.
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

from PIL import Image
from terminal_pictures import picture, screen_of, text_of
from textual.pilot import Pilot

from watchfloor.console.app import Console
from watchfloor.engine.store.reader import RunReader

WATCHFLOOR = Path(sys.executable).with_name("watchfloor")
COLUMNS, ROWS = 120, 32
PATIENCE_SECONDS = 600
# A screen that has not changed for this long is ready for its picture.
STILL_SECONDS = 3
ONE_EPISODE = "--episodes", "1", "--headless", "--out"


class Operator:
    """Presses keys in a console, waits for what they bring up, and takes its picture."""

    def __init__(self, pilot: Pilot[None], folder: Path) -> None:
        self._pilot = pilot
        self._folder = folder

    def text(self) -> str:
        return text_of(screen_of(self._pilot.app))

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
        while (now := self.text()) != before:
            before = now
            await asyncio.sleep(STILL_SECONDS)
        image = picture(screen_of(self._pilot.app))
        image.quantize(256, Image.Quantize.MAXCOVERAGE).save(self._folder / f"{name}.png", optimize=True)
        print(f"Made {name}.png\n{now}", flush=True)


@asynccontextmanager
async def console(run: Path | None, folder: Path, size: tuple[int, int] = (COLUMNS, ROWS)) -> AsyncIterator[Operator]:
    """Open the console on a run, or else on the list of runs."""
    app = Console(RunReader(run) if run else None)
    async with app.run_test(size=size) as pilot:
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
            await operator.press(*"res user2", until="res user2")
            await operator.photograph("tutorial-override")
            await operator.press("enter", until="step 5/")
            await operator.press("f", until="FINISHED")

            await operator.press("e", until="Cost by host")
            await operator.photograph("tutorial-post-mortem")
            await operator.press("w", until="REPLAY")
            await operator.press(until="what if")  # the hints come back once the post-mortem's notice has gone
            await operator.press("w", until=r"\d +best")
            await operator.photograph("tutorial-what-if")

            await operator.press("enter", until="Parent")
            await operator.photograph("tutorial-branch")

            await operator.press("T", until="keep as a new agent")
            await operator.photograph("tutorial-teach")

    watchfloor("train", "--teacher", "none", "--seed", "1", "--episodes", "500", "--headless", "--out", "second.db")
    async with console(None, folder) as operator:
        # The list has the newest run first: the second run, the first run, and under that its branch.
        await operator.press(until=r"(?s)(finished.*){3}")
        await operator.press("down", "space", "up", "up", "space", "c", until="means of")
        await operator.photograph("tutorial-compare")

    for run in ("first.db", "second.db"):
        watchfloor("evaluate", run, "--preset", "guided")


async def show_cage4(folder: Path) -> None:
    """Take a picture of the truth in CAGE 4, at a step of its second phase that has a newly flagged host."""
    watchfloor("play", "--game", "cage4", "--teacher", "rules", *ONE_EPISODE, "cage4.db")
    async with console(Path("cage4.db"), folder, size=(140, 44)) as operator:
        await operator.press("j", *"1:200", "enter", until="step 200/")
        await operator.press("N", until="is flagged")
        await operator.press("v", until=r"\? help")  # the hints come back once the notice has gone
        await operator.photograph("cage4")


async def show_cage3(folder: Path) -> None:
    """Take a picture of the truth in CAGE 3 just after a flood, with the detector's estimates."""
    watchfloor("play", "--game", "cage3", "--agent", "react", "--teacher", "rules", *ONE_EPISODE, "cage3.db")
    async with console(Path("cage3.db"), folder, size=(150, 44)) as operator:
        await operator.press("j", *"1:327", "enter", until="step 327/")
        await operator.press("v", "c", until=r"(?s)% detector.*\? help")
        await operator.photograph("cage3")


PARTS = {"tutorial": follow_tutorial, "cage4": show_cage4, "cage3": show_cage3}


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent).resolve()
    os.environ["WATCHFLOOR_ASCII"] = "0"
    os.environ.pop("NO_COLOR", None)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["WATCHFLOOR_HOME"] = str(Path(scratch) / "runs")
        for name in sys.argv[2:] or PARTS:
            asyncio.run(PARTS[name](folder))


if __name__ == "__main__":
    main()
