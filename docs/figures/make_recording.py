"""Record the README's animation: python docs/figures/make_recording.py [FILE.gif]

It opens the console as on first use, in a temporary home, presses enter on the card, and films the run that starts
until it has finished. Nothing is staged. The film only runs faster than the run did, and long waits are cut short.
It prints when each stage came, and takes about three minutes once the model's answers are cached.
"""

import asyncio
import os
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from terminal_pictures import Screen, picture, screen_of, text_of

from watchfloor.console.app import Console
from watchfloor.console.screens.welcome import WelcomeScreen
from watchfloor.engine.store.catalogue import run_files
from watchfloor.engine.store.commands import Stop
from watchfloor.engine.store.reader import RunReader

SIZE = 120, 32
SECONDS_BETWEEN_LOOKS = 0.25
FAST_FORWARD_SECONDS = 1.4
SPEED_UP = 3
# In the film, the card and the last screen stay this long. No other screen stays longer than the third figure.
CARD_SECONDS, LAST_SECONDS, LONGEST_SECONDS = 4.0, 5.0, 1.6
PATIENCE_SECONDS = 1800
COLOURS = 64
# The words on screen that mark each stage of the first run.
STAGES = {
    "the teacher plays": "The teacher is in charge",
    "the handover": "The agent has taken over",
    "the agent passes its teacher": "passed its teacher",
    "the end": "The run has finished",
}


class Shot(NamedTuple):
    """A screen, and the time at which it came up."""

    screen: Screen
    seconds: float


async def film() -> list[Shot]:
    """Start the first run, and keep a screen each time that its step changes."""
    app = Console(WelcomeScreen)
    async with app.run_test(size=SIZE) as pilot:
        await pilot.pause()
        shots = [Shot(screen_of(app), 0.0)]
        await pilot.press("enter")
        started, place, awaited = time.monotonic(), "", dict(STAGES)
        while "the end" in awaited:
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
            shot = Shot(screen_of(app), time.monotonic() - started)
            text = text_of(shot.screen)
            if shot.seconds > PATIENCE_SECONDS or "FAILED" in text or "No language model" in text:
                raise RuntimeError(f"The run did not finish:\n{text}")
            for stage in [stage for stage, words in awaited.items() if words in text]:
                print(f"{stage}: after {shot.seconds:.0f} s", flush=True)
                del awaited[stage]
            top = text.splitlines()[0]
            too_soon = "FAST FORWARD" in top and shot.seconds < shots[-1].seconds + FAST_FORWARD_SECONDS
            if " ep " in top and top != place and not too_soon:
                place = top
                shots.append(shot)
        await asyncio.sleep(1)  # The curve is read again within a second.
        return [*shots[:-1], Shot(screen_of(app), shots[-1].seconds)]


def save(shots: list[Shot], file: Path) -> None:
    """Write a GIF. Its frames share one palette, so that each holds only what has changed."""
    stays = [(later.seconds - shot.seconds) / SPEED_UP for shot, later in pairwise(shots[1:])]
    seconds = [CARD_SECONDS, *(min(stay, LONGEST_SECONDS) for stay in stays), LAST_SECONDS]
    samples = [picture(shot.screen) for shot in shots[:: max(1, len(shots) // 8)]]
    sheet = Image.new("RGB", (samples[0].width, samples[0].height * len(samples)))
    for index, sample in enumerate(samples):
        sheet.paste(sample, (0, index * sample.height))
    palette = sheet.quantize(COLOURS, Image.Quantize.MAXCOVERAGE)
    first, *rest = (picture(shot.screen).quantize(palette=palette, dither=Image.Dither.NONE) for shot in shots)
    first.save(file, save_all=True, append_images=rest, duration=[1000 * each for each in seconds], loop=0)
    print(f"Made {file}: {len(shots)} frames, {sum(seconds):.0f} s, {file.stat().st_size / 1e6:.1f} MB")


def main() -> None:
    file = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("first-run.gif")
    os.environ["WATCHFLOOR_ASCII"] = "0"
    os.environ.pop("NO_COLOR", None)
    with tempfile.TemporaryDirectory() as home:
        os.environ["WATCHFLOOR_HOME"] = home
        try:
            shots = asyncio.run(film())
        finally:
            for run in map(RunReader, run_files()):
                if run.status().live:
                    run.channel.send(Stop())
                while run.channel.engine_lives():
                    time.sleep(0.1)
    save(shots, file)


if __name__ == "__main__":
    main()
