"""The first page: the models, and the jobs that are under way or have lately failed."""

from datetime import timedelta

from fastapi import APIRouter, Request, Response
from sqlalchemy import select, tuple_
from sqlalchemy.orm import Session, load_only

from app.core.database import now
from app.jobs.tables import UNFINISHED, JobRow
from app.pages.rendering import render
from app.registry.endpoints import list_models
from app.registry.schemas import ModelOut
from app.registry.service import PRODUCTION
from app.registry.tables import VersionRow
from app.web.dependencies import Db
from app.web.paging import Paging

_SHOWN_JOBS, _SHOWN_FAILURES = 20, 5

router = APIRouter()


@router.get("/")
def show_models(request: Request, db: Db, paging: Paging) -> Response:
    page = list_models(db, paging)
    unfinished = select(JobRow).where(JobRow.status.in_(UNFINISHED)).order_by(JobRow.id)
    lately = select(JobRow).where(JobRow.finished_at > now() - timedelta(days=1))
    failed = lately.filter_by(status="failed").order_by(JobRow.id.desc())
    jobs = [*db.scalars(unfinished.limit(_SHOWN_JOBS)), *db.scalars(failed.limit(_SHOWN_FAILURES))]
    return render(
        request.scope, "models.html", page=page, headlines=_headlines(db, page.items), jobs=jobs
    )


def _headlines(db: Session, models: list[ModelOut]) -> dict[str, VersionRow]:
    """Each model's production version, or else its latest."""
    wanted = [(m.name, m.aliases.get(PRODUCTION, m.latest_version)) for m in models]
    query = select(VersionRow).where(
        VersionRow.model.in_([model.name for model in models]),
        tuple_(VersionRow.model, VersionRow.number).in_(wanted),
    )
    shown = VersionRow.model, VersionRow.number, VersionRow.target, VersionRow.algorithm
    rows = db.scalars(query.options(load_only(*shown, VersionRow.metrics)))
    return {row.model: row for row in rows}
