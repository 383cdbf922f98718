"""Times the console in a real pty on two cores: its keys while `thesis-llm` trains, and its keys on large inputs.

It also measures how many bytes a watched run sends, and how much being watched slows training. To run only some
parts, name them: python benchmarks/console.py cage4
"""

import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pexpect
import psutil
from measure import timed, use_cores

from watchfloor.engine.store.reader import RunReader

# Esc as the kitty keyboard protocol sends it. A bare escape waits to see whether a sequence follows.
ESCAPE = "\x1b[27u"
PRESSES = 40
SEEKS = 100
LONG_EPISODES = 156_250


class Terminal:
    """A `watchfloor` command that runs on a pty of a given size."""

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
        """Press a key, and return the milliseconds until the bytes that show its effect arrive."""
        self.drain(random.uniform(0.05, 0.15))
        start = time.perf_counter()
        self.process.send(key)
        self.process.expect(shows.encode(), timeout=20)
        return 1000 * (time.perf_counter() - start)

    def received(self, seconds: float) -> float:
        """Listen for so many seconds, and return the bytes received per second."""
        self.drain(0)
        self.process.expect(pexpect.TIMEOUT, timeout=seconds)
        return len(self.process.before) / seconds

    def close(self, run: Path) -> None:
        self.process.close(force=True)
        subprocess.run([sys.executable, "-m", "watchfloor", "stop", run], check=True, capture_output=True)


def report(times: dict[str, list[float]]) -> None:
    for name, samples in times.items():
        print(f"  {name}: median {np.median(samples):.0f} ms, p95 {np.percentile(samples, 95):.0f} ms")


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
            "zoom a panel and go back": (("z", "Teacher"), ("z", "Timeline")),
            "help": (("?", "closes"), ("?", "Timeline")),
            "training view": (("t", "Training of"), (ESCAPE, "Timeline")),
            "post-mortem": (("e", "Post-mortem"), (ESCAPE, "Timeline")),
        }
        times = {name: [terminal.press(*key) for key in pair * (PRESSES // 2)] for name, pair in pairs.items()}
        terminal.press(" ", "PAUSED")
        terminal.drain(1)
        times["step, through the engine, with the LLM's reading"] = [
            terminal.press("n", r"step \d|  end") for _ in range(PRESSES)
        ]
        times["override list"] = [
            terminal.press(*key) for key in (("o", "cancels"), ("\r", "Timeline")) * (PRESSES // 2)
        ]
        times["what-if, until its answer"] = []
        for _ in range(PRESSES // 2):
            times["what-if, until its answer"].append(terminal.press("w", "best"))
            terminal.press("\r", "Timeline")
        report(times)
        print(f"  memory: {psutil.Process(terminal.process.pid).memory_info().rss / 1e6:.0f} MB")
    finally:
        terminal.close(run)


def keys(folder: Path) -> None:
    """Time the first paint and the keys, while an LLM teaches."""
    paints = [first_paint(folder / f"start{start}.db") for start in range(5)]
    print(f"first paint: median {np.median(paints):.2f} s, slowest {max(paints):.2f} s")
    for columns, rows in ((80, 24), (160, 48)):
        measure(columns, rows, folder / f"{columns}.db")


def watching(folder: Path) -> None:
    """Measure the bytes that the console sends at 80x24, and how much it slows training."""
    terminal = Terminal(80, 24, "train", "champion", "--episodes", 10**7, "--out", folder / "watched.db")
    terminal.process.expect(r"FLAT OUT \d", timeout=300)
    run = RunReader(folder / "watched.db")
    rates = {True: [], False: []}
    console = psutil.Process(terminal.process.pid)
    for watched in (True, False) * 4:
        if watched:
            console.resume()
        else:
            console.suspend()
        terminal.drain(0.5)  # a console that is continued draws its whole screen again
        done = run.status().episodes_done
        start = time.perf_counter()
        sent = terminal.received(4)
        rates[watched].append(((run.status().episodes_done - done) / (time.perf_counter() - start), sent))
    console.resume()
    seen, sent = np.mean(rates[True], axis=0)
    unseen, _ = np.mean(rates[False], axis=0)
    print(f"watching flat out: {sent / 1000:.1f} kB/s, and training at {seen / unseen:.0%} of its speed unwatched")
    terminal.press("f", "RUNNING")
    print(f"at a step a second: {terminal.received(4) / 1000:.1f} kB/s")
    terminal.press(" ", "PAUSED")
    terminal.drain(1)
    print(f"paused: {terminal.received(3):.0f} B/s")
    terminal.close(run.path)


def large(folder: Path) -> None:
    """Time a list of 1,000 runs, and a run of 5 million steps that is made of copies of a short run's episodes."""
    command = "-m", "watchfloor", "train", "thesis-llm", "--teacher", "rules", "--headless", "--json"
    timed(*command, "--episodes", 8, "--set", "ppo.hidden=[8]", "--out", folder / "run.db")
    for number in range(999):
        shutil.copy(folder / "run.db", folder / f"run{number}.db")
    with closing(sqlite3.connect(folder / "run.db")) as db, db:
        db.execute("PRAGMA journal_mode = OFF")
        while (done := db.execute("SELECT max(episode) FROM episodes").fetchone()[0]) < LONG_EPISODES:
            for table in ("episodes", "states", "decisions", "events"):
                rest = ", ".join(column[1] for column in db.execute(f"PRAGMA table_info({table})").fetchall()[1:])
                db.execute(
                    f"INSERT INTO {table} SELECT episode + ?, {rest} FROM {table} WHERE episode <= ?",
                    (done, LONG_EPISODES - done),
                )
        db.execute("UPDATE status SET episodes_done = ?1, episode = ?1", [done])
    terminal = Terminal(160, 48)
    terminal.process.expect("finished")
    print(f"a list of 1,000 runs opens in {time.perf_counter() - terminal.started:.2f} s")
    report({"down the list": [terminal.press("\x1b[B", "▸") for _ in range(PRESSES)]})
    report({"sorting the list": [terminal.press("o", "by ") for _ in range(PRESSES)]})
    terminal.process.close(force=True)
    terminal = Terminal(160, 48, "replay", folder / "run.db")
    terminal.process.expect("Timeline")
    print(f"{32 * LONG_EPISODES:,} steps open in {time.perf_counter() - terminal.started:.2f} s")
    seeks = []
    for episode in random.sample(range(1, LONG_EPISODES), SEEKS):
        terminal.press(f"j{episode}", "Jump")
        seeks.append(terminal.press("\r", f"ep {episode}/"))
    terminal.press("e", "Cost by host")
    report({"seek": seeks, "down the post-mortem": [terminal.press("\x1b[B", "Episode") for _ in range(PRESSES)]})
    print(f"  memory: {psutil.Process(terminal.process.pid).memory_info().rss / 1e6:.0f} MB")
    terminal.process.close(force=True)


def plots(folder: Path) -> None:
    """Time the keys of the training view, the post-mortem and a map of 200 hosts, and weigh a live training view."""
    command = "-m", "watchfloor", "train", "thesis-llm", "--teacher", "rules", "--headless", "--json"
    timed(*command, "--episodes", 2000, "--set", "ppo.hidden=[8]", "--out", folder / "long.db")
    network = "--scenario", "generated-200-1", "--set", "agent=random", "--set", "game.steps=100"
    timed(*command, *network, "--episodes", 1, "--out", folder / "wide.db")
    right, left = "\x1b[C", "\x1b[D"
    for columns, rows in ((80, 24), (160, 48)):
        print(f"{columns}x{rows}")
        terminal = Terminal(columns, rows, "replay", folder / "long.db")
        terminal.process.expect("Timeline")
        terminal.press("t", "Critic loss")
        times = {"the plots' cursor": [terminal.press(right, "Entropy") for _ in range(PRESSES // 2)]}
        times["the plots' zoom"] = [terminal.press(key, "Entropy|┤") for key in "+-" * (PRESSES // 2)]
        terminal.press(ESCAPE, "Timeline")
        terminal.press("e", "Cost by host")
        terminal.press("\x1b[H", "blue")
        times["the post-mortem's cursor"] = [terminal.press(key, r"Step \d") for key in (right, left) * (PRESSES // 2)]
        terminal.process.close(force=True)
        terminal = Terminal(columns, rows, "replay", folder / "wide.db")
        terminal.process.expect("Timeline")
        times["a step on 200 hosts"] = [terminal.press(right, r"step \d") for _ in range(PRESSES)]
        times["panning 200 hosts"] = [terminal.press(key, r"User\d") for key in "JK" * (PRESSES // 2)]
        terminal.process.close(force=True)
        report(times)
        live = folder / f"live{columns}.db"
        terminal = Terminal(columns, rows, "train", "champion", "--episodes", 10**7, "--out", live)
        terminal.process.expect(r"FLAT OUT \d", timeout=300)
        terminal.press("t", "Critic loss")
        terminal.drain(1)
        print(f"  the training view, flat out: {terminal.received(12) / 1000:.1f} kB/s")
        terminal.close(live)


def cage4(folder: Path) -> None:
    """Time the keys on CAGE 4, late in an episode, both live and in a replay. Weigh its log, and watching it."""
    game = "--game", "cage4", "--teacher", "rules"
    timed("-m", "watchfloor", "play", *game, "--episodes", 4, "--headless", "--json", "--out", folder / "team.db")
    print(f"an episode of CAGE 4 takes {(folder / 'team.db').stat().st_size / 4e6:.2f} MB")
    for columns, rows in ((80, 24), (160, 48)):
        print(f"CAGE 4 at {columns}x{rows}")
        terminal = Terminal(columns, rows, "replay", folder / "team.db")
        terminal.process.expect("Zones")
        terminal.press("j1:400", "Jump")
        terminal.press("\r", "step 400/")
        times = {"a step of the replay": [terminal.press("\x1b[C", r"step \d+/") for _ in range(PRESSES)]}
        times["the next agent"] = [terminal.press("\t", r"Agent \d") for _ in range(PRESSES)]
        times["the truth and back"] = [terminal.press("v", "Zones") for _ in range(PRESSES)]
        terminal.press("e", "Cost by zone")
        times["down the post-mortem"] = [terminal.press(key, "Episode") for key in ("\x1b[B", "\x1b[A") * 10]
        times["the post-mortem's next agent"] = [terminal.press("\t", "those of") for _ in range(PRESSES // 2)]
        terminal.process.close(force=True)
        live = folder / f"team{columns}.db"
        terminal = Terminal(columns, rows, "play", *game, "--episodes", 2, "--out", live)
        try:
            terminal.process.expect("Nothing shows", timeout=300)
            times["running on, until it waits"] = [terminal.press("N", "BREAKPOINT") for _ in range(PRESSES // 2)]
            times["a step, through the engine"] = [terminal.press("n", r"step \d+/|  end") for _ in range(PRESSES)]
            times["accepting for the team"] = [terminal.press("A", r"step \d+/|  end") for _ in range(PRESSES)]
            report(times)
            terminal.press(" ", "RUNNING")
            print(f"  at a step a second: {terminal.received(4) / 1000:.1f} kB/s")
        finally:
            terminal.close(live)


def cage3(folder: Path) -> None:
    """Time the keys on CAGE 3, late in an episode, both live and in a replay. Weigh its log, and watching it."""
    game = "--game", "cage3", "--teacher", "rules"
    timed("-m", "watchfloor", "play", *game, "--episodes", 12, "--headless", "--json", "--out", folder / "swarm.db")
    print(f"an episode of CAGE 3 takes {(folder / 'swarm.db').stat().st_size / 12e6:.2f} MB")
    presses, right, moved = PRESSES // 2, "\x1b[C", r"step \d+/|  end"
    for columns, rows in ((80, 24), (160, 48)):
        print(f"CAGE 3 at {columns}x{rows}")
        terminal = Terminal(columns, rows, "replay", folder / "swarm.db")
        terminal.process.expect("Swarm")
        terminal.press("j1:400", "Jump")
        terminal.press("\r", "step 400/")
        times = {"a step of the replay": [terminal.press(right, moved) for _ in range(presses)]}
        times["the next drone"] = [terminal.press("\t", r"Agent \d") for _ in range(presses)]
        times["the truth and back"] = [terminal.press("v", "Swarm") for _ in range(presses)]
        terminal.press("c", r"% detector|%.{0,40} detector")
        times["a step, with the detector"] = [terminal.press(right, moved) for _ in range(presses)]
        terminal.press("e", "Cost by cause")
        times["down the post-mortem"] = [terminal.press("\x1b[B", "Episode") for _ in range(presses // 2)]
        times["the post-mortem's next drone"] = [terminal.press("\t", "blue is") for _ in range(presses // 2)]
        terminal.process.close(force=True)
        live = folder / f"swarm{columns}.db"
        terminal = Terminal(columns, rows, "play", *game, "--episodes", 4, "--out", live)
        try:
            terminal.process.expect("Nothing else", timeout=300)
            times["running on, until a drone is lost"] = [
                terminal.press("N", "BREAKPOINT") for _ in range(presses // 2)
            ]
            times["accepting for one drone"] = [terminal.press("a", moved) for _ in range(presses)]
            times["accepting for all"] = [terminal.press("A", moved) for _ in range(presses)]
            report(times)
            terminal.drain(1)
            print(f"  paused: {terminal.received(1):.0f} B/s")
            terminal.press(" ", "RUNNING")
            print(f"  at a step a second: {terminal.received(4) / 1000:.1f} kB/s")
        finally:
            terminal.close(live)


def main() -> None:
    """Run the parts that the command line names, or else all of them."""
    parts = {part.__name__: part for part in (keys, watching, large, plots, cage4, cage3)}
    use_cores(2)
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as home:
            os.environ["WATCHFLOOR_HOME"] = home
            parts[name](Path(home))


if __name__ == "__main__":
    main()
