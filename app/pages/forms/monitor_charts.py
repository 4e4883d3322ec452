"""A model's traffic, drift and performance over time, with one colour for each version."""

from collections.abc import Callable, Sequence
from datetime import datetime

from app.drawing.charts import COLOURS, Axis, Chart, TimeAxis
from app.monitoring.schemas import MonitoredVersion, PeriodOut
from models.reports.drift import LARGE

Measure = Callable[[PeriodOut], float | None]


def monitor_charts(versions: Sequence[MonitoredVersion], until: datetime) -> list[Chart]:
    drawn = [version for version in versions if version.periods][-len(COLOURS) :]
    metric = "auc" if not any(version.metrics.rmse is not None for version in drawn) else "rmse"
    name = metric.upper()
    measures: list[tuple[str, str, str, Measure]] = [
        ("Traffic", "Rows", "A shadow's rows count too.", lambda period: period.rows),
        (
            f"Live {name}",
            name,
            "On the rows that have an outcome.",
            lambda period: getattr(period.metrics, metric),
        ),
        (
            "Estimated AUC",
            "AUC",
            "What the probabilities imply. It is not measured.",
            lambda period: period.estimated.auc,
        ),
        (
            "Drift of the answers",
            "PSI",
            "From the training rows.",
            lambda period: period.drift.scores.psi if period.drift.scores else None,
        ),
        (
            "Drift of the column that moved most",
            "PSI",
            "Above 0.25 is large, unless the rows are few.",
            _largest_shift,
        ),
    ]
    charts = [_over_time(drawn, until, *measure) for measure in measures]
    return [chart for chart in charts if chart]


def _largest_shift(period: PeriodOut) -> float | None:
    return max((column.psi for column in period.drift.columns), default=None)


def _over_time(
    versions: Sequence[MonitoredVersion],
    until: datetime,
    title: str,
    unit: str,
    note: str,
    measure: Measure,
) -> Chart | None:
    times = [[period.start.timestamp() for period in version.periods] for version in versions]
    figures = [list(map(measure, version.periods)) for version in versions]
    known = [figure for own in figures for figure in own if figure is not None]
    if not known:
        return None
    if unit == "PSI":
        known.append(LARGE)  # Or a harmless wobble would fill the chart.
    y = Axis(unit, min(0.5, *known), 1.0) if unit == "AUC" else Axis.from_zero(unit, known)
    x = TimeAxis.around("UTC", [until.timestamp(), *(time for own in times for time in own)])
    chart = Chart(title, x, y, note)
    for version, xs, ys in zip(versions, times, figures, strict=True):
        chart.add(f"Version {version.version}", xs, ys, dots=True)
    return chart
