from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel
from sklearn.metrics import log_loss, roc_auc_score

from tests.registry.making import blurred, failure, loans, shuffled
from tests.support.codes import assert_refused, assert_warned
from tests.support.loans import risks
from tests.support.server import checked

BOTH = ["debt", "age"]
FULL_TREE = {"name": "tree", "min_samples_leaf": 1}


def train_to_production(model, frame, **request):
    logistic = {"target": "late", "algorithm": {"name": "logistic"}, "features": ["debt"]}
    body = {"dataset": model.api.upload(frame), "alias": "production", **logistic, **request}
    return checked(model.post(**body))["result"]


def test_by_no_route_does_a_guess_replace_a_model_that_knows_something(model):
    model.train()
    why = "no better than guessing, and version 1 is"
    assert_warned(train_to_production(model, shuffled(loans(0))), "alias_not_moved", why)
    cut = checked(model.post(from_version=2, threshold=0.3, alias="production"))["result"]
    assert_warned(cut, "alias_not_moved", why)
    assert_refused(model.point("production", 2), 409, "gate_failed", why)
    as_canary = model.point("production", 1, canary={"version": 2, "share": 0.01})
    assert_refused(as_canary, 409, "gate_failed", why)
    assert not model.verdict(2)["allowed"]
    assert not model.verdict(2, canary=True)["allowed"]
    assert (model.served(), len(model.history())) == (1, 1)
    # It may start an alias, replace another guess, or be a shadow.
    for reply in (model.point("a", 2), model.point("a", 3), model.point("production", 1, shadow=2)):
        assert not checked(reply)["forced"]
    page = model.api.get(f"{model.api.url}/ui{model.path}").text
    assert "Traffic, shadowed by version 2" in page
    # These rows are too few to tell the two apart.
    checked(model.gate(dataset=model.api.upload(loans(1, rows=8))))
    assert_refused(model.point("production", 2), 409, "gate_failed", why)


def test_a_guess_gains_nothing_by_going_unevaluated(model):
    untested, why = {"evaluation": {"method": "none"}}, "no better than guessing"
    model.train()
    noise = train_to_production(model, shuffled(loans(0)), algorithm=FULL_TREE, **untested)
    assert_warned(noise, "alias_not_moved", "on the rows of version 1")
    assert_refused(model.point("production", 2), 409, "gate_failed", why)
    # The usual last step, which fits once more on the same rows.
    assert train_to_production(model, loans(0), **untested)["serving_version"] == 3
    assert_warned(train_to_production(model, shuffled(loans(0))), "alias_not_moved", why)
    assert_refused(model.point("production", 2), 409, "gate_failed", why)
    model.api.delete(f"/datasets/{model.dataset}")
    assert_warned(checked(model.point("production", 2)), "not_evaluated", "only guesses")


def test_a_gate_bounds_the_reports_figures_and_history_has_it_all(each_model):
    model, api = each_model, each_model.api
    auc = api.read(model.train())["metrics"]["auc"]
    model.rethreshold()
    path = f"{model.path}/aliases/production/gate"
    assert failure(api.get(path)) == (404, "gate_not_found")
    for rules, why in (
        ({"min": {"auc": auc + 1e-3}}, "is below"),
        ({"max": {"log_loss": 0.01}}, "is above 0.01"),
        ({"max": {"rmse": 1}}, "no figure for `rmse`"),
    ):
        assert checked(model.gate(**rules)) == api.read(path)
        assert_refused(model.point("production", 2), 409, "gate_failed", why)
        assert why in model.verdict(2)["gate_failures"][0]
    checked(model.point("production", 2, force=True))
    checked(model.gate("new", min={"auc": auc}, max={"auc": auc}))
    checked(model.point("new", 1))
    assert api.delete(path).status_code == 204
    assert failure(api.delete(path)) == (404, "gate_not_found")

    history = [move for move in model.history() if move["alias"] == "production"]
    actions = ["promotion", "gate", "gate", "gate", "promotion", "gate"]
    assert [move["action"] for move in history] == actions
    assert [move["version"] for move in history] == [1, 1, 1, 1, 2, 2]
    forced = history[4]
    assert (forced["forced"], forced["gate"]["max"], history[5]["gate"]) == (
        True,
        {"rmse": 1},
        None,
    )
    assert forced["overridden"] == ["Version 2: it has no figure for `rmse`."]

    assert api.delete(model.path).status_code == 204
    model.train()
    assert failure(api.get(f"{model.path}/aliases/new/gate")) == (404, "gate_not_found")


def test_undoing_a_promotion_always_works_and_undoing_that_is_a_promotion(each_model):
    model, api = each_model, each_model.api
    model.train(api.upload(shuffled(loans(0))), features=BOTH)
    model.train(alias="production")
    checked(model.gate(min={"auc": 0.999}))
    checked(model.point("production", 2, shadow=1))  # Neither this nor the gate is a promotion.
    assert api.read(f"{model.path}/aliases/production")["rollback_version"] == 1
    assert model.verdict(1)["allowed"]
    undone = checked(model.point("production", 1))
    assert (undone["action"], undone["forced"], model.served()) == ("rollback", False, 1)
    assert checked(model.point("production", 1))["action"] == "traffic"
    assert api.read(f"{model.path}/aliases/production")["rollback_version"] is None
    assert failure(model.point("production", 2)) == (409, "gate_failed")
    assert checked(model.point("production", 2, force=True))["action"] == "promotion"
    assert checked(model.point("production", 1))["action"] == "rollback"


def test_a_dataset_stops_a_version_that_is_significantly_worse_there(each_model):
    model, api, test = each_model, each_model.api, loans(1, rows=600)
    dataset = api.upload(test)
    model.train(features=BOTH)
    checked(model.gate(dataset=dataset))
    result = train_to_production(model, blurred(loans(2)), features=BOTH)
    assert_warned(result, "alias_not_moved", "significantly worse than version 1")
    assert_refused(model.point("production", 2), 409, "gate_failed", "significantly worse")

    rows, late = test.to_dict("records"), test.late == "yes"
    old, new = (risks(api.predict(f"{model.path}/versions/{n}", rows), "yes") for n in (1, 2))
    verdict = model.verdict(2)
    assert verdict["metrics"]["log_loss"] == pytest.approx(log_loss(late, new))
    gap = roc_auc_score(late, new) - roc_auc_score(late, old)
    assert verdict["comparison"]["difference"] == pytest.approx(gap)

    assert train_to_production(model, loans(3))["serving_version"] == 3
    cut = checked(model.post(from_version=3, threshold=0.3, alias="production"))["result"]
    assert cut["serving_version"] == 4
    assert_refused(api.delete(f"/datasets/{dataset}"), 409, "dataset_in_use", model.name)
    checked(model.gate())
    assert api.delete(f"/datasets/{dataset}").status_code == 204


def test_a_version_gains_nothing_from_having_seen_the_gates_rows(model):
    api, test = model.api, loans(1, rows=300)
    model.train()
    checked(model.gate(dataset=api.upload(test)))
    assert_warned(train_to_production(model, test), "alias_not_moved", "was trained on")
    version = model.train(api.upload(pd.concat([loans(2), test[:200]])))
    verdict, unseen = model.verdict(3), test[200:]
    assert_warned(verdict, "test_rows_in_training", "200 rows")
    scores = risks(api.predict(version, unseen.to_dict("records")), "yes")
    assert verdict["metrics"]["auc"] == pytest.approx(roc_auc_score(unseen.late == "yes", scores))
    model.train(api.upload(loans(2).rename(columns={"age": "years"})), features=["years"])
    assert_refused(model.point("production", 4), 409, "gate_failed", "years")


def test_an_unevaluated_regression_is_no_guess_just_because_prices_have_risen(model):
    def train(cost, **more):
        request = {"target": "cost", "task": "regression", "algorithm": FULL_TREE, **more}
        return train_to_production(model, loans(0).assign(cost=cost), **request)

    debt, untested = loans(0).debt, {"evaluation": {"method": "none"}}
    train(100 + 9 * debt)
    assert_warned(train(loans(1).debt, **untested), "alias_not_moved", "no better than guessing")
    assert train(150 + 12 * debt, **untested)["serving_version"] == 3


def test_regressions_are_compared_by_their_squared_errors(model):
    api = model.api
    frames = [loans(seed).assign(cost=lambda rows: rows.debt * 9 + rows.age) for seed in (0, 1)]
    request = {"task": "regression", "features": ["debt"]}
    versions = [
        api.train(api.upload(frames[0]), "cost", tree, model.name, **request)
        for tree in ({"name": "tree", "max_depth": depth} for depth in (4, 1))
    ]
    checked(model.gate(dataset=api.upload(frames[1])))
    answers = (api.predict(v, frames[1].to_dict("records"))["predictions"] for v in versions)
    old, new = (np.square([p["value"] for p in each] - frames[1].cost) for each in answers)
    expected, verdict = ttest_rel(new, old), model.verdict(2)
    assert verdict["comparison"]["p_value"] == pytest.approx(expected.pvalue, abs=0)
    assert verdict["comparison"]["difference_ci"] == pytest.approx(expected.confidence_interval())
    assert not verdict["allowed"]


def test_racing_moves_are_each_judged_against_the_version_that_they_replace(each_model):
    model, api = each_model, each_model.api
    worse = api.upload(blurred(loans(2)))
    for dataset in (worse, worse, worse, None):
        model.train(dataset, features=BOTH)
    checked(model.gate(dataset=api.upload(loans(1, rows=600))))
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda n: model.point("production", n), [2, 3, 4, 2, 3, 4]))
    assert {reply.status_code for reply in replies} <= {200, 409}
    history = model.history()
    assert len(history) == 2 + sum(reply.is_success for reply in replies)
    assert all(
        after["previous_version"] == before["version"] for before, after in pairwise(history)
    )
    steps = [(m["previous_version"], m["action"]) for m in history]
    assert (4, "promotion") not in steps
    assert model.served() == history[-1]["version"]


def test_a_gate_that_cannot_work_is_refused(model):
    model.train()
    for rules, code, why in (
        ({"min": {"aux": 1}}, "invalid_request", "'aux' is not a metric"),
        ({"min": {"auc_ci": 1}}, "invalid_request", "is not a metric"),
        ({"min": {"auc": 0.9}, "max": {"auc": 0.8}}, "invalid_request", "is above"),
        ({"min": {"auc": True}}, "invalid_request", "min.auc"),
        ({"dataset": "example-iris"}, "missing_column", "late"),
        ({"dataset": model.api.upload("x\n" + "1\n" * 1_000_001)}, "too_costly", "a sample"),
    ):
        assert_refused(model.gate(**rules), 422, code, why)
    assert failure(model.gate(dataset="absent")) == (404, "dataset_not_found")
    assert failure(model.gate("latest")) == (422, "reserved_alias")
    assert len(model.history()) == 1
