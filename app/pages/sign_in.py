"""Trades a key for a cookie, since a browser cannot send an Authorization header."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from app.access.keyring import KeyRing
from app.access.roles import RANK, Role
from app.access.sessions import SESSION_COOKIE, SESSION_SECONDS, end_session, start_session
from app.pages.rendering import OWN_PAGE, render
from app.web.dependencies import CurrentRuntime

router = APIRouter()


@router.get("/ui/sign-in")
def show_sign_in(request: Request) -> Response:
    return render(request.scope, "sign_in.html", after="/")


@router.post("/ui/sign-in")
def sign_in(
    request: Request,
    runtime: CurrentRuntime,
    key: Annotated[str, Form()] = "",
    after: Annotated[str, Form()] = "/",
) -> Response:
    secret = re.sub(r"(?i)^bearer\s+", "", key.strip()).encode()  # As a 401 tells people to.
    identity = runtime.shared(KeyRing).identify(secret)
    if identity is None or RANK[identity.role] < RANK[Role.READ]:
        error = "That key can only predict." if identity else "That key is not known."
        return render(request.scope, "sign_in.html", 401, after=after, error=error)
    root = runtime.settings.path_prefix
    response = RedirectResponse(root + (after if OWN_PAGE.fullmatch(after) else "/"), 303)
    response.set_cookie(
        SESSION_COOKIE,
        start_session(secret),
        max_age=SESSION_SECONDS,
        path=root or "/",
        secure=request.url.scheme == "https",
        httponly=True,
    )
    return response


@router.post("/ui/sign-out")
def sign_out(request: Request, runtime: CurrentRuntime) -> Response:
    end_session(runtime, request.cookies.get(SESSION_COOKIE, ""))
    root = runtime.settings.path_prefix
    response = RedirectResponse(f"{root}/", 303)
    response.delete_cookie(SESSION_COOKIE, path=root or "/")
    return response
