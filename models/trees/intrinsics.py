"""What tree kernels need and numba lacks: pointers, bit counts and vectors, in portable LLVM."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from models.core.arrays import Array

CACHE_LINE = 64
#: The 32-bit words in a vector of them. LLVM cuts it into as many registers as it takes.
WORD_LANES = 64

_INT32, _INT64, _FLOAT64 = ir.IntType(32), ir.IntType(64), ir.DoubleType()


def aligned_zeros(size: int, dtype: type) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    padded: Array = np.zeros(size + CACHE_LINE, dtype)
    start = -padded.ctypes.data % CACHE_LINE // padded.itemsize
    return padded[start : start + size]


def _instruction(result: Any, *arguments: Any, emit: Callable[..., Any]) -> Any:
    return result(*arguments), lambda context, builder, signature, values: emit(builder, *values)


@intrinsic
def pointer(typing: Any, array: Any) -> Any:
    """An array's first cell. The array must outlive it; an index is neither checked nor wrapped."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic(prefer_literal=True)
def on_stack(typing: Any, cells: Any) -> Any:
    """Room for a fixed number of integers, which lasts until the kernel returns."""

    def emit(builder: Any, _: Any) -> Any:
        return cgutils.alloca_once(builder, _INT64, cells.literal_value)

    return _instruction(types.CPointer(types.int64), cells, emit=emit)


@intrinsic
def advance(typing: Any, start: Any, cells: Any) -> Any:
    return _instruction(start, start, types.int64, emit=lambda b, at, by: b.gep(at, [by]))


@intrinsic
def bits_of(typing: Any, number: Any) -> Any:
    """A float's bits, which sort as the float does unless it is negative."""
    return _instruction(types.int64, types.float64, emit=lambda b, x: b.bitcast(x, _INT64))


@intrinsic
def float_of(typing: Any, bits: Any) -> Any:
    return _instruction(types.float64, types.int64, emit=lambda b, x: b.bitcast(x, _FLOAT64))


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    return _instruction(types.int64, types.int64, emit=lambda b, x: b.cttz(x, ir.IntType(1)(0)))


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    return _instruction(types.int64, types.int64, emit=lambda b, x: b.ctpop(x))


@intrinsic
def take_flags(typing: Any, flags: Any) -> Any:
    """Turn 64 one-byte flags into the bits of a word, and clear them."""

    def emit(builder: Any, start: Any) -> Any:
        cleared = ir.VectorType(ir.IntType(8), 64)(None)
        place = builder.bitcast(start, cleared.type.as_pointer())
        raised = builder.icmp_unsigned("!=", builder.load(place, align=1), cleared)
        builder.store(cleared, place, align=1)
        return builder.bitcast(raised, _INT64)

    return _instruction(types.int64, flags, emit=emit)


class _Vector(types.Type):
    """A few numbers that are treated at once. Floats have `+`, `-`, `*` and `/`."""

    def __init__(self, lanes: int, element: Any = _FLOAT64) -> None:
        self.lanes = lanes
        self.layout = ir.VectorType(element, lanes)
        super().__init__(f"Vector{lanes}x{element}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.layout)


_WORDS = _Vector(WORD_LANES, _INT32)


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: a if isinstance(a, _Vector) else None)
    lower_builtin(operation, _Vector, _Vector)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(lanes))(lanes))


def _spread(builder: Any, number: Any, vector: _Vector) -> Any:
    first = builder.insert_element(vector.layout(None), number, _INT32(0))
    return _shuffle(builder, first, [0] * vector.lanes)


@intrinsic(prefer_literal=True)
def load(typing: Any, start: Any, lanes: Any) -> Any:
    vector = _Vector(lanes.literal_value)

    def emit(builder: Any, at: Any, _: Any) -> Any:
        return builder.load(builder.bitcast(at, vector.layout.as_pointer()), align=8)

    return _instruction(vector, start, lanes, emit=emit)


@intrinsic
def store(typing: Any, start: Any, vector: Any) -> Any:
    def emit(builder: Any, at: Any, value: Any) -> None:
        builder.store(value, builder.bitcast(at, value.type.as_pointer()), align=4)

    return _instruction(types.void, start, vector, emit=emit)


@intrinsic(prefer_literal=True)
def repeat(typing: Any, number: Any, lanes: Any) -> Any:
    vector = _Vector(lanes.literal_value)

    def emit(builder: Any, value: Any, _: Any) -> Any:
        return _spread(builder, value, vector)

    return _instruction(vector, types.float64, lanes, emit=emit)


@intrinsic
def add_lanes(typing: Any, vector: Any) -> Any:
    """The sum, taken in the same order on every processor."""

    def emit(builder: Any, value: Any) -> Any:
        while (half := value.type.count // 2) > 0:
            low = _shuffle(builder, value, list(range(half)))
            value = builder.fadd(low, _shuffle(builder, value, list(range(half, 2 * half))))
        return builder.extract_element(value, _INT32(0))

    return _instruction(types.float64, vector, emit=emit)


@intrinsic(prefer_literal=True)
def count_below(typing: Any, start: Any, lanes: Any, number: Any) -> Any:
    """How many of the first `lanes` floats are less than the number."""
    vector = _Vector(lanes.literal_value)

    def emit(builder: Any, at: Any, _: Any, value: Any) -> Any:
        cells = builder.load(builder.bitcast(at, vector.layout.as_pointer()), align=8)
        below = builder.fcmp_ordered("<", cells, _spread(builder, value, vector))
        return builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(vector.lanes)), _INT64))

    return _instruction(types.int64, start, lanes, types.float64, emit=emit)


@intrinsic
def shift_left(typing: Any, word: Any, places: Any) -> Any:
    """Shift within 32 bits, by the last five bits of `places`."""

    def emit(builder: Any, bits: Any, count: Any) -> Any:
        return builder.shl(bits, builder.and_(count, _INT32(31)))

    return _instruction(types.uint32, types.uint32, types.uint32, emit=emit)


@intrinsic
def repeat_word(typing: Any, word: Any) -> Any:
    return _instruction(_WORDS, types.uint32, emit=lambda b, x: _spread(b, x, _WORDS))


@intrinsic
def step_lanes(typing: Any, places: Any, node: Any, cells: Any, word: Any, left: Any) -> Any:
    """Lanes that hold `node` become `left + (cell > shift_left(word, cell))`, each by its cell."""

    def emit(builder: Any, at: Any, here: Any, start: Any, bits: Any, child: Any) -> Any:
        def each(number: Any) -> Any:
            return _spread(builder, number, _WORDS)

        cell = builder.load(builder.bitcast(start, _WORDS.layout.as_pointer()), align=4)
        bound = builder.shl(each(bits), builder.and_(cell, each(_INT32(31))))
        right = each(builder.add(child, _INT32(1)))
        moved = builder.select(builder.icmp_unsigned(">", cell, bound), right, each(child))
        return builder.select(builder.icmp_unsigned("==", at, each(here)), moved, at)

    return _instruction(_WORDS, places, types.uint32, cells, types.uint32, types.uint32, emit=emit)


@intrinsic
def prefetch(typing: Any, place: Any) -> Any:
    """Ask for a cache line that will soon be read. Any address is safe."""

    def emit(builder: Any, start: Any) -> None:
        at = builder.bitcast(start, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [at.type, _INT32, _INT32, _INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [at, _INT32(0), _INT32(2), _INT32(1)])

    return _instruction(types.void, place, emit=emit)
