"""What home can do to one of the files that it lists: open, teach, resume, stop, label, export and delete."""

import asyncio
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec import structs

from ....engine.errors import InputError
from ....engine.store import commands
from ....engine.store.catalogue import agent_file, is_kept_agent, run_file
from ....engine.store.labels import make_labels, require_free, require_well_named
from ....engine.store.reader import RunReader
from ....engine.store.records import Labels, Status
from ....engine.store.saved import find_saved
from ...text import describe_os_error
from ..dialogs import Fields, Question, stop_question
from ..page import Page
from ..run.screen import RunScreen


class RunActions:
    """Acts on a run or a kept agent, and tells the operator on the page how that went."""

    def __init__(self, page: Page, on_change: Callable[[], None], on_new: Callable[[Path, Path | None], None]) -> None:
        """`on_change` hears that a file may have changed. `on_new` is given a new path, and any that it replaces."""
        self._page = page
        self._on_change = on_change
        self._on_new = on_new

    def _reader(self, path: Path) -> RunReader | None:
        """Open a run. If this is no run or cannot be opened, say why and return None."""
        if path.is_dir():
            self._page.say("This is an experiment's folder. Enter compares its variants.")
        elif is_kept_agent(path):
            self._page.say("This is an agent, not a run. Enter watches it play.")
        else:
            try:
                return RunReader(path)
            except InputError as error:
                self._page.app.push_screen(Question("This run cannot be opened", str(error), {"enter": "back"}))
        return None

    def _attempt(self, change: Callable[[], object], done: str = "") -> None:
        """Make a change, and say that it is `done` or why it is not."""
        try:
            change()
            self._page.say(done)
        except InputError as error:
            self._page.say(str(error))
        except OSError as error:
            self._page.say(describe_os_error(error))
        self._page.call_later(self._on_change)

    async def open(self, path: Path, replay: bool) -> None:
        if is_kept_agent(path) and not replay:
            self._page.say(f"Starting a run in which {path.stem} plays…")
            self._page.app.run_worker(self._watch(path))
        elif run := self._reader(path):
            await self._page.app.push_screen(RunScreen(run, replay or not run.status().live))

    async def _watch(self, agent: Path) -> None:
        run = await asyncio.to_thread(_start_playing, agent)
        self._page.say("")
        self._page.when_in_front(lambda: self._page.app.push_screen(RunScreen(run, replay=False)))
        self._on_new(run.path, None)

    async def teach(self, path: Path) -> None:
        from ..teach import teach_branch

        if (run := self._reader(path)) and run.header.parent:
            await teach_branch(self._page, run)
        elif run:
            self._page.say("This is not a branch. Open it, and press T on the step that you would fix.")

    def resume(self, path: Path) -> None:
        from ....engine.runs.launch import detach, reopen

        def resume(run: RunReader) -> None:
            detach(reopen(run, paused=False))
            self._page.app.push_screen(RunScreen(RunReader(run.path), replay=False))

        if run := self._reader(path):
            self._attempt(partial(resume, run))

    def stop(self, path: Path) -> None:
        if (run := self._reader(path)) is None:
            return

        def stop() -> None:
            way_on = "" if run.header.spec.emulate else " Press u to resume it."
            self._attempt(lambda: run.channel.send(commands.Stop()), f"{run.name} is stopping.{way_on}")

        if not run.status().live:
            self._page.say(f"{run.name} is not live.")
        elif refusal := commands.why_not_steerable(run.header, commands.Stop):
            self._page.say(refusal)
        elif run.header.withheld or run.header.spec.emulate:  # Neither can go on as it was.
            self._page.app.push_screen(stop_question(run.name, run.header), lambda key: stop() if key == "y" else None)
        else:
            stop()

    async def relabel(self, path: Path) -> None:
        if is_kept_agent(path):
            now = find_saved(str(path)).header.labels
        elif run := self._reader(path):
            now = run.header.labels
        else:
            return

        def submit(typed: dict[str, str]) -> None:
            name = typed["name"]
            if name != path.stem:
                require_well_named(name)
                require_free(name, owner=path)
            elif not is_kept_agent(path):
                name = now.name  # A run that was made with --out may be listed under its file's name.
            labels = structs.replace(make_labels(None, [typed["tags"]], typed["note"]), name=name)
            if labels != now:
                self._page.app.run_worker(write(labels))

        async def write(labels: Labels) -> None:
            self._on_new(await asyncio.to_thread(_write_labels, path, labels), path)

        fields = {
            "name": (path.stem, "letters, digits, _ and -"),
            "tags": (" ".join(now.tags), "words to find it by"),
            "note": (now.note, "a line on what it is for"),
        }
        await self._page.app.push_screen(Fields(f"Label {path.stem}", fields, submit))

    async def export(self, path: Path) -> None:
        from ..exporting import offer_export

        if run := self._reader(path):
            await offer_export(self._page, run)

    async def delete(self, path: Path) -> None:
        from ....engine.runs.amend import delete

        def answered(answer: str | None) -> None:
            if answer == "y":
                self._attempt(path.unlink if is_kept_agent(path) else partial(delete, path), f"{path.stem} is deleted.")

        if not path.is_dir():
            loss = "The agent goes for good." if is_kept_agent(path) else "Its log and its agents go for good."
            text = f"{shlex.quote(str(path.resolve()))}\n\n{loss}"
            question = Question(f"Delete {path.stem}?", text, {"y": "delete", "n": "keep it"})
            await self._page.app.push_screen(question, answered)


def _start_playing(agent: Path) -> RunReader:
    """Start a run in which a kept agent plays its own game."""
    from ....engine.runs.launch import create_run, detach
    from ....engine.runs.specs import spec_for_play

    plan = spec_for_play(None, {"agent": str(agent), "teacher": "none"}, unattended=False)
    run = create_run(plan, "play", Status(speed=1.0))
    detach(run)
    return RunReader(run.path)


def _write_labels(path: Path, labels: Labels) -> Path:
    """Relabel a run or a kept agent, and return the path under which it is now listed."""
    from ....engine.runs.amend import relabel
    from ....engine.store.kept import relabel_agent

    if is_kept_agent(path):
        relabel_agent(path, labels)
        return agent_file(labels.name)
    relabel(RunReader(path), labels)
    return run_file(labels.name)
