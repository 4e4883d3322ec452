"""Reads an inference request as a table, and writes its answer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from app.core.errors import Malformed
from app.core.json_values import encode_json
from app.inference_protocol.outputs import write_outputs
from app.inference_protocol.schemas import InferRequest, InputTensor
from app.inference_protocol.tensors import Elements, read_request, read_tensors
from app.monitoring.seen import Seen
from app.reading.names import find_name
from app.scoring.cells import Cells
from app.scoring.columns import places_of
from app.scoring.explanations import Explained
from app.scoring.predictor import Predictor
from app.scoring.records import Scored
from app.serving.call import JSON, Answer, Call, parse_json, validate
from app.serving.options import ScoringOptions
from models.data.encoder import Input
from models.data.table import Table

HEADER_LENGTH = b"inference-header-content-length"
#: tritonclient turns whatever is not bytes into text, missing values included.
_MISSING_AS_TEXT = ("None", "nan", "<NA>")


def answer_inference(predictor: Predictor, call: Call) -> Answer:
    call.offload_if_over(len(call.body))
    header, binary = _split(call.body, call.headers.get(HEADER_LENGTH))
    request = read_request(header)
    parameters = request.parameters or {}
    given = {name: parameters[name] for name in ScoringOptions.model_fields if name in parameters}
    options = validate(ScoringOptions, given)
    elements = read_tensors(request.inputs, binary)
    table = _table(predictor, call, request.inputs, elements)
    scored = call.score(predictor, table, options, "tensors")
    ids = call.id_column and _ids(predictor, call, request.inputs, elements, len(table))
    explained = predictor.explainer.as_arrays(scored, call.wanted)
    return _write(predictor, scored, explained, Seen.of(scored, table, ids), request)


def _write(
    predictor: Predictor,
    scored: Scored,
    explained: Explained | None,
    seen: Seen,
    request: InferRequest,
) -> Answer:
    outputs, contents = write_outputs(predictor.model, scored, explained, request)
    head = encode_json(
        {
            "model_name": predictor.version.model,
            "model_version": str(predictor.version.number),
            "id": request.id or "",
            "parameters": _parameters(predictor, scored),
            "outputs": outputs,
        }
    )
    if not contents:
        return Answer.of(scored, seen, head, [JSON])
    headers = [(b"content-type", b"application/octet-stream"), (HEADER_LENGTH, b"%d" % len(head))]
    return Answer.of(scored, seen, b"".join([head, *contents]), headers)


def _split(content: bytes, length: bytes | None) -> tuple[bytes, memoryview]:
    """The JSON part and the binary part. Only the header tells, whatever the Content-Type."""
    if length is None:
        return content, memoryview(b"")
    if not (length.isdigit() and len(length) < 20 and int(length) <= len(content)):
        raise Malformed(
            "bad_header_length",
            f"Inference-Header-Content-Length must be a count of at most {len(content)} bytes.",
        )
    return content[: int(length)], memoryview(content)[int(length) :]


def _table(
    predictor: Predictor, call: Call, tensors: list[InputTensor], elements: list[Elements]
) -> Table:
    cells = predictor.cells
    names = call.matrix_columns or cells.names
    if (matrix_at := _matrix_among(predictor, tensors, names)) is not None:
        return _matrix_table(predictor, call, elements[matrix_at], names)
    if len(tensors) == 1 and tensors[0].shape[1:] not in ([], [1]):
        matrix = f", or one of shape [N, {len(names)}]" if cells.is_all_numbers else ""
        detail = f"Got shape {tensors[0].shape}. Send one input for each column{matrix}."
        raise Malformed("bad_shape", detail)
    chosen = places_of(cells.names, [tensor.name for tensor in tensors])
    rows = tensors[chosen[0]].shape[0]
    columns = []
    for known, place in zip(predictor.model.encoder.inputs, chosen, strict=True):
        if tensors[place].shape not in ([rows], [rows, 1]):
            detail = f"'{known.name}' has shape {tensors[place].shape}. Expected [{rows}, 1]."
            raise Malformed("bad_shape", detail)
        columns.append(_cells(known, tensors[place], elements[place]))
    return call.read_columns(predictor, columns)


def _matrix_among(
    predictor: Predictor, tensors: list[InputTensor], names: Sequence[str]
) -> int | None:
    """The one input that holds every column. Another beside it, such as of ids, is no feature."""
    if not predictor.cells.is_all_numbers or len(tensors) > min(len(names), 2):
        return None
    found = [at for at, tensor in enumerate(tensors) if tensor.shape[1:] == [len(names)]]
    return found[0] if len(found) == 1 else None


def _ids(
    predictor: Predictor,
    call: Call,
    tensors: list[InputTensor],
    elements: list[Elements],
    rows: int,
) -> Sequence[Any]:
    """From the input of that name, or else that column of a matrix. Empty if there is none."""
    column, names = call.id_column or "", call.matrix_columns or predictor.cells.names
    ids: Cells = []
    if (place := find_name(column, [tensor.name for tensor in tensors])) is not None:
        ids = _cells(Input(column, "category", False), tensors[place], elements[place])
    elif column in names and (matrix_at := _matrix_among(predictor, tensors, names)) is not None:
        ids = elements[matrix_at][names.index(column) :: len(names)]
    return [] if len(ids) != rows else ids.tolist() if isinstance(ids, np.ndarray) else ids


def _matrix_table(
    predictor: Predictor, call: Call, elements: Elements, names: Sequence[str]
) -> Table:
    cells, width = predictor.cells, len(names)
    if names == cells.names and isinstance(elements, np.ndarray) and elements.dtype != np.bool_:
        return cells.from_matrix(elements.reshape(-1, width))
    return call.read_columns(
        predictor, [elements[at::width] for at in places_of(cells.names, names)]
    )


def _cells(known: Input, tensor: InputTensor, elements: Elements) -> Cells:
    if tensor.datatype != "BYTES" or isinstance(elements, np.ndarray):
        return elements
    if tensor.parameters and tensor.parameters.get("content_type") == "pd_json":
        # MLServer sends a column of mixed types with each cell as JSON text.
        return [parse_json(cell.encode()) if isinstance(cell, str) else cell for cell in elements]
    if known.kind == "text":
        return elements
    missing = [text for text in _MISSING_AS_TEXT if text not in known.codes]
    return [None if element in missing else element for element in elements]


def _parameters(predictor: Predictor, scored: Scored) -> dict[str, Any]:
    """These can hold only single values. kserve's client drops `model_version` but keeps them."""
    model = predictor.model
    parameters: dict[str, Any] = {"model_version": str(predictor.version.number)}
    if model.positive is not None:
        parameters |= {
            "positive_class": model.classes[model.positive],
            "threshold": scored.threshold,
        }
    if scored.findings:
        warnings = [finding.to_json() for finding in scored.findings]
        parameters["warnings"] = encode_json(warnings).decode()
    return parameters
