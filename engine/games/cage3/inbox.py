"""Turns an agent's inbox into the original's list of messages, and back. A message's first bit is its highest."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from .terms import DRONES, MESSAGE_BITS, Field


def as_records(inbox: NDArray[np.uint8]) -> dict[str, list[NDArray[np.int8]]]:
    """Return one agent's inbox under the key that the original's raw observation has for it."""
    heard = inbox[inbox[:, Field.HEARD] > 0, Field.HIGH_BYTE :]
    return {"message": list(np.unpackbits(heard, axis=1).view(np.int8))}


def as_bits(messages: NDArray[np.intp]) -> NDArray[np.int8]:
    """Return messages that are given as numbers, as `[messages, bits]`."""
    return np.unpackbits(messages.astype(">u2").view(np.uint8)).view(np.int8).reshape(-1, MESSAGE_BITS)


def from_records(records: object) -> NDArray[np.uint8]:
    """Read the inbox from what `as_records` returns, or from the original's raw observation for one agent."""
    try:
        bits = np.asarray(records.get("message", ())) if isinstance(records, Mapping) else None
    except ValueError:
        bits = None
    inbox = np.zeros((DRONES, len(Field)), np.uint8)
    if bits is not None and bits.shape == (0,):
        return inbox
    if bits is None or bits.shape[1:] != (MESSAGE_BITS,) or len(bits) > DRONES or ((bits != 0) & (bits != 1)).any():
        raise InputError(
            f"evidence: an agent's entry is a dictionary, whose `message` lists up to {DRONES} messages of "
            f"{MESSAGE_BITS} zeros and ones."
        )
    inbox[: len(bits), Field.HEARD] = 1
    inbox[: len(bits), Field.HIGH_BYTE :] = np.packbits(bits == 1, axis=1)
    return inbox
