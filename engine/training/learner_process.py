"""The process that runs PPO's updates on another core, as the engine sees it. This module imports no torch.

A thread would not do. Play and learning both make many short calls, so they would only take turns with Python's lock.
"""

import mmap
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import msgspec

from ...models.cores import usable_cores
from ...models.subprocesses import Died, Subprocess
from ..config.spec import RunSpec
from ..protocols import Game

WORKER = f"{__package__}.learner_worker"
# Each array in a slot starts at a multiple of so many bytes.
ALIGNMENT = 64

# Where each part of a value lies in its slot: its first byte, and the one after its last.
Layout = list[tuple[int, int]]


class Slot:
    """Memory that two of our own processes share. It holds one value, whose arrays the reader does not have to copy."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._memory = memoryview(b"")

    def put(self, value: object) -> Layout:
        arrays: list[pickle.PickleBuffer] = []
        parts = [memoryview(pickle.dumps(value, 5, buffer_callback=arrays.append)), *(array.raw() for array in arrays)]
        layout: Layout = []
        end = 0
        for part in parts:
            start = end + -end % ALIGNMENT
            end = start + len(part)
            layout.append((start, end))
        if end > len(self._memory):
            os.posix_fallocate(self.descriptor, 0, end)
        for place, part in zip(self._places(layout), parts, strict=True):
            place[:] = part
        return layout

    def get(self, layout: Layout) -> Any:
        """Return the value. Its arrays are good until the next `put` by either process."""
        pickled, *arrays = self._places(layout)
        return pickle.loads(pickled, buffers=arrays)

    def _places(self, layout: Layout) -> list[memoryview]:
        if layout[-1][1] > len(self._memory):
            self._memory = memoryview(mmap.mmap(self.descriptor, 0))
        return [self._memory[start:end] for start, end in layout]


class LearnerProcess:
    """Takes requests and answers them in order. Two may be open at a time, so that it never has to wait for the next.

    Each answer comes back in the slot of its request. Once the process has ended, every method raises `Died`.
    """

    def __init__(self, spec: RunSpec, game: Game) -> None:
        self._slots = [Slot(os.memfd_create("watchfloor")) for _ in range(2)]
        self._to_fill, self._to_read = cycle(self._slots), cycle(self._slots)
        descriptors = [slot.descriptor for slot in self._slots]
        self._process = Subprocess(WORKER, *map(str, descriptors), files=descriptors)
        self._process.send((sys.path, self._slots[0].put((spec, game))))
        self._ready = False

    def is_ready(self) -> bool:
        """Return whether it has done its imports and made its networks."""
        self._ready = self._ready or self._process.receive() is not None
        return self._ready

    def send(self, request: object) -> None:
        try:
            layout = next(self._to_fill).put(request)
        except OSError as error:
            raise Died(f"cannot be given a batch ({error.strerror}).") from error
        self._process.send(layout)

    def receive(self) -> Any:
        """Wait for the answer to the oldest open request. Its arrays are good until the next `send`."""
        message = self._process.receive(seconds=None)
        assert message
        return next(self._to_read).get(msgspec.json.decode(message, type=Layout))

    def close(self) -> None:
        self._process.close()
        while self._slots:
            os.close(self._slots.pop().descriptor)


@contextmanager
def learner_process(spec: RunSpec, game: Game) -> Iterator[LearnerProcess | None]:
    """Start the process if the spec's updates overlap its play, and there is a core for them to run on."""
    if not (spec.overlaps and spec.episodes > spec.ppo.games and spec.device == "cpu" and usable_cores() > 1):
        yield None
        return
    process = LearnerProcess(spec, game)
    try:
        yield process
    finally:
        process.close()
