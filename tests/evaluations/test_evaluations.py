import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics as sk

from app.evaluations.schemas import EvaluationResult
from tests.support.codes import assert_refused, assert_warned
from tests.support.server import checked

RISK = {"model": "evaluated-risk"}
DEBT = {"column": "debt"}


def loans(seed, rows=300):
    random = np.random.default_rng(seed)
    debt = random.normal(size=rows)
    late = np.where(debt + random.normal(size=rows) > 0.5, "yes", "no")
    town = random.choice(["north", "south"], rows)
    return pd.DataFrame({"debt": debt, "age": random.normal(size=rows), "town": town, "late": late})


@pytest.fixture(scope="module")
def version(api):
    return api.train(api.upload(loans(0)), "late", "logistic", RISK["model"], threshold=0.3)


def post(api, frame, *candidates, **request):
    body = {"dataset": api.upload(frame), "target": "late", "candidates": candidates, **request}
    return api.post("/evaluations", params={"wait": 120}, json=body)


def evaluate(api, frame, *candidates, **request):
    result = checked(post(api, frame, *candidates, **request))["result"]
    assert EvaluationResult.model_validate(result).model_dump() == result
    return result


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


def test_weights_may_be_as_large_as_in_training(api):
    frame = loans(1).assign(weight=lambda rows: (rows.index % 3) * 4e99)
    (report,) = evaluate(api, frame, DEBT, weights="weight")["reports"]
    expected = sk.roc_auc_score(frame.late, frame.debt, sample_weight=frame.index % 3)
    assert report["metrics"]["auc"] == pytest.approx(expected)
    response = post(api, frame.assign(weight=2e100), DEBT, weights="weight")
    assert (response.status_code, response.json()["code"]) == (422, "invalid_weights")


def test_a_version_is_judged_by_what_it_serves(api, version):
    frame = loans(1).assign(weight=lambda rows: rows.index % 3)
    answers = api.predict(version, frame.to_dict("records"))["predictions"]
    labels = [answer["label"] for answer in answers]
    scores = [answer["probabilities"]["yes"] for answer in answers]
    weigh = {"sample_weight": frame.weight}
    aucs = [sk.roc_auc_score(frame.late, column, **weigh) for column in (scores, frame.debt)]
    result = evaluate(api, frame, RISK, DEBT, weights="weight")
    assert [report["metrics"]["auc"] for report in result["reports"]] == pytest.approx(aucs)
    assert result["comparisons"][0]["auc_difference"] == pytest.approx(aucs[0] - aucs[1])
    assert (
        result["reports"][0]["confusion"]
        == sk.confusion_matrix(frame.late, labels, **weigh).tolist()
    )
    assert result["warnings"] == []
    (flipped,) = evaluate(api, frame, RISK, positive_class="no")["reports"]
    assert flipped["confusion"] == sk.confusion_matrix(frame.late, labels).tolist()
    assert flipped["metrics"]["sensitivity"] == pytest.approx(
        sk.recall_score(frame.late, labels, pos_label="no")
    )


def test_results_are_stored_and_listed(each_api):
    job = checked(post(each_api, loans(1), DEBT, {"column": "age"}))
    (listed,) = each_api.read("/evaluations", limit=1)["items"]
    assert (listed["id"], listed["comparisons"]) == (job["id"], job["result"]["comparisons"])
    assert listed["metrics"] == [report["metrics"] for report in job["result"]["reports"]]
    assert each_api.read(f"/evaluations/{job['id']}") == listed | {"result": job["result"]}
    assert each_api.get("/evaluations/%00").status_code == 404


def test_rows_without_a_label_or_a_score_are_left_out(api):
    frame = loans(1)
    frame.loc[:9, "late"] = None
    frame.loc[5:29, "age"] = None
    result = evaluate(api, frame, DEBT, {"column": "age"})
    assert [report["rows"] for report in result["reports"]] == [290, 270]
    shared = frame.dropna()
    aucs = [sk.roc_auc_score(shared.late, shared[column]) for column in ("debt", "age")]
    assert result["comparisons"][0]["auc_difference"] == pytest.approx(aucs[0] - aucs[1])
    assert codes(result) == ["missing_target", "missing_score"]


@pytest.mark.parametrize(
    "unlabel", [lambda f: f.drop(columns="late"), lambda f: f.assign(late=None)]
)
def test_drift_needs_no_labels(api, version, unlabel):
    moved = unlabel(loans(1).assign(debt=lambda rows: rows.debt + 2))
    result = evaluate(api, moved, RISK)
    (drift,) = result["drift"]
    levels = {column["column"]: column["level"] for column in drift["columns"]}
    assert levels == {"debt": "large", "age": "stable", "town": "stable"}
    assert drift["scores"]["level"] == "large"
    assert (result["reports"], codes(result)) == ([], ["no_labels", "drift", "drift"])


@pytest.mark.parametrize(("algorithm", "features"), [("random_forest", None), ("lda", ["town"])])
def test_scores_of_the_same_population_do_not_drift(api, algorithm, features):
    name = f"steady-{algorithm}"
    api.train(api.upload(loans(0, 2000)), "late", algorithm, name, features=features)
    for seed in (0, 1):
        (drift,) = evaluate(api, loans(seed, 2000), {"model": name})["drift"]
        assert drift["scores"]["psi"] < 0.1


def test_training_rows_in_another_file_are_counted(api, version):
    (warning,) = evaluate(api, pd.concat([loans(1), loans(0)[:40]]), RISK)["warnings"]
    assert warning["code"] == "test_rows_in_training"
    assert "40 of the 340" in warning["message"]


def test_a_class_of_one_row_is_left_out_of_the_test_between_models(api):
    def graded(seed):
        frame = loans(seed)
        return frame.assign(
            late=pd.cut(frame.debt, [-9, -1, 0, 1, 9], labels=[*"abcd"]).astype(str)
        )

    candidates = [{"model": name} for name in ("graded-well", "graded-badly")]
    for candidate, features in zip(candidates, (["debt"], ["age"]), strict=True):
        api.train(api.upload(graded(0)), "late", "lda", candidate["model"], features=features)
    common, rare = graded(1).query("late != 'd'"), graded(1).query("late == 'd'")
    (with_one,) = evaluate(api, pd.concat([common, rare[:1]]), *candidates)["comparisons"]
    assert [with_one] == evaluate(api, common, *candidates)["comparisons"]
    assert with_one["p_value"] < 0.001


def test_one_unlabelled_training_row_does_not_hide_drift_in_rows_whose_labels_are_late(api):
    earlier, later = loans(0), loans(1, 1000)
    earlier.loc[0, "late"] = None
    later.loc[200:, "debt"] += 3
    later.loc[200:, "late"] = None
    api.train(api.upload(earlier), "late", "lda", "awaited")
    (drift,) = evaluate(api, later, {"model": "awaited"})["drift"]
    assert drift["rows"] == 1000
    assert drift["scores"]["psi"] > 0.25


def test_unlabelled_rows_are_counted_over_all_the_training_datasets(api):
    earlier, later = loans(0, 600), loans(1, 600)
    for frame in (earlier, later):
        frame.loc[300:, ["town", "late"]] = "abroad", None
    api.train([api.upload(earlier[:200]), api.upload(earlier[200:])], "late", "lda", "joined")
    assert evaluate(api, later, {"model": "joined"})["drift"][0]["rows"] == 300


def test_a_random_split_with_unlabelled_and_repeated_rows_raises_no_false_alarm(api):
    def survey(seed):
        frame = loans(seed, 600)
        frame.loc[:5, ["debt", "age", "town"]] = 0.0, 0.0, "north"
        frame.loc[300:, ["town", "late"]] = "abroad", "NA"
        return frame

    api.train(api.upload(survey(0), missing="NA"), "late", "lda", "surveyed")
    result = evaluate(api, survey(1), {"model": "surveyed"})
    assert result["drift"][0]["rows"] == result["reports"][0]["rows"] == 300
    assert codes(result) == ["missing_target", "test_rows_in_training"]
    assert_warned(result, "test_rows_in_training", "may be natural repeats")


def test_copies_and_groups_do_not_narrow_the_interval(api, version):
    frame = loans(1, 80).assign(customer=lambda rows: rows.index)
    once = evaluate(api, frame, RISK, DEBT)
    for request in ({}, {"group": "customer"}):
        copied = evaluate(api, pd.concat([frame] * 4), RISK, DEBT, **request)
        assert copied["reports"][0]["metrics"]["auc_ci"] == pytest.approx(
            once["reports"][0]["metrics"]["auc_ci"]
        )
        assert copied["comparisons"][0]["z"] == pytest.approx(once["comparisons"][0]["z"])


def test_a_regression_is_evaluated(api):
    version = api.train(api.upload(loans(0)), "debt", "tree", "evaluated-debt", task="regression")
    frame = loans(1)
    values = [p["value"] for p in api.predict(version, frame.to_dict("records"))["predictions"]]
    (report,) = evaluate(api, frame, {"model": "evaluated-debt"}, target=None)["reports"]
    assert report["metrics"]["rmse"] == pytest.approx(
        sk.root_mean_squared_error(frame.debt, values)
    )


@pytest.mark.parametrize(
    ("frame", "candidate", "request_", "status", "named"),
    [
        (loans(1), {"model": "absent"}, {}, 404, "absent"),
        (loans(1), RISK | {"version": 9}, {}, 404, "9"),
        (loans(1), RISK, {"target": "lat"}, 422, "late"),
        (loans(1), RISK, {"positive_class": "maybe"}, 422, "maybe"),
        (loans(1).drop(columns="age"), RISK, {}, 422, "age"),
        (loans(1).replace({"no": "never"}), RISK, {}, 422, "never"),
        (loans(1), {"column": "town"}, {}, 422, "town"),
        (loans(1), DEBT, {"target": "age"}, 422, "two classes"),
        (loans(1), DEBT, {"target": None}, 422, "target"),
        (loans(1), DEBT, {"weights": "age"}, 422, "weight"),
        (
            loans(1),
            DEBT | {"threshold": {"rule": "cost"}},
            {"target": "town"},
            422,
            "positive_class",
        ),
    ],
)
def test_a_mistake_is_named(api, version, frame, candidate, request_, status, named):
    response = post(api, frame, candidate, **request_)
    assert response.status_code == status
    assert named in response.json()["detail"]


@pytest.mark.parametrize(
    ("safety", "cut_off"), [(lambda risk: 1 - risk, 0.7), (lambda risk: 850 - 500 * risk, 700)]
)
def test_a_score_where_higher_is_safer_is_named_and_can_be_turned(api, safety, cut_off):
    frame = loans(1).assign(safety=lambda rows: safety(expit(rows.debt)).round(2))
    plain = {"column": "safety", "threshold": cut_off}
    result = evaluate(api, frame, plain, plain | {"reverse": True}, DEBT)
    backwards, turned, _ = result["reports"]
    assert_warned(backwards, "scores_reversed", '"reverse": true')
    assert not {"scores_reversed", "no_better_than_guessing"} & set(codes(turned))
    assert "no_better_than_guessing" not in codes(backwards)
    is_late = frame.late == "yes"
    assert turned["metrics"]["auc"] == pytest.approx(sk.roc_auc_score(is_late, -frame.safety))
    assert turned["threshold"] == cut_off
    assert turned["confusion"] == sk.confusion_matrix(is_late, frame.safety <= cut_off).tolist()
    assert turned["roc"]["thresholds"][1:] == sorted(set(frame.safety))
    for counts in turned["by_threshold"]:
        assert counts["tp"] + counts["fp"] == (frame.safety <= counts["threshold"]).sum()


def test_too_few_groups_are_refused(api):
    assert_refused(post(api, loans(1), DEBT, group="town"), 422, "too_few_groups", "`by`")
    frame = loans(1).assign(shop=lambda rows: rows.index // 20)
    frame.loc[40:, "late"] = None
    assert_refused(post(api, frame, DEBT, group="shop"), 422, "too_few_groups", "only 2")


def test_reports_are_split_by_columns(api, version):
    frame = loans(1).assign(weight=lambda rows: rows.index % 3)
    frame.loc[:9, "late"] = None
    _, report = evaluate(api, frame, RISK, DEBT, by=["Town", "age"], weights="weight")["reports"]
    assert [one["column"] for one in report["subgroups"]] == ["town"] * 2 + ["age"] * 4
    for one in report["subgroups"][:2]:
        rows = frame[(frame.town == one["level"]) & (frame.weight > 0)].dropna()
        auc = sk.roc_auc_score(rows.late, rows.debt, sample_weight=rows.weight)
        assert (one["rows"], one["metrics"]["auc"]) == (len(rows), pytest.approx(auc))


@pytest.mark.parametrize(
    ("column", "code"), [("name", "too_many_subgroups"), ("late", "invalid_column")]
)
def test_a_split_that_cannot_be_made_is_refused_before_a_job_is_queued(api, column, code):
    dataset = api.upload(loans(1).assign(name=lambda rows: "n" + rows.index.astype(str)))
    body = {"dataset": dataset, "target": "late", "candidates": [DEBT], "by": [column]}
    assert_refused(api.post("/evaluations", json=body), 422, code, f"`{column}`")


def test_a_table_of_counts_is_judged_as_its_rows_would_be(api):
    frame = loans(1).assign(debt=lambda rows: rows.debt.round(), age=lambda rows: rows.age.round())
    table = frame.value_counts().rename("Freq").reset_index()
    rows = evaluate(api, frame, DEBT, {"column": "age"}, by=["town"])
    counted = evaluate(api, table, DEBT, {"column": "age"}, by=["town"], weights="Freq")
    assert counted["reports"][0]["subgroups"] == rows["reports"][0]["subgroups"]
    assert counted["comparisons"][0]["z"] == pytest.approx(rows["comparisons"][0]["z"])
    assert codes(counted) == ["weights_are_counts"]
    (sampled,) = evaluate(api, table, DEBT, weights="Freq", weights_are="sampling")["reports"]
    assert sampled["metrics"]["auc_std_error"] > 2 * rows["reports"][0]["metrics"]["auc_std_error"]


def test_the_rarer_class_of_a_table_of_counts_is_the_one_with_fewer_cases(api):
    table = pd.DataFrame({"late": list("aabb"), "debt": [0, 1, 0, 1], "n": [5, 15, 60, 20]})
    (report,) = evaluate(api, table, DEBT, weights="n")["reports"]
    assert report["metrics"]["auc"] == pytest.approx((15 / 20 + 60 / 80) / 2)
