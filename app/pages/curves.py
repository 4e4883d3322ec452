"""The charts of a report, and of an ensemble's growth."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from app.pages.charts import COLOURS, Axis, Chart

Document = Mapping[str, Any]


def report_charts(report: Document) -> list[Chart]:
    """With many classes, a curve shows one class against the rest."""
    parts = dict(islice((report.get("per_class") or {"": report}).items(), len(COLOURS)))
    charts = [roc_chart(parts), _precision_recall(parts), _calibration(report), _gains(report)]
    return [chart for chart in charts if chart.series]


def roc_chart(parts: Mapping[str, Document]) -> Chart:
    chart = Chart("ROC curve", Axis("False positive rate"), Axis("Sensitivity")).with_guide(0, 1)
    for label, part in parts.items():
        if roc := part.get("roc"):
            auc = part["metrics"].get("auc")
            area = "" if auc is None else f"AUC {auc:.3f}"
            chart.add(", ".join(filter(None, [label, area])), roc["fpr"], roc["tpr"])
    return chart


def error_chart(curve: Document) -> Chart | None:
    points = [point for point in curve["points"] if point["error"] is not None]
    if not points:
        return None
    sizes, errors = ([point[key] for point in points] for key in ("learners", "error"))
    metric = "RMSE" if curve["metric"] == "rmse" else "Error rate"
    note = "On out-of-bag rows."
    if curve["method"] == "training":
        note = "On the training rows, so lower than on new ones."
    axes = Axis.from_zero("Learners", sizes), Axis.from_zero(metric, errors)
    return Chart("Error against the number of learners", *axes, note).add(
        "", sizes, errors, dots=True
    )


def _precision_recall(parts: Mapping[str, Document]) -> Chart:
    chart = Chart("Precision and recall", Axis("Recall (sensitivity)"), Axis("Precision"))
    for label, part in parts.items():
        if curve := part.get("precision_recall"):
            chart.add(label, curve["recall"], curve["precision"])
    return chart


def _calibration(report: Document) -> Chart:
    axes = Axis("Predicted probability"), Axis("Observed share")
    chart = Chart("Calibration", *axes, "Honest probabilities lie on the dashed line.")
    if curve := report.get("calibration"):
        chart.add("", curve["predicted"], curve["observed"], dots=True)
    return chart.with_guide(0, 1)


def _gains(report: Document) -> Chart:
    chart = Chart("Gains", Axis("Share of rows, highest scores first"), Axis("Positives found"))
    if curve := report.get("gains"):
        chart.add("", [0, *curve["share"]], [0, *curve["gain"]])
    return chart.with_guide(0, 1)
