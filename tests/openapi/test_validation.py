import pytest

REQUEST = {"dataset": "example-iris", "target": "Species"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"algorithm": {"name": "lda", "prior": "equal"}},
            "`algorithm.prior` is not a field of this request. Check its spelling.",
        ),
        (
            {"algorithm": {"name": "voting", "estimators": [{"name": "lda"}, {}]}},
            "`algorithm.estimators.1.name` is required.",
        ),
        (
            {"algorithm": {"name": "lda", "priors": {"setosa": 2}}},
            "`algorithm.priors.setosa`: Input should be less than 1, got 2.",
        ),
        (
            {"algorithm": {"name": "lda", "priors": "same"}},
            "`algorithm.priors`: Input should be an object or 'equal', got 'same'.",
        ),
        ({"algorithm": "lda"}, "`algorithm`: Input should be an object, got 'lda'."),
        ({"threshold": 2}, "`threshold`: Input should be less than or equal to 1, got 2."),
        ({"threshold": {"rule": "min_sensitivity"}}, "`threshold.value` is required."),
        (
            {"alias": "1st"},
            "`alias`: Input should be 1 to 64 letters, digits, `-`, `_` or `.`, "
            "starting with a letter, got '1st'.",
        ),
    ],
)
def test_a_message_names_the_place_in_the_request(api, change, message):
    problem = api.post("/models/refused/versions", json=REQUEST | change).json()
    assert (problem["status"], problem["code"]) == (422, "invalid_request")
    assert problem["errors"] == [{"message": message}]


def test_an_unknown_algorithm_lists_the_known_ones(api):
    body = REQUEST | {"algorithm": {"name": "svm"}}
    detail = api.post("/models/refused/versions", json=body).json()["detail"]
    assert detail.startswith("`algorithm.name`: Input should be one of 'logistic', ")
    assert detail.endswith("got 'svm'.")


def test_parameters_and_whole_bodies_are_named(api):
    assert api.get("/models", params={"limit": 0}).json()["detail"].startswith("`limit`: ")
    assert api.post("/evaluations").json()["detail"] == "`body` is required."
    assert api.post("/batches", json=[]).json()["detail"] == "`body`: Input should be an object."


def test_a_flood_of_mistakes_gives_twenty(api):
    body = REQUEST | {"features": list(range(10_000))}
    assert len(api.post("/models/refused/versions", json=body).json()["errors"]) == 20
