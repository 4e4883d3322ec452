"""Regularization, stepwise selection and weights, against direct formulas and scikit-learn."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.covariance import oas
from sklearn.datasets import load_wine

from models.core import stored
from models.core.errors import BadInput
from models.data.table import Features
from models.families import lda
from models.families.lda import LDA
from models.families.naive_bayes import NaiveBayes
from models.families.qda import QDA
from models.families.rda import RDA
from models.family import Context, Sample
from models.gaussian.discriminant import held_out_densities, moments, tuning
from tests.support.frames import fit

X, Y = load_wine(return_X_y=True)
WINE = pd.DataFrame(X).add_prefix("x").assign(y=Y)
GAUSSIAN = [LDA(), LDA(stepwise="wilks"), QDA(), RDA(lambda_=0.4, gamma=0.1), NaiveBayes()]


def residuals(x, y):
    return x - np.stack([x[y == k].mean(axis=0) for k in range(y.max() + 1)])[y]


def pooled(x, y):
    return residuals(x, y).T @ residuals(x, y) / (len(x) - y.max() - 1)


def rda_posteriors(x, y, new, blend, gamma, priors=None, scales=None):
    scales = np.sqrt(pooled(x, y).diagonal()) if scales is None else scales
    x, new, scores = x / scales, new / scales, []
    for k, prior in enumerate(np.bincount(y) if priors is None else priors):
        blended = (1 - blend) * np.cov(x[y == k].T) + blend * pooled(x, y)
        sphere = np.trace(blended) / x.shape[1] * np.eye(x.shape[1])
        normal = stats.multivariate_normal(
            x[y == k].mean(0), (1 - gamma) * blended + gamma * sphere
        )
        scores.append(np.log(prior) + normal.logpdf(new))
    return special.softmax(np.column_stack(scores), axis=1)


@pytest.mark.parametrize(("blend", "gamma"), [(0, 0), (0.5, 0.2), (0, 1), (1, 0.3)])
def test_rda_follows_its_formula(blend, gamma):
    got = RDA(lambda_=blend, gamma=gamma).fit(X, Y).predict_proba(X)
    assert_allclose(got, rda_posteriors(X, Y, X, blend, gamma), atol=1e-10)


def test_qda_with_a_singular_covariance_is_tuned_as_rda():
    # Only one class has the level `rare`, so the others' covariances are singular.
    frame = WINE.assign(kind=np.where(np.arange(178) < 9, "rare", "usual"))
    fitted = fit(QDA(), frame)
    best = min(fitted.summary()["tuning"], key=lambda trial: round(trial["brier"], 9))
    tuned = fit(RDA(lambda_=best["lambda"], gamma=best["gamma"]), frame)
    assert_allclose(fitted.predict(frame), tuned.predict(frame), atol=1e-10)
    assert "held-out rows" in fitted.warnings["class_covariance_shrunk"]


@pytest.mark.parametrize(("priors", "edge"), [("equal", 0), ({"a": 0.8, "b": 0.2}, np.log(4))])
def test_the_boundary_of_one_predictor_is_in_its_own_units(priors, edge):
    # The means are 20 and 60, and the pooled variance is 100.
    frame = pd.DataFrame({"age": [10, 20, 30, 50, 60, 70], "y": list("bbbaaa")})
    value = pytest.approx(40 - edge * 100 / 40)
    expected = [{"column": "age", "value": value, "below": "b", "above": "a"}]
    assert fit(LDA(priors=priors), frame).summary()["boundaries"] == expected


def test_a_class_that_is_never_likeliest_has_no_boundary():
    frame = pd.DataFrame({"x": [0, 2, 1, 3, 2, 4], "y": list("aabbcc")})
    assert [b["value"] for b in fit(LDA(), frame).summary()["boundaries"]] == pytest.approx(
        [1.5, 2.5]
    )
    (only,) = fit(LDA(priors={"a": 0.45, "b": 0.1, "c": 0.45}), frame).summary()["boundaries"]
    assert (only["below"], only["value"], only["above"]) == ("a", pytest.approx(2), "c")
    assert fit(LDA(), WINE).summary()["boundaries"] is None


@pytest.mark.parametrize(("blend", "plain"), [(0, QDA()), (1, LDA())])
def test_rda_at_its_ends_is_qda_and_lda(blend, plain):
    frame = WINE.assign(kind=np.where(np.arange(178) % 5, "usual", "rare"))
    got = fit(RDA(lambda_=blend, gamma=0), frame).predict(frame)
    assert_allclose(got, fit(plain, frame).predict(frame), atol=1e-10)


def test_rda_is_tuned_as_refitting_each_fold_would_tune_it():
    summary = fit(RDA(), WINE, seed=4).summary()
    _, folds = tuning._held_out(Sample(Features.from_numbers(X), Y, ("0", "1", "2")), seed=4)
    fixed = {"priors": np.bincount(Y), "scales": np.sqrt(pooled(X, Y).diagonal())}
    for trial in summary["tuning"][::9]:
        predicted = np.empty((len(X), 3))
        for held in (folds == fold for fold in range(5)):
            options = (trial["lambda"], trial["gamma"])
            predicted[held] = rda_posteriors(X[~held], Y[~held], X[held], *options, **fixed)
        assert trial["brier"] == pytest.approx(np.square(predicted - np.eye(3)[Y]).sum(1).mean())
    best = min(summary["tuning"], key=lambda trial: trial["brier"])
    assert (summary["lambda"], summary["gamma"]) == (best["lambda"], best["gamma"])


def test_classes_of_fewer_rows_than_terms_are_tuned_as_refitting_would_tune_them(monkeypatch):
    monkeypatch.setattr(held_out_densities, "MANY_TERMS", 0)
    y = np.arange(40) % 4
    x = np.random.default_rng(0).normal(y[:, None] / 3, 1 + y[:, None] / 4, (40, 16))
    trials = fit(RDA(), pd.DataFrame(x).add_prefix("x").assign(y=y)).summary()["tuning"]
    assert len(trials) == 41  # Plain QDA is singular.
    _, folds = tuning._held_out(Sample(Features.from_numbers(x), y, tuple("0123")), seed=0)
    for trial in trials[::4]:
        options = trial["lambda"], trial["gamma"], [1] * 4, np.sqrt(pooled(x, y).diagonal())
        errors = [
            rda_posteriors(x[~held], y[~held], x[held], *options) - np.eye(4)[y[held]]
            for held in (folds == fold for fold in range(5))
        ]
        assert trial["brier"] == pytest.approx(np.square(errors).sum(axis=2).mean())


def test_costly_tuning_scores_only_the_first_folds(monkeypatch):
    monkeypatch.setattr(tuning, "COSTLY", 0)
    y = np.arange(600) % 2
    x = np.random.default_rng(0).normal(y[:, None], 1, (600, 3))
    trial = fit(RDA(), pd.DataFrame(x).add_prefix("x").assign(y=y)).summary()["tuning"][9]
    _, folds = tuning._held_out(Sample(Features.from_numbers(x), y, ("0", "1")), seed=0)
    options = trial["lambda"], trial["gamma"], [1, 1], np.sqrt(pooled(x, y).diagonal())
    errors = [
        rda_posteriors(x[~held], y[~held], x[held], *options) - np.eye(2)[y[held]]
        for held in (folds == 0, folds == 1)
    ]
    assert trial["brier"] == pytest.approx(np.square(errors).sum(axis=2).mean())


def test_rda_of_many_levels_follows_its_formula():
    random = np.random.default_rng(0)
    y, levels = np.arange(600) % 3, random.integers(10, 60, 600)
    frame = pd.DataFrame({"level": [f"l{n}" for n in levels], "x": random.normal(100 + y)})
    x = pd.get_dummies(frame, drop_first=True).to_numpy(float)
    got = fit(RDA(lambda_=0.4, gamma=0.1), frame.assign(y=y)).predict(frame)
    assert_allclose(got, rda_posteriors(x, y, x, 0.4, 0.1), atol=1e-10)


@pytest.mark.parametrize(("spread", "stops"), [(1, True), (1.2, False)])
def test_many_terms_stop_at_a_lambda_that_clearly_loses(monkeypatch, spread, stops):
    random = np.random.default_rng(0)
    y = (np.arange(1500) % 10 == 0).astype(int)
    x = random.normal(0, 1 + (spread - 1) * y[:, None], (1500, 100))
    # Rare flags, which a class's own covariance takes for impossible.
    x = np.c_[x[:, :2], random.random((1500, 98)) < 0.01] if stops else x
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    early = fit(RDA(), frame).summary()
    monkeypatch.setattr(tuning, "MANY_TERMS", 1000)
    whole = fit(RDA(), frame).summary()
    assert (early["lambda"], early["gamma"]) == (whole["lambda"], whole["gamma"])
    assert (early["lambda"] >= 0.9) == stops
    assert early["tuning"] == whole["tuning"][: len(early["tuning"])]
    assert len(early["tuning"]) < len(whole["tuning"]) or not stops


def test_rda_finds_unequal_covariances_when_one_class_is_rare():
    random = np.random.default_rng(0)
    y = (np.arange(30_000) < 150).astype(int)
    x = random.normal(0, 1 + 2 * y[:, None], (30_000, 3))
    assert fit(RDA(), pd.DataFrame(x).add_prefix("x").assign(y=y)).summary()["lambda"] <= 0.5


def test_rda_keeps_a_group_in_one_fold():
    groups = np.arange(178) % 40 * 2
    sample = Sample(Features.from_numbers(X), Y, ("0", "1", "2"), groups=groups)
    rows, folds = tuning._held_out(sample, seed=0)
    assert pd.Series(folds).groupby(groups[rows]).nunique().max() == 1
    assert set(folds) == set(range(5))
    assert RDA().learn(sample, Context()).summarize()["tuning"]


def test_lda_shrinkage_is_towards_the_diagonal():
    got = LDA(shrinkage=0.3).fit(X, Y).predict_proba(X)
    assert_allclose(got, rda_posteriors(X, Y, X, blend=1, gamma=0.3), atol=1e-10)


def wide(terms=40):
    y = np.arange(18) % 3
    x = np.random.default_rng(0).normal(y[:, None] / 3, 1, (18, terms)) * np.arange(1, terms + 1)
    return x + 2 * x[:, :1], y


def test_lda_of_more_terms_than_rows_follows_its_formula_and_stores_no_square(monkeypatch):
    monkeypatch.setattr(lda, "MAX_SCATTER_CELLS", 0)
    x, y = wide(200)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    fitted, new = fit(LDA(shrinkage=0.3), frame), (x + np.roll(x, 1, axis=0)) / 2
    got = fitted.predict(pd.DataFrame(new).add_prefix("x"))
    assert_allclose(got, rda_posteriors(x, y, new, blend=1, gamma=0.3), atol=1e-10)
    content = stored.dump(fitted.model.scorer)
    assert len(content) < 8 * 200**2 / 2
    stored.load(content, trusted=False).check(fitted.features(frame), 3)


def numbers_in(value):
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [number for item in items for number in numbers_in(item)]
    return [value] if isinstance(value, int | float) else []


@pytest.mark.parametrize("change", ["nothing", "a separating term", "only copies", "weights"])
def test_more_terms_than_rows_give_the_tables_of_the_whole_covariance(monkeypatch, change):
    x, y = wide()
    x = {"a separating term": np.c_[x, y], "only copies": np.tile(x[:, :4], 10)}.get(change, x)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    weights = 1.0 + np.arange(18) % 4 if change == "weights" else None

    def results():
        fitted = fit(LDA(), frame, weights=weights)
        summary = fitted.summary()
        # Only the whole has each class's scatter, and components beyond the rank are arbitrary.
        del summary["covariances"]["by_class"], summary["assumptions"]["box_m"]
        del summary["principal_components"]["axes"][17:]
        return set(fitted.warnings), numbers_in([summary, fitted.explain(frame, 0).describe()])

    warnings, expected = results()
    monkeypatch.setattr(lda, "MAX_SCATTER_CELLS", 0)
    assert results() == (warnings, pytest.approx(expected, rel=1e-7, abs=1e-9))


def test_automatic_shrinkage_is_the_oracle_approximation():
    standardized = residuals(X, Y) / residuals(X, Y).std(axis=0)
    _, for_n_rows = oas(standardized, assume_centered=True)
    fitted = fit(LDA(shrinkage="auto"), WINE)
    assert fitted.summary()["shrinkage"] == pytest.approx(for_n_rows * (178 + 1) / (178 - 3 + 1))
    assert not fitted.warnings


@pytest.mark.parametrize("family", [LDA(), QDA(), RDA()], ids=str)
def test_a_redundant_column_changes_nothing(family):
    padded = WINE.assign(twin=WINE.x3, total=WINE.x0 - 3 * WINE.x12, flat=0.1)
    fitted = fit(family, padded)
    assert_allclose(fitted.predict(padded), fit(family, WINE).predict(WINE), atol=1e-10)
    assert fitted.warnings["collinear_terms"].endswith("`twin`, `total`.")


def test_columns_that_separate_only_together_are_kept():
    frame = WINE[["x0", "y"]].assign(other=WINE.y - WINE.x0)
    fitted = fit(LDA(), frame)
    assert (fitted.predict(frame).argmax(axis=1) == Y).all()
    assert "`other`" in fitted.warnings["covariance_shrunk"]


def least_d2(x, y):
    means = [x[y == k].mean(axis=0) for k in range(y.max() + 1)]
    return min((a - b) @ np.linalg.solve(pooled(x, y), a - b) for a, b in combinations(means, 2))


def wilks(x, y):
    within, total = residuals(x, y), x - x.mean(axis=0)
    return np.linalg.det(within.T @ within) / np.linalg.det(total.T @ total)


@pytest.mark.parametrize("criterion", ["mahalanobis", "wilks"])
def test_stepwise_equals_trying_every_term(criterion):
    def is_significant(columns):
        df2 = 178 - 3 - len(entered)
        f = (wilks(X[:, entered], Y) / wilks(X[:, columns], Y) - 1) * df2 / 2
        return stats.f.sf(f, 2, df2) < 0.01

    merit = least_d2 if criterion == "mahalanobis" else lambda x, y: -wilks(x, y)
    entered = []
    while options := [c for c in range(13) if c not in entered and is_significant([*entered, c])]:
        entered.append(max(options, key=lambda c: merit(X[:, [*entered, c]], Y)))

    fitted = fit(LDA(stepwise=criterion, p_to_enter=0.01), WINE)
    steps = fitted.summary()["steps"]
    assert 2 < len(entered) < 13
    assert [step["entered"] for step in steps] == [f"x{column}" for column in entered]
    assert steps[-1]["least_d2"] == pytest.approx(least_d2(X[:, entered], Y))
    chosen = X[:, entered]
    assert_allclose(fitted.predict(WINE), rda_posteriors(chosen, Y, chosen, 1, 0), atol=1e-10)


@pytest.mark.parametrize(("rows", "shrinkage"), [(50, None), (50, "auto"), (100, None)])
def test_under_two_rows_a_term_are_advised_to_shrink(rows, shrinkage):
    values = np.random.default_rng(0).normal(size=(rows, 30))
    frame = pd.DataFrame(values).add_prefix("x").assign(y=np.arange(rows) % 2)
    is_advised = "many_terms" in fit(LDA(shrinkage=shrinkage), frame).warnings
    assert is_advised == (rows == 50 and shrinkage is None)


def test_if_nothing_enters_the_model_is_the_priors():
    frame = pd.DataFrame({"x": [1, 2, 3, 1, 2, 3.1], "y": list("aaabbb")})
    fitted = fit(LDA(stepwise="wilks", priors={"a": 0.3, "b": 0.7}), frame)
    assert_allclose(fitted.predict(frame), [[0.3, 0.7]] * 6)
    assert "nothing_entered" in fitted.warnings
    assert fitted.summary()["steps"] == []
    assert not fitted.explain(frame, 1).contributions.any()


@pytest.mark.parametrize("family", GAUSSIAN, ids=str)
def test_counts_are_copies(family):
    weights = np.random.default_rng(0).integers(0, 4, 178)
    copies = fit(family, WINE.loc[WINE.index.repeat(weights)]).predict(WINE)
    counted = fit(family, WINE, weights=weights * 1.0, counted=True)
    assert_allclose(counted.predict(WINE), copies, atol=1e-10)


@pytest.mark.parametrize("family", GAUSSIAN, ids=str)
def test_weights_that_are_shares_count_as_the_rows(family):
    shares = fit(family, WINE, weights=np.full(178, 1 / 178)).predict(WINE)
    assert_allclose(shares, fit(family, WINE).predict(WINE), atol=1e-10)


@pytest.mark.parametrize("family", GAUSSIAN, ids=str)
def test_a_large_offset_costs_no_digits(family):
    shifted = WINE.assign(x12=WINE.x12 + 1.7e12)
    assert_allclose(
        fit(family, shifted).predict(shifted), fit(family, WINE).predict(WINE), atol=1e-5
    )


@pytest.mark.parametrize("family", GAUSSIAN, ids=str)
def test_a_variance_that_overflows_is_refused_by_name(family):
    with pytest.raises(BadInput, match="`x2`"):
        fit(family, WINE.assign(x2=1e300 * WINE.x2))


@pytest.mark.parametrize("family", [*GAUSSIAN, RDA()], ids=str)
def test_one_row_in_each_class(family):
    frame = pd.DataFrame({"a": [0, 1, 5.0], "b": [3, 1, 2.0], "y": [0, 1, 2]})
    fitted = fit(family, frame)
    assert fitted.summary()
    assert "nothing_entered" in fitted.warnings or fitted.predict(frame).diagonal().min() > 0.5


def test_chunks_of_rows_add_up(monkeypatch):
    monkeypatch.setattr(moments, "LEAST_CHUNK_ROWS", 7)
    monkeypatch.setattr(moments, "CHUNK_CELLS", 1)
    assert_allclose(QDA().fit(X, Y).predict_proba(X), rda_posteriors(X, Y, X, 0, 0), atol=1e-10)
