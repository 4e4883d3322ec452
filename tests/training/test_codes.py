import pytest

from tests.support.codes import assert_refused, assert_warned
from tests.support.loans import loans

NOT_EVALUATED = {"method": "none"}
ONE_TREE = {"name": "random_forest", "n_estimators": 1}


def bagged(estimator, times=2):
    return {"name": "bagging", "n_estimators": times, "estimator": estimator}


REFUSALS = {
    "invalid_column": ({"features": ["default"]}, "`default` is the target"),
    "missing_column": ({"target": "defualt"}, "defualt"),
    "one_class": ({"target": "country"}, "`country` has only one class"),
    "too_many_classes": ({"target": "balance"}, "`balance`"),
    "stray_value": ({"features": ["age"]}, "about 40"),
    "invalid_time_column": ({"evaluation": {"time": "year"}}, "is missing in 2 rows"),
    "ambiguous_dates": ({"evaluation": {"time": "opened"}}, "which part is the day"),
    "too_many_estimators": (
        {"algorithm": bagged({"name": "random_forest", "n_estimators": 100}, 60)},
        "ODDSMITH_MAX_ESTIMATORS",
    ),
    "too_deeply_nested": (
        {"algorithm": bagged(bagged(bagged(bagged({"name": "lda"}))))},
        "nested 5 deep",
    ),
    "negative_count": (
        {"algorithm": {"name": "naive_bayes", "numbers": "multinomial"}, "features": ["change"]},
        "`change` has negative values",
    ),
    "number_too_large": ({"features": ["huge"]}, "variance of `huge`"),
}
WARNINGS = {
    "column_left_out": ({"features": ["balance", "weight"], "weights": "weight"}, "`weight`"),
    "zero_weight": ({"weights": "weight"}, "Left out 3 "),
    "levels_pooled": ({"features": ["town"]}, "`town` keeps its 249"),
    "rows_not_tested": ({"evaluation": {"method": "bootstrap", "resamples": 2}}, "`resamples`"),
    # Only one model's scores can give no width: refitting always adds some.
    "interval_collapsed": (
        {"features": ["outcome"], "algorithm": "tree", "evaluation": {"method": "holdout"}},
        "has no width",
    ),
}


@pytest.fixture(scope="module")
def dataset(api):
    frame = loans(600)
    return api.upload(
        frame.assign(
            country="NZ",
            age=["about 40", *(20 + row % 50 for row in range(599))],
            opened=["01/02/2024", "03/04/2024"] * 300,
            year=[None, None, *(2000 + row % 20 for row in range(598))],
            change=frame.balance - 1000,
            huge=frame.balance * 1e200,
            weight=[0] * 3 + [1] * 597,
            town=[f"town{row % 300}" for row in range(600)],
            outcome=frame.default,
        )
    )


def refusal(api, dataset, target="default", **request):
    body = {"dataset": dataset, "target": target, "algorithm": {"name": "lda"}, **request}
    return api.post("/models/refused/versions?wait=120", json=body)


@pytest.mark.parametrize("code", REFUSALS)
def test_a_request_that_cannot_be_trained_names_the_cause(api, dataset, code):
    request, cause = REFUSALS[code]
    assert_refused(refusal(api, dataset, **{"features": ["balance"], **request}), 422, code, cause)


@pytest.mark.parametrize("code", WARNINGS)
def test_a_version_says_what_it_could_not_use(api, dataset, code):
    request, cause = WARNINGS[code]
    request = {"algorithm": "lda", "features": ["balance"], **request}
    assert_warned(api.read(api.train(dataset, "default", **request)), code, cause)


@pytest.mark.parametrize("algorithm", ["tree", {"name": "auto", "candidates": [{"name": "tree"}]}])
def test_trees_pool_no_levels(api, dataset, algorithm):
    version = api.read(api.train(dataset, "default", algorithm, features=["town"]))
    assert "levels_pooled" not in [warning["code"] for warning in version["warnings"]]


@pytest.mark.parametrize(
    ("step", "types", "is_refused"),
    [(7, {}, True), (7, {"y": "category"}, False), (1, {}, False)],
    ids=["amounts", "declared codes", "classes numbered in turn"],
)
def test_many_scattered_whole_numbers_are_an_amount(api, step, types, is_refused):
    dataset = api.upload([{"x": row % 97 / 2, "y": row % 120 * step} for row in range(360)])
    request = {"dataset": dataset, "target": "y", "types": types, "evaluation": NOT_EVALUATED}
    reply = api.post(
        "/models/many/versions?wait=120", json=request | {"algorithm": {"name": "lda"}}
    )
    if is_refused:
        assert_refused(reply, 422, "too_many_classes", '"task": "regression"')
    else:
        assert reply.json()["status"] == "succeeded"


def test_a_table_of_constants_has_nothing_to_learn_from(api):
    reply = refusal(api, api.upload("country,default\nNZ,Yes\nNZ,No\nNZ,Yes\nNZ,No\n"))
    assert_refused(reply, 422, "no_features", "`country`")


def test_a_bag_whose_only_sample_holds_one_class_is_refused(api):
    dataset = api.upload("x,default\n1,Yes\n2,No\n")
    request = {"algorithm": bagged({"name": "lda"}, 1), "evaluation": NOT_EVALUATED}
    # Half of all samples of two rows hold one class.
    replies = (refusal(api, dataset, seed=seed, **request) for seed in range(20))
    reply = next(reply for reply in replies if reply.is_error)
    assert_refused(reply, 422, "too_few_rows", "held one class only")


def test_a_forest_that_draws_every_group_has_no_row_to_test_on(api):
    dataset = api.upload(loans(100))
    request = {"algorithm": ONE_TREE, "evaluation": {"method": "out_of_bag", "group": "student"}}
    # Half of all samples of two groups hold both.
    replies = (refusal(api, dataset, seed=seed, **request) for seed in range(20))
    reply = next(reply for reply in replies if reply.is_error)
    assert_refused(reply, 422, "nothing_held_out", "`out_of_bag` left no row")


def test_two_rows_are_too_few_to_calibrate_on(api):
    dataset = api.upload("x,y\n1,Yes\n2,No\n")
    version = api.train(dataset, "y", ONE_TREE, calibration="sigmoid", evaluation=NOT_EVALUATED)
    assert_warned(api.read(version), "not_adjusted", "too few rows to learn a calibration")


def test_a_discriminant_summary_says_which_test_it_could_not_make(api):
    version = api.train("example-play-tennis", "PlayTennis", "lda", evaluation=NOT_EVALUATED)
    assert_warned(api.read(f"{version}/summary"), "not_tested", "Mardia's tests need number")
