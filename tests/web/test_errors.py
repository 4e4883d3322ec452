import pytest

VERSIONS = "/models/errors/versions"


def problem(reply, status):
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    return reply.json()


def test_an_unknown_path_or_method_is_a_problem(api):
    assert problem(api.get("/nothing"), 404)["code"] == "not_found"
    assert problem(api.patch("/models"), 405)["code"] == "method_not_allowed"


def test_a_nul_in_a_path_is_not_found(each_api):
    assert problem(each_api.get("/datasets/a%00b"), 404)["code"] == "not_found"


def test_a_misspelt_field_is_named(api):
    body = {"dataset": "example-iris", "target": "Species", "algoritm": {"name": "lda"}}
    assert "`algoritm` is not a field" in problem(api.post(VERSIONS, json=body), 422)["detail"]


@pytest.mark.parametrize(
    "body", [b"{", b'{"seed": NaN}', b'{"target": "\\ud800"}', b"\xff", b"[" * 100_000]
)
def test_a_body_that_is_not_json_is_refused(api, body):
    assert problem(api.post(VERSIONS, content=body), 400)["code"] == "malformed_json"


def test_json_is_read_under_curls_default_content_type(api):
    reply = api.post(
        "/models/plain-curl/versions?wait=60",
        content='{"dataset": "example-iris", "target": "Species", "algorithm": {"name": "lda"}}',
        headers={"Content-Type": "application/x-www-form-urlencoded"},
    )
    assert reply.json()["status"] == "succeeded"


@pytest.mark.parametrize("declares_length", [True, False])
def test_a_body_past_the_limit_is_refused_by_name(api, declares_length):
    body = b" " * (2**20 + 1)
    reply = api.post(VERSIONS, content=body if declares_length else iter([body]))
    assert "ODDSMITH_MAX_REQUEST_BYTES" in problem(reply, 413)["detail"]


def test_an_option_beside_a_file_in_a_form_is_refused_rather_than_ignored(api):
    version = api.train("example-play-tennis", "PlayTennis", "naive_bayes")
    files = {"file": "Outlook,Temperature,Humidity,Wind\nSunny,Cool,High,Strong\n"}
    assert api.post(f"{version}/predict", files=files).status_code == 200
    reply = api.post(f"{version}/predict", files=files, data={"threshold": "0.01"})
    assert "Options go in the query" in problem(reply, 400)["detail"]
