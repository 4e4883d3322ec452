"""The charts of a report, and of an ensemble's growth."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from app.drawing.charts import COLOURS, Axis, Chart, classes_left_out
from app.drawing.formatting import show

Document = Mapping[str, Any]


def report_charts(report: Document) -> list[Chart]:
    """With many classes, a curve shows one class against the rest."""
    parts, note = _by_class(report), classes_left_out(len(report.get("per_class") or ()))
    roc, precision = _roc("ROC curve", parts, note), _precision_recall(parts, note)
    charts = roc, precision, _calibration(report), _gains(report), _decision(report)
    return [chart for chart in charts if chart.series]


def overlaid_roc_charts(reports: Mapping[str, Document]) -> list[Chart]:
    """A curve for each report. With many classes, each class has a chart of its own."""
    by_name = {name: _by_class(report) for name, report in reports.items()}
    labels = dict.fromkeys(label for parts in by_name.values() for label in parts)
    charts = [
        _roc(
            f"ROC curve: {label} against the rest" if label else "ROC curve",
            {name: parts[label] for name, parts in by_name.items() if label in parts},
        )
        for label in islice(labels, len(COLOURS))
    ]
    return [chart for chart in charts if chart.series]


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


def _by_class(report: Document) -> dict[str, Document]:
    return dict(islice((report.get("per_class") or {"": report}).items(), len(COLOURS)))


def _roc(title: str, parts: Mapping[str, Document], note: str = "") -> Chart:
    chart = Chart(title, Axis("False positive rate"), Axis("Sensitivity"), note).with_guide(0, 1)
    for label, part in parts.items():
        if roc := part.get("roc"):
            auc = part["metrics"].get("auc")
            area = "" if auc is None else f"AUC {show(auc)}"
            chart.add(", ".join(filter(None, [label, area])), roc["fpr"], roc["tpr"])
    return chart


def _precision_recall(parts: Mapping[str, Document], note: str) -> Chart:
    chart = Chart("Precision and recall", Axis("Recall (sensitivity)"), Axis("Precision"), note)
    for label, part in parts.items():
        if curve := part.get("precision_recall"):
            chart.add(label, curve["recall"], curve["precision"])
    return chart


def _calibration(report: Document) -> Chart:
    axes = Axis("Predicted probability"), Axis("Observed share")
    title = "Calibration of the likeliest class" if report.get("per_class") else "Calibration"
    chart = Chart(title, *axes, "Honest probabilities lie on the dashed line.")
    if curve := report.get("calibration"):
        chart.add("", curve["predicted"], curve["observed"], dots=True)
    return chart.with_guide(0, 1)


def _decision(report: Document) -> Chart:
    """Drawn as far as the model does any good, and no lower than a little under zero."""
    curve = report.get("decision_curve")
    best = max(curve["net_benefit"] + curve["treat_all"]) if curve else 0
    if not curve or best <= 0:
        return Chart("", Axis(""), Axis(""))
    thresholds = curve["thresholds"]
    useful = [at for at, net in zip(thresholds, curve["net_benefit"], strict=True) if net > 0]
    chart = Chart(
        "Decision curve",
        Axis("Risk at which you would act", 0, min(1, 1.2 * max(useful, default=1))),
        Axis("Net benefit, in true positives a row", -0.2 * best, 1.1 * best),
        "The model helps where it is above both acting on all and the dashed line, acting on none.",
    )
    chart.add("The model", thresholds, curve["net_benefit"])
    return chart.add("Acting on all", thresholds, curve["treat_all"]).with_guide(0, 0)


def _gains(report: Document) -> Chart:
    chart = Chart("Gains", Axis("Share of rows, highest scores first"), Axis("Positives found"))
    if curve := report.get("gains"):
        chart.add("", [0, *curve["share"]], [0, *curve["gain"]])
    return chart.with_guide(0, 1)
