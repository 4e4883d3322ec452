"""Makes a version of a model that another library fitted."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from app.core.errors import NotFound
from app.datasets import service as datasets
from app.datasets import targets
from app.datasets.event_words import find_event
from app.datasets.tables import DatasetRow
from app.imports.measuring import measure, reading_of, unmeasured
from app.imports.schemas import ImportOptions
from app.jobs.handler import JobContext
from app.reading.cells import listed, spell
from app.registry import publishing
from app.registry import service as registry
from app.registry.publishing import NewVersion, StagedVersion
from app.scoring.cells import CellReader
from models.base.model import Model
from models.core.errors import BadInput
from models.core.labels import label_of
from models.core.notice import Notice
from models.data.encoder import Encoder
from models.data.table import Table
from models.family import Sample as LabelledSample
from models.foreign.classes import with_sorted_classes
from models.foreign.pipeline import Sample
from models.foreign.reading import Converted, convert
from models.foreign.source import Hints, Limits, expect
from models.reports.contribution_shares import contribution_shares
from models.reports.thresholds import DEFAULT_THRESHOLD

#: XGBoost adds its leaves up in float32. A row that took one wrong branch is off by far more.
TOLERANCE = 1e-5


def stage(job: JobContext, content: bytes, options: ImportOptions) -> StagedVersion:
    settings, dataset = job.runtime.settings, _dataset(job, options)
    hints = Hints(options.features, options.categories, {}, options.iterations, options.missing)
    converted = convert(content, hints, Limits(settings.max_columns, settings.max_classes), spell)
    classes = _classes(converted, options)
    positive, notices = _positive(classes, options)
    model = Model(converted.encoder, converted.scorer, classes, positive)
    summary = converted.summary
    if converted.sample is not None:
        table = _compare(model, converted.sample)
        if "importances" not in summary:
            summary = summary | {"importances": _importances(model, table)}
    model = with_sorted_classes(model)
    if dataset is None or options.target is None:
        measured = unmeasured(model)
    else:
        model = replace(model, encoder=_named_as_in(dataset, model.encoder))
        measured = measure(job.runtime, model, dataset, options.target)
    new = NewVersion(
        name=job.payload["model"],
        dataset=options.dataset or "",
        dataset_sha256="",  # It tells the rows of training, which are unknown.
        target=options.target or _usual_target(job),
        algorithm={"name": converted.source.library},
        request=_request(options, job.payload["sha256"]),
        model=model,
        threshold=DEFAULT_THRESHOLD if options.threshold is None else options.threshold,
        summary=summary,
        held_out=measured.held_out,
        baseline=measured.baseline,
        warnings=[*converted.source.notices, *notices, *measured.notices],
        example={"rows": [measured.example]},
        reading=measured.reading,
        alias=options.alias,
        created_by=job.caller,
    )
    return publishing.stage(job.runtime, new)


def _dataset(job: JobContext, options: ImportOptions) -> DatasetRow | None:
    with job.runtime.transaction() as db:
        return None if options.dataset is None else datasets.get(db, options.dataset)


def _usual_target(job: JobContext) -> str:
    """That of the model's latest version, which a gate's dataset will have; or else none."""
    with job.runtime.transaction() as db, suppress(NotFound):
        return registry.resolve(db, job.payload["model"], "latest").target
    return ""


def _request(options: ImportOptions, sha256: str) -> dict[str, Any]:
    tested = {"method": "dataset", "dataset": options.dataset}
    evaluation = tested if options.dataset else {"method": "none"}
    given = {name: value for name, value in vars(options).items() if value is not None}
    return given | {"file_sha256": sha256, "evaluation": evaluation}


def _classes(converted: Converted, options: ImportOptions) -> tuple[str, ...]:
    count = converted.outputs if converted.outputs > 1 else 0
    given = options.classes or converted.source.classes or range(count)
    classes = tuple(spell(label_of(label)).encode(errors="replace").decode() for label in given)
    if len(classes) != count or len(set(classes) - {""}) != count:
        wanted = f"has {count:,} classes" if count else "is a regression"
        raise BadInput(
            "invalid_option",
            f"The model {wanted}, but its labels are {listed(classes)}. "
            "Repeat `classes` once for each class, in the model's order.",
        )
    return classes


def _positive(classes: Sequence[str], options: ImportOptions) -> tuple[int | None, list[Notice]]:
    if len(classes) != 2:
        if options.positive_class is not None or options.threshold is not None:
            detail = "`positive_class` and `threshold` need a model of two classes."
            raise BadInput("invalid_option", detail)
        return None, []
    if options.positive_class is not None:
        return targets.choose_positive(classes, (0, 0), options.positive_class).position, []
    if (event := find_event(classes)) is not None:
        return event, []
    message = f"Took {classes[1]!r}, the second class, as positive. Set `positive_class` to choose."
    return 1, [Notice(targets.GUESSED, message)]


def _named_as_in(dataset: DatasetRow, encoder: Encoder) -> Encoder:
    """LightGBM writes `_` for each space in a name. The dataset tells which were spaces."""
    names = [column["name"] for column in dataset.columns]
    originals = {name.replace(" ", "_"): name for name in names} | {name: name for name in names}
    inputs = [replace(each, name=originals.get(each.name, each.name)) for each in encoder.inputs]
    return Encoder(tuple(inputs)) if len({each.name for each in inputs}) == len(inputs) else encoder


def _importances(model: Model, table: Table) -> list[dict[str, Any]]:
    """The sample has no labels, so each row's likeliest class is explained."""
    features = model.encoder.encode(table)
    likeliest = model.scorer.predict(features).argmax(axis=1)
    return contribution_shares(model.scorer, LabelledSample(features, likeliest, model.classes))


def _compare(model: Model, sample: Sample) -> Table:
    """The client's sample, read as a request would be. Any answer that differs is refused."""
    reader = CellReader(model.encoder, reading_of(model))
    cells = [sample.cells.get(name, []) for name in reader.names]
    # A bare booster answers with only the second of two classes.
    widths = [{1}, {2}] if len(model.classes) == 2 else [{len(model.classes) or 1}]
    is_even = {len(sample.answers)} == set(map(len, cells))
    expect(is_even and set(map(len, sample.answers)) in widths, "its sample does not fit it")
    theirs = np.array(sample.answers)
    table = reader.from_columns(cells)
    ours = model.predict(table)[:, -theirs.shape[1] :]
    scale = 1.0 if model.classes else abs(ours).max()
    wrong = np.flatnonzero(~(abs(ours - theirs) <= TOLERANCE * scale).all(axis=1))
    if len(wrong):
        row = int(wrong[0])
        raise BadInput(
            "import_mismatch",
            f"The imported model differs from the fitted one on {len(wrong):,} of the sample's "
            f"{len(ours):,} rows, so it was not kept. For row {row} it gives "
            f"{ours[row, :10].round(6).tolist()}, not {theirs[row, :10].round(6).tolist()}.",
            [{"message": "The answers differ.", "row": int(each)} for each in wrong[:20]],
        )
    return table
