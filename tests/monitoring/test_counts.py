"""What the monitor knows with no set-up: traffic, drift and estimates."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.monitoring.conftest import Watched, live_loans, parquet
from tests.support.codes import assert_refused, assert_warned
from tests.support.loans import expected_risk, loans, risks
from tests.support.server import checked


def evaluated_drift(model, frame):
    body = {"dataset": model.api.upload(frame), "candidates": [{"model": model.name}]}
    [drift] = checked(model.api.post("/evaluations?wait=60", json=body))["result"]["drift"]
    return [drift["scores"]["psi"], *(shift["psi"] for shift in drift["columns"])]


def indices(version):
    return [version["drift"]["scores"]["psi"], *(s["psi"] for s in version["drift"]["columns"])]


def test_drift_over_many_requests_is_that_of_the_same_rows_as_a_dataset(each_model):
    assert each_model.monitor()["versions"] == []
    frame = live_loans().assign(income=lambda rows: rows.income + 30_000)
    frame.loc[::7, "student"] = "Retired"
    for start, end in [(0, 1), (1, 2), (2, 150)]:
        each_model.predict(frame[start:end])
    each_model.monitor()  # So that the rest are added to stored counts.
    checked(each_model.api.post(f"{each_model.path}/predict", content=frame[150:].to_csv()))
    monitor = each_model.monitor()
    [version] = monitor["versions"]
    assert (version["rows"], version["labelled"], version["metrics"]) == (400, 0, {})
    assert indices(version) == pytest.approx(evaluated_drift(each_model, frame))
    levels = {shift["column"]: shift["level"] for shift in version["drift"]["columns"]}
    assert levels == {"balance": "stable", "income": "large", "student": "large"}
    assert_warned(monitor, "drift", "'income' has moved")
    assert sum(period["rows"] for period in version["periods"]) == 400


def test_text_is_counted_by_its_words(api):
    def messages(words):
        random = np.random.default_rng(0)
        texts = [" ".join(random.choice(words, 8)) for _ in range(200)]
        return pd.DataFrame({"text": texts, "spam": ["win" in text for text in texts]})

    usual = ["win", "lunch", "today", "call", "me", "soon", "the", "meeting", "at", "ten"]
    model = Watched.train(api, messages(usual), "spam", "naive_bayes")
    frame = messages([*usual, "crypto", "wallet"])
    model.predict(frame[:50])
    checked(api.post(f"{model.path}/predict", content=frame[50:].to_csv(index=False)))
    assert indices(model.version()) == pytest.approx(evaluated_drift(model, frame))


def test_heavy_traffic_is_thinned_but_every_row_is_in_the_total(model):
    frame = pd.concat([loans(150_000, 2), loans(150_000, 3).assign(income=20_000)])
    for half in (frame[:150_000], frame[150_000:]):
        content = parquet(half)
        assert model.api.post(f"{model.path}/predict?format=arrow", content=content).is_success
    version = model.version()
    assert version["rows"] == 300_000
    assert indices(version) == pytest.approx(evaluated_drift(model, frame), abs=0.01)


def test_the_estimate_is_what_the_probabilities_imply(model):
    frame = live_loans(1000)
    model.predict(frame)
    risk, estimated = expected_risk(frame), model.version()["estimated"]
    both_ways = [1] * 1000 + [0] * 1000, np.tile(risk, 2)
    auc = roc_auc_score(*both_ways, sample_weight=np.append(risk, 1 - risk))
    assert estimated["auc"] == pytest.approx(auc, abs=0.002)
    assert estimated["accuracy"] == pytest.approx(np.maximum(risk, 1 - risk).mean(), abs=1e-4)
    assert estimated["precision"] == pytest.approx(risk[risk >= 0.5].mean(), abs=1e-4)
    assert estimated["brier"] == pytest.approx((risk * (1 - risk)).mean(), abs=0.001)


def test_a_model_that_is_too_sure_does_not_flatter_its_estimate(api):
    def repeated(frame):
        return frame.assign(**{f"again_{n}": frame.balance + n for n in range(6)})

    model = Watched.train(api, repeated(loans(2000)), algorithm="naive_bayes")
    frame = repeated(live_loans(2000))
    risk = np.array(risks(model.predict(frame)))
    accuracy = ((risk >= 0.5) == (frame.default == "Yes")).mean()
    assert np.maximum(risk, 1 - risk).mean() > accuracy + 0.08
    assert model.version()["estimated"]["accuracy"] == pytest.approx(accuracy, abs=0.03)


def test_a_span_holds_only_its_own_hours(model):
    model.predict(live_loans(5))
    assert model.monitor(until="2020-01-01")["versions"] == []
    assert model.monitor(since="2200-01-01T00:00:00+02:00")["versions"] == []
    monitor = model.monitor(since="2020-01-01T10:30:00", until="9999-01-01", by="month")
    assert monitor["since"] == "2020-01-01T10:00:00Z"
    assert monitor["versions"][0]["periods"][0]["start"].endswith("-01T00:00:00Z")
    backwards = model.api.get(f"{model.path}/monitor?since=2021-01-01&until=2020-01-01")
    assert_refused(backwards, 422, "invalid_request", "later than")
    assert_refused(model.api.get("/models/absent/monitor"), 404, "model_not_found", "absent")
