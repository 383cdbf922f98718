"""Sets of drones, held as the bits of a whole number."""

from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from ...jit import rule


@rule
def only(drone: Any) -> int:
    return int(1 << np.int64(drone))


@rule
def has(drones: Any, drone: Any) -> bool:
    return bool(np.int64(drones) >> np.int64(drone) & 1)


@rule
def lowest(drones: Any) -> int:
    """Return the lowest member of a set that is not empty."""
    return int(trailing_zeros(np.int64(drones)))


@rule
def but_lowest(drones: Any) -> int:
    return int(np.int64(drones) & np.int64(drones) - 1)


@intrinsic  # type: ignore[untyped-decorator]
def size(_: Any, drones: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])
