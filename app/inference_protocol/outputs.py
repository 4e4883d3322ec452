"""The tensors that a model gives."""

from typing import Any

import numpy as np
from msgspec import Raw

from app.core.errors import Malformed
from app.core.json_values import encode_numbers
from app.inference_protocol.schemas import Datatype, InferRequest, RequestedOutput
from app.inference_protocol.tensors import pack_text
from app.scoring.records import Scored
from models.base.model import Model
from models.core.arrays import Array


def describe_outputs(model: Model, rows: int = -1) -> dict[str, tuple[Datatype, list[int]]]:
    """Each output's datatype and shape."""
    if not model.classes:
        return {"predict": ("FP64", [rows, 1])}
    return {
        "predict": ("BYTES", [rows, 1]),
        "predict_proba": ("FP64", [rows, len(model.classes)]),
        "classes": ("BYTES", [len(model.classes)]),
    }


def write_outputs(
    model: Model, scored: Scored, request: InferRequest
) -> tuple[list[dict[str, Any]], list[bytes]]:
    """The JSON of each output that was asked for, and the bytes of those that go in binary."""
    available = describe_outputs(model, len(scored.decided))
    parameters = request.parameters or {}
    # MLServer's clients, which set a content type, fail on any more than its one default output.
    defaults = ["predict"] if "content_type" in parameters else available
    asked = request.outputs or [RequestedOutput(name=name) for name in defaults]
    tensors, contents = [], []
    for output in {each.name: each for each in asked}.values():  # Each once, however often asked.
        own = output.parameters or {}
        _check(output.name, own, available)
        datatype, shape = available[output.name]
        tensor: dict[str, Any] = {"name": output.name, "datatype": datatype, "shape": shape}
        is_binary = bool(own.get("binary_data", parameters.get("binary_data_output")))
        if datatype == "FP64":
            data: Any = (
                scored.answers.tobytes() if is_binary else Raw(encode_numbers(scored.answers))
            )
        else:
            positions = scored.decided if output.name == "predict" else np.arange(shape[0])
            data = _labels(model, positions, is_binary)
        if isinstance(data, bytes):
            tensor["parameters"] = {"binary_data_size": len(data)}
            contents.append(data)
        else:
            tensor["data"] = data
        tensors.append(tensor)
    return tensors, contents


def _labels(model: Model, positions: Array, is_binary: bool) -> Any:
    labels = [pack_text(label) for label in model.classes] if is_binary else model.classes
    chosen = np.array(labels, object).take(positions).tolist()
    return b"".join(chosen) if is_binary else chosen


def _check(name: str, parameters: dict[str, Any], available: dict[str, Any]) -> None:
    if name not in available:
        detail = f"There is no output '{name[:200]}'. Ask for {', '.join(available)}."
        raise Malformed("unknown_output", detail)
    if parameters.get("classification"):
        detail = "The classification extension is not supported. Use predict_proba and classes."
        raise Malformed("unsupported_extension", detail)
