"""Adding a version from a model's file."""

import hashlib
from dataclasses import fields

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from app.imports.endpoints import start_import
from app.imports.schemas import ImportOptions
from app.pages.forms import files
from app.pages.forms.form import Form, Typed, own_names
from app.pages.forms.training import Named
from app.serving.call import validate

_OPTIONS = [option.name for option in fields(ImportOptions)]
_LISTS = ("classes", "features", "categories")
_CLUES = own_names("name", "classes", "features", "positive_class", "threshold", "target") | {
    "": "file",
    "dataset_not_found": "dataset",
    "missing_columns": "dataset",
}

router = APIRouter(prefix="/ui/import")


class _Import(Named):
    options: ImportOptions


@router.get("")
def show_import(form: Typed) -> Response:
    with form.runtime.transaction() as db:
        choices = files.dataset_choices(db)
    return form.page("import.html", _CLUES, datasets=choices)


@router.post("")
async def import_file(form: Typed) -> Response:
    with form.catching():
        asked, file = _asked(form), files.chosen_file(form)
        digest = await run_in_threadpool(hashlib.file_digest, file.file, "sha256")  # type: ignore[arg-type]
        await file.seek(0)
        jobs = form.jobs(digest.hexdigest())
        return form.follow(await start_import(asked.name, file, asked.options, jobs))
    return await form.again(show_import)


def _asked(form: Form) -> _Import:
    lists = {name: text.splitlines() for name, text in form.pick(*_LISTS).items()}
    return validate(_Import, {**form.pick("name"), "options": form.pick(*_OPTIONS) | lists})
