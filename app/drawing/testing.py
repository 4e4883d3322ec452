"""How a version was tested, in words, and which versions were tested alike."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from app.drawing.charts import COLOURS, Chart
from app.drawing.curves import Document, overlaid_roc_charts
from app.registry.schemas import VersionOut
from models.reports.report import RESAMPLED

_METHODS = {
    "cross_validation": "cross-validation",
    "leave_one_out": "leaving one out",
    "out_of_bag": "out-of-bag rows",
    "bootstrap": "the bootstrap",
    "holdout": "a holdout",
    "dataset": "a test set",
}


class Alike(NamedTuple):
    """Versions whose figures can be ranked together."""

    versions: list[VersionOut]
    charts: list[Chart]


def tested_by(request: Document, report: Document) -> str:
    """Such as "5-fold cross-validation, grouped by patient, weighted by exposure"."""
    if not report["rows"]:
        return "no test"
    evaluation, later = request.get("evaluation") or {}, report.get("time_order") or {}
    method: str = _METHODS[report["method"]]
    if report["method"] == "cross_validation" and evaluation.get("folds"):
        method = f"{evaluation['folds']}-fold {method}"
    qualifiers = {
        "grouped by": evaluation.get("group"),
        "in the order of": later["column"] if later.get("leads") else evaluation.get("time"),
        "weighted by": report["weighted"] and request.get("weights"),
    }
    return ", ".join([method, *(f"{how} {name}" for how, name in qualifiers.items() if name)])


def group_alike(versions: Sequence[VersionOut], reports: Mapping[int, Document]) -> list[Alike]:
    groups: dict[Any, list[VersionOut]] = {}
    for version in versions:
        groups.setdefault(_test_of(version, reports[version.version]), []).append(version)
    return [
        Alike(group, _overlay(group, reports) if len(group) > 1 or len(groups) == 1 else [])
        for group in groups.values()
    ]


def _test_of(version: VersionOut, report: Document) -> tuple[Any, ...]:
    """The question that was asked, and of which rows. Every resampling tests all of them."""
    request, method = version.request, report["method"]
    evaluation = request.get("evaluation") or {}
    question = version.target, tuple(version.classes), version.positive_class
    rows: tuple[Any, ...] = (version.dataset_sha256, "all" if method in RESAMPLED else method)
    if method == "dataset":
        rows = (evaluation.get("dataset") or version.dataset,)
    elif method == "holdout":
        rows += (report["rows"], request.get("seed"))
    elif evaluation.get("time"):
        rows += (report["rows"],)
    meets_copies = any(warning.code == "duplicates_apart" for warning in version.warnings)
    splits = evaluation.get("group"), evaluation.get("time"), meets_copies
    return question, rows, splits, request.get("weights"), report["weighted"]


def _overlay(versions: Sequence[VersionOut], reports: Mapping[int, Document]) -> list[Chart]:
    """Versions that have an alias come first, in case there are more than colours."""
    drawn = sorted(versions, key=lambda version: not version.aliases)[: len(COLOURS)]
    drawn.sort(key=lambda version: version.version)
    return overlaid_roc_charts({f"Version {v.version}": reports[v.version] for v in drawn})
