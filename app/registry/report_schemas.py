"""The shape of a report. A field that does not apply is absent; an undefined figure is null."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer

from app.web.schemas import Reply, WarningOut

Figure = float | None
Interval = Annotated[
    list[float] | None, Field(min_length=2, max_length=2, description="The 95% interval.")
]
Count = Annotated[int | float, Field(description="Rows; with weights, the sum of their weights.")]


class Sparse(Reply):
    """Leaves out the fields that were never given, and keeps those given as null."""

    @model_serializer(mode="wrap")
    def _only_given(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # A return type here would replace the fields in the OpenAPI document.
        absent = type(self).model_fields.keys() - self.model_fields_set
        return {name: value for name, value in serialize(self).items() if name not in absent}


class Metrics(Sparse):
    """With more than two classes, each rate is the mean over the classes."""

    auc: Figure = Field(default=None, description="With more than two classes, Hand and Till's.")
    auc_ci: Interval = None
    auc_std_error: Figure = None
    gini: Figure = Field(default=None, description="Twice the AUC, less 1.")
    ks: Figure = Field(default=None, description="The widest gap between the classes' scores.")
    accuracy: Figure = None
    accuracy_ci: Interval = None
    balanced_accuracy: Figure = None
    kappa: Figure = None
    sensitivity: Figure = None
    sensitivity_ci: Interval = None
    specificity: Figure = None
    specificity_ci: Interval = None
    precision: Figure = None
    precision_ci: Interval = None
    negative_predictive_value: Figure = None
    negative_predictive_value_ci: Interval = None
    false_positive_rate: Figure = None
    false_positive_rate_ci: Interval = None
    positive_rate: Figure = Field(default=None, description="The share predicted positive.")
    positive_rate_ci: Interval = None
    f1: Figure = None
    average_precision: Figure = None
    log_loss: Figure = None
    brier: Figure = None
    calibration_slope: Figure = Field(default=None, description="Below 1, it is too sure.")
    calibration_intercept: Figure = Field(
        default=None, description="With the slope held at 1. Below 0, risks are too high."
    )
    rmse: Figure = None
    mae: Figure = None
    r2: Figure = None


class Counts(Reply):
    tp: Count
    fp: Count
    fn: Count
    tn: Count


class CountsAtThreshold(Counts):
    threshold: float


class RocPoint(Reply):
    threshold: float = Field(description="The lowest score that is called positive.")
    sensitivity: float
    specificity: float


class RocCurve(Reply):
    fpr: list[float]
    tpr: list[float]
    thresholds: list[float | None] = Field(description="The first is null: no row is positive.")
    youden: RocPoint = Field(description="The best point, picked on these very rows.")


class PrecisionRecallCurve(Reply):
    recall: list[float]
    precision: list[float]
    thresholds: list[float]


class CalibrationCurve(Reply):
    """One entry a bin. With more than two classes, it is about each row's likeliest class."""

    predicted: list[float]
    observed: list[float]
    share: list[float] = Field(description="The share of the rows in each bin.")
    error: float = Field(description="The mean gap between `predicted` and `observed`.")


class Gains(Reply):
    share: list[float] = Field(description="A share of the rows, taken from the highest score.")
    gain: list[float] = Field(description="The share of the positive rows that it holds.")
    lift: list[float]


class DecisionCurve(Reply):
    """The net benefit of acting on each row whose probability reaches a threshold."""

    thresholds: list[float]
    net_benefit: list[float]
    treat_all: list[float] = Field(description="That of acting on every row. On none, it is 0.")


class SubgroupOut(Reply):
    """The rows that have one value in a column of `by`."""

    column: str
    level: str | None = Field(description="Null for the rows with no value.")
    rows: int
    small: bool = Field(description="True if the rows are too few for the figures to be trusted.")
    metrics: Metrics


class Guess(Sparse):
    """What always guessing the commonest class, or the mean, scores on the same rows."""

    label: str | None = None
    accuracy: Figure = None
    auc: Figure = None
    log_loss: Figure = None
    brier: Figure = None
    value: Figure = None
    rmse: Figure = None
    mae: Figure = None


class ClassReport(Reply):
    """One class against the rest."""

    rows: int
    metrics: Metrics
    counts: Counts
    roc: RocCurve | None
    precision_recall: PrecisionRecallCurve | None


class FoldOut(Reply):
    rows: int
    accuracy: float


class ReportOut(Sparse):
    model_config = ConfigDict(extra="allow")

    method: str = Field(description="How the rows were kept from the model.")
    rows: int
    weighted: bool
    classes: list[str]
    positive_class: str | None
    threshold: Figure
    metrics: Metrics
    warnings: list[WarningOut]
    auc_ci_approximate: bool = Field(
        default=False, description="True if other fits than the served one scored the rows."
    )
    auc_ci_widened: bool = Field(
        default=False, description="True if `auc_ci` allows for that, as it did not up to 0.2.0."
    )
    threshold_cross_fitted: bool = Field(
        default=False, description="True if each row was judged at a threshold chosen without it."
    )
    threshold_rule: dict[str, str | float] | None = Field(
        default=None, description="The rule by which `from_version` chose the threshold."
    )
    confusion: list[list[Count]] | None = Field(
        default=None, description="`[i][j]` counts the rows of class i that were predicted as j."
    )
    counts: Counts | None = None
    baseline: Guess | None = None
    roc: RocCurve | None = None
    precision_recall: PrecisionRecallCurve | None = None
    calibration: CalibrationCurve | None = None
    decision_curve: DecisionCurve | None = None
    gains: Gains | None = None
    by_threshold: list[CountsAtThreshold] | None = None
    per_class: dict[str, ClassReport] | None = None
    subgroups: list[SubgroupOut] | None = None
    folds: list[FoldOut] | None = None
    time_order: dict[str, Any] | None = Field(
        default=None, description="With a date feature: a test on the latest fifth of the rows."
    )
    bias_variance: dict[str, Any] | None = Field(
        default=None, description="For `bootstrap`: the error, split into bias and variance."
    )
