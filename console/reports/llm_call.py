"""A call to the LLM as lines of text, for the console and the command line alike."""

import json
from collections.abc import Sequence
from contextlib import suppress

from ...engine.store.records import LLMCall
from ..text import DANGER, FAINT, PLAIN, STRONG, TEACHER, WARNING, Line

# What to say of each way in which an answer can be read, and in which style.
READINGS = {
    "logits": ("read from the logits", FAINT),
    "constrained": ("decoded under constraint", FAINT),
    "pattern": ("read by pattern", FAINT),
    "meaning": ("not in the form asked for, so read by nearest meaning", WARNING),
    "failed": ("it could not be read", DANGER),
}


def exchange_lines(call: LLMCall) -> list[Line]:
    """Return the prompt and the answer."""
    return [[("Exact prompt", STRONG)], *_verbatim(call.prompt), [], *_answer_lines(call)]


def step_lines(calls: Sequence[LLMCall]) -> tuple[list[Line], int]:
    """Return the calls behind a step, and the index of the line at which the first one's question starts."""
    lines: list[Line] = []
    starts = []
    for call in calls:
        shared, _, lead = call.head.rpartition("\n")
        lines += [[(call.purpose.upper(), TEACHER + STRONG)], [("Exact prompt", STRONG)], *_verbatim(shared)]
        starts.append(len(lines))
        lines.append([("The question", STRONG), (" · the rest of the exact prompt is above", FAINT)])
        lines += [*_verbatim(lead + call.rest), [], *_answer_lines(call), []]
    return lines, starts[0]


def _verbatim(text: str) -> list[Line]:
    return [[(line, PLAIN)] for line in text.splitlines()]


def _answer_lines(call: LLMCall) -> list[Line]:
    """Return the answer, with how it was read and what it cost."""
    timing = f"{call.seconds * 1000:,.1f} ms"
    timing += f", cached; the model took {call.model_seconds * 1000:,.0f} ms" if call.cached else ", not cached"
    facts = f"{timing} · {call.prompt_tokens:,} + {call.answer_tokens} tokens"
    if call.episode:
        facts += f" · asked in episode {call.episode}"
    heading: Line = [("Raw answer", STRONG)]
    if call.read_by in READINGS:
        reading, style = READINGS[call.read_by]
        heading.append((f" · {reading}", style))
    answer = [heading]
    answer += [[(line, TEACHER)] for line in call.raw.splitlines() or [""]]
    answer += [[(line, PLAIN)] for line in _probabilities(call)]
    answer.append([(facts, FAINT)])
    return answer


def _probabilities(call: LLMCall) -> list[str]:
    """Return a line for each field of the answer, with its six likeliest words."""
    with suppress(ValueError, AttributeError, TypeError, RecursionError):  # a rationale's answer is not JSON
        return [
            f"{name}: " + ", ".join(f"{word} {row[word]:.0%}" for word in sorted(row, key=row.get, reverse=True)[:6])
            for name, row in json.loads(call.answer).items()
        ]
    return []
