"""Exports a run from the console, into the current folder."""

import asyncio
from itertools import count
from pathlib import Path

from ...engine.agents.attachments import export_agent
from ...engine.store import export, tensorboard
from ...engine.store.reader import RunReader
from ...engine.store.saved import find_saved
from .chooser import Choices
from .page import Page

# For each export on offer, the ending of the file that it writes.
ENDINGS = {
    f"{table.replace('_', ' ')}, as {form}": f"{table}.{form}" for table in export.TABLES for form in export.FORMATS
} | {
    "the whole run, as one file": "db",
    "the agent, as a file of its own": "safetensors",
    "the curves, as TensorBoard's event files": "events",
}


def unused_path(stem: str, ending: str) -> Path:
    """Return a path in the current folder that nothing has yet.

    The stem may be a run's name, which comes from a file that anyone could have written. Only plain characters stay.
    """
    plain = "".join(letter if letter.isalnum() or letter in "-_" else "_" for letter in stem)[:60]
    paths = (Path(f"{plain}.{ending}" if number == 1 else f"{plain}-{number}.{ending}") for number in count(1))
    return next(path for path in paths if not path.exists() and not path.is_symlink())


async def offer_export(page: Page, run: RunReader) -> None:
    """List what can be exported, and write the file that the operator picks."""

    async def write(ending: str) -> None:
        path = await asyncio.to_thread(_write, run, ending)
        page.say(f"Wrote ./{path}")

    def chosen(index: int) -> None:
        page.say("Exporting…")
        page.app.run_worker(write(list(ENDINGS.values())[index]))

    run.require_revealed("An export")
    await page.choose(Choices(f"Export {run.header.name}", "writes it here", list(ENDINGS)), chosen)


def _write(run: RunReader, ending: str) -> Path:
    path = unused_path(run.header.name, ending)
    if ending == "db":
        export.export_run(run, path)
    elif ending == "events":
        tensorboard.export_events(run, path)
    elif ending == "safetensors":
        export_agent(find_saved(str(run.path)), path)
    else:
        table, form = ending.split(".")
        export.export_table(run, table, form, path)
    return path
