"""A whole model as an ONNX file: its inputs, its outputs and what describes them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import TensorProto, helper

from models.base.model import Model
from models.core.labels import USUAL_MARKS
from models.core.notice import listing
from models.data.encoder import Input
from models.data.table import UNKNOWN
from models.onnx_export.graph import Graph, Rows, Tensor, cannot_export, side_by_side
from models.onnx_export.scorers import predict

_OPERATOR_SETS = {"": 21, "ai.onnx.ml": 5}
_IR_VERSION = 10


@dataclass(frozen=True)
class Reading:
    """What a column's cells mean: the numbers that stand for a gap, and the level of a spelling.

    A spelling whose level is `None` is a gap.
    """

    missing_numbers: Sequence[float] = ()
    spellings: Mapping[str, str | None] = field(default_factory=lambda: {"": None})


def to_onnx(model: Model, threshold: float | None, readings: Mapping[str, Reading]) -> bytes:
    inputs, outputs = model.encoder.inputs, len(model.classes) or 1
    if unfit := [known.name for known in inputs if known.kind not in ("number", "category")]:
        raise cannot_export(f"no standard operator reads the text or dates of {listing(unfit)}")
    file = _empty_file(model, threshold)
    names = {known.name for known in inputs}
    graph = Graph(file.graph, prefix=_unused("t", names, as_prefix=True))
    cells = [_encode(graph, known, readings.get(known.name, Reading())) for known in inputs]
    rows = Rows(model.encoder.columns, side_by_side(cells))
    graph.doubts.append(rows.values.op("IsInf").any())
    answers = predict(model.scorer, rows, outputs)
    name = "probabilities" if model.classes else "value"
    _output(answers, _unused(name, names), TensorProto.DOUBLE, outputs)
    exact = side_by_side(graph.doubts).any().op("Not")
    _output(exact, _unused("exact", names), TensorProto.BOOL, 1)
    return file.SerializeToString()


def _empty_file(model: Model, threshold: float | None) -> onnx.ModelProto:
    file = helper.make_model(
        helper.make_graph([], "oddsmith", [], []),
        producer_name="oddsmith",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*each) for each in _OPERATOR_SETS.items()],
    )
    positive = None if model.positive is None else model.classes[model.positive]
    facts = {"classes": model.classes, "positive_class": positive, "threshold": threshold}
    helper.set_model_props(file, {name: json.dumps(fact) for name, fact in facts.items()})
    return file


def _encode(graph: Graph, known: Input, reading: Reading) -> Tensor:
    kind = TensorProto.DOUBLE if known.kind == "number" else TensorProto.STRING
    graph.proto.input.append(helper.make_tensor_value_info(known.name, kind, ["N", 1]))
    cells = Tensor(graph, known.name)
    if known.kind == "number":
        for mark in reading.missing_numbers:
            cells = cells.op("Equal", float(mark)).where(np.nan, cells)
        return cells
    codes = known.codes | dict.fromkeys(filter(known.is_gap, sorted(USUAL_MARKS)), np.nan)
    codes |= {
        spelling: np.nan if level is None else known.code(level)
        for spelling, level in reading.spellings.items()
    }
    cells = _stripped(cells).op(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_tensor=np.array(list(codes.values()), np.float64),
        default_tensor=np.array([UNKNOWN]),
    )
    # We would match a spelling loosely, and the graph cannot tell whether this is one.
    graph.doubts.append(cells.op("Equal", UNKNOWN))
    return cells


def _stripped(cells: Tensor) -> Tensor:
    """Without outer spaces, which is what splitting no times leaves."""
    graph = cells.graph
    # One more word keeps the result a column wide, even if every cell is empty.
    words = cells.op("Reshape", [-1]).op("Concat", np.array(["word"], object), axis=0)
    pieces = graph.op("StringSplit", words, outputs=2, maxsplit=0)
    return pieces.op("Slice", [0], [-1], [0])


def _output(tensor: Tensor, name: str, kind: int, width: int) -> None:
    proto = tensor.graph.proto
    proto.node.append(helper.make_node("Identity", [tensor.name], [name]))
    proto.output.append(helper.make_tensor_value_info(name, kind, ["N", width]))


def _unused(name: str, columns: set[str], *, as_prefix: bool = False) -> str:
    """Inputs, outputs and the steps between them share one set of names."""
    while any(each.startswith(name) if as_prefix else each == name for each in columns):
        name += "_"
    return name
