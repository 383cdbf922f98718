"""Operations on all the drones at once. Numba has no words for vectors, so these are in LLVM's portable form.

Each array is contiguous. It has a number for each drone, unless a `start` says where among others those begin.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..terms import DRONES

# A power of two, since processors have no vectors of 18. The spare lanes are never read or written.
LANES = 32
_INDEX, _SET = ir.IntType(32), ir.IntType(64)


class _Lanes:
    """Writes the instructions of one call."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

    def picked(self, vector: Any, places: list[int]) -> Any:
        return self.builder.shuffle_vector(vector, vector.type(None), ir.VectorType(_INDEX, len(places))(places))

    def load(self, array: Any) -> Any:
        whole = ir.VectorType(array.type.pointee, DRONES)
        loaded = self.builder.load(self.builder.bitcast(array, whole.as_pointer()), align=1)
        return self.picked(loaded, [min(lane, DRONES) for lane in range(LANES)])

    def store(self, vector: Any, array: Any, count: int = DRONES) -> None:
        kept = self.picked(vector, list(range(count)))
        self.builder.store(kept, self.builder.bitcast(array, kept.type.as_pointer()), align=1)

    def each(self, value: Any, like: Any) -> Any:
        """Return a vector like another, with this value in each lane."""
        narrowed = value if value.type == like.type.element else self.builder.trunc(value, like.type.element)
        return self.picked(self.builder.insert_element(like.type(None), narrowed, _INDEX(0)), [0] * LANES)

    def members(self, drones: Any) -> Any:
        return self.builder.bitcast(self.builder.trunc(drones, ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))

    def as_set(self, flags: Any) -> Any:
        bits = self.builder.zext(self.builder.bitcast(flags, ir.IntType(LANES)), _SET)
        return self.builder.and_(bits, _SET((1 << DRONES) - 1))

    def reduce(self, operation: str, vector: Any) -> Any:
        element = vector.type.element
        name, kind = f"llvm.vector.reduce.{operation}.v{LANES}{element}", ir.FunctionType(element, [vector.type])
        reduced = self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), [vector])
        return self.builder.zext(reduced, _SET)


def _call(emit: Callable[..., Any], *kinds: Any) -> Any:
    def generate(*call: Any) -> Any:
        lanes = _Lanes(*call)
        result = emit(lanes, lanes.builder, *lanes.arguments)
        return _SET(0) if result is None else result

    return types.int64(*(types.int64 if isinstance(kind, types.Integer) else kind for kind in kinds)), generate


@intrinsic  # type: ignore[untyped-decorator]
def nearer_than(_: Any, xs: Any, ys: Any, x: Any, y: Any, square: Any) -> Any:
    """Return the set of drones whose squared distance from a point is less than `square`."""

    def emit(lanes: _Lanes, builder: Any, xs: Any, ys: Any, x: Any, y: Any, square: Any) -> Any:
        xs, ys = lanes.load(xs), lanes.load(ys)
        across, along = builder.fsub(lanes.each(x, xs), xs), builder.fsub(lanes.each(y, ys), ys)
        squares = builder.fadd(builder.fmul(across, across), builder.fmul(along, along))
        return lanes.as_set(builder.fcmp_ordered("<", squares, lanes.each(square, squares)))

    return _call(emit, xs, ys, x, y, square)


@intrinsic  # type: ignore[untyped-decorator]
def between(_: Any, values: Any, low: Any, high: Any) -> Any:
    """Return the set of drones whose value is from `low` up to `high`."""

    def emit(lanes: _Lanes, builder: Any, values: Any, low: Any, high: Any) -> Any:
        values = lanes.load(values)
        above = builder.sub(values, lanes.each(low, values))
        return lanes.as_set(builder.icmp_unsigned("<", above, lanes.each(builder.sub(high, low), values)))

    return _call(emit, values, low, high)


@intrinsic  # type: ignore[untyped-decorator]
def least(_: Any, values: Any, drones: Any) -> Any:
    """Return the member of a set whose value is least, and of equals the lowest. Values are from 0 to 2,047."""

    def emit(lanes: _Lanes, builder: Any, values: Any, drones: Any) -> Any:
        values = lanes.load(values)
        keys = builder.add(builder.mul(values, values.type([LANES] * LANES)), values.type(list(range(LANES))))
        chosen = builder.select(lanes.members(drones), keys, values.type([-1] * LANES))
        return builder.and_(lanes.reduce("umin", chosen), _SET(LANES - 1))

    return _call(emit, values, drones)


@intrinsic  # type: ignore[untyped-decorator]
def add_to(_: Any, values: Any, drones: Any, amount: Any) -> Any:
    """Add an amount to the value of each member of a set."""

    def emit(lanes: _Lanes, builder: Any, array: Any, drones: Any, amount: Any) -> None:
        values = lanes.load(array)
        added = builder.add(values, lanes.each(amount, values))
        lanes.store(builder.select(lanes.members(drones), added, values), array)

    return _call(emit, values, drones, amount)


@intrinsic  # type: ignore[untyped-decorator]
def widen(_: Any, inner: Any, links: Any, reached: Any, outer: Any) -> Any:
    """Take each drone's `inner` set one link further. What is new goes into its `outer` set, and into `reached`.

    Return the union of the outer sets.
    """

    def emit(lanes: _Lanes, builder: Any, inner: Any, links: Any, reached: Any, outer: Any) -> Any:
        sets, known = lanes.load(inner), lanes.load(reached)
        linked = empty = sets.type(None)
        for drone in range(DRONES):
            holds = builder.icmp_unsigned("!=", builder.and_(sets, sets.type([1 << drone] * LANES)), empty)
            neighbours = lanes.each(builder.load(builder.gep(links, [_INDEX(drone)])), sets)
            linked = builder.or_(linked, builder.select(holds, neighbours, empty))
        new = builder.and_(linked, builder.not_(known))
        lanes.store(new, outer)
        lanes.store(builder.or_(known, new), reached)
        return lanes.reduce("or", new)

    return _call(emit, inner, links, reached, outer)


@intrinsic  # type: ignore[untyped-decorator]
def write_flags(_: Any, array: Any, start: Any, drones: Any) -> Any:
    """Write 1 for each member of a set, and 0 for each other drone."""

    def emit(lanes: _Lanes, builder: Any, array: Any, start: Any, drones: Any) -> None:
        flags = builder.zext(lanes.members(drones), ir.VectorType(array.type.pointee, LANES))
        lanes.store(flags, builder.gep(array, [start]))

    return _call(emit, array, start, drones)


@intrinsic  # type: ignore[untyped-decorator]
def write_others(_: Any, array: Any, start: Any, words: Any, shown: Any, drone: Any) -> Any:
    """Write the word of each drone but one. Of a drone that is not `shown`, only the lowest byte is kept."""

    def emit(lanes: _Lanes, builder: Any, array: Any, start: Any, words: Any, shown: Any, drone: Any) -> None:
        words = lanes.load(words)
        words = builder.select(lanes.members(shown), words, builder.and_(words, words.type([255] * LANES)))
        before = builder.icmp_signed("<", words.type(list(range(LANES))), lanes.each(drone, words))
        others = builder.select(before, words, lanes.picked(words, list(range(1, LANES + 1))))
        lanes.store(others, builder.gep(array, [start]), DRONES - 1)

    return _call(emit, array, start, words, shown, drone)
