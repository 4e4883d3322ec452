"""Columns in which a few values dwarf the rest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import expit

from models.core.errors import BadInput
from tests.support.linear import by_term, codes, fit, overlapping, sample_of

VALUES, TARGET = overlapping(400, 2)


def with_strays(cells, strays):
    return np.concatenate([strays, cells[len(strays) :]])


SWAMPED = {
    "one": with_strays(VALUES[:, 0], [1e13]),
    "the least float32": with_strays(VALUES[:, 0], [-3.4e38]),
    "the greatest double": with_strays(VALUES[:, 0], [1.7e308]),
    "two that cancel": with_strays(VALUES[:, 0], [1e13, -1e13]),
    "two sizes": with_strays(VALUES[:, 0], [1e13, 1e9]),
    "a third of the rows": with_strays(VALUES[:, 0], [999_999_999] * 130),
    "in a rare flag": with_strays(VALUES[:, 0] > 1.5, [1e13]),
    "beside gaps": with_strays(VALUES[:, 0], [1e13, np.nan]),
}


@pytest.mark.parametrize("penalty", ["auto", "l2"])
@pytest.mark.parametrize("case", SWAMPED)
def test_a_swamped_column_is_refused_by_name(case, penalty):
    with pytest.raises(BadInput, match="`wild` holds") as refusal:
        fit(sample_of({"tame": VALUES[:, 1], "wild": SWAMPED[case]}, TARGET), penalty=penalty)
    assert refusal.value.code == "extreme_values"


def test_a_large_table_that_is_fitted_where_it_lies_is_checked_too():
    values, target = overlapping(20_000, 15)
    values[12_345, [3, 7]] = 1e13, -1e12
    with pytest.raises(BadInput, match=r"`x3` holds 10000000000000, .* goes for `x7`"):
        fit(sample_of(values, target))


def slope_by_bisection(cells, target):
    def residuals(intercept, slope):
        return target - expit(intercept + slope * cells)

    def score(slope):
        intercept = brentq(lambda a: residuals(a, slope).sum(), -50, 50, xtol=1e-15)
        return residuals(intercept, slope) @ cells

    return brentq(score, -10, 10, xtol=1e-20)


@pytest.mark.parametrize("stray", [9_999, -9_999, 1_500_000, -1_500_000])
def test_a_lesser_stray_is_named_and_gets_the_maximum_likelihood_fit(stray):
    cells = with_strays(VALUES[:, 0], [stray])
    fitted = fit(sample_of({"wild": cells}, TARGET))
    assert [(n.code, n.column) for n in fitted.notices] == [("extreme_values", "wild")]
    estimate = by_term(fitted.summarize())["wild"]["estimate"]
    assert_allclose(estimate, slope_by_bisection(cells, TARGET), rtol=1e-6)


def test_columns_that_are_only_skewed_sparse_or_rounded_are_not_called_extreme():
    columns = {
        "skewed": np.exp(4 * VALUES[:, 0]),
        "gains": 1e9 * VALUES[:, 1].clip(1) - 1e9,
        "residue": np.where(VALUES[:, 0] > 1, VALUES[:, 1], 1e-17 * VALUES[:, 1]),
        "sums": with_strays(np.where(VALUES[:, 1] > 1, 0.1 + 0.2, 0.3), [0.6, 0.9] * 10),
        "only sums": with_strays(np.ones(400), 1 + np.array([1, 1, 1, 400]) * 2.0**-52),
        "lone": with_strays(np.zeros(400), [1e13]),
    }
    assert "extreme_values" not in codes(fit(sample_of(columns, TARGET)))


def test_training_is_refused_until_the_stand_in_is_read_as_missing(api):
    text = "wild,y\n" + "".join(
        f"{x:.15g},{y}\n" for x, y in zip(SWAMPED["one"], TARGET, strict=True)
    )
    request = {"dataset": api.upload(text), "target": "y", "algorithm": {"name": "logistic"}}
    reply = api.post("/models/swamped/versions?wait=120", json=request)
    assert (reply.status_code, reply.json()["code"]) == (422, "extreme_values")
    assert "`wild` holds 10000000000000" in reply.json()["detail"]

    chosen = api.read(api.train(request["dataset"], "y"))
    assert "candidate_failed" in [warning["code"] for warning in chosen["warnings"]]
    mended = api.train(api.upload(text, missing="10000000000000"), "y", "logistic")
    assert api.read(mended)["metrics"]["auc"] > 0.75
