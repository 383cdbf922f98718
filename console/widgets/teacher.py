"""The evidence of a step, what the teacher made of it and advised, and what it said before."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.style import Style

from ...engine.config.players import kind_of
from ...engine.protocols import Game
from ...engine.store import recall
from ...engine.store.records import Frame, Reading, RunHeader, misread
from ..playhead import Playhead
from ..text import (
    DANGER,
    FAINT,
    GOOD,
    PLAIN,
    STRONG,
    TEACHER,
    WARNING,
    Line,
    action_label,
    action_labels,
    bar,
    first_that_fits,
    percent,
    player_name,
    stands_for_waiting,
)
from .agent import ADVICE, likeliest
from .departures import Comparison, departure_lines
from .panel import Contents, Panel, flowed, paragraph
from .tree import tree_lines

# What to say under a teacher's rationale, from the longest wording to the shortest.
FOOTNOTES = {
    "llm": ("written after the choice · p: prompt", "written after the choice", "after the choice"),
    "rules": ("fixed rules",),
}
READING_FOOTNOTES = ("written before the choice · p: prompt · z: zoom", "p: prompt · z: zoom", "z: zoom")
LOOKUP_FOOTNOTES = ("copied from the nearest example · p: prompt", "copied from an example", "copied")
# With fewer lines than this, a reading goes without its headings.
ROOMY_LINES = 16
MOST_EARLIER = 8
# Advice that has less than this share is not listed.
LEAST_SHARE = 0.005

# Why a kind of action may be impossible on a host, at length and in short.
OBSTACLES = {
    "Isolate": ("the host is already isolated", "Already isolated"),
    "Unisolate": ("the host is not isolated", "Not isolated"),
    "Decoy": ("the host has no free port", "No free port"),
    "Retake": ("it cannot retake itself", "It is this drone"),
    "Allow": ("the drone is not blocked", "Not blocked"),
}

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
        self._comparison = Comparison(playhead)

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
            wordings = LOOKUP_FOOTNOTES if header.spec.teacher == "lookup" else READING_FOOTNOTES
            footnote = first_that_fits(width - 2, *wordings)
        elif frame.rationale and header.spec.teacher in FOOTNOTES:
            footnote = first_that_fits(width - 2, *FOOTNOTES[header.spec.teacher])
        return Contents(title, lines, subtitle, footnote)

    def _sections(self, frame: Frame, width: int, height: int) -> list[Section]:
        """Return all that belongs to the step on screen. The departures get the room that the rest leaves."""
        header, decision = self._playhead.reader.header, frame.decision
        evidence = self._playhead.news.evidence
        alone = header.spec.techniques and (frame.over or (decision and not decision.teacher_weight))
        departures = self._comparison.up_to(frame) if alone else None
        advice = self._advice(frame, departures, width, height)
        if reading := frame.reading:
            obstacle = _obstacle(header.game, frame, reading)
            whose = "The nearest example's reading" if header.spec.teacher == "lookup" else "Its reading"
            sections = _reading(reading, whose, obstacle, width, height - sum(map(len, advice)), height >= ROOMY_LINES)
        elif not header.game.evidence_fields:
            sections = []
        elif frame.evidence_logged or frame.swarm:
            sections = [_evidence(evidence, width)]
        else:
            sections = [paragraph("This run did not log its records.", width, FAINT)]
        sections += advice
        if decision and decision.teacher is not None and header.spec.teacher != "none":
            if header.tree and kind_of(header.spec.agent) != "tree":
                room = height - sum(len(section) + 1 for section in sections if section)
                sections.append(tree_lines(header.tree, decision.tree_path or "", width, room))
            elif not reading:
                rationale = _rationale(frame, self._playhead.status.live, self._playhead.awaits_rationale, width)
                sections.append(_cut(rationale, max(1, height - sum(map(len, sections)))))
        elsewhere = {host: lines for host, lines in evidence.items() if reading and host != reading.host}
        if elsewhere and height >= ROOMY_LINES:
            sections.append(_evidence(elsewhere, width))
        if departures:
            sections.append(departure_lines(departures, width, height - sum(map(len, sections))))
        return sections

    def _advice(self, frame: Frame, departures: recall.Departures | None, width: int, height: int) -> list[Section]:
        """Return the teacher's advice for this step, or else say that it was not asked."""
        playhead, decision = self._playhead, frame.decision
        game = playhead.game
        if decision is None or playhead.reader.header.spec.teacher == "none":
            return []
        if decision.teacher is None:
            note = "Not asked about this step."
            if departures and departures.advice is not None:
                usual = action_label(game, departures.advice, game.host_names)
                note = f"Not asked. In such a state it used to advise {usual}."
            elif playhead.status.state == "running":
                note += " Pause or slow down to hear it."
            return [paragraph(note, width, FAINT)]
        lines = _advice_lines(game, decision.teacher, max(1, min(4, height // 6)), width)
        if decision.advised is not None and stands_for_waiting(game, decision.advised) and height >= ROOMY_LINES:
            lines += paragraph(f"This game plays a wait as {game.action_names[decision.advised]}.", width, FAINT)
        return [lines, paragraph(misread(playhead.status.answers), width, WARNING)]

    def _earlier(self, frame: Frame) -> list[Earlier]:
        """Return the teacher's latest words before this step or, if it has said nothing, the latest evidence."""
        playhead = self._playhead
        if readings := playhead.reader.readings(frame.position, frame.agent, MOST_EARLIER):
            return [Earlier(_label(reading), [*_log_of(reading), reading.text]) for reading in readings]
        if rationales := recall.earlier_rationales(playhead.reader, frame.position, frame.agent, MOST_EARLIER):
            return [Earlier(f"step {step}", [text if done else f"{text}…"]) for step, text, done in rationales]
        steps = sorted((step for step in playhead.seen if step <= playhead.last_choice), reverse=True)
        entries = []
        for step in steps:
            # A drone's silence goes on from step to step, and is listed only where it began.
            before = playhead.seen[step - 1].evidence if frame.swarm and step - 1 in playhead.seen else {}
            news = ((host, lines) for host, lines in playhead.seen[step].evidence.items() if lines != before.get(host))
            entries += [Earlier(f"step {step}, {host}", lines) for host, lines in news]
        return entries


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


def _obstacle(game: Game, frame: Frame, reading: Reading) -> tuple[str, str] | None:
    """Say why the model's choice cannot be played on its host. Only then does the advice give it no share at all."""
    advice = frame.decision.teacher if frame.decision else None
    if advice is None or reading.host not in game.host_names or reading.choice not in OBSTACLES:
        return None
    on_host = np.flatnonzero(game.action_hosts == game.host_names.index(reading.host)).tolist()
    if any(advice[action] for action in on_host if game.actions[action].family == reading.choice):
        return None
    return OBSTACLES[reading.choice]


def _reading(
    reading: Reading, whose: str, obstacle: tuple[str, str] | None, width: int, height: int, roomy: bool
) -> list[Section]:
    """Return what the model was given, what it wrote, and what it then chose. Its words give way to a host's log."""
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
    choice: Line = []
    if reading.choice is None:
        verdict = [("Its answer could not be read.", WARNING)]
    elif obstacle and not roomy:
        choice = [(f"{obstacle[1]}, so ", PLAIN), (reading.choice, STRONG), (" is a wait.", PLAIN)]
    elif roomy or not verdict:
        ending = f", but {obstacle[0]}, so that counts as waiting." if obstacle else "."
        verdict += [("It chooses ", PLAIN), (reading.choice, STRONG), (ending, PLAIN)]
    log = [heading, *(line for part in given for line in paragraph(part, width))]
    words = [_heading(whose, width), *text] if roomy else text
    conclusion = flowed(verdict, width) + (flowed(choice, width) if choice else [])
    if reading.host:
        words = _cut(words, height - len(log) - len(conclusion))
    return [log, words, conclusion]


def _log_of(reading: Reading) -> list[str]:
    """Return a question about one host without its first line, which gives the host's role. Others are too long."""
    lines = reading.given.splitlines() if reading.host else []
    return lines[1:] or lines


def _label(reading: Reading) -> str:
    about = f"step {reading.step}, {reading.host}" if reading.host else f"step {reading.step}"
    return f"{about}: {reading.choice}" if reading.choice else about


def _advice_lines(game: Game, advice: NDArray[np.float32], count: int, width: int) -> Section:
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


def _cut(section: Section, length: int) -> Section:
    """Keep up to so many lines. If any are lost, the last word that is kept gives way to an ellipsis."""
    kept = section[: max(0, length)]
    if 0 < length < len(section):
        *whole, (text, style) = kept[-1] or [("", PLAIN)]
        kept[-1] = [*whole, (f"{text.rstrip().rpartition(' ')[0] or text[:-1]}…", style)]
    return kept


def _fitted(sections: list[Section], height: int) -> list[Line]:
    """Join sections, with blank lines between if there is room. If there is too little, cut the longest visibly."""
    sections = [section for section in sections if section]
    lengths = list(map(len, sections))
    gap: Section = [[]] if sum(lengths) + len(lengths) - 1 <= height else []
    while sum(lengths) > height and max(lengths) > 1:
        lengths[lengths.index(max(lengths))] -= 1
    lines: list[Line] = []
    for section, length in zip(sections, lengths, strict=True):
        lines += (gap if lines else []) + _cut(section, length)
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
