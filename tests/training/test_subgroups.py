"""`by` in a training request."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.codes import assert_refused


def loans(seed, rows=400):
    """Debt tells who is late in the north, and nothing in the south."""
    random = np.random.default_rng(seed)
    debt, town = random.normal(size=rows), random.choice(["north", "south"], rows)
    late = np.where(town == "north", debt, random.normal(size=rows)) > 0
    frame = pd.DataFrame({"debt": debt, "town": town, "late": np.where(late, "yes", "no")})
    return frame.assign(day=random.permutation(rows), name=[f"n{row}" for row in range(rows)])


@pytest.mark.parametrize(
    "evaluation", [{}, {"method": "holdout"}, {"time": "day"}, {"method": "bootstrap"}]
)
def test_subgroups_follow_their_rows_through_every_split(api, evaluation):
    frame = loans(0)
    frame.loc[::7, "late"] = None
    request = {"features": ["debt"], "by": ["Town", "debt"], "evaluation": evaluation}
    version = api.train(api.upload(frame), "late", "lda", **request)
    assert api.read(version)["request"]["by"] == ["town", "debt"]
    report = api.read(f"{version}/report")
    north, south, *by_debt = report["subgroups"]
    assert north["metrics"]["auc"] > 0.95 > 0.7 > south["metrics"]["auc"]
    assert north["rows"] + south["rows"] == sum(one["rows"] for one in by_debt) == report["rows"]
    recounted = api.read(f"{version}/report", threshold=0)["subgroups"]
    assert [one["metrics"]["positive_rate"] for one in recounted] == [1] * 6


def test_only_a_test_set_needs_the_column(api):
    test = loans(1)
    evaluation = {"method": "dataset", "dataset": api.upload(test)}
    request = {"features": ["debt"], "by": ["town"], "evaluation": evaluation}
    version = api.train(api.upload(loans(0).drop(columns="town")), "late", "lda", **request)
    found = [one["metrics"]["auc"] for one in api.read(f"{version}/report")["subgroups"]]
    expected = [roc_auc_score(rows.late, rows.debt) for _, rows in test.groupby("town")]
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("more", "code", "cause"),
    [
        ({"by": ["name"]}, "too_many_subgroups", "400 of them from `name`"),
        ({"by": ["day"], "types": {"day": "category"}}, "too_many_subgroups", "`day`"),
        ({"by": ["late"]}, "invalid_column", "is the target"),
        ({"by": ["town"], "evaluation": {"method": "none"}}, "invalid_option", "`by`"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused_before_a_job_is_queued(api, more, code, cause):
    body = {"dataset": api.upload(loans(0)), "target": "late", **more}
    assert_refused(api.post("/models/unsplit/versions", json=body), 422, code, cause)
