"""A shadow's scoring, and the tests between an alias's versions."""

import numpy as np
import pytest
from scipy import stats

from models.reports.comparing import compare
from models.reports.held_out import HeldOut
from tests.monitoring.conftest import Watched, live_loans
from tests.support.codes import assert_warned
from tests.support.loans import expected_risk, loans, risks
from tests.support.processes import descendants
from tests.support.server import Server, checked, eventually


def delong(is_positive, scores):
    """The AUC and its variance, from every pair of rows."""
    wins = (1 + np.sign(scores[is_positive][:, None] - scores[~is_positive])) / 2
    return wins.mean(), sum(
        np.var(wins.mean(axis), ddof=1) / wins.shape[1 - axis] for axis in (0, 1)
    )


def set_alias(model, **challengers):
    checked(model.api.put(f"{model.path}/aliases/production", json={"version": 1, **challengers}))


def test_a_shadow_reads_its_own_columns_and_is_compared_in_pairs(each_model):
    model, api = each_model.log(), each_model.api
    wider = loans().assign(age=lambda rows: rows.income % 47)
    api.train(api.upload(wider), "default", "logistic", model.name, features=["income", "age"])
    set_alias(model, shadow=2)
    frame = live_loans(300).assign(age=lambda rows: rows.income % 47)
    assert risks(model.predict(frame[:200])) == pytest.approx(expected_risk(frame[:200]))
    checked(api.post(f"{model.path}/predict", content=frame[200:].to_csv(index=False)))
    model.predict(live_loans(7, first_id=1000))  # The shadow would refuse these.
    model.label(live_loans(1010).assign(default=frame.default).dropna())
    eventually(lambda: "shadow_skipped" in str(model.monitor()["warnings"]), 90)

    monitor = model.monitor()
    assert_warned(monitor, "shadow_skipped", "7 rows")
    assert [(v["rows"], v["shadowed"]) for v in monitor["versions"]] == [(307, 0), (300, 300)]
    candidates = [{"model": model.name, "version": number} for number in (1, 2)]
    body = {"dataset": api.upload(frame), "candidates": candidates}
    [offline] = checked(api.post("/evaluations?wait=60", json=body))["result"]["comparisons"]
    [live] = monitor["comparisons"]
    assert (live["a"], live["b"], live["paired"], live["rows"]) == (1, 2, True, 300)
    assert (live["auc_difference"], live["z"]) == pytest.approx(
        (offline["auc_difference"], offline["z"])
    )


def test_a_shadow_takes_a_matrix_as_the_alias_does_and_its_process_ends_with_it(tmp_path):
    columns, frame = ["balance", "income"], live_loans(50)
    with Server(data_dir=tmp_path) as server:
        api = server.api
        model = Watched.train(api, loans()[[*columns, "default"]]).log()
        api.train(
            api.upload(loans()[[*columns[::-1], "default"]]), "default", "logistic", model.name
        )
        others = set(descendants(server))
        set_alias(model, shadow=2)
        [process] = eventually(lambda: set(descendants(server)) - others)
        inputs = [
            {"name": name, "shape": cells.shape, "datatype": "FP64", "data": cells.tolist()}
            for name, cells in (("x", frame[columns].to_numpy()), ("loan", frame.loan.to_numpy()))
        ]
        checked(api.post(f"{api.url}/v2{model.path}/infer", json={"inputs": inputs}))
        set_alias(model)
        eventually(lambda: not process.is_running(), 90)
        shadowed, answered = api.read(f"{model.path}/logging/rows", id=7)["rows"]
    assert (shadowed["shadow"], shadowed["inputs"]) == (True, answered["inputs"])
    assert shadowed["outputs"] == pytest.approx(answered["outputs"])


def test_a_canary_is_compared_on_its_own_rows_and_only_while_it_ran(model):
    model.api.train(model.dataset, "default", "logistic", model.name, features=["balance"])
    frame = live_loans(500)
    model.log().predict(frame[400:])
    set_alias(model, canary={"version": 2, "share": 0.5})
    sides = {1: [], 2: []}
    for start in range(0, 400, 10):
        rows = frame[start : start + 10]
        reply = model.predict(rows)
        sides[reply["version"]] += zip(rows.default == "Yes", risks(reply), strict=True)
    model.label(frame)
    [live] = model.monitor()["comparisons"]
    (first, first_variance), (second, second_variance) = (
        delong(*map(np.array, zip(*side, strict=True))) for side in sides.values()
    )
    z = (first - second) / np.sqrt(first_variance + second_variance)
    assert (live["kind"], live["paired"], live["rows"]) == ("canary", False, 400)
    assert (live["auc_difference"], live["z"]) == pytest.approx((first - second, z))


@pytest.mark.parametrize("paired", [True, False])
def test_regressions_are_compared_by_their_squared_errors(paired):
    errors = np.random.default_rng(0).normal(size=(2, 30)) * [[1], [1.5]]
    a, b = (HeldOut("live", (), None, np.zeros(30), each[:, None]) for each in errors)
    expected = (
        stats.ttest_rel(*errors**2) if paired else stats.ttest_ind(*errors**2, equal_var=False)
    )
    test = compare(a, b, paired=paired)
    assert test["p_value"] == pytest.approx(expected.pvalue)
    assert test["mse_difference_ci"] == pytest.approx(list(expected.confidence_interval()))
