"""The pages that open from the run screen: the training view, the post-mortem, a new branch and its outcomes."""

import asyncio
from collections.abc import Callable, Collection

from ....engine.errors import InputError
from ....engine.store.reader import RunReader
from ....engine.store.records import Position
from ...playhead import Playhead
from ...remote import Remote, Send
from ..page import Page
from .navigator import Navigator


class Subpages:
    """Opens each page when it is asked for. Their modules are imported only then, so that a run opens quickly."""

    def __init__(
        self,
        page: Page,
        playhead: Playhead,
        navigator: Navigator,
        trusted: Collection[str],
        screen_for: Callable[[RunReader, str], Page],
    ) -> None:
        """`screen_for` makes the screen of a new branch, which starts with a notice."""
        self._page = page
        self._playhead = playhead
        self._reader = playhead.reader
        self._navigator = navigator
        self._trusted = trusted
        self._screen_for = screen_for
        self._kept: dict[str, Page] = {}
        self._shows_outcomes_at_end = self._reader.header.parent is not None and playhead.following

    def close(self) -> None:
        app = self._page.app
        for page in self._kept.values():
            if page not in app.screen_stack:
                app.uninstall_screen(page)
                page.remove()

    async def show_training(self, remote: Remote, send: Send) -> None:
        from ..training import TrainingScreen

        self._reader.require_revealed("The training view")
        await self._open("training", lambda: TrainingScreen(self._playhead, remote, send, self._navigator.go_to))

    async def show_post_mortem(self, change_agent: Callable[[int], None]) -> None:
        from ..post_mortem import PostMortemScreen

        self._reader.require_revealed("The post-mortem")
        await self._open("post-mortem", lambda: PostMortemScreen(self._playhead, self._navigator.go_to, change_agent))

    async def _open(self, name: str, make: Callable[[], Page]) -> None:
        """Keep a page for as long as the run screen lives, so that it is mounted once and remembers its place."""
        if name not in self._kept:
            self._kept[name] = make()
            self._page.app.install_screen(self._kept[name], f"{name}-{id(self)}")
        if self._page.is_active:  # A later key may have opened something else.
            await self._page.app.push_screen(self._kept[name])

    def branch(self, position: Position, action: int) -> None:
        """Start a run in which the agent on screen takes another action at this step, and then show that run."""
        self._page.say("Branching…")
        self._page.app.run_worker(self._start_branch(position, action, self._playhead.agent))

    async def _start_branch(self, position: Position, action: int, agent: int) -> None:
        def start() -> tuple[RunReader, str]:
            from ....engine.runs.branch import create_branch, warnings_for
            from ....engine.runs.launch import detach

            stand_in = "rules" if self._reader.header.spec.external else None
            notices = warnings_for(self._reader, self._trusted)
            run = create_branch(self._reader, position, action, stand_in, self._trusted, agent_index=agent)
            detach(run)
            if stand_in:
                notices.append("A recorded run holds no agent, so rules plays on.")
            return RunReader(run.path), " ".join(notices)

        page = self._page
        branch, notice = await asyncio.to_thread(start)
        page.say("" if page.is_active else f"The branch {branch.name} has started.")
        page.when_in_front(lambda: page.app.push_screen(self._screen_for(branch, notice)))

    def show_outcomes_of_new_branch(self) -> None:
        """Once a branch that was watched live has finished, set it beside its parent."""
        parent, finished = self._reader.header.parent, self._playhead.status.state == "finished"
        if self._shows_outcomes_at_end and parent and finished and self._page.is_active:
            self._shows_outcomes_at_end = False
            self._navigator.go_to(Position(1, parent.step))
            self.show_outcomes()

    def show_outcomes(self) -> None:
        from ..outcomes import OutcomesScreen

        try:
            self._page.app.push_screen(OutcomesScreen(self._reader, self._trusted))
        except InputError as error:
            self._page.say(str(error))
