"""The predict routes: JSON rows or a file in, labelled predictions out."""

from typing import Annotated

from fastapi import APIRouter, Body, Query

from app.datasets.examples import median_tumour
from app.monitoring.seen import Seen
from app.prediction.body import read_query, read_rows
from app.prediction.schemas import FILE_TYPES, PredictionsOut, PredictQuery, PredictRequest
from app.reading.files import FileTable
from app.scoring.file_formats import Format
from app.scoring.frames import result_frame, write_frame
from app.scoring.predictor import Predictor
from app.serving.call import JSON, Answer, Call, Headers
from app.serving.routes import scoring_route

router = APIRouter(prefix="/api/v1", tags=["Predicting"])

_ROW = median_tumour()
Request = Annotated[
    PredictRequest,
    Body(
        openapi_examples={
            "rows": {"summary": "One tumour", "value": {"rows": [{"patient": 7, **_ROW}]}},
            "explained": {
                "summary": "With an explanation and reasons",
                "value": {"rows": [_ROW], "explain": True, "reasons": 3},
            },
        }
    ),
]

_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
_FILES = {
    "text/csv": {"schema": _FILE},
    FILE_TYPES["json"]: {"schema": {"type": "array", "items": {"type": "object"}}},
    FILE_TYPES["parquet"]: {"schema": _FILE},
}


@scoring_route(
    router,
    {"options": Annotated[PredictQuery, Query()], "request": Request},
    response_model=PredictionsOut,
    responses={200: {"content": _FILES}},
    openapi_extra={"requestBody": {"content": {"multipart/form-data": {"schema": _FORM}}}},
)
def predict(predictor: Predictor, call: Call) -> Answer:
    """Score JSON rows or a file."""
    query = read_query(call.query)
    if query.format:
        call.leave_loop()
    table, options = read_rows(predictor, call.body, query, call)
    if query.format:
        call.offload_if_over(len(call.body))
    scored = call.score(predictor, table, options, query.format or "predictions")
    seen = Seen.of(scored, table, call.ids if call.id_column else None)
    if query.format:
        explained = predictor.explainer.as_arrays(scored, call.wanted)
        frame = result_frame(predictor.model, scored, explained=explained)
        content = write_frame(frame, query.format)
        return Answer.of(scored, seen, content, _file_headers(predictor, query.format))
    explanations = call.explain(predictor, scored, table)
    notices = table.notices if isinstance(table, FileTable) else ()
    return Answer.of(scored, seen, predictor.writer.write(scored, explanations, notices), [JSON])


def _file_headers(predictor: Predictor, format: Format) -> Headers:
    return [
        (b"content-type", FILE_TYPES[format].encode()),
        (b"oddsmith-version", b"%d" % predictor.version.number),
    ]
