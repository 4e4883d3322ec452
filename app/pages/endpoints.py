import json
import shlex
from dataclasses import replace

from fastapi import APIRouter, Request, Response

from app.access.keyring import KeyRing
from app.core.runtime import Runtime
from app.drawing.curves import report_charts
from app.drawing.testing import group_alike
from app.pages import home, sign_in
from app.pages.forms import endpoints as forms
from app.pages.rendering import render
from app.registry import contents, service
from app.registry.endpoints import list_history, list_versions
from app.registry.schemas import ModelName, VersionName
from app.registry.tables import VersionRow
from app.web.dependencies import CurrentRuntime
from app.web.paging import Cursor, Paging
from app.web.schemas import ShortText

_SHOWN_MOVES = 20

router = APIRouter(include_in_schema=False)
for _pages in (home, sign_in, forms):
    router.include_router(_pages.router)


@router.get("/ui/models/{name}")
def show_model(
    name: ModelName,
    request: Request,
    runtime: CurrentRuntime,
    paging: Paging,
    moves_after: ShortText | None = None,
) -> Response:
    with runtime.transaction() as db:
        page = list_versions(name, db, replace(paging, limit=min(paging.limit, 50)))
        moves = list_history(name, db, Cursor(_SHOWN_MOVES, moves_after))
        aliases = service.aliases_by_model(db, [name])[name]
        rows = [service.resolve(db, name, version.version) for version in page.items]
    reports = {row.number: contents.load_report(runtime, row) for row in rows}
    return render(
        request.scope,
        "model.html",
        name=name,
        page=page,
        groups=group_alike(page.items, reports),
        reports=reports,
        production=aliases.get(service.PRODUCTION),
        moves=moves,
    )


@router.get("/ui/models/{name}/versions/{version}")
def show_version(
    name: ModelName,
    version: VersionName,
    request: Request,
    runtime: CurrentRuntime,
    download: bool = False,
) -> Response:
    with runtime.transaction() as db:
        row = service.resolve(db, name, version)
        aliases = service.aliases_by_version(db, name, [row.number])[row.number]
    report = contents.load_report(runtime, row)
    response = render(
        request.scope,
        "version.html",
        version=row,
        aliases=aliases,
        report=report,
        charts=report_charts(report),
        summary=contents.load_summary(runtime, row),
        command=_curl_command(request, runtime, row),
        standalone=download,
    )
    if download:
        response.headers["Content-Disposition"] = f'attachment; filename="{name}-{row.number}.html"'
    return response


def _curl_command(request: Request, runtime: Runtime, version: VersionRow) -> str:
    server = f"{request.url.scheme}://{request.url.netloc}{runtime.settings.path_prefix}"
    url = f"{server}/api/v1/models/{version.model}/versions/{version.number}/predict"
    key = (
        [] if runtime.shared(KeyRing).is_open else ['-H "Authorization: Bearer $ODDSMITH_API_KEY"']
    )
    body = shlex.quote(json.dumps(version.example, ensure_ascii=False))
    lines = [f"curl {shlex.quote(url)}", *key, "-H 'Content-Type: application/json'", f"-d {body}"]
    return " \\\n  ".join(lines)
