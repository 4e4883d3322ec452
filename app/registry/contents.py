"""Reading what a version keeps in blobs."""

from typing import Any

import msgspec

from app.core.runtime import Runtime
from app.registry.tables import VersionRow
from models.core import stored
from models.core.errors import BadInput
from models.reports.drift import Baseline
from models.reports.held_out import HeldOut
from models.reports.report import Report, blank_report, build_report


def load_held_out(runtime: Runtime, version: VersionRow) -> HeldOut | None:
    if version.held_out_blob is None:
        return None
    return stored.load(runtime.blobs.read(version.held_out_blob))


def load_baseline(runtime: Runtime, version: VersionRow) -> Baseline:
    return stored.load(runtime.blobs.read(version.baseline_blob))


def load_summary(runtime: Runtime, version: VersionRow) -> dict[str, Any]:
    return name_measures(msgspec.json.decode(runtime.blobs.read(version.summary_blob)))


def name_measures(summary: dict[str, Any]) -> dict[str, Any]:
    """Importances that name no measure are a family's own, from the rows that it learned."""
    for part in filter(None, [summary.get("winner"), *summary.get("members", ())]):
        name_measures(part.get("summary", {}))
    if "importances" in summary:
        summary.setdefault("importance_measure", "training")
    return summary


def load_report(runtime: Runtime, version: VersionRow, threshold: float | None = None) -> Report:
    """The report as published, or else built anew at another threshold."""
    if threshold is None:
        return msgspec.json.decode(runtime.blobs.read(version.report_blob))
    require_two_classes(version)
    if is_copy(version) and threshold == version.threshold:
        return load_report(runtime, version)
    require_recountable(version)
    return report_at(version, load_held_out(runtime, version), threshold)


def report_at(version: VersionRow, held_out: HeldOut | None, threshold: float | None) -> Report:
    """A report that starts with the warnings of training."""
    if held_out is None:
        classes, label = tuple(version.classes), version.positive_class
        report = blank_report(classes, None if label is None else classes.index(label), threshold)
    else:
        report = build_report(held_out, threshold)
    return report | {"warnings": [*version.notices, *report["warnings"]]}


def is_copy(version: VersionRow) -> bool:
    """Whether it came in an export, with a report but not the predictions behind that."""
    return version.held_out_blob is None and any(m is not None for m in version.metrics.values())


def require_recountable(version: VersionRow) -> None:
    if is_copy(version):
        raise BadInput(
            "not_evaluated",
            f"Version {version.number} of {version.model!r} came in an export, which holds no "
            "row's prediction, so its report cannot be counted at another threshold. Read its "
            "`by_threshold`, or set the threshold where it was trained and export it again.",
        )


def require_two_classes(version: VersionRow) -> None:
    if version.positive_class is None:
        kind = f"has {len(version.classes)} classes" if version.classes else "is a regression"
        raise BadInput(
            "invalid_threshold",
            f"A threshold needs two classes, but version {version.number} of {version.model!r} "
            f"{kind}. Leave out `threshold`.",
        )
