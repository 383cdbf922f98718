"""Times `watchfloor runs` and home with 10,000 runs: the first listing, and later ones.

python benchmarks/listing.py [RUNS]

The runs are copies of one short run, and take 2 GB in the temporary folder.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import pexpect

from console import Terminal
from watchfloor.engine.store.listing import SETTLING_SECONDS

LATER = 3


def watchfloor(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "watchfloor", *map(str, arguments)], check=True, capture_output=True)


def time_runs() -> float:
    start = time.perf_counter()
    watchfloor("runs")
    return time.perf_counter() - start


def time_home() -> float:
    """Return the seconds until every run has been read, which is when the title stops counting them."""
    terminal = Terminal(160, 48)
    terminal.process.expect("read so far", timeout=60)
    terminal.process.expect(r"\d · by last change".encode(), timeout=600)
    seconds = time.perf_counter() - terminal.started
    terminal.process.send("q")
    terminal.process.expect(pexpect.EOF)
    return seconds


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        home, listings = Path(folder, "home"), Path(folder, "cache", "listings")
        os.environ["WATCHFLOOR_HOME"] = str(home)
        small = "--set", "ppo.hidden=[4]", "--set", "log.steps_every=100"
        watchfloor("train", "thesis-baseline", "--episodes", 8, "--headless", "--name", "run", *small)
        for number in range(count - 1):
            shutil.copy(home / "run.db", home / f"run{number}.db")
        os.environ["WATCHFLOOR_CACHE"] = str(listings.parent)
        os.sync()  # or the copies would still be going to the disk while the listings are timed
        time.sleep(SETTLING_SECONDS)
        for name, measure in (("runs", time_runs), ("home", time_home)):
            shutil.rmtree(listings, ignore_errors=True)
            first = measure()
            later = median(measure() for _ in range(LATER))
            print(f"{name}, {count:,} runs: {first:.2f} s the first time, and {later:.2f} s later")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
