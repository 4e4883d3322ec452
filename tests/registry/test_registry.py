import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from app.registry.report_schemas import ReportOut
from tests.registry.making import failure, loans
from tests.support.server import checked


def test_aliases_choose_what_is_served_and_leave_a_history(each_model):
    model, api = each_model, each_model.api
    model.train()
    assert model.rethreshold()["serving_version"] == model.served() == 1
    assert checked(model.point("production", "latest", note="Cheaper."))["previous_version"] == 1
    assert model.served() == 2
    checked(model.point("old", 1))
    assert api.read(model.path)["aliases"] == {"old": 1, "production": 2}
    assert api.read(f"{model.path}/versions/old")["aliases"] == ["old"]
    assert api.delete(f"{model.path}/aliases/old").status_code == 204
    assert failure(api.get(f"{model.path}/versions/old")) == (404, "version_not_found")
    moves = api.read(f"{model.path}/history")["items"]
    assert [(m["alias"], m["previous_version"], m["version"]) for m in moves] == [
        ("old", 1, None),
        ("old", None, 1),
        ("production", 1, 2),
        ("production", None, 1),
    ]
    assert moves[2]["note"] == "Cheaper."
    assert all(move["created_by"] and move["created_at"] for move in moves)


def test_numbers_are_never_used_again(each_model):
    model, api = each_model, each_model.api
    model.train()
    model.rethreshold()
    assert failure(api.delete(f"{model.path}/versions/1")) == (409, "version_in_use")
    assert api.delete(f"{model.path}/versions/2").status_code == 204
    assert api.read(model.path)["latest_version"] == 1
    assert model.rethreshold()["version"] == 3
    assert api.delete(model.path).status_code == 204
    assert failure(api.get(model.path)) == (404, "model_not_found")
    assert api.post(f"{model.path}/predict", json={"rows": []}).status_code == 404
    assert model.name not in [m["name"] for m in api.read("/models", limit=1000)["items"]]
    model.train()
    assert model.served() == 4
    assert api.read(model.path)["version_count"] == 1


def test_listings_are_paged(each_model):
    model, api = each_model, each_model.api
    model.train()
    model.rethreshold(), model.rethreshold()
    first = api.read(f"{model.path}/versions", limit=2)
    second = api.read(f"{model.path}/versions", limit=2, after=first["next"])
    assert [item["version"] for item in first["items"] + second["items"]] == [3, 2, 1]
    assert second["next"] is None
    assert second["items"][0] == api.read(f"{model.path}/versions/1")
    assert api.read("/models", limit=1, after=model.name[:-1])["items"] == [api.read(model.path)]


def test_a_move_that_would_break_callers_needs_force(model):
    model.train()
    wider = model.post(
        dataset=model.dataset, target="late", algorithm={"name": "logistic"}, alias="production"
    )
    assert "alias_not_moved" in [w["code"] for w in checked(wider)["result"]["warnings"]]
    model.train(model.api.upload(loans(0).replace({"no": "0", "yes": "1"})))
    for version, reason in [(2, "['age']"), (3, "classes")]:
        refusal = model.point("production", version)
        assert failure(refusal) == (409, "breaking_change")
        assert reason in refusal.json()["detail"]
    assert model.served() == 1
    assert checked(model.point("production", 2, force=True))["forced"]
    assert not checked(model.point("production", 1))["forced"]


def test_a_threshold_recounts_the_held_out_predictions(model):
    api, test = model.api, loans(1)
    version = model.train(evaluation={"method": "dataset", "dataset": api.upload(test)})
    answers = api.predict(version, test.to_dict("records"))["predictions"]
    scores = np.array([answer["probabilities"]["yes"] for answer in answers])
    stored = api.read(f"{version}/report")
    assert not ReportOut.model_validate(stored).model_extra
    assert api.read(f"{version}/report", threshold=0.5) == stored
    assert api.read(version)["metrics"] == stored["metrics"]
    report = api.read(f"{version}/report", threshold=0.2)
    assert report["confusion"] == confusion_matrix(test.late == "yes", scores >= 0.2).tolist()
    assert (report["threshold"], report["auc_ci_approximate"]) == (0.2, False)


def test_a_version_from_another_changes_only_the_threshold_and_outlives_it(model):
    api, source = model.api, model.train()
    row = [{"debt": 0.1}]
    before, summary = api.predict(source, row)["predictions"][0], api.read(f"{source}/summary")
    expected = api.read(f"{source}/report", threshold=0.05)
    model.rethreshold(0.05, alias="production")
    assert api.delete(source).status_code == 204
    version = f"{model.path}/versions/2"
    assert (
        api.read(f"{version}/report") == api.read(f"{version}/report", threshold=0.05) == expected
    )
    assert api.read(f"{version}/summary") == summary
    assert before["label"] == "no"
    assert api.predict(version, row)["predictions"][0] == before | {"label": "yes"}
    again = checked(model.post(**api.read(version)["request"]))["result"]
    assert (again["threshold"], again["metrics"]["auc"]) == (
        0.05,
        pytest.approx(expected["metrics"]["auc"]),
    )


def test_a_rule_is_chosen_from_the_stored_predictions(model):
    source = model.train()
    result = model.rethreshold({"rule": "min_sensitivity", "value": 0.9})
    recounted = model.api.read(f"{source}/report", threshold=result["threshold"])
    assert 0.9 <= recounted["metrics"]["sensitivity"] < 0.95
    report = model.api.read(f"{model.path}/versions/2/report")
    assert report["threshold_cross_fitted"]
    assert report["threshold_rule"] == {"rule": "min_sensitivity", "value": 0.9}
    request = model.api.read(f"{model.path}/versions/2")["request"]
    assert request["threshold"] == report["threshold_rule"]
    request["dataset"] = model.api.upload(loans(1))
    again = checked(model.post(**request))["result"]
    assert again["threshold"] != result["threshold"]
    assert again["metrics"]["sensitivity"] == pytest.approx(0.9, abs=0.07)


def test_a_cost_rule_does_not_run_on_a_guessed_positive_class(model):
    model.train(model.api.upload(loans(0).replace({"no": "blue", "yes": "amber"})))
    rule = {"rule": "cost", "false_negative": 5}
    assert failure(model.post(from_version=1, threshold=rule)) == (422, "positive_class_required")
    assert model.rethreshold(rule, positive_class="amber")["threshold"] < 0.5


def test_a_version_that_was_not_evaluated_says_so(model):
    report = model.api.read(model.train(evaluation={"method": "none"}) + "/report")
    assert (report["method"], report["metrics"]["auc"]) == ("none", None)
    assert "not_evaluated" in [warning["code"] for warning in report["warnings"]]
    assert failure(model.post(from_version=1, threshold={"rule": "f1"})) == (422, "not_evaluated")
    assert model.rethreshold(0.3)["threshold"] == 0.3


def test_more_than_two_classes_have_no_threshold(api):
    version = api.train("example-iris", "Species", "lda")
    assert api.read(version)["threshold"] is None
    assert failure(api.get(f"{version}/report?threshold=0.3")) == (422, "invalid_threshold")


def test_bad_names_and_numbers_are_refused(each_model):
    model, api = each_model, each_model.api
    version = model.train()
    for wanted in ("0", "7", "9" * 30, "a%20b", "-1", "１"):  # noqa: RUF001
        assert failure(api.get(f"{model.path}/versions/{wanted}")) == (404, "version_not_found")
    for threshold in ("nan", "2", "high"):
        assert api.get(f"{version}/report?threshold={threshold}").status_code == 422
    assert failure(model.point("latest", 1)) == (422, "reserved_alias")
    assert failure(model.point("staging", 7)) == (404, "version_not_found")
    for body in ({"version": 2**70}, {"version": True}, {"version": 1, "note": "\0"}):
        assert model.point("staging", **body).status_code == 422
    assert failure(api.delete(f"{model.path}/aliases/staging")) == (404, "alias_not_found")
    assert failure(api.delete("/models/no-such-model")) == (404, "model_not_found")
