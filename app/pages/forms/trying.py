"""One row typed in, with its answer and the reasons for it."""

import json
from typing import Any

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from app.pages.forms.form import Form, Typed
from app.pages.forms.versions import Version
from app.prediction.endpoints import predict
from app.scoring.predictor import Predictor
from app.serving.cache import ModelCache
from app.serving.call import JSON, Call, Place

_SHOWN_REASONS = 10

router = APIRouter(prefix="/ui/models/{name}/versions/{version}/try")


@router.get("")
@router.post("")
async def try_row(row: Version, form: Typed) -> Response:
    """It goes round the pipeline, so that a made-up row is not logged, nor counted as traffic."""
    predictor = await form.runtime.shared(ModelCache).get(row.model, str(row.number))
    inputs = {f"cell.{at}": known for at, known in enumerate(predictor.model.encoder.inputs)}
    shown: dict[str, Any] = {}
    if form.request.method == "POST":
        cells = {
            known.name: form.number(field) if known.kind == "number" else form.typed.get(field)
            for field, known in inputs.items()
        }
        with form.catching():
            shown = await run_in_threadpool(_answer, form, predictor, cells)
    else:
        [example] = row.example["rows"]
        filled = {field: example.get(known.name) for field, known in inputs.items()}
        form.typed = {field: str(cell) for field, cell in filled.items() if cell is not None}
    clues = {known.name: field for field, known in inputs.items()}
    return await run_in_threadpool(
        form.page, "try.html", clues, version=row, inputs=inputs, **shown
    )


def _answer(form: Form, predictor: Predictor, cells: dict[str, Any]) -> dict[str, Any]:
    body = json.dumps({"rows": [cells], "explain": True}).encode()
    call = Call(body, dict([JSON]), b"", form.runtime.settings, Place.PROCESS)
    reply = json.loads(predict(predictor, call).body)
    [answer] = reply["predictions"]
    pushes = [each for each in answer["explanation"]["contributions"].items() if each[1]]
    reasons = sorted(pushes, key=lambda each: -abs(each[1]))[:_SHOWN_REASONS]
    return {"answer": answer, "reasons": reasons, "cells": cells, "notices": reply["warnings"]}
