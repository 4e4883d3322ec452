"""Checking an evaluation request against what is stored, and keeping results."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete
from sqlalchemy.orm import Session

from app.core.errors import NotFound
from app.datasets import service as datasets
from app.datasets.subgroups import check_by
from app.datasets.tables import DatasetRow
from app.datasets.targets import choose_positive
from app.datasets.weights import check_weights_are
from app.evaluations.schemas import ColumnCandidate, EvaluationIn, VersionCandidate
from app.evaluations.tables import EvaluationRow
from app.evaluations.truth import require_enough_groups
from app.jobs.service import JobOrder
from app.reading.names import match_names
from app.registry import service as registry
from app.registry.contents import require_two_classes
from app.registry.tables import VersionRow
from models.core.errors import BadInput
from models.core.labels import loose_key

#: Rough costs, which only pick the job's queue.
_SECONDS_A_CELL = 1e-7
_SECONDS_A_ROW = 5e-6


def prepare(db: Session, request: EvaluationIn) -> JobOrder:
    dataset = datasets.hold(db, request.dataset)
    row_seconds = _SECONDS_A_ROW + _SECONDS_A_CELL * len(dataset.columns)
    payload = _resolved(db, dataset, request).model_dump(mode="json")
    return JobOrder(payload, [dataset.id], dataset.rows * len(request.candidates) * row_seconds)


def store(db: Session, job_id: str, request: EvaluationIn, result: dict[str, Any], by: str) -> None:
    overview = {
        **request.model_dump(mode="json", include={"target", "candidates"}),
        "metrics": [report["metrics"] for report in result["reports"]],
        "comparisons": result["comparisons"],
        "warnings": result["warnings"],
    }
    db.add(
        EvaluationRow(
            id=job_id, dataset=request.dataset, overview=overview, result=result, created_by=by
        )
    )


def remove(db: Session, evaluation_id: str) -> None:
    db.execute(delete(EvaluationRow).filter_by(id=get(db, evaluation_id).id))


def get(db: Session, evaluation_id: str) -> EvaluationRow:
    is_id = evaluation_id.isascii() and evaluation_id.isalnum()
    row = db.get(EvaluationRow, evaluation_id) if is_id else None
    if row is None:
        raise NotFound(
            "evaluation_not_found",
            f"There is no finished evaluation {evaluation_id[:80]!r}. GET /evaluations lists them.",
        )
    return row


def _resolved(db: Session, dataset: DatasetRow, asked: EvaluationIn) -> EvaluationIn:
    """The request with its aliases followed, and its columns named as the dataset names them."""
    request = asked.model_copy(deep=True)
    versions = [_pin(db, dataset, c) for c in request.candidates if isinstance(c, VersionCandidate)]
    columns = [c for c in request.candidates if isinstance(c, ColumnCandidate)]
    _check_classes(request, versions, has_columns=bool(columns))
    request.target = _find_target(dataset, request.target, versions)
    for candidate in columns:
        candidate.column = _number_column(dataset, candidate.column, "a candidate's scores")
    check_weights_are(request.weights_are, request.weights)
    if request.weights is not None:
        request.weights = _number_column(dataset, request.weights, "`weights`")
    if request.group is not None:
        group = datasets.column(dataset, request.group)
        request.group = group["name"]
        if request.target is not None:
            require_enough_groups(group["name"], group["distinct"] + group["missing"], dataset.rows)
    request.by = check_by(dataset, request.by, request.target, {})
    return request


def _pin(db: Session, dataset: DatasetRow, candidate: VersionCandidate) -> VersionRow:
    version = registry.resolve(db, candidate.model, candidate.version)
    candidate.version = version.number
    if candidate.threshold is not None:
        require_two_classes(version)
    needed = [feature["name"] for feature in version.features]
    match_names(needed, [column["name"] for column in dataset.columns])
    return version


def _check_classes(
    request: EvaluationIn, versions: Sequence[VersionRow], has_columns: bool
) -> None:
    if not versions:
        return
    first = versions[0]
    for other in versions[1:]:
        if other.classes != first.classes:
            raise BadInput(
                "classes_differ",
                f"Candidates must predict the same classes, but {_predicts(first)} and "
                f"{_predicts(other)}. Evaluate them apart.",
            )
    if first.positive_class is None and (has_columns or request.positive_class is not None):
        what = "A column of scores" if has_columns else "`positive_class`"
        raise BadInput("invalid_option", f"{what} needs two classes, but {_predicts(first)}.")
    if request.positive_class is not None:
        choose_positive(first.classes, (0, 0), request.positive_class)


def _predicts(version: VersionRow) -> str:
    return f"version {version.number} of {version.model!r} has {version.classes[:20] or 'none'}"


def _find_target(
    dataset: DatasetRow, asked: str | None, versions: Sequence[VersionRow]
) -> str | None:
    """`None` if the versions' own target is not there yet. Any other absent name is a mistake."""
    names = [version.target for version in versions if version.target]  # An import may have none.
    own = set(map(loose_key, names))
    if asked is None and len(own) != 1:
        raise BadInput("target_required", "Name the column that holds the outcome in `target`.")
    name = names[0] if asked is None else asked
    present = {loose_key(column["name"]) for column in dataset.columns}
    if loose_key(name) in own - present:
        return None
    return datasets.column(dataset, name)["name"]


def _number_column(dataset: DatasetRow, name: str, purpose: str) -> str:
    profile = datasets.column(dataset, name)
    if profile["type"] != "number":
        cause = (profile.get("stray") or {}).get("message", f"Its type is {profile['type']}.")
        raise BadInput(
            "wrong_type",
            f"The column {profile['name']!r} must hold numbers to be {purpose}. {cause}",
        )
    return profile["name"]
