"""Lets the operator choose who plays on in the what-if list and the scorecard."""

from collections.abc import Awaitable, Callable, Collection

from ....engine.analysis.messages import Successor
from ....engine.config.players import CAGE2_PRETRAINED, base_of, kind_of
from ....engine.errors import InputError
from ....engine.store.reader import RunReader
from ...text import player_name
from ..chooser import Choices, with_notes
from ..dialogs import Entry
from ..page import Page

# These shipped agents play only the official game on its own network.
SHIPPED = (*CAGE2_PRETRAINED, "tree")


class SuccessorChoice:
    """Holds the choice for as long as the run is on screen. Code or a server is trusted only once it is typed."""

    def __init__(self, page: Page, run: RunReader, trusted: Collection[str]) -> None:
        self._page = page
        self._run = run
        self.chosen = Successor(trusted=tuple(trusted))

    @property
    def kinds(self) -> set[str]:
        """The kinds of player that will be asked: the one that is wanted, and any teacher whose advice it is shown."""
        spec = self._run.header.spec
        names = [self.chosen.agent or spec.agent]
        if self.chosen.agent is None and spec.shows_advice:
            names.append(spec.teacher)
        return {kind_of(base) for base in map(base_of, names) if base != "lookup"}  # which asks no model

    def _offered(self) -> dict[str | None, str]:
        """Return each name to offer, with a note. The run's own agent has no name."""
        header = self._run.header
        spec = header.spec
        _, teacher = spec.bases
        offered: dict[str | None, str] = {None: "its nearest checkpoint" if spec.learns else player_name(spec.agent)}
        if spec.external:
            offered[None] = "not in this run, so rules stands in"
        if teacher not in ("none", "planner"):
            offered[teacher] = "the teacher"
        shipped: tuple[str, ...] = SHIPPED if spec.game.rules == "official" and spec.game.scenario == "cage2" else ()
        if spec.game.option == "cage2":
            shipped = (*shipped, "generalist")
        for name in ("rules", *shipped, "sleep"):
            offered.setdefault(name, "")
        for episodes in self._run.checkpoints():
            offered[f"{self._run.path.resolve()}@{episodes}"] = "a checkpoint"
        offered.setdefault(self.chosen.agent, "")
        return offered

    async def offer(self, then: Callable[[], Awaitable[None]]) -> None:
        """List the agents, and call `then` once one is chosen or the list is closed."""
        offered = self._offered()
        agents = list(offered)
        names = ["the run's own agent" if name is None else player_name(name) for name in agents]
        notes = list(offered.values())

        async def chosen(index: int) -> None:
            if index < len(agents):
                self.chosen = Successor(agents[index], self.chosen.trusted)
                await then()
            else:
                await self._ask_for_name(then)

        names.append("another…")
        notes.append("a run, a file or module:attribute")
        choices = Choices("Who plays on", "chooses", names, draw=with_notes(names, notes))
        await self._page.choose(choices, chosen, cancelled=then)

    async def _ask_for_name(self, then: Callable[[], Awaitable[None]]) -> None:
        def submit(name: str) -> None:
            if not name:
                raise InputError("Name an agent, as you would to `evaluate`.")
            llm = self._run.header.spec.llm
            agent = "llm" if llm.is_server and name == llm.model else name
            self.chosen = Successor(agent, (*self.chosen.trusted, name))

        entry = Entry("Who plays on", "RUN, RUN@EPISODES, a file or module:attribute", submit)
        await self._page.app.push_screen(entry, lambda _: then())
