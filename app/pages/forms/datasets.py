"""Uploading a file, and listing the datasets."""

from dataclasses import replace

from fastapi import APIRouter, Response

from app.datasets.endpoints import list_datasets
from app.pages.forms import files
from app.pages.forms.form import Typed
from app.web.paging import Cursor, Paging

_PAGE = 25

router = APIRouter(prefix="/ui/datasets")


@router.get("")
def show_datasets(paging: Paging, form: Typed) -> Response:
    with form.runtime.transaction() as db:
        page = list_datasets(form.request, db, replace(paging, limit=min(paging.limit, _PAGE)))
    return form.page("datasets.html", files.file_clues(form), page=page)


@router.post("")
async def upload_file(form: Typed) -> Response:
    with form.catching():
        return form.go(f"/ui/datasets/{await files.store(form)}", **form.pick("name"))
    return await form.again(show_datasets, Cursor())
