"""The tensors that a model gives."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Raw

from app.core.errors import Malformed
from app.core.json_values import encode_numbers
from app.inference_protocol.schemas import Datatype, InferRequest, RequestedOutput
from app.inference_protocol.tensors import pack_text
from app.scoring.explanations import Explained
from app.scoring.records import Scored
from models.base.model import Model
from models.core.arrays import Array


class Labels(NamedTuple):
    """A tensor of text, as positions in a short list."""

    texts: Sequence[str]
    positions: Array


def describe_outputs(model: Model) -> dict[str, tuple[Datatype, list[int]]]:
    """The datatype and shape of each output that needs no parameter."""
    if not model.classes:
        return {"predict": ("FP64", [-1, 1])}
    return {
        "predict": ("BYTES", [-1, 1]),
        "predict_proba": ("FP64", [-1, len(model.classes)]),
        "classes": ("BYTES", [len(model.classes)]),
    }


def write_outputs(
    model: Model, scored: Scored, explained: Explained | None, request: InferRequest
) -> tuple[list[dict[str, Any]], list[bytes]]:
    """The JSON of each output that was asked for, and the bytes of those that go in binary."""
    available = _outputs(model, scored) | (_explanations(explained) if explained else {})
    parameters = request.parameters or {}
    # MLServer's clients, which set a content type, fail on any more than its one default output.
    defaults = ["predict"] if "content_type" in parameters else available
    asked = request.outputs or [RequestedOutput(name=name) for name in defaults]
    tensors, contents = [], []
    for output in {each.name: each for each in asked}.values():  # Each once, however often asked.
        own = output.parameters or {}
        _check(output.name, own, available)
        held = available[output.name]
        is_binary = bool(own.get("binary_data", parameters.get("binary_data_output")))
        if isinstance(held, Labels):
            datatype, shape, data = "BYTES", held.positions.shape, _labels(held, is_binary)
        else:
            datatype, shape = "FP64", held.shape
            data = held.tobytes() if is_binary else Raw(encode_numbers(held))
        tensor: dict[str, Any] = {"name": output.name, "datatype": datatype, "shape": shape}
        if isinstance(data, bytes):
            tensor["parameters"] = {"binary_data_size": len(data)}
            contents.append(data)
        else:
            tensor["data"] = data
        tensors.append(tensor)
    return tensors, contents


def _outputs(model: Model, scored: Scored) -> dict[str, Array | Labels]:
    if not model.classes:
        return {"predict": scored.answers}
    return {
        "predict": Labels(model.classes, scored.decided[:, None]),
        "predict_proba": scored.answers,
        "classes": Labels(model.classes, np.arange(len(model.classes))),
    }


def _explanations(explained: Explained) -> dict[str, Array | Labels]:
    outputs: dict[str, Array | Labels] = {}
    if explained.wanted.reasons:
        outputs["reasons"] = Labels([*explained.names, ""], explained.reasons)
        outputs["reason_contributions"] = explained.reason_contributions
    if explained.wanted.contributions:
        outputs["base"] = explained.base[:, None]
        outputs["contributions"] = explained.contributions
        outputs["columns"] = Labels(explained.names, np.arange(len(explained.names)))
    return outputs


def _labels(labels: Labels, is_binary: bool) -> Any:
    texts = [pack_text(text) for text in labels.texts] if is_binary else labels.texts
    chosen = np.array(texts, object).take(labels.positions.ravel()).tolist()
    return b"".join(chosen) if is_binary else chosen


def _check(name: str, parameters: dict[str, Any], available: dict[str, Any]) -> None:
    if name not in available:
        detail = f"There is no output '{name[:200]}'. Ask for {', '.join(available)}."
        raise Malformed("unknown_output", detail)
    if parameters.get("classification"):
        detail = "The classification extension is not supported. Use predict_proba and classes."
        raise Malformed("unsupported_extension", detail)
