"""Moves through a run's recording."""

import re
from collections.abc import Callable
from functools import partial

from textual.timer import Timer

from ....engine.errors import InputError
from ....engine.store import commands, review, search
from ....engine.store.records import Position
from ...playhead import BEFORE_FIRST, Playhead
from ...remote import SPEEDS, Send, next_speed
from ..chooser import Choices, with_notes
from ..dialogs import Entry
from ..page import Page, read_in_background

# An episode, a step, or both: "41", "41:12" or ":12".
EPISODE_AND_STEP = re.compile(r"(\d{1,15})?\s*(?:[:. ]\s*(\d{1,15}))?", re.ASCII)


class Navigator:
    """Moves the playhead: by steps and episodes, on a timer, to a place that is typed, or to a search's result."""

    def __init__(self, page: Page, playhead: Playhead, draw: Callable[[], None], send: Send) -> None:
        self._page = page
        self._playhead = playhead
        self._draw = draw
        self._send = send
        self.direction = 0  # It is 1 while the recording plays, -1 while it rewinds, and otherwise 0.
        self.speed = 2.0  # in steps a second
        self._timer: Timer | None = None
        self._sought = search.notable_kinds(playhead.game)[0]

    def play(self, direction: int) -> None:
        """Play the recording forwards (1) or backwards (-1), or stand still (0). Then draw the screen."""
        if self._timer:
            self._timer.stop()
        self.direction = direction
        self._timer = self._page.set_interval(1 / self.speed, self._advance) if direction else None
        self._draw()

    def stand_still(self) -> None:
        self.play(0)

    def _advance(self) -> None:
        if self._playhead.step(self.direction) and not self._playhead.following:
            self._draw()
        else:
            self.stand_still()

    def play_or_pause(self) -> None:
        if self._playhead.following:  # The run has ended on screen, so its replay starts from the beginning.
            self._playhead.seek(BEFORE_FIRST)
        self.play(0 if self.direction else 1)

    def play_fastest(self) -> None:
        self.speed = SPEEDS[-1]
        self.play(self.direction or 1)

    def rewind(self) -> None:
        """Play backwards, or stop doing so."""
        if self.direction >= 0 and self._playhead.step(-1):
            self.play(-1)
        else:
            self.stand_still()

    def change_speed(self, direction: int) -> None:
        self.speed = next_speed(self.speed, direction) or SPEEDS[-1]
        self.play(self.direction)
        self._page.say(f"Replays at {self.speed:g} steps a second.")

    def step(self, direction: int) -> None:
        self._playhead.step(direction)
        self.stand_still()

    def change_episode(self, direction: int) -> None:
        self._playhead.change_episode(direction)
        self.stand_still()

    def go_to_first(self) -> None:
        self._playhead.seek(BEFORE_FIRST)
        self.stand_still()

    def go_to_newest(self) -> None:
        self._playhead.follow()
        self.stand_still()

    def go_to(self, wanted: Position) -> None:
        """Go to a step. If it was not recorded, go to the nearest one and say so."""
        playhead = self._playhead
        if playhead.seek(wanted, forward=False) or playhead.seek(wanted):
            self.stand_still()
            if playhead.frame and playhead.frame.position != wanted:
                self._page.say(f"Episode {wanted.episode}, step {wanted.step} was not recorded; this is the nearest.")

    async def offer_jump(self) -> None:
        if frame := self._playhead.frame:
            hint = "41 for an episode, 41:12 for its step 12, :12 for a step here"
            await self._page.app.push_screen(Entry("Jump", hint, partial(self._jump, frame.position.episode)))

    def _jump(self, current_episode: int, text: str) -> None:
        if not (match := EPISODE_AND_STEP.fullmatch(text)):
            raise InputError("Write an episode, or episode:step.")
        if text:
            self.go_to(Position(int(match[1] or current_episode), int(match[2] or 1)))

    async def offer_search(self) -> None:
        kinds = search.notable_kinds(self._playhead.game, self._playhead.reader.header.withheld)

        def chosen(index: int) -> None:
            self._sought = kinds[index]
            self.search(forward=True)

        await self._page.choose(Choices("Jump to the next", "goes; then . and , repeat", kinds), chosen)

    def search(self, forward: bool) -> None:
        """Go to the next or the previous step of the kind that was last searched for."""
        if frame := self._playhead.frame:
            self._page.say("Searching…")
            self._page.run_worker(self._search(self._sought, frame.position, forward))

    def run_on(self) -> None:
        """Go to the next step at which a live run that was told to run on would have waited."""
        if frame := self._playhead.frame:
            self._page.run_worker(self._search(search.news_kind(self._playhead.game), frame.position, forward=True))

    async def _search(self, kind: str, start: Position, forward: bool) -> None:
        found = await read_in_background(partial(search.next_notable, self._playhead.reader, kind, start, forward))
        if found:
            words, self._playhead.agent = search.note_on(self._playhead.reader, kind, found, self._playhead.agent)
            self._page.say(f"{words}.")
            self.go_to(found)
        else:
            self._page.say(f"There is no {kind} {'after' if forward else 'before'} this.")

    async def edit_bookmark(self) -> None:
        if (frame := self._playhead.frame) is None:
            return
        position = frame.position
        note = review.bookmarks(self._playhead.reader).get(position)
        hint = "A note, if you like" if note is None else "Leave it empty to remove the bookmark"

        def entered(text: str) -> None:
            removes = note is not None and not text
            self._save_bookmark(position, None if removes else text)

        title = f"Bookmark episode {position.episode}, step {position.step}"
        await self._page.app.push_screen(Entry(title, hint, entered, note or ""))

    def _save_bookmark(self, position: Position, note: str | None) -> None:
        """Save a bookmark, or remove it if the note is None. In a live run only the engine may write it."""
        from ....engine.runs.amend import bookmark

        reader = self._playhead.reader
        notice = "The bookmark is removed." if note is None else "Bookmarked. M lists the bookmarks."
        if reader.status().live:
            self._send(commands.Bookmark(position, note), notice)
        else:
            bookmark(reader, position, note)
            self._page.say(notice)

    async def offer_bookmarks(self) -> None:
        if not (bookmarks := review.bookmarks(self._playhead.reader)):
            self._page.say("There are no bookmarks yet. Press m to make one.")
            return
        positions, notes = list(bookmarks), list(bookmarks.values())
        draw = with_notes(notes, [f"{episode}:{step}" for episode, step in positions])
        choices = Choices("Bookmarks", "goes there", notes, draw=draw)
        await self._page.choose(choices, lambda index: self.go_to(positions[index]))
