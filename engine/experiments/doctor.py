"""Checks that this machine can run Watchfloor: its terminal, storage, processor builds, emulator and model."""

import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from ...models.cores import usable_cores
from ...models.llm.fetch import is_at_hand
from ...models.llm.protocol import ModelError
from ...models.settings import LLMSettings
from .. import paths
from ..errors import InputError
from ..games.emulation import why_unavailable
from ..store.writer import journal_mode

LEAST_FREE_BYTES = 2 << 30
OLDEST_SQLITE = (3, 26)
# An instruction that the processor lacks would kill this process, so llama.cpp is tried in another.
LLAMA_PROBE = "import llama_cpp as l; l.llama_backend_init(); print(l.llama_print_system_info().decode())"
# A build that uses one of these crashes on a processor without it. Each value is the flag's name in /proc/cpuinfo.
VITAL_FLAGS = {"avx": "avx", "avx2": "avx2", "avx512": "avx512f"}
# A build that does not use these is slow.
WANTED_FLAGS = ("avx2", "fma", "f16c")


class Verdict(NamedTuple):
    """The outcome of one check, and a sentence about it for the user."""

    state: Literal["ok", "warning", "fault"]
    detail: str


class Check(Struct, frozen=True):
    """A `Verdict` with the name of what was checked."""

    name: str
    state: str
    detail: str


def _terminal() -> Verdict:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return Verdict("warning", "None here, so only --headless runs work. Over SSH, use ssh -t.")
    columns, rows = shutil.get_terminal_size()
    kind = os.environ.get("TERM", "dumb")
    if kind == "dumb":
        return Verdict("fault", "TERM is dumb or unset. Set it, as in TERM=xterm-256color.")
    small = columns < 80 or rows < 24
    advice = "The console needs 80x24." if small else "If ○ ◐ ● ⠒⠊ do not show, use watchfloor --ascii."
    return Verdict("warning" if small else "ok", f"{kind}, {columns}x{rows}. {advice}")


def _sqlite() -> Verdict:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        oldest = ".".join(map(str, OLDEST_SQLITE))
        cure = "Use a Python with a newer one, such as conda-forge's."
        return Verdict("fault", f"This Python has {sqlite3.sqlite_version}, and runs need {oldest} or later. {cure}")
    return Verdict("ok", f"Version {sqlite3.sqlite_version}.")


def _folder(folder: Path, variable: str, keeps_runs: bool) -> Verdict:
    """Check that SQLite can write in a folder, and that there is room. `variable` is the one that moves it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as trial, closing(sqlite3.connect(Path(trial, "t.db"))) as db:
            db.execute("CREATE TABLE trial (n)")
    except (OSError, sqlite3.Error) as error:
        return Verdict("fault", f"{folder} cannot be written ({getattr(error, 'strerror', error)}). Set {variable}.")
    free = shutil.disk_usage(folder).free
    journal = f", journal mode {journal_mode(folder)}" if keeps_runs else ""
    return Verdict("ok" if free > LEAST_FREE_BYTES else "warning", f"{folder}: {free / 1e9:.1f} GB free{journal}.")


def _simulator() -> Verdict:
    """Check the kernel and the networks together, by playing the shipped agent."""
    from ..agents.loading import load_agent
    from .evaluation import play_cell

    cell = play_cell(load_agent("champion", None, None), "b_line", 30, 100, 0)
    detail = f"On {usable_cores()} core(s), the champion scores {cell.mean:.1f} against B-line over 30 steps."
    return Verdict("ok" if cell.mean > -5 else "fault", detail)


def _emulator() -> Verdict:
    """Check that a range starts. Everything but --emulate works without one, so a failure is only a warning."""
    if reason := why_unavailable():
        return Verdict("warning", reason)
    return Verdict("ok", "A range starts in namespaces of its own, so --emulate works.")


def _llama_build() -> Verdict:
    """Check that llama.cpp was compiled for the instructions that this processor has."""
    rebuild = (
        "Rebuild it here: run `make rebuild-llama` in the checkout, or else "
        "pip install --force-reinstall --no-cache-dir --no-deps llama-cpp-python==0.3.38"
    )
    probe = subprocess.run([sys.executable, "-P", "-c", LLAMA_PROBE], capture_output=True, text=True, check=False)
    if probe.returncode:
        return Verdict("fault", f"It does not run on this processor (status {probe.returncode}). {rebuild}")
    built = {part.split("=")[0].split(":")[-1].strip().lower() for part in probe.stdout.split("|") if "= 1" in part}
    has = set(Path("/proc/cpuinfo").read_text().split()) if sys.platform == "linux" else built
    if lacking := [flag for flag, listed_as in VITAL_FLAGS.items() if flag in built and listed_as not in has]:
        return Verdict("fault", f"It was built for {', '.join(lacking)}, which this processor lacks. {rebuild}")
    if unused := [flag for flag in WANTED_FLAGS if flag in has - built]:
        return Verdict("warning", f"It was built without {', '.join(unused)}, so it is slow. {rebuild}")
    return Verdict("ok", f"Built with {', '.join(sorted(built))}.")


def _model(settings: LLMSettings) -> Verdict:
    """Check that the model is at hand, and that its answers can be read."""
    from ..agents.llm.agent import LLMAgent
    from ..games.cage2 import BlueView, Cage2, load_scenario

    if not (settings.is_server or is_at_hand(settings.model, paths.models())):
        option = "" if settings.model == LLMSettings().model else f" --model {shlex.quote(settings.model)}"
        cure = f"To try it, and to work offline, run: watchfloor teacher pull{option}"
        return Verdict("warning", f"{settings.model} is not fetched yet. {cure}")
    game = Cage2(load_scenario(), "thesis")
    with closing(LLMAgent(game, structs.replace(settings, cache=False), lambda *_: None)) as teacher:
        teacher.advise(BlueView.at_start(game))
    name = teacher.llm.backend.name
    calls = teacher.calls
    if strays := [call for call in calls if call.read_by in ("failed", "meaning")]:
        count = f"{len(strays)} of {len(calls)}"
        example = strays[0].raw[:60]
        cure = "Use a model that is tuned for chat, with its own chat template."
        return Verdict("fault", f"{count} answers from {name} cannot be read as asked, such as '{example}'. {cure}")
    return Verdict("ok", f"{name} answers a question in {calls[-1].seconds:.2f} s.")


def run_checks(settings: LLMSettings) -> Iterator[Check]:
    """Run each check in turn, and yield its result as soon as it is known."""
    checks: dict[str, Callable[[], Verdict]] = {
        "terminal": _terminal,
        "SQLite": _sqlite,
        "runs": lambda: _folder(paths.home(), "WATCHFLOOR_HOME", keeps_runs=True),
        "cache": lambda: _folder(paths.cache(), "WATCHFLOOR_CACHE", keeps_runs=False),
        "emulator": _emulator,
        "simulator": _simulator,
        "llama.cpp": _llama_build,
        "model": lambda: _model(settings),
    }
    for name, check in checks.items():
        try:
            yield Check(name, *check())
        except (InputError, ModelError) as error:
            yield Check(name, "fault", str(error))
