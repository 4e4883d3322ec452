"""Makes a version of another server's export."""

from dataclasses import replace
from typing import Any

from app.core.runtime import Runtime
from app.datasets import service as datasets
from app.drawing.environment import draw_report
from app.imports.measuring import measure
from app.imports.schemas import ImportOptions
from app.jobs.handler import JobContext
from app.registry import publishing
from app.registry.exports.reading import Export, open_export
from app.registry.publishing import NewVersion, StagedVersion
from app.registry.tables import VersionRow
from app.registry.trials import Trials
from models.core.errors import BadInput
from models.core.notice import Notice


def stage(job: JobContext, content: bytes, options: ImportOptions) -> StagedVersion:
    export = open_export(content, job.runtime.settings)
    _check(export, options)
    described = dict(export.described)
    notices = [Notice(**notice) for notice in described.pop("notices")]
    new = NewVersion(
        **described,
        name=job.payload["model"],
        model=export.model,
        summary=export.summary,
        held_out=None,
        baseline=export.baseline,
        warnings=notices,
        alias=options.alias,
        created_by=job.caller,
    )
    _require_drawable(publishing.describe(new), export)
    if options.dataset is None:
        return _stage_as_it_is(job.runtime, new, export)
    return publishing.stage(job.runtime, _measured(job.runtime, new, options))


def _check(export: Export, options: ImportOptions) -> None:
    """An option may repeat what the export says. Only a dataset can count another threshold."""
    own: dict[str, Any] = {n: export.report[n] for n in ("classes", "positive_class", "threshold")}
    free = {"alias", "dataset", "target"}
    if options.dataset is not None and own["threshold"] is not None:
        free.add("threshold")
    for name, value in vars(options).items():
        if name not in free and value not in (None, own.get(name)):
            advice = ", or give `dataset` and `target` to count a new report at it"
            raise BadInput(
                "invalid_option",
                f"An export brings its own settings. Leave out `{name}`"
                f"{advice if name == 'threshold' and own[name] is not None else ''}.",
            )


def _require_drawable(row: VersionRow, export: Export) -> None:
    """Each family shapes its own summary, so drawing it is the one whole test of that shape."""
    try:
        draw_report(row, export.report, export.summary)
    except Exception as error:  # A template fails in as many ways as a value can be wrong.
        detail = "The export cannot be imported. Its report or summary cannot be drawn."
        raise BadInput("invalid_model", detail) from error


def _stage_as_it_is(runtime: Runtime, new: NewVersion, export: Export) -> StagedVersion:
    """Its own bytes are stored, so that exporting it again gives the same file."""
    row, parts = publishing.describe(new), export.parts
    row.request = new.request
    row.metrics, row.warnings = export.report["metrics"], export.report["warnings"]
    contents = parts.model, parts.report, parts.summary, parts.drift
    blobs = [runtime.blobs.stage(content) for content in contents]
    row.artifact_blob, row.report_blob, row.summary_blob, row.baseline_blob = (b.id for b in blobs)
    trials = Trials({row.artifact_blob: (new.model, new.baseline)})
    return StagedVersion(row, blobs, new.alias, new.serve_if_first, trials)


def _measured(runtime: Runtime, new: NewVersion, options: ImportOptions) -> NewVersion:
    """With the report and the drift reference of a dataset here, in place of its own."""
    assert options.dataset is not None
    assert options.target is not None
    with runtime.transaction() as db:
        dataset = datasets.get(db, options.dataset)
    if dataset.sha256 == new.dataset_sha256:
        detail = "The model was trained on this dataset. Leave out `dataset` to keep its report."
        raise BadInput("invalid_option", detail)
    measured = measure(runtime, new.model, dataset, options.target, new.reading)
    threshold = new.threshold if options.threshold is None else options.threshold
    return replace(
        new,
        target=options.target,
        request=new.request | {"evaluation": {"method": "dataset", "dataset": dataset.id}},
        threshold=threshold,
        held_out=measured.held_out,
        baseline=measured.baseline,
        warnings=[*new.warnings, *(n for n in measured.notices if n not in new.warnings)],
    )
