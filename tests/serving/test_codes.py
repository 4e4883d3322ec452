import pytest

from tests.support.codes import assert_refused
from tests.support.loans import ROW, loans

REFUSALS = {
    "empty_body": ({"content": b""}, 400, "The body is empty"),
    "malformed_form": ({"files": {"rows": "a\n1\n"}}, 400, "named `file`"),
    "malformed_body": ({"content": b"{}", "headers": {"Content-Encoding": "gzip"}}, 400, "gzip"),
    "unsupported_encoding": ({"json": {}, "headers": {"Content-Encoding": "br"}}, 415, "gzip or"),
    "invalid_row": ({"json": {"rows": [ROW, 5]}}, 422, "Row 1: Expected an object"),
    "missing_column": ({"json": {"rows": [{"balance": 1, "student": "No"}]}}, 422, "income"),
    "invalid_value": ({"json": {"rows": [ROW | {"income": "lots"}]}}, 422, "column 'income'"),
    "unusual_values": (
        {"json": {"rows": [ROW, ROW | {"student": "Maybe"}], "strict": True}},
        422,
        "Row 1",
    ),
}

BALANCE = {"name": "balance", "datatype": "FP64", "shape": [1], "data": [1500]}
INPUTS = [BALANCE, BALANCE | {"name": "income"}]
#: The protocol has no codes, so its clients have only these words.
TENSOR_REFUSALS = {
    "There is no output 'odds'": {"outputs": [{"name": "odds"}]},
    "The classification extension is not supported": {
        "outputs": [{"name": "predict", "parameters": {"classification": 2}}]
    },
    "1 elements, which do not fit shape [2]": {"inputs": [BALANCE | {"shape": [2]}]},
    "Got shape [1, 3]": {"inputs": [BALANCE | {"shape": [1, 3], "data": [1, 2, 3]}]},
}


@pytest.mark.parametrize("code", REFUSALS)
def test_a_request_that_cannot_be_scored_names_the_cause(api, credit, code):
    request, status, cause = REFUSALS[code]
    assert_refused(api.post(f"{credit.path}/predict", **request), status, code, cause)


def test_three_classes_take_no_threshold(api, numeric):
    reply = api.post(f"{numeric.path}/predict", json={"rows": [ROW], "threshold": 0.3})
    assert_refused(reply, 422, "threshold_not_applicable", "two classes")


def test_a_deleted_batch_is_not_found(api, credit):
    body = {"model": credit.name, "dataset": api.upload(loans(5))}
    batch = f"/batches/{api.post('/batches?wait=120', json=body).json()['id']}"
    assert api.delete(batch).is_success
    assert_refused(api.get(batch), 404, "batch_not_found", "There is no batch")


@pytest.mark.parametrize("cause", TENSOR_REFUSALS)
def test_a_v2_client_is_told_the_cause(api, numeric, cause):
    body = {"inputs": INPUTS} | TENSOR_REFUSALS[cause]
    reply = api.post(f"{api.url}/v2/models/{numeric.name}/infer", json=body)
    assert reply.status_code == 400
    assert cause in reply.json()["error"]


def test_a_v2_header_length_past_the_body_is_refused(api, numeric):
    headers = {"Inference-Header-Content-Length": "3"}
    reply = api.post(f"{api.url}/v2/models/{numeric.name}/infer", content=b"{}", headers=headers)
    assert reply.status_code == 400
    assert "must be a count of at most 2 bytes" in reply.json()["error"]
