"""Answers prompts with llama.cpp, from the logits, by constrained decoding or as free text."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TypeVar

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from .messages import Decide, Load, Prompt
from .protocol import ModelError, Passage, Said
from .slots import Logits, Slots, Tokens, common_prefix

Result = TypeVar("Result")
# Work on one answer. It yields each prompt whose logits it needs, so that several answers can share each evaluation.
Answering = Generator[Tokens, Logits, Result]


class Context:
    """A llama.cpp model with its key-value cache, which answers several questions side by side."""

    def __init__(self, load: Load, threads: Callable[[], int] | None = None) -> None:
        """`threads` is called before each evaluation. By default their number is the one in `load`."""
        if load.gpu_layers and not llama_cpp.llama_supports_gpu_offload():
            raise ModelError("this build of llama.cpp has no GPU support. Rebuild it, or set llm.gpu_layers=0")
        self.llm = llama_cpp.Llama(
            load.path,
            n_ctx=1,  # the slots have the cache
            n_gpu_layers=load.gpu_layers,
            flash_attn=False,  # with it, the number of threads would change the last bits of the logits
            verbose=False,
        )
        self._load = load
        self._slots = Slots(self.llm, load.batch, threads or (lambda: load.threads))
        self._vocabulary = llama_cpp.llama_model_get_vocab(self.llm.model)
        self.adds_bos = bool(llama_cpp.llama_vocab_get_add_bos(self._vocabulary))
        self._head: tuple[str, Tokens] = "", []
        # SentencePiece puts a space before every text. To avoid that in the middle of a prompt, a line break is put
        # before the text, and the line break's tokens are then dropped.
        spaced = llama_cpp.llama_vocab_type(self._vocabulary) == llama_cpp.LLAMA_VOCAB_TYPE_SPM
        self._anchor = "\n" if spaced else ""
        self._anchor_length = len(self.split(self._anchor)) if spaced else 0

    def split(self, text: str, special: bool = False) -> Tokens:
        """Split a text into tokens. Special tokens in it are recognised only if `special` is set."""
        return self.llm.tokenize(text.encode(), add_bos=False, special=special)

    def _split_continuation(self, text: str, special: bool = False) -> Tokens:
        """Split a text that follows on from another into tokens."""
        return self.split(self._anchor + text, special)[self._anchor_length :]

    def _text(self, tokens: Tokens, errors: str = "replace") -> str:
        return b"".join(self.llm.detokenize([token]) for token in tokens).decode(errors=errors)

    def logits_after(self, tokens: Tokens) -> Logits:
        """Return the logits for the token that follows these."""
        return self._logits_after({0: tokens})[0]

    def _logits_after(self, prompts: dict[int, Tokens]) -> dict[int, Logits]:
        self._reserve(max(map(len, prompts.values())))
        return self._slots.logits_after(prompts)

    def _reserve(self, length: int, room: int = 0) -> None:
        """Make room for prompts of this length, and for as much of `room` more tokens as the limit allows."""
        if length > self._load.context:
            raise ModelError(
                f"a prompt of {length:,} tokens does not fit llm.context = {self._load.context:,}. Raise it"
            )
        self._slots.reserve(min(length + room, self._load.context))

    def _prepare(self, prompts: Sequence[Prompt], room: int) -> list[Tokens]:
        """Return the tokens of some prompts that have one head, and make room for them."""
        [head] = {prompt.head for prompt in prompts}
        if self._head[0] != head or not self._load.reuse_prefix:
            self._slots.clear()
            self._head = head, self.split(head, special=True)
        tokens = [
            self._head[1] + self._split_continuation(prompt.body) + self._split_continuation(prompt.tail, special=True)
            for prompt in prompts
        ]
        self._reserve(max(map(len, tokens)), room)
        return tokens

    def answer(self, request: Decide) -> list[Said]:
        """Answer a request's prompts side by side. Each gets the answer that it would get alone.

        Only the head is ever reused. The way in which tokens are batched changes the last bits of the logits, so
        reusing more would make an answer depend on the question before it.
        """
        room = request.max_tokens + (request.reading.tokens if request.reading else 0)
        prompts = self._prepare(request.prompts, room)
        list(self._slots.share(self._head[1], len(prompts), self._load.context))
        answering = dict(enumerate(self._answer(tokens, request) for tokens in prompts))
        answers: dict[int, Said] = {}
        wanted: dict[int, Tokens] = {}
        logits: dict[int, Logits] = {}
        while True:
            for slot in answering.keys() - answers.keys():
                try:
                    wanted[slot] = answering[slot].send(logits[slot]) if logits else next(answering[slot])
                except StopIteration as finished:
                    answers[slot] = finished.value
                    wanted.pop(slot, None)
            if not wanted:
                return [answers[slot] for slot in answering]
            logits = self._logits_after(wanted)

    def _answer(self, tokens: Tokens, request: Decide) -> Answering[Said]:
        """Let the model write its reading, if one is asked for, and then read its choice after that reading.

        Each field is read after the likeliest word of the one before. With the reader `constrained`, the word that
        constrained decoding would choose gets all the probability.
        """
        asked = len(tokens)
        text = reading = ""
        if request.reading:
            reading = yield from self._read_aloud(tokens, request.reading)
            tokens = tokens + self._split_continuation(request.reading.lead + reading)
        if request.reader == "text":
            text = request.fields[0].lead if request.reading else ""
            tokens = tokens + self._split_continuation(text)
            written = yield from self._write(tokens, request.max_tokens)
            return Said(text + self._text(written), None, asked, len(tokens + written) - asked, reading=reading.strip())
        rows = []
        for field in request.fields:
            words = [self._split_continuation(field.lead + word) for word in field.words]
            row = yield from self._weigh(tokens, words, greedy=request.reader == "constrained")
            rows.append(tuple(row.tolist()))
            best = int(row.argmax())
            tokens = tokens + words[best]
            text += field.lead + field.words[best]
        return Said(text, tuple(rows), asked, len(tokens) - asked, reading=reading.strip())

    def _read_aloud(self, tokens: Tokens, reading: Passage) -> Answering[str]:
        written = yield from self._write(tokens + self._split_continuation(reading.lead), reading.tokens, reading.until)
        return _before(reading.until, self._text(written))

    def _write(self, before: Tokens, max_tokens: int, until: str | None = None) -> Answering[Tokens]:
        """Return the tokens that the model writes, up to the first that completes the text `until`.

        Decoding is greedy, so a prompt always gives the same text.
        """
        written: Tokens = []
        while len(written) < max_tokens and not (until and until in self._text(written).lstrip()):
            token = int((yield before + written).argmax())
            if llama_cpp.llama_vocab_is_eog(self._vocabulary, token):
                break
            written.append(token)
        return written

    def _weigh(self, before: Tokens, words: list[Tokens], greedy: bool) -> Answering[NDArray[np.float64]]:
        """Return each word's probability, given that one of the words follows the tokens `before`.

        The words form a tree of tokens, and the model is evaluated only where that tree branches.
        """
        if len(words) == 1 or not any(words):
            return np.full(len(words), 1 / len(words))
        shared = common_prefix(words)
        logits = (yield before + shared).astype(np.float64)
        likelihoods = np.exp(logits - logits.max())
        branches: dict[int | None, list[int]] = defaultdict(list)
        for place, word in enumerate(words):
            branches[word[len(shared)] if word != shared else None].append(place)
        # One word may be the start of others, as host1 is of host10. It gets the share of all the other tokens.
        extending = [token for token in branches if token is not None]
        ending = likelihoods.sum() - likelihoods[extending].sum()
        shares = np.array([ending if token is None else likelihoods[token] for token in branches])
        shares = np.arange(len(shares)) == shares.argmax() if greedy else np.maximum(shares, 1e-300)
        weights = np.zeros(len(words))
        for (token, places), share in zip(branches.items(), shares / shares.sum(), strict=True):
            if share:
                rests = [words[place][len(shared) + 1 :] for place in places]
                weights[places] = share * (yield from self._weigh([*before, *shared, token or 0], rests, greedy))
        return weights

    def stream(self, prompt: Prompt, max_tokens: int, at_once: int) -> Iterator[Said | None]:
        """Write a line of text, and yield it as it grows. None is yielded while the prompt is still being read.

        If `max_tokens` is 0, only the prompt's head is read.
        """
        [tokens] = self._prepare([prompt], max_tokens)
        yield from self._slots.share(self._head[1], 1, at_once)
        asked = len(tokens)
        if max_tokens:
            yield from self._slots.catch_up(0, tokens[:-1], at_once)
        writing = self._write(tokens, max_tokens, "\n")
        try:
            tokens = next(writing)
            while True:
                tokens = writing.send(self.logits_after(tokens))
                yield Said(self._text(tokens[asked:], errors="ignore"), None, asked, len(tokens) - asked, done=False)
        except StopIteration as finished:
            yield Said(_before("\n", self._text(finished.value)), None, asked, len(finished.value))


def _before(stop: str, text: str) -> str:
    """Return a text up to the first `stop` that follows its first word."""
    start = len(text) - len(text.lstrip())
    return text[:start] + text[start:].partition(stop)[0].rstrip()
