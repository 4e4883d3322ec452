"""Builds an ONNX graph from expressions that read like NumPy's."""

from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from models.core.errors import BadInput
from models.data.table import Column

#: Protocol Buffers cannot pass 2 GiB, and building a graph takes several times its size.
MAX_BYTES = 2**29


class Graph:
    """The names that it makes begin with `prefix`. Any row of `doubts` that is true is inexact."""

    def __init__(self, proto: onnx.GraphProto, prefix: str) -> None:
        self.proto = proto
        self.doubts: list[Tensor] = []
        self._names = (f"{prefix}{number}" for number in count())
        self._bytes = 0

    def op(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> "Tensor":
        """An operator's first output. An input that is no `Tensor` becomes a NumPy constant."""
        names = [self.constant(each).name for each in inputs]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = numpy_helper.from_array(value)
        node = helper.make_node(kind, names, list(islice(self._names, outputs)), **attributes)
        self.reserve(node.ByteSize())
        self.proto.node.append(node)
        return Tensor(self, node.output[0])

    def constant(self, value: Any) -> "Tensor":
        if isinstance(value, Tensor):
            return value
        array, name = np.asarray(value), next(self._names)
        self.reserve(array.nbytes)
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        return Tensor(self, name)

    def reserve(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MAX_BYTES:
            raise cannot_export(f"its graph would be larger than {MAX_BYTES >> 20} MiB")


def cannot_export(reason: str) -> BadInput:
    detail = f"This version has no ONNX form: {reason}. `format=oddsmith` takes any version."
    return BadInput("cannot_export", detail)


@dataclass(frozen=True, eq=False)
class Tensor:
    """Its first axis is the rows. ONNX converts no types, so write a double as `1.0`."""

    graph: Graph
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.op("MatMul", other)

    def where(self, if_true: Any, if_false: Any) -> "Tensor":
        return self.op("Where", if_true, if_false)

    def is_nan(self) -> "Tensor":
        return self.op("IsNaN")

    def filled(self, fills: Any) -> "Tensor":
        return self.is_nan().where(fills, self)

    def clip(self, low: Any, high: Any) -> "Tensor":
        """NaN stays NaN, which `Clip` does not promise."""
        raised = self.op("Less", low).where(low, self)
        return raised.op("Greater", high).where(high, raised)

    def as_floats(self) -> "Tensor":
        return self.op("Cast", to=onnx.TensorProto.DOUBLE)

    def as_integers(self) -> "Tensor":
        return self.op("Cast", to=onnx.TensorProto.INT64)

    def columns(self, positions: Any) -> "Tensor":
        """One position drops the axis, and a list of them keeps it."""
        return self.op("Gather", np.asarray(positions, np.int64), axis=1)

    def look_up(self, table: Any) -> "Tensor":
        """`table[self]`, for whole numbers."""
        return self.graph.op("Gather", table, self, axis=0)

    def sum(self, *, keepdims: bool = True) -> "Tensor":
        return self.op("ReduceSum", [1], keepdims=int(keepdims))

    def max(self) -> "Tensor":
        return self.op("ReduceMax", [1])

    def any(self) -> "Tensor":
        return self.as_floats().sum().op("Greater", 0.0)

    def normalized(self) -> "Tensor":
        return self / self.sum()

    def softmax(self) -> "Tensor":
        return (self - self.max()).op("Exp").normalized()


def side_by_side(parts: list[Tensor]) -> Tensor:
    return parts[0].op("Concat", *parts[1:], axis=1)


@dataclass(frozen=True, eq=False)
class Rows:
    """`Features` in a graph: `values` has the same codes."""

    columns: tuple[Column, ...]
    values: Tensor

    def repeat(self, row: Any) -> Tensor:
        """The same numbers for each row."""
        shape = self.values.op("Shape", end=1).op("Concat", [1], axis=0)
        return self.values.graph.op("Expand", np.array([row], np.float64), shape)

    def slots(self, positions: Any) -> Tensor:
        """As `level_slots`, for the categories at a list of `positions`, or at one."""
        counts = np.array([len(column.levels) for column in self.columns], np.float64)
        return self.values.columns(positions).filled(counts[positions]).as_integers() + 1
