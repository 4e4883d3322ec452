"""Missing numbers, in every family that has no branch to send them down."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from models.artifact import dump_model, load_model
from models.core.errors import BadInput
from models.families.lda import LDA
from models.families.logistic import Logistic
from models.families.naive_bayes import NaiveBayes
from models.families.qda import QDA
from models.families.rda import RDA
from tests.support.frames import fit
from tests.support.linear import by_term

FAMILIES = [Logistic, LDA, QDA, RDA, NaiveBayes]
RANDOM = np.random.default_rng(0)
INCOME, GAP = RANDOM.normal(size=3000), RANDOM.random(3000) < 0.3
RISK = np.where(GAP, 0.04, expit(0.6 * INCOME - 0.45))
LOANS = pd.DataFrame(
    {"income": np.where(GAP, np.nan, INCOME), "y": (RANDOM.random(3000) < RISK).astype(int)}
)


@pytest.mark.parametrize("family", FAMILIES)
def test_rows_with_a_gap_get_their_own_risk(family):
    fitted = fit(family(), LOANS)
    risks = fitted.predict(LOANS)[:, 1]
    for rows in GAP, ~GAP:
        assert risks[rows].mean() == pytest.approx(LOANS.y[rows].mean(), abs=0.002)
    assert roc_auc_score(LOANS.y, risks) > roc_auc_score(LOANS.y, RISK) - 0.02
    fill = None if family is NaiveBayes else pytest.approx(LOANS.income.median())
    assert fitted.summary()["missing"] == [
        {"column": "income", "rows": GAP.sum(), "filled_with": fill, "term": "income=(missing)"}
    ]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_gap_is_stored_and_explained_as_its_column(family, classes):
    frame = LOANS.assign(y=np.where(np.arange(3000) % 7, LOANS.y, classes - 1))
    fitted = fit(family(), frame)
    loaded = replace(fitted, model=load_model(dump_model(fitted.model)))
    parts = loaded.explain(frame[:50], 1)
    assert (parts.contributions[GAP[:50], 0] < -0.1).all()
    total = parts.base + parts.contributions[:, 0]
    assert_allclose(expit(total), fitted.predict(frame[:50])[:, 1], atol=1e-12)


def test_logistic_equals_statsmodels_with_an_indicator():
    filled = LOANS.assign(income=LOANS.income.fillna(LOANS.income.median()), gap=GAP * 1)
    peer = smf.logit("y ~ income + gap", filled).fit(disp=0)
    ours = by_term(fit(Logistic(), LOANS).summary()).values()
    assert_allclose([row["estimate"] for row in ours], peer.params, rtol=1e-7)
    assert_allclose([row["std_error"] for row in ours], peer.bse, rtol=1e-7)


@pytest.mark.parametrize("family", [LDA, NaiveBayes])
def test_the_term_keeps_stated_priors(family):
    risks = fit(family(priors="equal"), LOANS).predict(LOANS)[:, 1]
    events, others = (GAP[LOANS.y == k].mean() for k in (1, 0))
    assert risks[GAP].mean() == pytest.approx(events / (events + others), abs=0.002)


@pytest.mark.parametrize("family", [Logistic, LDA])
def test_gaps_can_be_filled_or_dropped_instead(family):
    filled = LOANS.fillna(LOANS.income.median())
    median, dropped = fit(family(missing="median"), LOANS), fit(family(missing="drop"), LOANS)
    assert_allclose(median.predict(LOANS), fit(family(), filled).predict(filled))
    assert_allclose(dropped.predict(filled), fit(family(), LOANS[~GAP]).predict(filled))
    assert f"{GAP.sum()} rows" in dropped.warnings["incomplete_rows"]
    with pytest.raises(BadInput, match="`empty`"):
        fit(family(missing="drop"), LOANS.assign(empty=np.nan))


def test_gaps_that_are_as_common_in_every_class_leave_the_densities_alone():
    frame = pd.DataFrame(
        {"x": np.where(np.arange(200) < 40, np.nan, INCOME[:200]), "y": [0, 1] * 100}
    )
    skipped = fit(NaiveBayes(missing="skip"), frame).predict(frame)
    assert_allclose(fit(NaiveBayes(), frame).predict(frame), skipped, rtol=0, atol=0)
