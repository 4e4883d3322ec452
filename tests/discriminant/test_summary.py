"""The tables and explanations that R's cases do not cover, against SciPy and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA

from models.families.lda import LDA
from models.families.qda import QDA
from models.families.rda import RDA
from models.gaussian.discriminant.projection import MAX_POINTS
from tests.support.frames import fit

X, Y = load_iris(return_X_y=True)
IRIS = pd.DataFrame(X).add_prefix("x").assign(y=Y)
FAMILIES = [LDA(priors={"0": 0.5, "1": 0.3, "2": 0.2}), QDA(), RDA(lambda_=0.5, gamma=0.2)]


def values(mapping):
    return np.array(list(mapping.values()))


@pytest.fixture(scope="module")
def summary():
    return fit(LDA(), IRIS).summary()


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_discriminant_functions_give_the_explained_scores_and_the_prediction(family):
    fitted = fit(family, IRIS)
    scores = np.column_stack(
        [
            function["intercept"]
            + X @ values(function["coefficients"])
            + np.einsum("ri,ij,rj->r", X, function.get("quadratic", np.zeros((4, 4))), X)
            for function in fitted.summary()["discriminant_functions"]
        ]
    )
    details = fitted.explain(IRIS, 0).details
    assert_allclose([values(row["discriminant_scores"]) for row in details], scores, atol=1e-9)
    assert_allclose(special.softmax(scores, axis=1), fitted.predict(IRIS), atol=1e-10)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_explained_distances_and_projections_follow_from_the_tables(family):
    fitted = fit(family, IRIS)
    tables, details = fitted.summary(), fitted.explain(IRIS, 0).details
    for label, mean in tables["means"].items():
        covariances, gaps = tables["covariances"], X - values(mean)
        own = covariances["pooled"] if family.name == "lda" else covariances["by_class"][label]
        expected = (gaps @ np.linalg.inv(own) * gaps).sum(axis=1)
        assert_allclose([row["mahalanobis_d2"][label] for row in details], expected)
    for axis in tables["projection"]["axes"]:
        expected = axis["intercept"] + X @ values(axis["coefficients"])
        assert_allclose([row["projection"][axis["name"]] for row in details], expected, atol=1e-10)


def test_class_covariances_and_standardized_coefficients(summary):
    covariances = [np.cov(X[k == Y].T) for k in range(3)]
    assert_allclose(values(summary["covariances"]["by_class"]), covariances)
    sds = np.sqrt(np.mean(covariances, axis=0).diagonal())
    for axis in summary["projection"]["axes"]:
        assert_allclose(
            values(axis["standardized_coefficients"]), values(axis["coefficients"]) * sds
        )
        scores = X @ values(axis["coefficients"])
        class_means = pd.Series(scores).groupby(Y).transform("mean")
        assert axis["canonical_correlation"] == pytest.approx(
            np.corrcoef(scores, class_means)[0, 1]
        )


def test_the_plane_holds_enough_to_draw_the_boundaries(summary):
    plane = summary["projection"]
    points = np.array([point["at"] for point in plane["points"]])
    scores = [
        stats.multivariate_normal(plane["centres"][label], plane["covariances"][label]).pdf(points)
        for label in summary["priors"]
    ]
    assert [int(point["class"]) for point in plane["points"]] == Y.tolist()
    assert_allclose((scores / np.sum(scores, axis=0)).T, fit(LDA(), IRIS).predict(IRIS), atol=1e-10)


def test_principal_components_are_those_of_the_standardized_columns(summary):
    standardized = stats.zscore(X, ddof=1)
    expected, got = PCA().fit(standardized), summary["principal_components"]
    shares = [axis["proportion_of_variance"] for axis in got["axes"]]
    assert_allclose(shares, expected.explained_variance_ratio_)
    loadings = np.array([values(axis["loadings"]) for axis in got["axes"]])
    assert_allclose(np.abs(loadings), np.abs(expected.components_))
    assert_allclose([p["at"] for p in got["points"]], standardized @ loadings[:2].T, atol=1e-10)


def test_points_are_thinned_but_keep_a_rare_class():
    y = np.arange(20_000) < 12
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(y, 1), "y": y})
    labels = [point["class"] for point in fit(LDA(), frame).summary()["projection"]["points"]]
    assert labels.count("true") == 12
    assert len(labels) <= MAX_POINTS + 12


def test_the_distance_between_two_classes_has_the_f_of_regressing_on_them():
    x, y = X[50:], Y[50:]
    design = np.column_stack([np.ones(100), x])
    unexplained = np.linalg.lstsq(design, y)[1][0] / (100 * y.var())
    f = (1 / unexplained - 1) * 95 / 4
    (pair,) = fit(LDA(), IRIS[50:]).summary()["distances"]
    assert_allclose([pair["f"], pair["p_value"]], [f, stats.f.sf(f, 4, 95)])


def test_normality(summary):
    setosa = summary["assumptions"]["normality"][0]
    for column, test in enumerate(setosa["shapiro_wilk"]):
        assert_allclose([test["w"], test["p_value"]], stats.shapiro(X[:50, column]))
    deviations = X[:50] - X[:50].mean(axis=0)
    products = deviations @ np.linalg.inv(np.cov(X[:50].T, ddof=0)) @ deviations.T
    skewness, kurtosis = (products**3).mean(), (products.diagonal() ** 2).mean()
    assert setosa["mardia"] == pytest.approx(
        {
            "skewness": skewness,
            "skewness_p_value": stats.chi2.sf(50 * skewness / 6, 20),
            "kurtosis": kurtosis,
            "kurtosis_p_value": 2 * stats.norm.sf(abs(kurtosis - 24) / np.sqrt(8 * 24 / 50)),
        }
    )


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_a_mistyped_row_is_the_farthest_outlier(family):
    frame = IRIS.copy()
    frame.loc[77, "x1"] = 30
    fitted = fit(family, frame)
    outliers = fitted.summary()["assumptions"]["outliers"]
    d2 = fitted.explain(frame[77:78], 0).details[0]["mahalanobis_d2"]["1"]
    expected = {"row": 77, "class": "1", "d2": d2, "p_value": stats.chi2.sf(d2, 4)}
    assert outliers["farthest"][0] == pytest.approx(expected)
    assert outliers["d2_limit"] == pytest.approx(stats.chi2.isf(0.001, 4))


def test_an_outlier_is_named_by_its_place_in_the_dataset(api):
    frame = IRIS.astype({"y": object})
    frame.loc[77, "x1"] = 30
    frame.loc[:4, "y"] = None
    evaluation = {"method": "holdout", "fraction": 0.05}
    version = api.train(api.upload(frame), "y", "lda", evaluation=evaluation)
    assert api.read(f"{version}/summary")["assumptions"]["outliers"]["farthest"][0]["row"] == 77


def test_a_check_that_cannot_be_made_is_null_with_a_reason():
    tables = fit(LDA(), IRIS[:53]).summary()
    assert tables["assumptions"]["box_m"] is None
    assert any("Box's M" in warning["message"] for warning in tables["warnings"])


def test_stepwise_among_very_many_columns_leaves_out_the_class_covariances(monkeypatch):
    monkeypatch.setattr("models.families.lda.MAX_SCATTER_CELLS", 10)
    tables = fit(LDA(stepwise="wilks"), IRIS).summary()
    assert tables["covariances"]["by_class"] is None
    assert tables["covariances"]["pooled"]
    assert "table_too_large" in {warning["code"] for warning in tables["warnings"]}
