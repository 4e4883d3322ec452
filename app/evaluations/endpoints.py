from typing import Annotated, Any

from fastapi import APIRouter, Body, Response
from sqlalchemy import select

from app.evaluations import service
from app.evaluations.schemas import EvaluationIn, EvaluationOut, EvaluationOverview
from app.evaluations.tables import EvaluationRow
from app.jobs.replies import JOB_RESPONSES, Jobs
from app.jobs.schemas import JobOut
from app.web.dependencies import Db
from app.web.paging import Page, Paging

router = APIRouter(prefix="/api/v1/evaluations", tags=["Evaluations"])

_EXAMPLES: dict[str, Any] = {
    "compare": {
        "summary": "A version against one column",
        "value": {
            "dataset": "example-breast-cancer",
            "target": "diagnosis",
            "candidates": [
                {"model": "breast-cancer", "version": "production"},
                {"column": "mean radius", "threshold": {"rule": "youden"}},
            ],
        },
    }
}


@router.post("", status_code=202, response_model=JobOut, responses=JOB_RESPONSES)
async def create_evaluation(
    body: Annotated[EvaluationIn, Body(openapi_examples=_EXAMPLES)], jobs: Jobs
) -> Response:
    """Compare versions and columns of scores on one dataset, and measure each version's drift."""
    asked = body.model_dump(mode="json")
    return await jobs.start("evaluation", asked, lambda db: service.prepare(db, body))


@router.get("")
def list_evaluations(db: Db, paging: Paging) -> Page[EvaluationOverview]:
    """List finished evaluations with their main figures, newest first."""
    rows, cursor = paging.fetch(db, select(EvaluationRow), EvaluationRow.id, descending=True)
    return Page(items=[EvaluationOverview(**_overview(row)) for row in rows], next=cursor)


@router.get("/{id}")
def get_evaluation(id: str, db: Db) -> EvaluationOut:
    """Read an evaluation's reports, comparisons and drift."""
    row = service.get(db, id)
    return EvaluationOut.model_validate(_overview(row) | {"result": row.result})


@router.delete("/{id}", status_code=204)
def delete_evaluation(id: str, db: Db) -> None:
    """Delete an evaluation. Its job stays in the list of jobs."""
    service.remove(db, id)


def _overview(row: EvaluationRow) -> dict[str, Any]:
    columns = ("id", "dataset", "created_at", "created_by")
    return row.overview | {name: getattr(row, name) for name in columns}
