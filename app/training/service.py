"""Checks a request against the dataset's profile and the limits, and queues its job."""

from typing import Any

from sqlalchemy.orm import Session

from app.datasets import service as datasets
from app.jobs import service as jobs
from app.registry import aliases, rethresholding
from app.registry import service as registry
from app.runtime import Runtime
from app.training import limits
from app.training.columns import Columns, choose_features, find_roles
from app.training.options import check_options, recipe_of, settle_calibration
from app.training.schemas import ThresholdChange, TrainingRequest
from models import catalog
from models.encoder import MAX_LEVELS
from models.families.auto import Auto
from models.family import BootstrapFamily, Shape
from models.labels import label_of
from models.reports.thresholds import DEFAULT_THRESHOLD
from models.table import Kind
from models.training.cost import count_refits

KIND = "training"


def submit(
    runtime: Runtime,
    db: Session,
    name: str,
    request: TrainingRequest | ThresholdChange,
    caller: str,
    idempotency_key: str | None,
) -> str:
    """Returns the job's id."""
    if request.alias is not None:
        aliases.check_name(request.alias)
    if isinstance(request, ThresholdChange):
        payload, needs = _threshold_job(db, name, request)
    else:
        payload, needs = _training_job(runtime, db, request)
    payload["model"] = name
    asked = [name, request.model_dump(mode="json", exclude_unset=True)]
    job = jobs.submit(
        runtime,
        db,
        KIND,
        payload,
        **needs,
        caller=caller,
        idempotency_key=idempotency_key,
        request=asked,
    )
    return job.id


def _threshold_job(
    db: Session, name: str, request: ThresholdChange
) -> tuple[dict[str, Any], dict[str, Any]]:
    source = registry.resolve(db, name, request.from_version)
    positive = None if request.positive_class is None else label_of(request.positive_class)
    rethresholding.check_from_version(source, request.threshold, positive)
    settled = request.model_copy(update={"from_version": source.number, "positive_class": positive})
    return {"change": settled.model_dump(mode="json")}, {"datasets": [], "seconds": 0.1}


def _training_job(
    runtime: Runtime, db: Session, request: TrainingRequest
) -> tuple[dict[str, Any], dict[str, Any]]:
    family = catalog.build(request.algorithm).with_defaults()
    limits.check_size(family, runtime.settings)
    # In one order, so that two requests that swap the same datasets cannot deadlock.
    ids = sorted({request.dataset, request.evaluation.dataset or request.dataset})
    held = {dataset_id: Columns(datasets.hold(db, dataset_id)) for dataset_id in ids}
    columns = held[request.dataset]
    roles = find_roles(columns, request, runtime.settings)
    check_options(request, family, roles.target)
    kinds, notices = choose_features(columns, request, roles, family.reads_text())
    if request.evaluation.dataset is not None:
        held[request.evaluation.dataset].names([roles.target["name"], *kinds])

    classes = 1 if request.task == "regression" else roles.target["distinct"]
    shape = _shape(columns, kinds, columns.dataset.rows - roles.target["missing"], classes)
    if isinstance(family, Auto):
        family = family.suited_to(shape, only_text=set(kinds.values()) == {"text"}).with_defaults()
    names = roles.names()
    settled = request.model_dump(mode="json") | {
        "target": names["target"],
        "algorithm": catalog.describe(family),
        "features": list(kinds),
        "exclude": [],
        "types": kinds | _target_type(columns, request, roles.target["name"]),
        "weights": names["weights"],
        "calibration": settle_calibration(request, family),
    }
    settled["evaluation"] |= {"group": names["group"], "time": names["time"]}
    if request.threshold is None:
        settled["threshold"] = DEFAULT_THRESHOLD if classes == 2 else None

    units = shape.rows if roles.group is None else roles.group["distinct"] + roles.group["missing"]
    recipe = recipe_of(TrainingRequest.model_validate(settled))
    cost = limits.check_cost(recipe, request.evaluation, shape, units, runtime.settings)
    shards = family.members() if isinstance(family, BootstrapFamily) else 1
    payload = {
        "request": settled,
        "warnings": [notice.to_json() for notice in notices],
        "serve_if_first": "alias" not in request.model_fields_set,
    }
    parts = count_refits(family, request.evaluation, units) + shards
    return payload, {"datasets": ids, "seconds": cost.seconds, "parts": parts}


def _target_type(columns: Columns, request: TrainingRequest, target: str) -> dict[str, Kind]:
    return {target: kind for name, kind in request.types.items() if columns[name]["name"] == target}


def _shape(columns: Columns, kinds: dict[str, Kind], rows: int, classes: int) -> Shape:
    terms = sum(
        min(columns[name]["distinct"], MAX_LEVELS) if kind == "category" else 1
        for name, kind in kinds.items()
    )
    return Shape(rows, len(kinds), terms, classes)
