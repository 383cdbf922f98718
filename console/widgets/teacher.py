"""The evidence of a step, what the teacher made of it and advised, and what it said before."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.style import Style

from ...engine.config.players import kind_of
from ...engine.protocols import Game
from ...engine.store import recall
from ...engine.store.records import Frame, Position, Reading, RunHeader, misread
from ..playhead import Playhead
from ..text import (
    AGENT,
    DANGER,
    FAINT,
    GOOD,
    PLAIN,
    STRONG,
    TEACHER,
    WARNING,
    Line,
    action_labels,
    bar,
    first_that_fits,
    percent,
    player_name,
    plural,
    spread,
    width_of,
)
from .agent import ADVICE, likeliest
from .panel import Contents, Panel, flowed, paragraph
from .tree import tree_lines

# What to say under a teacher's rationale, from the longest wording to the shortest.
FOOTNOTES = {
    "llm": ("written after the choice · p: prompt", "written after the choice", "after the choice"),
    "rules": ("fixed rules",),
}
READING_FOOTNOTES = ("written before the choice · p: prompt · z: zoom", "p: prompt · z: zoom", "z: zoom")
# With fewer lines than this, a reading goes without its headings.
ROOMY_LINES = 16
MOST_EARLIER = 8
MOST_DEPARTURES = 4
# Advice that has less than this share is not listed.
LEAST_SHARE = 0.005

Section = list[Line]


class Earlier(NamedTuple):
    """What the teacher said, or else what blue saw, at an earlier step."""

    label: str
    lines: Sequence[str]


class TeacherPanel(Panel):
    """Shows a step's evidence and advice, and below them the earlier ones. With no teacher it has only the evidence."""

    def __init__(self, playhead: Playhead) -> None:
        super().__init__("teacher", TEACHER)
        self._playhead = playhead
        self._habits = cache(partial(recall.habits, playhead.reader))
        self._departures = lru_cache(1)(self._read_departures)

    def update(self) -> None:
        self.fill(self._contents)

    def _contents(self, width: int, height: int) -> Contents:
        playhead = self._playhead
        header, frame = playhead.reader.header, playhead.frame
        title = "Evidence" if header.spec.teacher == "none" else "Teacher"
        subtitle = _teacher_name(header, width)
        if frame is None:
            return Contents(title, paragraph(_introduction(header), width, FAINT), subtitle)
        lines = _fitted(self._sections(frame, width, height), height)
        lines += _earlier_lines(self._earlier(frame), width, height - len(lines))
        footnote = ""
        if frame.reading:
            footnote = first_that_fits(width - 2, *READING_FOOTNOTES)
        elif frame.rationale and header.spec.teacher in FOOTNOTES:
            footnote = first_that_fits(width - 2, *FOOTNOTES[header.spec.teacher])
        return Contents(title, lines, subtitle, footnote)

    def _sections(self, frame: Frame, width: int, height: int) -> list[Section]:
        """Return all that belongs to the step on screen."""
        playhead = self._playhead
        header, decision = playhead.reader.header, frame.decision
        sections = [_evidence(frame.evidence, width)] if header.game.evidence_fields else []
        if reading := frame.reading:
            sections = _reading(reading, width, roomy=height >= ROOMY_LINES)
        if frame.over and header.spec.techniques:
            sections.append(_departure_lines(self._departures(frame.position, frame.agent), width))
        if decision is None or header.spec.teacher == "none":
            return sections
        alone = header.spec.techniques and not decision.teacher_weight
        departures = self._departures(frame.position, frame.agent) if alone else None
        if decision.teacher is None:
            note = "Not asked about this step."
            if departures and departures.advice is not None:
                note = f"Not asked. In such a state it used to advise {header.game.action_names[departures.advice]}."
            elif playhead.status.state == "running":
                note += " Pause or slow down to hear it."
            sections.append(paragraph(note, width, FAINT))
        else:
            sections.append(_advice(header.game, decision.teacher, max(1, min(4, height // 6)), width))
            if reading and decision.advised == header.game.idle_action and height >= ROOMY_LINES:
                sections[-1] += paragraph("That is how blue waits in this game.", width, FAINT)
            sections.append(paragraph(misread(playhead.status.answers), width, WARNING))
            if header.tree and kind_of(header.spec.agent) != "tree":
                room = height - sum(len(section) + 1 for section in sections if section)
                sections.append(tree_lines(header.tree, decision.tree_path or "", width, room))
            elif not reading:
                sections.append(_rationale(frame, playhead.status.live, playhead.awaits_rationale, width))
        elsewhere = {host: lines for host, lines in frame.evidence.items() if reading and host != reading.host}
        if elsewhere and height >= ROOMY_LINES:
            sections.append(_evidence(elsewhere, width))
        if departures:
            sections.append(_departure_lines(departures, width))
        return sections

    def _read_departures(self, position: Position, agent: int) -> recall.Departures:
        return recall.departures(self._playhead.reader, position, agent, self._habits(agent))

    def _earlier(self, frame: Frame) -> list[Earlier]:
        """Return the teacher's latest words before this step or, if it has said nothing, the latest evidence."""
        playhead = self._playhead
        if readings := playhead.reader.readings(frame.position, frame.agent, MOST_EARLIER):
            return [Earlier(_label(reading), [*_log_of(reading), reading.text]) for reading in readings]
        if rationales := recall.earlier_rationales(playhead.reader, frame.position, frame.agent, MOST_EARLIER):
            return [Earlier(f"step {step}", [text if done else f"{text}…"]) for step, text, done in rationales]
        steps = sorted((step for step in playhead.seen if step < frame.position.step), reverse=True)
        return [
            Earlier(f"step {step}, {host}", records)
            for step in steps
            for host, records in playhead.seen[step].evidence.items()
        ]


def _teacher_name(header: RunHeader, width: int) -> str:
    teacher = header.spec.teacher
    if teacher == "none":
        return first_that_fits(width - 12, "no teacher", "")
    name = header.model if teacher == "llm" and header.model else player_name(teacher)
    return first_that_fits(width - 11, name, name.removesuffix("-Instruct"), name.partition("-")[0])


def _introduction(header: RunHeader) -> str:
    if header.spec.teacher == "none":
        return "The raw records of each step will be shown here."
    who = "A language model" if header.spec.teacher == "llm" else "The teacher"
    return f"{who} will advise blue at each step. What it saw, and why it chose as it did, will be shown here."


def _heading(text: str, width: int) -> Line:
    return [(first_that_fits(width, text), FAINT)]


def _bullets(records: Sequence[str], width: int, style: Style = PLAIN) -> Section:
    """Wrap each record under its own start."""
    return [
        [("  " if row else "· ", FAINT), *line]
        for record in records
        for row, line in enumerate(paragraph(record, max(1, width - 2), style))
    ]


def _evidence(evidence: Mapping[str, Sequence[str]], width: int) -> Section:
    if not evidence:
        return [_heading("No new records.", width)]
    lines: Section = []
    for host, records in evidence.items():
        lines += [[("Logs of ", FAINT), (host, STRONG)], *_bullets(records, width)]
    return lines


def _reading(reading: Reading, width: int, roomy: bool) -> list[Section]:
    """Return what the model was given, what it wrote, and what it then chose."""
    given = reading.given.splitlines() if roomy or not reading.host else _log_of(reading)
    about = reading.host or "the network"
    heading = [
        ("What it was given, about " if roomy and width >= 26 + len(about) else "About ", FAINT),
        (about, STRONG),
    ]
    text = paragraph(reading.text, width, TEACHER)
    verdict: Line = []
    if reading.inside is not None:
        inside = reading.inside >= 0.5
        sure = percent(reading.inside if inside else 1 - reading.inside).strip()
        verdict = [("Intruder inside", DANGER + STRONG) if inside else ("No intruder", GOOD), (f", {sure}", PLAIN)]
        if roomy:
            verdict.append((" sure. ", PLAIN))
    if reading.choice is None:
        verdict = [("Its answer could not be read.", WARNING)]
    elif roomy or not verdict:
        verdict += [("It chooses ", PLAIN), (reading.choice, STRONG), (".", PLAIN)]
    return [
        [heading, *(line for part in given for line in paragraph(part, width))],
        [_heading("Its reading", width), *text] if roomy else text,
        flowed(verdict, width),
    ]


def _log_of(reading: Reading) -> list[str]:
    """Return a question about one host without its first line, which gives the host's role. Others are too long."""
    lines = reading.given.splitlines() if reading.host else []
    return lines[1:] or lines


def _label(reading: Reading) -> str:
    about = f"step {reading.step}, {reading.host}" if reading.host else f"step {reading.step}"
    return f"{about}: {reading.choice}" if reading.choice else about


def _advice(game: Game, advice: NDArray[np.float32], count: int, width: int) -> Section:
    first, *others = likeliest(advice, count) or [0]
    actions = [first, *(action for action in others if advice[action] >= LEAST_SHARE)]
    gap = " " if width >= 30 else ""
    room = width - len(gap) - 6
    label_width = min(room, max(15, min(24, room - 9)))
    bar_width = room - label_width - 1
    return [
        [
            ((ADVICE.glyph if action == first else " ") + gap, TEACHER),
            (label.ljust(label_width), TEACHER + STRONG if action == first else PLAIN),
            (f" {bar(advice[action], bar_width)}" if bar_width >= 0 else "", TEACHER),
            (f" {percent(advice[action])}", PLAIN),
        ]
        for action, label in zip(actions, action_labels(game, actions, label_width), strict=True)
    ]


def _rationale(frame: Frame, live: bool, awaited: bool, width: int) -> Section:
    if (rationale := frame.rationale) is None:
        if awaited:
            return paragraph("Writing▌", width, FAINT)
        return paragraph("Pause or slow down for a rationale.", width, FAINT) if live else []
    if rationale.done:
        return paragraph(rationale.text, width)
    return paragraph(rationale.text + ("▌" if live else "…"), width)


def _departure_lines(departures: recall.Departures, width: int) -> Section:
    """Say how often the agent's pick is not the advice, and list what it most often picks in place of what."""
    if not departures.compared:
        return []
    differing, steps = departures.counts.total(), plural(departures.compared, "step")
    if not differing:
        return paragraph(f"The agent agreed with it on all of {steps}.", width, AGENT)
    share = f"{differing / departures.compared:.0%}"
    wordings = (
        f"The agent departs from it on {share} of {steps}",
        f"The agent departs on {share}",
        f"Departs on {share}",
    )
    lines: Section = [[(first_that_fits(width, *wordings), AGENT + STRONG)]]
    for (advice, pick), count in departures.counts.most_common(MOST_DEPARTURES):
        tally = f"{count / departures.compared:.0%}"
        left: Line = [(pick, AGENT), (" elsewhere", PLAIN)]
        if advice != pick:
            joint = " in place of " if len(pick + advice + tally) + 14 <= width else ", not "
            left = [(pick, AGENT), (joint, PLAIN), (advice, TEACHER)]
        if width_of(left) + len(tally) < width:
            lines.append(spread(left, [(tally, FAINT)], width))
        else:
            lines += [spread(left[:1], [(tally, FAINT)], width), [(f" {left[1][0].lstrip(', ')}", PLAIN), *left[2:]]]
    return lines


def _fitted(sections: list[Section], height: int) -> list[Line]:
    """Join sections, with blank lines between if there is room. If there is too little, cut the longest visibly."""
    sections = [section for section in sections if section]
    lengths = list(map(len, sections))
    gap: Section = [[]] if sum(lengths) + len(lengths) - 1 <= height else []
    while sum(lengths) > height and max(lengths) > 1:
        lengths[lengths.index(max(lengths))] -= 1
    lines: list[Line] = []
    for section, length in zip(sections, lengths, strict=True):
        kept = section[:length]
        if length < len(section):
            *whole, (text, style) = kept[-1] or [("", PLAIN)]
            kept[-1] = [*whole, (f"{text[:-1]}…", style)]
        lines += (gap if lines else []) + kept
    return lines


def _earlier_lines(entries: Sequence[Earlier], width: int, height: int) -> list[Line]:
    """List as many entries as fit, under a rule that sets them apart from the step on screen."""
    lines: list[Line] = [[], [("Earlier ", FAINT + STRONG), ("─" * (width - 8), FAINT)]]
    heading = len(lines)
    for entry in entries:
        more = [[(first_that_fits(width, entry.label), FAINT + STRONG)], *_bullets(entry.lines, width, FAINT)]
        if len(lines) == heading and heading + len(more) > height > heading + 1:  # The latest is cut, and not left out.
            more = _fitted([[more[0], *_bullets(entry.lines[-1:], width, FAINT)]], height - heading)
        if len(lines) + len(more) > height:
            break
        lines += more
    return lines if len(lines) > heading else []
