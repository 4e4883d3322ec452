"""The job that adds a version. It runs in a worker's child process."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from app.jobs.handler import JobContext, Publish
from app.registry import publishing, rethresholding
from app.registry.publishing import NewVersion, StagedVersion
from app.training.loading import Loaded, load
from app.training.options import recipe_of
from app.training.schemas import ThresholdChange, TrainingRequest
from models import stored
from models.labels import label_of
from models.notice import Notice
from models.training.plan import Outcome, Plan


def run(job: JobContext, parts: Sequence[bytes]) -> Publish:
    staged = _change_threshold(job) if "change" in job.payload else _train(job, parts)
    return partial(publishing.publish, job.runtime, staged=staged)


def run_part(job: JobContext, index: int, count: int) -> bytes:
    _, plan = _plan(job)
    return stored.dump(plan.run_part(index, count, job.threads, job.progress))


def _plan(job: JobContext) -> tuple[Loaded, Plan]:
    request = TrainingRequest.model_validate(job.payload["request"])
    loaded = load(job.runtime, request)
    plan = Plan(loaded.rows, recipe_of(request), request.evaluation, request.seed, loaded.test)
    return loaded, plan


def _train(job: JobContext, parts: Sequence[bytes]) -> StagedVersion:
    loaded, plan = _plan(job)
    if parts:
        outcome = plan.finish([stored.load(part) for part in parts], job.threads)
    else:
        outcome = plan.run(job.threads, job.progress)
    request = _as_run(job.payload["request"], outcome)
    left_out = [Notice(**warning) for warning in job.payload["warnings"]]
    new = NewVersion(
        name=job.payload["model"],
        dataset=loaded.dataset.id,
        dataset_sha256=loaded.dataset.sha256,
        target=request["target"],
        algorithm=request["algorithm"],
        request=request,
        model=outcome.model,
        threshold=outcome.threshold,
        summary=outcome.summary,
        held_out=outcome.held_out,
        baseline=outcome.baseline,
        warnings=[*outcome.notices, *loaded.notices, *left_out],
        example={"rows": [outcome.example]},
        reading=loaded.dataset.reading,
        alias=request.get("alias"),
        created_by=job.caller,
        serve_if_first="alias" not in request,
    )
    # Storing a large model takes a second copy of it, for which the rows make room.
    del loaded, plan
    return publishing.stage(job.runtime, new)


def _as_run(request: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    """Fill in the defaults that took the rows to settle."""
    classes, positive = outcome.model.classes, outcome.model.positive
    return request | {
        "positive_class": None if positive is None else classes[positive],
        "evaluation": outcome.evaluation.model_dump(exclude_none=True),
    }


def _change_threshold(job: JobContext) -> StagedVersion:
    change = ThresholdChange.model_validate(job.payload["change"])
    return rethresholding.stage_from_version(
        job.runtime,
        job.payload["model"],
        change.from_version,
        change.threshold,
        alias=change.alias,
        created_by=job.caller,
        positive_class=None if change.positive_class is None else label_of(change.positive_class),
    )
