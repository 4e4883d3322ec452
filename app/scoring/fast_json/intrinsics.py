"""Looks at many bytes of a text at once, in portable LLVM, since numba has no way to."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

#: How many bytes one look takes in. A text needs as many after the last place that is looked at.
SPAN = 32

_WORD, _BYTES = ir.IntType(64), ir.VectorType(ir.IntType(8), SPAN)


def _place(context: Any, builder: Any, kind: Any, arguments: Any, layout: Any) -> Any:
    text, at = arguments
    data = context.make_array(kind)(context, builder, text).data
    return builder.bitcast(builder.gep(data, [at]), layout.as_pointer())


def _repeated(builder: Any, byte: Any) -> Any:
    first = builder.insert_element(_BYTES(None), byte, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), SPAN)(None))


def _bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(SPAN)), _WORD)


@intrinsic
def word_at(_: Any, text: Any, at: Any) -> Any:
    """Eight bytes at once, the first of them lowest."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_place(context, builder, text, values, _WORD), align=1)

    return numba.int64(text, numba.int64), emit


@intrinsic
def outside(_: Any, text: Any, at: Any, low: Any, high: Any) -> Any:
    """A bit for each byte of the span that is below `low` or above `high`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        span = builder.load(_place(context, builder, text, values[:2], _BYTES), align=1)
        lows, highs = (_repeated(builder, byte) for byte in values[2:])
        above = builder.icmp_unsigned(">", builder.sub(span, lows), builder.sub(highs, lows))
        return _bits(builder, above)

    return numba.int64(text, numba.int64, numba.uint8, numba.uint8), emit


@intrinsic
def differences(_: Any, text: Any, at: Any, other: Any, other_at: Any) -> Any:
    """A bit for each byte in which two spans differ."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = builder.load(_place(context, builder, text, values[:2], _BYTES), align=1)
        second = builder.load(_place(context, builder, other, values[2:], _BYTES), align=1)
        return _bits(builder, builder.icmp_unsigned("!=", first, second))

    return numba.int64(text, numba.int64, other, numba.int64), emit


@intrinsic
def copy_span(_: Any, source: Any, at: Any, target: Any, to: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        span = builder.load(_place(context, builder, source, values[:2], _BYTES), align=1)
        builder.store(span, _place(context, builder, target, values[2:], _BYTES), align=1)

    return numba.void(source, numba.int64, target, numba.int64), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set, or 64 if none is."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return numba.int64(numba.int64), emit
