"""Checks a request for a new version, and describes its job."""

from sqlalchemy.orm import Session

from app.core.runtime import Runtime
from app.datasets import service as datasets
from app.jobs.service import JobOrder
from app.registry import aliases, rethresholding
from app.registry import service as registry
from app.training.resolve import settle
from app.training.schemas import ThresholdChange, TrainingRequest
from models.core.labels import label_of


def prepare(
    runtime: Runtime, db: Session, name: str, request: TrainingRequest | ThresholdChange
) -> JobOrder:
    if request.alias is not None:
        aliases.check_name(request.alias)
    if isinstance(request, ThresholdChange):
        order = _threshold_job(db, name, request)
    else:
        order = _training_job(runtime, db, request)
    return order._replace(payload={"model": name, **order.payload})


def _threshold_job(db: Session, name: str, request: ThresholdChange) -> JobOrder:
    source = registry.resolve(db, name, request.from_version)
    positive = None if request.positive_class is None else label_of(request.positive_class)
    rethresholding.check_from_version(source, request.threshold, positive)
    settled = request.model_copy(update={"from_version": source.number, "positive_class": positive})
    return JobOrder({"change": settled.model_dump(mode="json")}, datasets=[], seconds=0.1)


def _training_job(runtime: Runtime, db: Session, request: TrainingRequest) -> JobOrder:
    # In one order, so that two requests that swap the same datasets cannot deadlock.
    ids = sorted(i for i in {*request.dataset_ids, request.evaluation.dataset} if i is not None)
    held = {dataset_id: datasets.hold(db, dataset_id) for dataset_id in ids}
    settled = settle(request, held, runtime.settings)
    warnings = [notice.to_json() for notice in settled.notices]
    payload = {"request": settled.request, "warnings": warnings, "ids": list(settled.ids.items())}
    return JobOrder(payload, ids, settled.seconds, settled.parts)
