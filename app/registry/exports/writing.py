"""A stored version as a file, in our own format or as ONNX."""

from dataclasses import replace
from typing import Any

import numpy as np

from app.core.json_values import encode_json
from app.core.runtime import Runtime
from app.reading.cells import CellRule
from app.registry import contents
from app.registry.exports.archive import Parts, pack
from app.registry.exports.schemas import Described
from app.registry.tables import VersionRow
from models.artifact import load_model
from models.core import stored
from models.data.encoder import Input

#: The fields that mark a summary's record of one training row: a projected point, or an outlier.
_FIELDS_OF_A_ROW = ({"class", "at"}, {"class", "row"})


def as_oddsmith(runtime: Runtime, version: VersionRow) -> bytes:
    """Nothing in it tells where or when it was made, so that a copy's export is the same file."""
    baseline = contents.load_baseline(runtime, version)
    parts = Parts(
        version=encode_json({name: getattr(version, name) for name in Described.model_fields}),
        report=runtime.blobs.read(version.report_blob),
        summary=encode_json(_without_rows(contents.load_summary(runtime, version))),
        model=runtime.blobs.read(version.artifact_blob),
        drift=stored.dump(replace(baseline, fingerprints=np.empty(0, np.uint64))),
    )
    return pack(parts)


def as_onnx(runtime: Runtime, version: VersionRow) -> bytes:
    from models.onnx_export.model import Reading, to_onnx

    def reading_of(known: Input) -> Reading:
        rule = CellRule.of(version.reading, known.name)
        # A frame holds whole numbers as floats where it has gaps.
        floats = (f"{level}.0" for level in known.codes if level.lstrip("-").isdigit())
        usual = {"", "True", "False", "TRUE", "FALSE", *floats}
        others = {*usual, *rule.missing, *rule.spellings} - known.codes.keys()
        spellings = {cell: rule.label(cell) for cell in sorted(others)}
        return Reading(sorted(rule.missing_numbers), spellings)

    model = load_model(runtime.blobs.read(version.artifact_blob))
    readings = {known.name: reading_of(known) for known in model.encoder.inputs}
    return to_onnx(model, version.threshold, readings)


def _without_rows(value: Any) -> Any:
    """A part of a summary, whose lists of rows are emptied at any depth."""
    if isinstance(value, dict):
        return {key: _without_rows(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_rows(item) for item in value if not _is_row(item)]
    return value


def _is_row(item: Any) -> bool:
    return isinstance(item, dict) and any(fields <= item.keys() for fields in _FIELDS_OF_A_ROW)
