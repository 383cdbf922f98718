"""The control for a language model: it copies the answer of the prompt's nearest worked example."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from . import forms
from .protocol import Ask, Chat, Said, Transcript, Write, transcript_of


class Lookup:
    """A `Backend` with no model. Nearness is the cosine of two questions' words, weighted by TF-IDF."""

    name = "lookup"
    sha256 = former_sha256 = ""

    def transcribe(self, chat: Chat) -> Transcript:
        return transcript_of(chat)

    def ask(self, requests: Sequence[Ask]) -> list[Said]:
        return [_answer(request) for request in requests]

    def start_writing(self, request: Write) -> None:
        raise NotImplementedError("A lookup writes nothing.")

    def written(self) -> Said | None:
        return None

    def close(self) -> None:
        """A lookup holds nothing."""


def _answer(request: Ask) -> Said:
    questions, answers = ([text for role, text in request.chat.turns if role == by] for by in ("user", "assistant"))
    answer = answers[nearest(request.chat.question, questions)]
    reading, choice = forms.split_reading(answer, request.reading, request.fields) if request.reading else ("", answer)
    return Said(choice, forms.certain_of(forms.read_form(choice, request.fields), request.fields), reading=reading)


def nearest(text: str, examples: Sequence[str]) -> int:
    """Return the index of the example whose words are most like the text's. The first wins a tie."""
    asked, *shown = (Counter(re.findall(r"\w+", each.casefold())) for each in (text, *examples))
    having = Counter(word for words in shown for word in words)
    rarity = {word: 1 + math.log(len(shown) / count) for word, count in having.items()}

    def similarity(place: int) -> float:
        weights = {word: count * rarity[word] for word, count in shown[place].items()}
        shared = sum(weight * asked[word] * rarity[word] for word, weight in weights.items())
        return shared / (math.hypot(*weights.values()) or 1)

    return max(range(len(shown)), key=similarity)
