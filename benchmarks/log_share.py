"""Logging's share of a `guided` run that a console watches flat out, on two cores. Every step is logged.

The share is measured in two ways. One is the run's own `log_seconds`. That cannot see what the writer's thread costs
the other phases, so the other way is the time that the same run saves when it logs no steps.
"""

import argparse
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

from measure import use_cores

from console import Terminal
from watchfloor.engine.store.overview import PHASES
from watchfloor.engine.store.reader import RunReader


def watch(run: Path, teacher: str, seed: int, *options: str) -> dict[str, float]:
    """Train under a console, and return the seconds of each phase and of the whole, and the steps that were logged."""
    terminal = Terminal(160, 48, "train", "guided", "--teacher", teacher, "--seed", seed, "--out", run, *options)
    terminal.process.expect("Timeline", timeout=60)
    reader = RunReader(run)
    while reader.channel.engine_lives():
        terminal.drain(0.2)
    terminal.process.close(force=True)
    if (status := reader.status()).state != "finished":
        raise SystemExit(f"The run is {status.state}. {status.message}")
    sums = ", ".join(f"sum({phase}_seconds)" for phase in PHASES)
    with closing(sqlite3.connect(run)) as db:
        row = db.execute(f"SELECT {sums}, max(seconds), (SELECT count(*) FROM events) FROM updates").fetchone()
    return dict(zip((*PHASES, "whole", "steps"), row, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--teacher", default="lookup", help="`llm` needs its answers cached by an earlier run")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    use_cores(2)
    own, saved = [], []
    with tempfile.TemporaryDirectory() as home:
        os.environ["WATCHFLOOR_HOME"] = home
        watch(Path(home, "warm.db"), options.teacher, 100, "--episodes", "96")  # compiles the kernel, if need be
        for seed in range(options.seeds):
            logged = watch(Path(home, f"logged{seed}.db"), options.teacher, seed)
            bare = watch(Path(home, f"bare{seed}.db"), options.teacher, seed, "--set=log.steps_every=1000000")
            own.append(logged["log"] / sum(logged[phase] for phase in PHASES))
            saved.append(1 - (bare["whole"] - bare["log"]) / logged["whole"])
            phases = ", ".join(f"{phase} {logged[phase]:.2f} s" for phase in PHASES)
            wholes = f"{logged['whole']:.2f} s in all, and {bare['whole'] - bare['log']:.2f} s without logging"
            print(f"seed {seed}: {logged['steps']:,} steps logged; {phases}; {wholes}", flush=True)
    print(f"teacher {options.teacher}: logging's median share is {median(own):.1%} by the run's own phases")
    print(f"and {median(saved):.1%} against the run that logs no steps")


if __name__ == "__main__":
    main()
