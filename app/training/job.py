"""The job that adds a version. It runs in a worker's child process."""

from functools import partial
from typing import Any

from app.jobs.handler import HandIn, JobContext, Publish
from app.registry import publishing, rethresholding
from app.registry.publishing import NewVersion, StagedVersion
from app.training.loading import Loaded, load
from app.training.options import recipe_of
from app.training.schemas import ThresholdChange, TrainingRequest
from models.core import stored
from models.core.labels import label_of
from models.core.notice import Notice
from models.training.plan import Outcome, Plan


def run(job: JobContext) -> Publish:
    if "change" in job.payload:
        return _publisher(job, _change_threshold(job))
    return _publisher(job, publishing.stage(job.runtime, _train(job)))


def run_part(job: JobContext, index: int, count: int, hand_in: HandIn) -> Publish | None:
    new = _train_part(job, index, count, hand_in)
    return None if new is None else _publisher(job, publishing.stage(job.runtime, new))


def _publisher(job: JobContext, staged: StagedVersion) -> Publish:
    return partial(publishing.publish, job.runtime, staged=staged)


def _plan(job: JobContext) -> tuple[Loaded, Plan]:
    asked = TrainingRequest.model_validate(job.payload["request"])
    loaded = load(job.runtime, asked, dict(job.payload.get("ids", ())))
    request = loaded.request
    recipe, memory = recipe_of(request), job.runtime.settings.job_memory_bytes
    return loaded, Plan(
        loaded.rows, recipe, request.evaluation, request.seed, loaded.test, loaded.ids, memory
    )


def _train(job: JobContext) -> NewVersion:
    """The rows go when this returns, which makes room for the copy that storing a model takes."""
    loaded, plan = _plan(job)
    return _describe(job, loaded, plan.run(job.threads, job.progress))


def _train_part(job: JobContext, index: int, count: int, hand_in: HandIn) -> NewVersion | None:
    loaded, plan = _plan(job)
    own = plan.run_part(index, count, job.threads, job.progress)
    outputs = hand_in(lambda: stored.dump(own))
    if outputs is None:
        return None
    parts = list(map(stored.load, outputs))
    del outputs
    parts.insert(index, own)
    return _describe(job, loaded, plan.finish(parts, job.threads))


def _describe(job: JobContext, loaded: Loaded, outcome: Outcome) -> NewVersion:
    request = _as_run(job.payload["request"], loaded.request, outcome)
    warnings = [Notice(**warning) for warning in job.payload["warnings"]]
    group = loaded.request.evaluation.group
    left_out = [n for n in warnings if (n.code, n.column) != ("identifier_column", group)]
    return NewVersion(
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


def _as_run(request: dict[str, Any], settled: TrainingRequest, outcome: Outcome) -> dict[str, Any]:
    """Fill in the defaults that took the rows to settle."""
    classes, positive = outcome.model.classes, outcome.model.positive
    return request | {
        **settled.model_dump(include={"features", "types", "weights_are"}),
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
