"""First paint, key-to-screen latency and memory of the console, in a real pty, while `thesis-llm` trains; two cores."""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pexpect
import psutil
from measure import use_cores

PRESSES = 100


class Terminal:
    def __init__(self, columns: int, rows: int, *arguments: object) -> None:
        self.started = time.perf_counter()
        environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": str(columns), "LINES": str(rows)}
        command = ["-m", "watchfloor", *map(str, arguments)]
        self.process = pexpect.spawn(
            sys.executable, command, env=environment, dimensions=(rows, columns), maxread=1 << 16
        )
        self.process.delaybeforesend = self.process.delayafterread = None

    def drain(self, seconds: float) -> None:
        self.process.expect(pexpect.TIMEOUT, timeout=seconds)
        self.process.expect(r"(?s).*")

    def press(self, key: str, shows: str) -> float:
        """Milliseconds from the key to the bytes that show its effect."""
        self.drain(random.uniform(0.05, 0.15))
        start = time.perf_counter()
        self.process.send(key)
        self.process.expect(shows, timeout=120)
        return 1000 * (time.perf_counter() - start)

    def close(self, run: Path) -> None:
        self.process.close(force=True)
        subprocess.run([sys.executable, "-m", "watchfloor", "stop", run], check=True, capture_output=True)


def first_paint(run: Path) -> float:
    terminal = Terminal(160, 48, "train", "thesis-llm", "--out", run)
    terminal.process.expect("Timeline")
    seconds = time.perf_counter() - terminal.started
    terminal.close(run)
    return seconds


def measure(columns: int, rows: int, run: Path) -> None:
    terminal = Terminal(columns, rows, "train", "thesis-llm", "--episodes", 10**6, "--out", run)
    print(f"{columns}x{rows}")
    try:
        terminal.process.expect(r"FLAT OUT \d", timeout=300)
        pairs = {
            "view, flat out": (("v", "the truth"), ("v", "blue's view")),
            "scrub and return, flat out": (("\x1b[D", "REPLAY"), ("l", "FLAT OUT")),
            "pause and run": ((" ", "PAUSED"), (" ", "FLAT OUT")),
            "help": (("?", "closes"), ("?", "Timeline")),
        }
        times = {name: [terminal.press(*key) for key in keys * (PRESSES // 2)] for name, keys in pairs.items()}
        terminal.press(" ", "PAUSED")
        terminal.drain(1)
        times["step, through the engine, with the LLM writing"] = [
            terminal.press("n", r"step \d|  end") for _ in range(PRESSES)
        ]
        times["override list"] = [
            terminal.press(*key) for key in (("o", "cancels"), ("\r", "Timeline")) * (PRESSES // 2)
        ]
        for name, samples in times.items():
            print(f"  {name}: median {np.median(samples):.0f} ms, p95 {np.percentile(samples, 95):.0f} ms")
        print(f"  memory: {psutil.Process(terminal.process.pid).memory_info().rss / 1e6:.0f} MB")
    finally:
        terminal.close(run)


def main() -> None:
    use_cores(2)
    with tempfile.TemporaryDirectory() as os.environ["WATCHFLOOR_HOME"]:
        paints = [first_paint(Path(os.environ["WATCHFLOOR_HOME"], f"start{start}.db")) for start in range(5)]
        print(f"first paint: median {np.median(paints):.2f} s, slowest {max(paints):.2f} s")
        for columns, rows in ((80, 24), (160, 48)):
            measure(columns, rows, Path(os.environ["WATCHFLOOR_HOME"], f"{columns}.db"))


if __name__ == "__main__":
    main()
