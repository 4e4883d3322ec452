"""The docs list every route and code, and the tests expect every code."""

import re
from pathlib import Path

from tests.support.codes import SOURCES, WARNING, codes_in_source
from tests.support.needs import ROOT
from tests.support.server import checked

PAGE = (ROOT / "docs/reference/api.md").read_text()
#: A terminal and a /v2 client are shown no code, so tests look for these words instead.
NEVER_SHOWN = {
    "bad_header_length": "must be a count of at most",
    "bad_shape": "Got shape",
    "bad_tensor": "do not fit shape",
    "cannot_copy": "Nothing was copied",
    "cannot_listen": "is already in use",
    "key_not_found": "No key has that id",
    "no_key": "oddsmith keys create",
    "schema_ahead": "is ahead of this release",
    "schema_behind": "oddsmith migrate",
    "start_failed": "failed. Its error is above",
    "unknown_output": "There is no output",
    "unsupported_database": "Oddsmith needs UTF8",
    "unsupported_extension": "extension is not supported",
    "worker_failed": "forked from did not start",
}
#: A command raises these too, with no status of their own.
ALSO_IN_A_TERMINAL = {("database_unavailable", 500)}


def test_every_route_is_listed(api):
    paths = checked(api.get(f"{api.url}/openapi.json"))["paths"]
    served = {
        path.removeprefix("/api/v1"): {method.upper() for method in methods}
        for path, methods in paths.items()
        if path.startswith("/api/v1")
    }
    rows = re.findall(r"^\| `(/\S+)` \| ([A-Z, ]+) \|", PAGE, re.MULTILINE)
    assert {path: set(methods.split(", ")) for path, methods in rows} == served


def listed_errors():
    rows = re.findall(r"^\| (\d{3}) \| (.+?) \|", PAGE, re.MULTILINE)
    return {(code, int(status)) for status, codes in rows for code in re.findall(r"\w+", codes)}


def text_of(paths):
    return "".join(path.read_text() for path in paths)


def test_every_error_code_is_listed_with_its_status():
    raised = {
        (code, status)
        for code, status in codes_in_source() - ALSO_IN_A_TERMINAL
        if status != WARNING and code not in NEVER_SHOWN
    }
    assert len(raised) > 80
    assert raised - listed_errors() == set()
    source = text_of(SOURCES)
    assert [code for code, _ in listed_errors() if f'"{code}"' not in source] == []


def test_every_warning_code_is_documented():
    warnings = {code for code, status in codes_in_source() if status == WARNING}
    assert len(warnings) > 50
    pages = text_of((ROOT / "docs").rglob("*.md"))
    assert {code for code in warnings if f"`{code}`" not in pages} == set()


def test_some_test_expects_every_code():
    tests = text_of(set((ROOT / "tests").rglob("test_*.py")) - {Path(__file__).resolve()})
    codes = {code for code, _ in codes_in_source() | listed_errors()}
    assert NEVER_SHOWN.keys() <= codes
    assert {code for code in codes if NEVER_SHOWN.get(code, f'"{code}"') not in tests} == set()
