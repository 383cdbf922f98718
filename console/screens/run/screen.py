"""The main screen, which shows one run, live or replayed."""

from collections.abc import Collection
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from ....engine.store import commands
from ....engine.store.decisions import branched_agent
from ....engine.store.reader import RunReader
from ....engine.store.records import Position
from ...analysis_client import AnalysisClient
from ...playhead import Playhead
from ...remote import Remote
from ...widgets.bars import status_line
from ...widgets.maps import map_signs
from ...widgets.network import AgentChosen, NetworkMap
from ...widgets.signs import explained
from ..help import Legend
from ..page import Page
from . import keys, mode
from .controls import Controls
from .inspector import Inspector
from .navigator import Navigator
from .panels import Panels
from .subpages import Subpages
from .watch import Watch

# The analysis worker takes a second to start, so it is started once the operator has rested on a step for this long.
WARM_UP_SECONDS = 2.0


class RunScreen(Page):
    """Shows one run, and hands each key to the part that deals with it.

    `Watch` keeps up with the engine, `Panels` draws the step at the playhead, `Navigator` moves the playhead,
    `Controls` steers a live run, `Inspector` answers questions about a step, and `Subpages` opens the other pages.
    """

    BINDINGS: ClassVar[list[BindingType]] = keys.BINDINGS

    def __init__(self, reader: RunReader, replay: bool, notice: str = "", trusted: Collection[str] = ()) -> None:
        """Open the run on its first agent, or a branch on the one that it changed.

        The `notice` is shown once the screen is up. `trusted` holds the code and the servers that the user has named,
        which may play on in a what-if.
        """
        super().__init__()
        self.reader = reader
        self.playhead = Playhead(reader, following=not replay, agent=branched_agent(reader))
        self.LEGEND = keys.SWARM_LEGEND if self.playhead.game.is_swarm else keys.LEGEND
        self.remote = Remote(reader, self.playhead.status)
        self._analysis = AnalysisClient(reader.path, self)
        self._watch = Watch(self, self.playhead, self.remote, self._catch_up)
        self._panels = Panels(self, self.playhead, self._analysis)
        self._navigator = Navigator(self, self.playhead, self.draw, self.send)
        self._controls = Controls(self, self.playhead, self.remote, self._navigator, self.send)
        self._subpages = Subpages(
            self, self.playhead, self._navigator, trusted, lambda run, words: RunScreen(run, False, words, trusted)
        )
        self._inspector = Inspector(self, self.playhead, self._controls, self._analysis, self._subpages.branch, trusted)
        self._first_notice = notice
        self._rationale_requested: tuple[Position, int] | None = None

    def compose(self) -> ComposeResult:
        self._panels.fit_to(self.app.size)
        self.draw()
        yield self.top
        yield from self._panels.compose()
        yield self.foot

    def glyphs(self) -> Legend:
        title = "Swarm" if self.playhead.game.is_swarm else "Network"
        return {title: explained(*map_signs(self.playhead.game)), **keys.GLYPHS}

    def listed_bindings(self) -> list[Binding]:
        listed = super().listed_bindings()
        return keys.for_a_swarm(listed) if self.playhead.game.is_swarm else listed

    def on_mount(self) -> None:
        self._watch.poll_soon()
        if "planner" in self.reader.header.game.teachers:
            self._warm_up_timer = self.set_interval(WARM_UP_SECONDS, self._warm_up)
        if self._first_notice:
            self.call_after_refresh(self.say, self._first_notice)

    def on_resize(self, event: events.Resize) -> None:
        self._panels.fit_to(event.size)

    def on_screen_resume(self) -> None:
        self._watch.report_trouble()

    def on_unmount(self) -> None:
        self._analysis.close()
        self._inspector.close()
        self._subpages.close()

    def _warm_up(self) -> None:
        if self.playhead.frame and (self.remote.paused or not self.playhead.at_the_controls):
            self._analysis.start()
            self._warm_up_timer.stop()

    # Keeping up with the engine

    def send(self, command: commands.Command, notice: str = "") -> None:
        """Send a command to the engine. Show the `notice` if it was sent, and otherwise the reason why not."""
        self._watch.send(command, notice)
        self._draw_bars()

    def _catch_up(self) -> None:
        """Show whatever the engine has done since the last poll."""
        playhead, remote = self.playhead, self.remote
        pace_before = remote.paused, remote.speed
        breakpoint_before = playhead.status.stopped_by, playhead.status.position
        changed = playhead.refresh()
        for refusal in remote.refusals(playhead.status):
            self._controls.forget_answer()
            self.say(refusal)
        changed |= self._controls.move_on_after_answer()
        if (reason := playhead.status.stopped_by) and (reason, playhead.status.position) != breakpoint_before:
            if playhead.following:
                playhead.select_subject(reason)
            self.say(f"Waiting, because {reason}.")
        changed |= self._controls.show_agent_with_choice()
        if changed or pace_before != (remote.paused, remote.speed):
            self.draw()
        self._panels.keep_up()
        self._subpages.show_outcomes_of_new_branch()

    # Drawing

    def draw(self) -> None:
        """Draw the step at the playhead, and ask the engine for its rationale if there could still be one."""
        self._panels.draw()
        self._draw_bars()
        self._controls.update_override_list()
        frame = self.playhead.frame
        if frame and self.playhead.awaits_rationale and self._rationale_requested != (frame.position, frame.agent):
            self._rationale_requested = frame.position, frame.agent
            self.remote.send(commands.Explain(frame.position, frame.agent))

    def _draw_bars(self) -> None:
        badge = mode.badge(self.playhead, self.remote, self._navigator)
        note = mode.breakpoint_note(self.playhead, self.remote) or mode.log_note(self.playhead)
        self.top.show(lambda width, _: [status_line(self.reader.header, self.playhead.frame, badge, note, width)])
        self.hint(mode.hints(self.playhead, self.remote, zoomed=self._panels.layout.zoomed is not None))

    # Keys that open other pages

    def action_outcomes(self) -> None:
        self._subpages.show_outcomes()

    async def action_training(self) -> None:
        await self._subpages.show_training(self.remote, self.send)

    async def action_episodes(self) -> None:
        await self._subpages.show_post_mortem(self.action_agent)

    async def action_export(self) -> None:
        from ..exporting import offer_export

        await offer_export(self, self.reader)

    # Keys that change what is drawn

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in keys.ONLY_IN_A_SWARM:
            return self.playhead.game.is_swarm
        return action not in keys.ONLY_IN_A_TEAM or self.playhead.has_several_agents

    def action_agent(self, direction: int) -> None:
        self._controls.forget_answer()
        self.playhead.select_agent(self.playhead.agent + direction)
        self.draw()

    def on_agent_chosen(self, event: AgentChosen) -> None:
        self.action_agent(event.agent - self.playhead.agent)

    def action_view(self) -> None:
        self._panels.layers.toggle_truth()

    def action_team_view(self) -> None:
        self._panels.layers.toggle_team()

    def action_pan(self, across: int, down: int) -> None:
        if not any(network.pan(across, down) for network in self.query(NetworkMap)):
            self.say("The whole network is in sight.")

    def action_follow_alerts(self) -> None:
        for network in self.query(NetworkMap):
            network.follow()

    def action_panel(self, number: int) -> None:
        if number == keys.CURVE_PANEL:
            self.reader.require_revealed("The curve")
        if not self._panels.layout.toggle(number):
            self.say("That is the last panel in sight.")

    def action_zoom(self) -> None:
        self._panels.toggle_zoom()
        self._draw_bars()

    def close_inner(self) -> bool:
        if zoomed := self._panels.layout.zoomed:
            self.action_zoom()
        return zoomed is not None

    def action_chances(self) -> None:
        self._panels.layers.toggle_chances()

    # Keys that steer a live run, and otherwise move through the recording

    def action_run_or_pause(self) -> None:
        if self.playhead.at_the_controls:
            self._controls.run_or_pause()
        else:
            self._navigator.play_or_pause()

    def action_step(self) -> None:
        if self.playhead.at_the_controls:
            self.send(commands.Step())
        else:
            self._navigator.step(1)

    def action_run_on(self) -> None:
        if self.playhead.at_the_controls:
            self._controls.run_on()
        else:
            self._navigator.run_on()

    def action_speed(self, direction: int) -> None:
        if self.playhead.at_the_controls:
            self._controls.change_speed(direction)
        else:
            self._navigator.change_speed(direction)

    def action_flat_out(self) -> None:
        if self.playhead.status.live:
            self._controls.toggle_flat_out()
        else:
            self._navigator.play_fastest()

    # Keys that steer a live run

    def action_accept(self) -> None:
        self._controls.answer(commands.Accept)

    def action_accept_all(self) -> None:
        self._controls.accept_all()

    def action_take_agent(self) -> None:
        self._controls.answer(commands.TakeAgent)

    async def action_override(self) -> None:
        await self._controls.offer_override()

    async def action_override_and_hold(self) -> None:
        await self._controls.offer_override(holds_step=True)

    async def action_breakpoints(self) -> None:
        await self._controls.offer_breakpoints()

    async def action_stop(self) -> None:
        await self._controls.offer_stop()

    # Keys that move through the recording

    def action_scrub(self, direction: int) -> None:
        self._navigator.step(direction)

    def on_mouse_scroll_down(self) -> None:
        self._navigator.step(1)

    def on_mouse_scroll_up(self) -> None:
        self._navigator.step(-1)

    def action_episode(self, direction: int) -> None:
        self._navigator.change_episode(direction)

    def action_first(self) -> None:
        self._navigator.go_to_first()

    def action_newest(self) -> None:
        self._navigator.go_to_newest()

    def action_rewind(self) -> None:
        self._navigator.rewind()

    async def action_jump(self) -> None:
        await self._navigator.offer_jump()

    async def action_find(self) -> None:
        await self._navigator.offer_search()

    def action_find_again(self, forward: bool) -> None:
        self._navigator.search(forward)

    async def action_bookmark(self) -> None:
        await self._navigator.edit_bookmark()

    async def action_bookmarks(self) -> None:
        await self._navigator.offer_bookmarks()

    # Keys that ask about a step

    async def action_what_if(self) -> None:
        await self._inspector.offer_what_if()

    async def action_branch(self) -> None:
        self.reader.header.require_simulated("branched")
        self.reader.require_revealed("A branch")
        await self._inspector.offer_branch()

    async def action_teach(self) -> None:
        await self._inspector.offer_teaching()

    async def action_prompt(self) -> None:
        await self._inspector.show_prompt()

    async def action_host(self) -> None:
        await self._inspector.offer_hosts()

    async def on_network_map_clicked(self, event: NetworkMap.Clicked) -> None:
        await self._inspector.show_host(event.host)

    async def action_explain(self) -> None:
        await self._inspector.show_lime()

    async def action_scorecard(self) -> None:
        await self._inspector.show_scorecard()
