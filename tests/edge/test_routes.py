"""What HTTP promises on every route: encodings, methods, paths and queries."""

import gzip
import json
import re
import zlib

import pytest

from app.server.targets import PROBES
from tests.support.codes import assert_refused
from tests.support.server import checked

GZIP = {"Content-Encoding": "gzip"}
CSV = b"balance,income,student\n" + b"1500,40000,Yes\n900,25000,No\n" * 20_000


@pytest.fixture(scope="module")
def paths(api):
    """Each documented path, with its parameters filled in, and its methods."""
    documented = checked(api.get(f"{api.url}/openapi.json"))["paths"]
    return {re.sub(r"\{\w+\}", "absent", path): set(each) for path, each in documented.items()}


def test_a_json_request_may_be_gzipped(api):
    body = {"dataset": "example-iris", "target": "Species", "algorithm": {"name": "lda"}}
    packed = gzip.compress(json.dumps(body).encode())
    job = checked(api.post("/models/gzipped/versions?wait=120", content=packed, headers=GZIP))
    assert job["status"] == "succeeded"


@pytest.mark.parametrize(
    ("encoding", "packed"),
    [
        ("gzip", gzip.compress(CSV)),
        ("gzip", gzip.compress(CSV[:999]) + gzip.compress(CSV[999:], 0)),
        ("deflate", zlib.compress(CSV)),
    ],
    ids=["gzip", "two members", "deflate"],
)
def test_an_upload_may_be_encoded(api, encoding, packed):
    reply = api.post("/datasets", content=packed, headers={"Content-Encoding": encoding})
    assert checked(reply)["rows"] == 40_000


def test_a_form_may_be_gzipped(api, predict_path):
    form = api.build_request("POST", "/", files={"file": CSV[:38]})
    headers = GZIP | {"Content-Type": form.headers["content-type"]}
    sent = {"content": gzip.compress(form.read()), "headers": headers}
    assert checked(api.post("/datasets", **sent))["rows"] == 1
    assert len(checked(api.post(api.url + predict_path, **sent))["predictions"]) == 1


@pytest.mark.parametrize("path", ["/datasets", "/batches", "/models/any/predict"])
def test_a_body_that_is_not_what_its_encoding_says_is_refused(api, path):
    for damaged in (CSV, gzip.compress(CSV)[:-1], gzip.compress(CSV) + b"more"):
        reply = api.post(path, content=damaged, headers=GZIP)
        assert_refused(reply, 400, "malformed_body", "gzip")
    reply = api.post(path, content=b"{}", headers={"Content-Encoding": "br"})
    assert_refused(reply, 415, "unsupported_encoding", "gzip or deflate")


def test_a_405_lists_every_method_of_its_path(api, paths):
    for path, methods in paths.items():
        reply = api.patch(api.url + path)
        allowed = set(reply.headers["allow"].lower().split(", "))
        assert (reply.status_code, allowed) == (
            405,
            methods | ({"head"} if "get" in methods else set()),
        )


@pytest.mark.parametrize("path", ["/", "/docs", "/healthz", "/v2", "/api/v1/datasets/example-iris"])
def test_head_is_get_without_the_body(api, path):
    head, get = api.head(api.url + path), api.get(api.url + path)
    assert (head.status_code, head.content) == (200, b"")
    assert head.headers["content-type"] == get.headers["content-type"]


def test_the_protocols_root_may_end_in_a_slash(api):
    assert checked(api.get(f"{api.url}/v2/"))["name"] == "oddsmith"


@pytest.mark.parametrize(
    ("typed", "page"),
    [
        ("/docs/", "/docs"),
        ("/ui/", "/"),
        ("/ui", "/"),
        ("/ui/models/a/?limit=2", "/ui/models/a?limit=2"),
    ],
)
def test_a_page_with_a_trailing_slash_leads_to_the_page(api, typed, page):
    reply = api.get(api.url + typed)
    assert (reply.status_code, reply.headers["location"]) == (308, page)


def test_an_unknown_parameter_is_named_on_every_route(api, paths):
    for path in paths.keys() - PROBES:
        for method in paths[path]:
            reply = api.request(method, f"{api.url}{path}?treshold=0.1")
            assert reply.status_code == 422, (method, path)
            assert "`treshold` is not a parameter" in reply.text, (method, path)


def test_the_parameters_that_a_route_takes_are_those_that_it_documents(api):
    for path, operations in checked(api.get(f"{api.url}/openapi.json"))["paths"].items():
        for method, operation in operations.items() if path not in PROBES else ():
            reply = api.request(method, api.url + re.sub(r"\{\w+\}", "absent", path) + "?x")
            taken = re.findall(r"`(\w+)`", reply.text.partition("It takes")[2].partition(".")[0])
            listed = operation.get("parameters", ())
            assert set(taken) == {each["name"] for each in listed if each["in"] == "query"}, path


@pytest.mark.parametrize("query", ["treshold=0.1", "treshold=", "explain=true&treshold"])
def test_a_loaded_model_refuses_one_too_and_lists_its_own(api, predict_path, one_row, query):
    reply = api.post(f"{api.url}{predict_path}?{query}", content=one_row)
    assert_refused(reply, 422, "invalid_request", "`threshold`")


@pytest.mark.parametrize("path", ["/", "/docs", "/openapi.json", "/ui/sign-in", *sorted(PROBES)])
def test_pages_and_probes_ignore_unknown_parameters(api, path):
    assert api.get(f"{api.url}{path}?utm_source=mail").status_code == 200
