"""The fields that bring rows in: a file with its reading options, or a stored dataset."""

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session, load_only
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from app.datasets import service, upload
from app.datasets.examples import EXAMPLES
from app.datasets.ingest import Staged, ingest
from app.datasets.tables import DatasetRow
from app.pages.forms.form import Form, own_names
from app.reading.options import ReadOptions
from app.serving.call import validate
from models.core.errors import BadInput

#: Only a faulty option is blamed. A message about the file may quote one as a way out.
FILE_CLUES = {"": "file"}
OPTION_CLUES = own_names(*ReadOptions.model_fields) | FILE_CLUES

_LISTED_DATASETS = 200
#: An id starts with its time, which lists are ordered by.
_TIME_DIGITS = 14


def file_clues(form: Form) -> dict[str, str]:
    is_option = form.problem and form.problem["code"] == "invalid_request"
    return OPTION_CLUES if is_option else FILE_CLUES


def read_options(form: Form) -> ReadOptions:
    given = form.pick(*ReadOptions.model_fields)
    return validate(ReadOptions, {k: [v] if k == "missing" else v for k, v in given.items()})


def chosen_file(form: Form) -> UploadFile:
    if form.file is None:
        raise BadInput("invalid_form", "Choose a file.")
    return form.file


async def store(form: Form) -> str:
    """The id of the file's new dataset. A form that is sent twice comes to the same id."""
    options = read_options(form)
    async with upload.receive(chosen_file(form)) as (path, name):
        staged = await upload.read(form.runtime, path, options, ingest)
    dataset_id = (form.token[:_TIME_DIGITS] + form.digest(staged.sha256))[: len(form.token)]
    await run_in_threadpool(_create_once, form, staged, name or "dataset", dataset_id)
    return dataset_id


async def chosen_dataset(form: Form) -> str:
    """A file is then chosen as a dataset, so that a later failure need not ask for it again."""
    if form.file or "dataset" not in form.typed:
        form.typed["dataset"] = await store(form)
    return form.typed["dataset"]


def dataset_choices(db: Session) -> dict[str, str]:
    newest = select(DatasetRow).order_by(DatasetRow.id.desc()).limit(_LISTED_DATASETS)
    shown = load_only(DatasetRow.name, DatasetRow.rows, DatasetRow.created_at)
    return {
        row.id: f"\N{FSI}{row.name}\N{PDI}, {row.rows:,} rows, {row.created_at:%Y-%m-%d %H:%M}"
        for row in db.scalars(newest.options(shown))
    } | {name: name for name in EXAMPLES}


def _create_once(form: Form, staged: Staged, name: str, dataset_id: str) -> None:
    try:
        with form.runtime.transaction() as db:
            service.add(form.runtime, db, staged, name, form.caller, dataset_id)
    except IntegrityError:
        form.runtime.blobs.discard(*(blob.id for blob, _ in staged.parts))
