"""llama.cpp's key-value cache, as slots that each hold one prompt and are evaluated side by side."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from ctypes import c_uint8
from itertools import takewhile

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from .protocol import ModelError

Tokens = list[int]
Logits = NDArray[np.float32]

# llama.cpp sizes each slot in steps of this many tokens.
PAGE = 256


class Slots:
    """Holds a sequence of tokens in each slot, and evaluates only what a request adds to it.

    Each slot has a cache of its own. Sharing one would save memory, but a prompt's place in it would then change the
    rounding of its logits, and an answer would depend on the questions that were asked beside it.
    """

    def __init__(self, llm: llama_cpp.Llama, count: int, threads: Callable[[], int]) -> None:
        """`threads` is called before each evaluation. The number of threads changes the speed, but never an answer."""
        self._llm = llm
        self._threads = threads
        self._held: list[Tokens] = [[] for _ in range(count)]
        self._length = 0

    def reserve(self, length: int) -> None:
        """Make room for `length` tokens in each slot. If the cache must grow, it keeps only its first slot.

        The number of slots never changes, because llama.cpp restores a slot only into a cache with as many.
        """
        if length <= self._length:
            return
        if first := self._held[0]:
            state = (c_uint8 * llama_cpp.llama_state_seq_get_size(self._context, 0))()
            llama_cpp.llama_state_seq_get_data(self._context, state, len(state), 0)
        if self._length:
            self._free()
        self._held = [[] for _ in self._held]
        self._length = -(-length // PAGE) * PAGE
        self._allocate()
        if first and llama_cpp.llama_state_seq_set_data(self._context, state, len(state), 0):
            self._held[0] = first

    def _allocate(self) -> None:
        settings = llama_cpp.llama_context_params.from_buffer_copy(self._llm.context_params)
        settings.n_seq_max = len(self._held)
        settings.n_ctx = settings.n_batch = len(self._held) * self._length
        settings.n_ubatch = llama_cpp.llama_context_default_params().n_ubatch
        settings.kv_unified = False
        if not (context := llama_cpp.llama_init_from_model(self._llm.model, settings)):
            raise ModelError(f"there is no room for {len(self._held)} prompts at once. Lower llm.batch")
        self._context = context
        self._memory = llama_cpp.llama_get_memory(context)
        self._batch = llama_cpp.llama_batch_init(settings.n_batch, 0, 1)
        self._free = weakref.finalize(self, _free, self._context, self._batch, self._llm)

    def rewind(self, slot: int, length: int) -> None:
        """Drop all but the first `length` tokens from a slot."""
        if length < len(self._held[slot]) and not llama_cpp.llama_memory_seq_rm(self._memory, slot, length, -1):
            llama_cpp.llama_memory_seq_rm(self._memory, slot, -1, -1)  # a recurrent model can only start again
            length = 0
        del self._held[slot][length:]

    def share(self, head: Tokens, count: int, at_once: int) -> Iterator[None]:
        """Make the first `count` slots hold `head` and nothing more. It is evaluated once, and then copied."""
        self.rewind(0, len(common_prefix([head, self._held[0]])))
        yield from self.catch_up(0, head, at_once)
        for slot in range(1, count):
            self.rewind(slot, len(head))
            if self._held[slot] != head:
                self.rewind(slot, 0)
                llama_cpp.llama_memory_seq_cp(self._memory, 0, slot, -1, -1)
                self._held[slot] = head.copy()

    def clear(self) -> None:
        for slot in range(len(self._held)):
            self.rewind(slot, 0)

    def catch_up(self, slot: int, tokens: Tokens, at_once: int) -> Iterator[None]:
        """Evaluate the rest of the tokens with which a slot's own begin, and yield after every `at_once` of them."""
        while part := tokens[len(self._held[slot]) :][:at_once]:
            self._decode({slot: part})
            yield

    def logits_after(self, prompts: Mapping[int, Tokens]) -> dict[int, Logits]:
        """Return, for each of these slots, the logits of the token that follows its prompt.

        Slots that lack equally many tokens go through the model together. llama.cpp would cut parts of unequal length
        in other places than it does when they come alone, and that would change their rounding.
        """
        by_length: dict[int, dict[int, Tokens]] = defaultdict(dict)
        for slot, tokens in sorted(prompts.items()):
            self.rewind(slot, min(len(common_prefix([tokens, self._held[slot]])), len(tokens) - 1))
            part = tokens[len(self._held[slot]) :]
            by_length[len(part)][slot] = part
        return {slot: logits for parts in by_length.values() for slot, logits in self._decode(parts).items()}

    def _decode(self, parts: Mapping[int, Tokens]) -> dict[int, Logits]:
        """Add tokens to these slots in one batch, and return the logits after the last token of each."""
        batch, ends = self._batch, {}
        batch.n_tokens = 0
        for slot, part in parts.items():
            for position, token in enumerate(part, len(self._held[slot])):
                place = ends[slot] = batch.n_tokens
                batch.token[place] = token
                batch.pos[place] = position
                batch.seq_id[place][0] = slot
                batch.n_seq_id[place] = 1
                batch.logits[place] = False
                batch.n_tokens += 1
            batch.logits[ends[slot]] = True
            self._held[slot] += part
        threads = self._threads()
        llama_cpp.llama_set_n_threads(self._context, threads, threads)
        if status := llama_cpp.llama_decode(self._context, batch):
            raise ModelError(f"llama.cpp failed with status {status}")
        return {slot: self._logits_at(place) for slot, place in ends.items()}

    def _logits_at(self, place: int) -> Logits:
        pointer = llama_cpp.llama_get_logits_ith(self._context, place)
        logits: Logits = np.ctypeslib.as_array(pointer, (self._llm.n_vocab(),)).copy()
        if not np.isfinite(logits.max()):
            raise ModelError("its logits are not numbers")
        return logits


def _free(context: llama_cpp.llama_context_p, batch: llama_cpp.llama_batch, _model: llama_cpp.Llama) -> None:
    """Free a context. Its model is an argument only so that it outlives the context."""
    llama_cpp.llama_free(context)
    llama_cpp.llama_batch_free(batch)


def common_prefix(sequences: list[Tokens]) -> Tokens:
    """Return the tokens with which all the sequences start."""
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*sequences, strict=False))]
