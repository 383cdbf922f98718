"""Processor instructions that Numba has no words for, written in LLVM's portable form for kernels to call."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

# How many words of four bytes `widen` takes at a time.
LANES = 16

_BYTE, _WORD, _FLOAT = ir.IntType(8), ir.IntType(32), ir.FloatType()


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, pointee: Any) -> Any:
    """Return a pointer to the element at a flat index of a contiguous array."""
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _vector(kind: Any, values: NDArray[Any]) -> Any:
    return ir.Constant(ir.VectorType(kind, len(values)), values.tolist())


def _spread(builder: Any, vector: Any, places: NDArray[Any]) -> Any:
    return builder.shuffle_vector(vector, vector, _vector(_WORD, places))


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring the element at a flat index into the cache. An index beyond the array does no harm."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature.args[0], arguments[0], arguments[1], _BYTE)
        to_write, keep_close, is_data = _WORD(1), _WORD(3), _WORD(1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, to_write, keep_close, is_data)

    return types.void(array, types.int64), emit


def widener(levels: list[NDArray[Any]], counted: tuple[int, int]) -> Any:
    """Return `widen(words, start, floats, place, count)`, which turns up to `LANES` words into four floats each.

    Byte `k` of a word is an index into `levels[k]`. The levels must be evenly spaced from 0, apart from the last.
    `widen` returns how many of the words have each of the two `counted` bits set.
    """
    tops = np.array([len(level) - 1 for level in levels], np.float32)
    lasts = np.array([level[-1] for level in levels], np.float32)
    # A step is split into a short part, whose multiples are exact, and the rest. So the sum is rounded only once.
    steps = np.array([level[1] for level in levels], np.float64)
    coarse = steps.astype(np.float16).astype(np.float32)
    fine = (steps - coarse).astype(np.float32)

    @intrinsic  # type: ignore[untyped-decorator]
    def widen(_: Any, words: Any, start: Any, floats: Any, place: Any, count: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def each_word(values: NDArray[Any]) -> Any:
                return _vector(_FLOAT, np.tile(values, LANES))

            read, written = ir.VectorType(_WORD, LANES), ir.VectorType(_FLOAT, 4 * LANES)
            source = _address(context, builder, signature.args[0], arguments[0], arguments[1], read)
            target = _address(context, builder, signature.args[2], arguments[2], arguments[3], written)
            limit = builder.insert_element(read(None), arguments[4], _WORD(0))

            def within(places: NDArray[Any]) -> Any:
                return builder.icmp_signed("<", _vector(_WORD, places), _spread(builder, limit, 0 * places))

            load = f"llvm.masked.load.v{LANES}i32.p0"
            loaded = _call(builder, load, read, source, _WORD(4), within(np.arange(LANES)), read(None))
            indices = builder.uitofp(builder.bitcast(loaded, ir.VectorType(_BYTE, 4 * LANES)), written)
            spaced = builder.fadd(builder.fmul(indices, each_word(coarse)), builder.fmul(indices, each_word(fine)))
            values = builder.select(builder.fcmp_ordered("==", indices, each_word(tops)), each_word(lasts), spaced)
            store = f"llvm.masked.store.v{4 * LANES}f32.p0"
            _call(builder, store, ir.VoidType(), values, target, _WORD(4), within(np.arange(4 * LANES) // 4))
            counts = []
            for bit in counted:
                has = builder.icmp_unsigned("!=", builder.and_(loaded, read([1 << bit] * LANES)), read(None))
                counts.append(builder.zext(builder.ctpop(builder.bitcast(has, ir.IntType(LANES))), _WORD))
            return context.make_tuple(builder, signature.return_type, counts)

        return types.UniTuple(types.int32, 2)(words, types.int64, floats, types.int64, types.int32), emit

    return widen
