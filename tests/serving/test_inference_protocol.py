import json
import random
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from app.core.settings import Settings
from app.inference_protocol.codec import HEADER_LENGTH
from app.inference_protocol.endpoints import infer
from app.serving.call import Call
from models.core.errors import OddsmithError
from tests.support.loans import ROW, risks
from tests.support.server import checked
from tests.support.tools import tool_folder

COLUMNS = {
    "balance": [100, 2400.5, 900],
    "income": [3e4, None, 5e4],
    "student": ["No", "Yes", None],
}
ROWS = [dict(zip(COLUMNS, cells, strict=True)) for cells in zip(*COLUMNS.values(), strict=True)]


def tensor(name, data, datatype="FP64", shape=None):
    return {"name": name, "datatype": datatype, "shape": shape or [len(data)], "data": data}


INPUTS = [tensor("balance", [1500]), tensor("income", [40000]), tensor("student", ["Yes"], "BYTES")]


def post(api, model, **options):
    return api.post(f"{api.url}/v2/models/{model.name}/infer", **options)


@pytest.fixture(scope="module")
def seen(api, credit, numeric):
    python = tool_folder("clients") / "python"
    script = Path(__file__).with_name("standard_clients.py")
    command = [python, script, api.url, credit.name, numeric.name, json.dumps(COLUMNS)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("client", ["triton", "kserve"])
def test_standard_clients_get_the_answers_of_the_predict_route(api, credit, numeric, seen, client):
    assert seen[client]["health"] == [True, True, True]
    for model, replies in ((credit, seen[client]["mixed"]), (numeric, seen[client]["matrix"])):
        expected = api.predict(model.path, ROWS)["predictions"]
        for reply in replies:
            assert reply["predict"] == [row["label"] for row in expected]
            assert reply["classes"] == list(expected[0]["probabilities"])
            chances = [list(row["probabilities"].values()) for row in expected]
            np.testing.assert_allclose(reply["predict_proba"], chances, rtol=0, atol=1e-12)


def test_tritonclient_reads_metadata_and_errors(credit, seen):
    triton = seen["triton"]
    inputs = [(found["name"], found["datatype"]) for found in triton["metadata"]["inputs"]]
    assert inputs == [("balance", "FP64"), ("income", "FP64"), ("student", "BYTES")]
    assert triton["server"]["extensions"] == ["binary_tensor_data"]
    assert credit.name in [entry["name"] for entry in triton["index"]]
    assert not triton["absent_is_ready"]
    assert "There is no model 'nothing'" in triton["error"]


def test_a_request_in_mlservers_style_gets_one_output(api, credit):
    body = {"id": "a1", "parameters": {"content_type": "pd", "threshold": 0.01}, "inputs": INPUTS}
    reply = checked(post(api, credit, json=body))
    assert (reply["id"], reply["model_version"]) == ("a1", "1")
    assert reply["outputs"] == [tensor("predict", ["Yes"], "BYTES", [1, 1])]


def test_a_nested_matrix_equals_a_flat_one_and_warnings_are_passed_on(api, numeric):
    nested, flat = (
        checked(post(api, numeric, json={"inputs": [tensor("x", data, shape=[2, 2])]}))
        for data in ([[1, 3e4], [1e9, 3e4]], [1, 3e4, 1e9, 3e4])
    )
    assert nested == flat
    assert json.loads(flat["parameters"]["warnings"])[0]["rows"] == [1]


@pytest.mark.parametrize(
    ("datatype", "content"),
    [
        ("FP32", struct.pack("<2f", 1504, 40192)),
        ("FP16", struct.pack("<2e", 1504, 40192)),
        ("BF16", b"\xbc\x44\x1d\x47"),
        ("UINT16", struct.pack("<2H", 1504, 40192)),
        ("INT64", struct.pack("<2q", 1504, 40192)),
    ],
)
def test_binary_numbers_of_any_type(api, numeric, datatype, content):
    about = {"name": "x", "shape": [1, 2], "datatype": datatype}
    head = json.dumps({"inputs": [{**about, "parameters": {"binary_data_size": len(content)}}]})
    headers = {HEADER_LENGTH: str(len(head))}
    reply = checked(post(api, numeric, content=head.encode() + content, headers=headers))
    expected = api.predict(numeric.path, [{"balance": 1504, "income": 40192}])
    assert reply["outputs"][1]["data"] == [risks(expected, label)[0] for label in "012"]


def test_a_regression_gives_its_value(api, regression):
    inputs = [*INPUTS, tensor("default", ["No"], "BYTES")]
    [output] = checked(post(api, regression, json={"inputs": inputs}))["outputs"]
    [expected] = api.predict(regression.path, [{**ROW, "default": "No"}])["predictions"]
    assert output == tensor("predict", [expected["value"]], shape=[1, 1])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"inputs": INPUTS[:2]}, "student"),
        ({"inputs": [*INPUTS, INPUTS[0]]}, "twice"),
        ({"inputs": [tensor("balance", [1, 2]), *INPUTS[1:]]}, "shape"),
        ({"inputs": [tensor("balance", [1], shape=[2]), *INPUTS[1:]]}, "shape"),
        ({"inputs": [tensor("balance", ["lots"]), *INPUTS[1:]]}, "balance"),
        ({"inputs": [tensor("x", [1, 2, 3], shape=[1, 3])]}, "one input for each column"),
        ({"inputs": [tensor("x", [1], "FP128")]}, "datatype"),
        ({"inputs": INPUTS, "outputs": [{"name": "transform"}]}, "predict_proba"),
        (
            {
                "inputs": INPUTS,
                "outputs": [{"name": "predict", "parameters": {"classification": 2}}],
            },
            "classification",
        ),
    ],
)
def test_errors_take_the_protocols_form(api, credit, body, cause):
    response = post(api, credit, json=body)
    assert response.status_code in (400, 422)
    assert response.headers["content-type"] == "application/json"
    assert cause in response.json()["error"]


def test_a_damaged_binary_request_gives_an_answer_or_one_of_our_errors(predictor):
    draw, settings, answered = random.Random(0), Settings(), 0
    oddities = [-1, 0, 1, 3, 2**31, 10**30, 1.5, True, None, "8", [], {}, [2, 1, 1], [0, 2**31 - 1]]
    oddities += ["BOOL", "BYTES", "FP16", "BF16", "UINT64", [1, 2], [2, 0]]

    def perhaps(value):
        return draw.choice(oddities) if draw.random() < 0.06 else value

    for _ in range(4000):
        content = bytearray(struct.pack("<2dI1sI1s", 1, 2, 1, b"a", 1, b"b"))
        for _ in range(draw.randrange(3)):
            at = draw.randrange(len(content))
            content[at : at + draw.choice([1, 1, 1, 1, 0, 4])] = draw.randbytes(1)
        inputs = [
            {
                "name": perhaps(name),
                "shape": perhaps([perhaps(2)]),
                "datatype": perhaps(datatype),
                "parameters": perhaps({"binary_data_size": perhaps(size)}),
            }
            for name, datatype, size in (("n", "FP64", 16), ("c", "BYTES", 10))
        ]
        head = json.dumps({"inputs": inputs}).encode()
        headers = {HEADER_LENGTH: str(perhaps(len(head))).encode()}
        try:
            reply = infer(predictor, Call(head + content, headers, b"", settings))
        except OddsmithError as error:
            assert getattr(error, "status", 422) < 500  # noqa: PT017
        else:
            assert sum(json.loads(reply.body)["outputs"][1]["data"]) == pytest.approx(2)
            answered += 1
    assert answered > 500


def test_cells_that_mlserver_sends_as_json_text_are_decoded(api, credit):
    student = tensor("student", ['"Yes"'], "BYTES") | {"parameters": {"content_type": "pd_json"}}
    reply = checked(post(api, credit, json={"inputs": [*INPUTS[:2], student]}))
    assert reply == checked(post(api, credit, json={"inputs": INPUTS}))
