"""Dates, texts and many levels through a real server: every route, and honest reports."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.support.codes import assert_refused
from tests.support.frames import records

ROWS = 1_500
FOREST = {"name": "random_forest", "n_estimators": 30, "min_samples_leaf": 3}


@pytest.fixture(scope="module")
def orders():
    random = np.random.default_rng(0)
    days = pd.Timestamp("2019-01-01") + pd.to_timedelta(random.integers(1_500, size=ROWS), "D")
    shops, urgent = random.integers(300, size=ROWS), random.random(ROWS) < 0.3
    words = random.integers(400, size=(ROWS, 4))
    return pd.DataFrame(
        {
            "placed": days,
            "shop": [f"shop {shop}" for shop in shops],
            "note": [
                " ".join(f"w{word}" for word in row) + " urgent" * is_urgent
                for row, is_urgent in zip(words, urgent.tolist(), strict=True)
            ],
            "size": random.normal(size=ROWS).round(3),
            "late": (days.day_of_week >= 5) | urgent | (shops % 5 == 0),
            "coin": random.random(ROWS) < 0.5,
        }
    )


def spelt(orders, style):
    return orders.assign(placed=orders.placed.dt.strftime(style))


@pytest.fixture(scope="module")
def dataset(api, orders):
    return api.upload(spelt(orders, "%d/%m/%Y"))


@pytest.fixture(scope="module")
def version(api, dataset):
    return api.train(dataset, "late", FOREST, exclude=["coin"])


def chances(predictions):
    return [prediction["probabilities"]["true"] for prediction in predictions]


def test_all_three_kinds_are_learned_from(api, version):
    described, report = api.read(version), api.read(f"{version}/report")
    assert [f["type"] for f in described["features"]] == ["date", "category", "text", "number"]
    # Without any one of the three, the best possible AUC is under 0.91.
    assert report["metrics"]["auc"] > 0.95
    assert api.predict(version, described["example"]["rows"])["predictions"]
    assert (report["method"], report["time_order"]["leads"]) == ("cross_validation", False)


def test_every_route_reads_them_alike(api, orders, version):
    _, _, model, _, number = version.split("/")
    new = orders.iloc[:40, :4].copy()
    new = new[new.placed.dt.day <= 12].reset_index(drop=True)  # Only training tells their order.
    new.loc[0, "shop"], new.loc[1, "note"], new.loc[2, "placed"] = "unknown", None, pd.NaT
    iso, day_first = spelt(new, "%Y-%m-%dT%H:%M:%SZ"), spelt(new, "%d/%m/%Y")
    expected = chances(api.predict(version, records(iso))["predictions"])
    assert len(set(expected)) > 5

    as_parquet = io.BytesIO()
    pl.DataFrame(records(iso)).with_columns(
        pl.col("placed").str.to_datetime(time_zone="UTC")
    ).write_parquet(as_parquet)
    for body in (
        {"json": {"rows": records(day_first)}},
        {"json": records(iso)},
        {"content": day_first.to_csv(index=False)},
        {"content": as_parquet.getvalue()},
    ):
        assert chances(api.post(f"{version}/predict", **body).json()["predictions"]) == expected

    request = {"dataset": api.upload(day_first), "model": model, "version": int(number)}
    job = api.post("/batches", params={"wait": 120}, json=request).json()
    scored = api.get(f"/batches/{job['id']}/file", params={"format": "parquet"}).content
    assert pl.read_parquet(scored)["probability_true"].to_list() == expected

    inputs = [
        {"name": name, "shape": [len(new)], "datatype": "FP64" if name == "size" else "BYTES"}
        | {"data": day_first[name].fillna("").tolist()}
        for name in new
    ]
    reply = api.post(f"{api.url}/v2/models/{model}/infer", json={"inputs": inputs}).json()
    outputs = {output["name"]: output["data"] for output in reply["outputs"]}
    assert outputs["predict_proba"][1::2] == expected


def test_a_late_date_is_usual_and_a_bad_one_is_refused(api, orders, version):
    [row] = records(orders.iloc[:1, :4])
    assert not api.predict(version, [row | {"placed": "2060-01-01"}], strict=True)["warnings"]
    bad = row | {"placed": "12/25/2024"}
    for body in ({"json": {"rows": [bad]}}, {"content": pd.DataFrame([bad]).to_csv(index=False)}):
        assert_refused(api.post(f"{version}/predict", **body), 422, "invalid_value", "day first")


def test_noise_scores_one_half_even_when_out_of_bag_is_asked_for(api, dataset):
    request = {"exclude": ["late"], "evaluation": {"method": "out_of_bag"}}
    version = api.train(dataset, "coin", FOREST, **request)
    report = api.read(f"{version}/report")
    assert report["metrics"]["auc"] == pytest.approx(0.5, abs=0.04)
    assert report["method"] == "cross_validation"
    assert "out_of_bag_replaced" in {warning["code"] for warning in api.read(version)["warnings"]}


def test_the_report_leads_with_time_order_where_that_is_clearly_worse(api, orders):
    spells = (orders.placed - orders.placed.min()).dt.days // 25
    frame = orders[["placed", "size"]].assign(
        busy=np.random.default_rng(0).random(60)[spells] < 0.5
    )
    version = api.train(api.upload(frame), "busy", FOREST)
    report = api.read(f"{version}/report")
    later = report["time_order"]
    assert later["leads"]
    assert report["rows"] == (orders.placed >= later["start"]).sum()
    assert report["metrics"]["auc"] < 0.7 < 0.9 < later["shuffled"]["metrics"]["auc"]
    assert "worse_in_time_order" in {warning["code"] for warning in api.read(version)["warnings"]}


def test_dates_that_cannot_be_read_are_left_out(api, orders, dataset):
    unclear = spelt(orders[orders.placed.dt.day <= 12], "%d/%m/%Y")
    request = {"exclude": ["shop", "note", "coin"], "evaluation": {"method": "none"}}
    for source, algorithm in ((api.upload(unclear), "tree"), (dataset, "lda")):
        described = api.read(api.train(source, "late", algorithm, **request))
        assert described["request"]["features"] == ["size"]
        assert "date_column" in {warning["code"] for warning in described["warnings"]}
