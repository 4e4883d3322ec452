"""Opens an export, which anyone may have written, and checks all that serving would trust."""

from dataclasses import dataclass
from typing import Any, get_args

import msgspec
import numpy as np

from app.core.errors import TooLarge
from app.core.settings import MIB, Settings
from app.registry.contents import name_measures
from app.registry.exports.archive import Parts, unpack
from app.registry.exports.schemas import Described
from app.registry.report_schemas import ReportOut
from models.artifact import check_foreign, load_model
from models.base.model import Model
from models.core import stored
from models.core.errors import BadInput, DamagedArtifact, OddsmithError
from models.core.stored import require
from models.reports.drift import EDGES, MAX_LEVELS, Baseline, NumberBins
from models.training.evaluation import Method

#: An API process parses these whenever it lists or shows the version.
_MAX_JSON_BYTES = {"version": 16 * MIB, "report": 64 * MIB, "summary": 128 * MIB}
_CURVES = ("roc", "precision_recall", "calibration", "decision_curve", "gains")


@dataclass(frozen=True)
class Export:
    parts: Parts
    described: dict[str, Any]
    report: dict[str, Any]
    summary: dict[str, Any]
    model: Model
    baseline: Baseline


def open_export(content: bytes, settings: Settings) -> Export:
    try:
        return _checked(unpack(content), settings)
    except DamagedArtifact as error:
        cause = error.detail
    except OddsmithError:
        raise
    except Exception as error:  # Damage comes out of zipfile, NumPy and the checks in many forms.
        cause = f"It is damaged ({type(error).__name__})."
    raise BadInput("invalid_model", f"The export cannot be imported. {cause}")


def _checked(parts: Parts, settings: Settings) -> Export:
    described, report, summary = (_document(parts, name) for name in _MAX_JSON_BYTES)
    name_measures(summary)
    Described.model_validate(described)
    _check_report(report)
    _check_limits(stored.load(parts.model, trusted=False)["model"], settings)
    model = load_model(parts.model)
    check_foreign(model)
    positive = None if model.positive is None else model.classes[model.positive]
    require(
        (report["classes"], report["positive_class"]) == (list(model.classes), positive)
        and report["threshold"] == described["threshold"]
        and (positive is None) == (described["threshold"] is None),
        "its report is of another model",
    )
    baseline = stored.load(parts.drift, trusted=False)
    _check_baseline(baseline, model)
    return Export(parts, described, report, summary, model, baseline)


def _document(parts: Parts, name: str) -> dict[str, Any]:
    content, limit = getattr(parts, name), _MAX_JSON_BYTES[name]
    if len(content) > limit:
        raise TooLarge("too_large", f"The export's {name} is larger than {limit // MIB} MiB.")
    document = msgspec.json.decode(content, type=dict[str, Any])
    stored.require_shallow(document)
    return document


def _check_report(report: dict[str, Any]) -> None:
    """One report that cannot be drawn would break the page of all its model's versions."""
    ReportOut.model_validate(report, strict=True)
    methods = set(get_args(Method)) - ({"auto", "none"} if report["rows"] else {"auto"})
    require(report["method"] in methods, "its report's method is unknown")
    later = report.get("time_order")
    require(not later or isinstance(later.get("column"), str), "its test in time names no column")
    for part in (report, *(report.get("per_class") or {}).values()):
        for curve in filter(None, map(part.get, _CURVES)):
            lengths = {len(points) for points in curve.values() if isinstance(points, list)}
            require(len(lengths) == 1, "a curve's points are miscounted")


def _check_limits(model: Model, settings: Settings) -> None:
    if (columns := len(model.encoder.inputs)) > settings.max_columns:
        detail = f"The model reads {columns:,} columns, past ODDSMITH_MAX_COLUMNS."
        raise BadInput("too_many_columns", detail)
    if (classes := len(model.classes)) > settings.max_classes:
        detail = f"The model has {classes:,} classes, past ODDSMITH_MAX_CLASSES."
        raise BadInput("too_many_classes", detail)


def _check_baseline(baseline: Baseline, model: Model) -> None:
    kinds = dict(enumerate(known.kind for known in model.encoder.inputs))
    levels_fit = all(
        kinds.get(bins.position) in ("category", "text")
        and len(bins.counts) == len(bins.levels) + 2 <= MAX_LEVELS + 2
        and all(0 <= count < np.inf for count in (*bins.counts, bins.novel or 0))
        for bins in baseline.levels
    )
    scores_fit = all(
        len(bins.positions) and _are_bins_of(bins, len(model.classes) or 1)
        for bins in baseline.scores
    )
    require(
        levels_fit and scores_fit and _are_bins_of(baseline.numbers, len(kinds)),
        "its drift reference is of another model",
    )
    require(baseline.fingerprints.shape == (0,), "it holds hashes of rows")


def _are_bins_of(bins: NumberBins, columns: int) -> bool:
    count = bins.positions.size
    shapes = bins.positions.shape, bins.edges.shape, bins.counts.shape
    return (
        shapes == ((count,), (count, EDGES), (count, EDGES + 2))
        and count <= columns
        and bool(((bins.positions >= 0) & (bins.positions < columns)).all())
        and bool((bins.counts >= 0).all())
    )
