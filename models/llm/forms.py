"""The form that an answer must have. It is checked as a pattern, and enforced as a grammar or a JSON schema."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec import structs

from .protocol import Chat, Field, Passage

# For each field, the probability of each of its words.
Rows = tuple[tuple[float, ...], ...]


MARKUP = "*# \n"
# A grammar limits a reading in characters, and this many are allowed for each token.
CHARACTERS_A_TOKEN = 3
# llama.cpp refuses a grammar that repeats anything more often than this.
MOST_REPEATS = 1900


def split_reading(text: str, passage: Passage, fields: Sequence[Field]) -> tuple[str, str]:
    """Return the reading with which an answer starts, and the rest, from where it last gives the first field's lead.

    If it never gives that lead, the whole answer is its reading, and the rest is empty.
    """
    leads = list(re.finditer(re.escape(fields[0].lead.strip()), text, re.IGNORECASE))
    end = leads[-1].start() if leads else len(text)
    # Large models like to set the leads in Markdown's bold.
    reading = text[:end].strip(MARKUP).removeprefix(passage.lead.strip()).strip(MARKUP)
    return reading, text[end:].replace("**", "")


def read_form(text: str, fields: Sequence[Field]) -> list[int]:
    """Return the index of each field's word, stopping where the text leaves the form. Case and spacing are ignored."""
    chosen = []
    for field in fields:
        lead = re.escape(field.lead.strip())
        matches = [re.match(rf"(?i)\s*{lead}\s*{re.escape(word.strip())}(?!\w)", text) for word in field.words]
        if not (ends := {match.end(): place for place, match in enumerate(matches) if match}):
            break
        chosen.append(ends[max(ends)])
        text = text[max(ends) :]
    return chosen


def has_form(text: str, fields: Sequence[Field]) -> bool:
    return len(read_form(text, fields)) == len(fields)


def certain_of(chosen: Sequence[int], fields: Sequence[Field]) -> Rows | None:
    """Return probabilities that put everything on the chosen words, or None if a field has no word."""
    if len(chosen) < len(fields):
        return None
    pairs = zip(fields, chosen, strict=True)
    return tuple(tuple(float(place == word) for place in range(len(field.words))) for field, word in pairs)


def grammar(fields: Sequence[Field], passage: Passage | None = None) -> str:
    """Return the form in llama.cpp's notation, GBNF. It holds a reading to one line."""
    reading = ""
    if passage:
        length = min(CHARACTERS_A_TOKEN * passage.tokens, MOST_REPEATS)
        reading = f"{json.dumps(passage.lead, ensure_ascii=False)} [^\\n]{{1,{length}}} "
    choices = (
        " | ".join(json.dumps(field.lead + word, ensure_ascii=False) for word in field.words) for field in fields
    )
    return f"root ::= {reading}" + " ".join(f"({choice})" for choice in choices)


def schema(fields: Sequence[Field], settled: Sequence[int]) -> dict[str, Any]:
    """Return the form as a JSON schema. `settled` fixes the words of the first fields."""
    allowed = {field.name: [word.strip() for word in field.words] for field in fields}
    for field, word in zip(fields, settled, strict=False):
        allowed[field.name] = [field.words[word].strip()]
    properties = {name: {"type": "string", "enum": words} for name, words in allowed.items()}
    return {"type": "object", "properties": properties, "required": list(allowed), "additionalProperties": False}


def with_examples_in_json(chat: Chat, fields: Sequence[Field], passage: Passage | None = None) -> Chat:
    """Rewrite the examples' answers as JSON. A model answers at random in a form that its examples never showed."""

    def in_json(answer: str) -> str:
        choice = split_reading(answer, passage, fields)[1] if passage else answer
        pairs = zip(fields, read_form(choice, fields), strict=False)
        return json.dumps({field.name: field.words[word].strip() for field, word in pairs}, ensure_ascii=False)

    turns = tuple((role, in_json(text) if role == "assistant" else text) for role, text in chat.turns)
    return structs.replace(chat, turns=turns)


def read_json(text: str, fields: Sequence[Field]) -> list[int]:
    """Return the index of each field's word in a JSON answer, or an empty list if the answer does not fit."""
    with suppress(ValueError, LookupError, TypeError):
        answer = json.loads(text)
        return [[word.strip() for word in field.words].index(answer[field.name]) for field in fields]
    return []
