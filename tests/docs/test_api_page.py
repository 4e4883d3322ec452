"""docs/api.md lists what the code has."""

import re

from app.core import errors
from tests.support.needs import ROOT
from tests.support.server import checked

PAGE = (ROOT / "docs/api.md").read_text()
STATUSES = {kind.__name__: kind.status for kind in errors.ServiceError.__subclasses__()}
STATUSES["BadInput"] = 422
#: Their errors reach a terminal or a /v2 client, neither of which is shown a code.
WITHOUT_CODES = ("app/cli/", "app/inference_protocol/", "app/access/s")


def test_every_route_is_listed(api):
    paths = checked(api.get(f"{api.url}/openapi.json"))["paths"]
    served = {
        path.removeprefix("/api/v1"): {method.upper() for method in methods}
        for path, methods in paths.items()
        if path.startswith("/api/v1")
    }
    rows = re.findall(r"^\| `(/\S+)` \| ([A-Z, ]+) \|", PAGE, re.MULTILINE)
    assert {path: set(methods.split(", ")) for path, methods in rows} == served


def test_every_error_code_is_listed_with_its_status():
    rows = re.findall(r"^\| (\d{3}) \| (.+?) \|", PAGE, re.MULTILINE)
    listed = {(code, int(status)) for status, codes in rows for code in re.findall(r"\w+", codes)}
    source = "".join(
        path.read_text()
        for folder in ("app", "models")
        for path in (ROOT / folder).rglob("*.py")
        if not path.relative_to(ROOT).as_posix().startswith(WITHOUT_CODES)
    )
    raised = re.findall(rf'\b({"|".join(STATUSES)})\(\s*"(\w+)"', source)
    assert len(raised) > 50
    assert {(code, STATUSES[kind]) for kind, code in raised} - listed == set()
    assert [code for code, _ in listed if f'"{code}"' not in source] == []
