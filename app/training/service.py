"""Accepts a request for a new version, and queues its job."""

from typing import Any, NamedTuple

from sqlalchemy.orm import Session

from app.core.runtime import Runtime
from app.datasets import service as datasets
from app.jobs import service as jobs
from app.jobs.tables import JobRow
from app.registry import aliases, rethresholding
from app.registry import service as registry
from app.training.resolve import settle
from app.training.schemas import ThresholdChange, TrainingRequest
from models.core.labels import label_of

KIND = "training"


class Order(NamedTuple):
    """What the job engine needs to know of a job."""

    payload: dict[str, Any]
    datasets: list[str]
    seconds: float
    parts: int


def start(
    runtime: Runtime,
    db: Session,
    name: str,
    request: TrainingRequest | ThresholdChange,
    caller: str,
    idempotency_key: str | None,
) -> JobRow:
    asked = [name, request.model_dump(mode="json", exclude_unset=True)]
    if earlier := jobs.earlier_job(db, KIND, asked, caller, idempotency_key):
        return earlier
    if request.alias is not None:
        aliases.check_name(request.alias)
    if isinstance(request, ThresholdChange):
        order = _threshold_job(db, name, request)
    else:
        order = _training_job(runtime, db, request)
    return jobs.submit(
        runtime,
        db,
        KIND,
        {"model": name, **order.payload},
        datasets=order.datasets,
        seconds=order.seconds,
        parts=order.parts,
        caller=caller,
        idempotency_key=idempotency_key,
        request=asked,
    )


def _threshold_job(db: Session, name: str, request: ThresholdChange) -> Order:
    source = registry.resolve(db, name, request.from_version)
    positive = None if request.positive_class is None else label_of(request.positive_class)
    rethresholding.check_from_version(source, request.threshold, positive)
    settled = request.model_copy(update={"from_version": source.number, "positive_class": positive})
    return Order({"change": settled.model_dump(mode="json")}, datasets=[], seconds=0.1, parts=1)


def _training_job(runtime: Runtime, db: Session, request: TrainingRequest) -> Order:
    # In one order, so that two requests that swap the same datasets cannot deadlock.
    ids = sorted(i for i in {request.dataset, request.evaluation.dataset} if i is not None)
    held = {dataset_id: datasets.hold(db, dataset_id) for dataset_id in ids}
    settled = settle(request, held, runtime.settings)
    payload = {"request": settled.request, "warnings": [n.to_json() for n in settled.notices]}
    return Order(payload, ids, settled.seconds, settled.parts)
