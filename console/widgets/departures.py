"""Where an agent that plays alone departs from its teacher's advice."""

from functools import lru_cache

from ...engine.store import recall
from ...engine.store.records import Frame, Position
from ..playhead import Playhead
from ..text import AGENT, FAINT, PLAIN, STRONG, TEACHER, Line, plural
from .panel import flowed, paragraph

MOST_LISTED = 4
# Fewer steps than this give no share that is worth reading.
FEWEST_FOR_A_SHARE = 30


class Comparison:
    """Reads the departures up to a step. What it keeps is read again as the run grows, so all consoles agree."""

    def __init__(self, playhead: Playhead) -> None:
        self._playhead = playhead
        self._habits: dict[int, tuple[int, recall.Habits]] = {}  # by agent, with the episodes that were over then
        self._cached = lru_cache(1)(self._read)

    def up_to(self, frame: Frame) -> recall.Departures:
        advised = frame.decision.advised if frame.decision else None
        return self._cached(frame.position, frame.agent, self._playhead.status.episodes_done, advised)

    def _read(self, position: Position, agent: int, episodes_done: int, _advised: int | None) -> recall.Departures:
        reader = self._playhead.reader
        read_after, habits = self._habits.get(agent, (0, None))
        if habits is None or not (habits.settled or read_after == episodes_done):
            habits = recall.habits(reader, agent)
            self._habits[agent] = episodes_done, habits
        return recall.departures(reader, position, agent, habits)


def departure_lines(departures: recall.Departures, width: int, height: int) -> list[Line]:
    """Count the steps at which the agent's pick is not the advice, and list the commonest cases that fit whole."""
    compared, differing = departures.compared, departures.counts.total()
    if not compared:
        return []
    share = f" ({differing / compared:.0%})" if compared >= FEWEST_FOR_A_SHARE and differing else ""
    steps = f"{differing} of {plural(compared, 'step')}{share}"
    opening = "The agent departs from it" if width >= 30 else "The agent departs"
    lines = paragraph(f"{opening} on {steps}.", width, AGENT + STRONG)
    if len(lines) > height:
        return []
    commonest = departures.counts.most_common(MOST_LISTED)
    margin = len(str(commonest[0][1])) + 2 if commonest else 0
    note: list[Line] = []
    cases = [_case(advice, pick, count, margin, width) for (advice, pick), count in commonest]
    if unknown := departures.steps - compared:
        note = paragraph(f"Advice is unknown for {unknown} of the last {departures.steps}.", width, FAINT)
    for case in cases:
        if len(lines) + len(case) + len(note) > height:
            break
        lines += case
    return lines + note if len(lines) + len(note) <= height else lines


def _case(advice: str, pick: str, count: int, margin: int, width: int) -> list[Line]:
    rest: Line = [(" on another host", PLAIN)] if advice == pick else [(" in place of ", PLAIN), (advice, TEACHER)]
    return [
        [(("" if row else f"{count}x ").rjust(margin), FAINT), *line]
        for row, line in enumerate(flowed([(pick, AGENT), *rest], width - margin))
    ]
