"""LDA, QDA and RDA through HTTP give the numbers of MASS, klaR and rstatix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from models.catalog import FAMILIES
from models.training.evaluation import Evaluation
from models.training.plan import Plan
from models.training.recipe import Recipe
from tests.support.frames import records, rows_of
from tests.support.needs import r_case
from tests.support.r_answers import (
    assert_confusion,
    assert_posteriors,
    assert_tables,
    data_of,
    train_case,
    train_on_smarket,
    variables,
)

IRIS_PRIORS = {"equal": "equal", "custom": {"setosa": 0.2, "versicolor": 0.2, "virginica": 0.6}}
on_iris = pytest.mark.parametrize(
    ("name", "priors"), [(name, priors) for name in ("lda", "qda") for priors in IRIS_PRIORS]
)


def assert_scaling(summary, case):
    """Returns the sign that turns each of our axes into R's, whose direction is arbitrary."""
    signs = []
    for axis in summary["projection"]["axes"]:
        expected = {term: row[axis["name"]] for term, row in case["scaling"].items()}
        signs.append(
            np.sign(next(iter(expected.values())) * next(iter(axis["coefficients"].values())))
        )
        assert_tables({term: signs[-1] * c for term, c in axis["coefficients"].items()}, expected)
    assert len(signs) == len(next(iter(case["scaling"].values())))
    return np.array(signs)


def assert_groups(summary, case):
    assert_tables(summary["priors"], case["priors"])
    assert_tables(summary["means"], case["means"])
    if "pooled_covariance" in case:
        expected = [list(row.values()) for row in case["pooled_covariance"].values()]
        assert_tables(summary["covariances"]["pooled"], expected)


@pytest.fixture(scope="module")
def iris_summary(api):
    return api.read(f"{train_case(api, r_case('box_m_iris'), 'lda')}/summary")


@pytest.mark.parametrize("name", ["lda", "qda"])
def test_smarket(api, name):
    case = r_case(f"{name}_smarket")
    summary = train_on_smarket(api, case, name)
    assert_groups(summary, case)
    if name == "lda":
        assert_scaling(summary, case)


def test_default_with_a_category(api):
    case = r_case("lda_default")
    own_rows = {"method": "dataset", "dataset": api.upload(data_of("default.csv"))}
    version = train_case(api, case, "lda", **own_rows)
    summary = api.read(f"{version}/summary")
    assert_groups(summary, case)
    assert_scaling(summary, case)
    assert_posteriors(api, version, case, case["posteriors"])
    for threshold in (0.5, 0.2):
        report = api.read(f"{version}/report", threshold=threshold)
        expected = case[f"confusion_threshold_{threshold}"]
        assert report["confusion"] == expected["counts_actual_by_predicted"]
    assert_tables(report["metrics"]["auc"], case["auc"])


@on_iris
def test_iris(api, name, priors):
    case = r_case(f"{name}_iris_{priors}_priors")
    algorithm = {"name": name, "priors": IRIS_PRIORS[priors]}
    version = train_case(api, case, algorithm, method="leave_one_out", duplicates="apart")
    summary = api.read(f"{version}/summary")
    assert_groups(summary, case)
    assert_posteriors(api, version, case, case["posteriors"])
    assert_confusion(api, version, case, case["confusion"])
    expected = case["leave_one_out"]["confusion"]["counts_actual_by_predicted"]
    assert api.read(f"{version}/report")["confusion"] == expected
    if name == "qda":
        return
    signs, axes = assert_scaling(summary, case), summary["projection"]["axes"]
    assert_tables([axis["singular_value"] for axis in axes], case["singular_values"])
    assert_tables([axis["proportion_of_trace"] for axis in axes], case["proportion_of_trace"])
    rows = records(data_of("iris.csv").iloc[np.array(case["scores"]["rows"]) - 1])
    answers = api.predict(version, rows, explain=True)["predictions"]
    places = [list(answer["explanation"]["projection"].values()) for answer in answers]
    assert_tables(signs * places, case["scores"]["values"])


@on_iris
def test_leave_one_out_posteriors(name, priors):
    """No route shows a row's held-out posteriors, so this reads the plan's."""
    expected = r_case(f"{name}_iris_{priors}_priors")["leave_one_out"]["posteriors"]
    recipe = Recipe(FAMILIES[name](priors=IRIS_PRIORS[priors]))
    evaluation = Evaluation(method="leave_one_out", duplicates="apart")
    held_out = Plan(rows_of(data_of("iris.csv"), "Species"), recipe, evaluation).run().held_out
    assert_tables(held_out.predictions[np.array(expected["rows"]) - 1], expected["probabilities"])


def test_leave_one_out_lda_on_the_example_iris_is_98_percent_accurate(api):
    target = api.read("/datasets/example-iris")["columns"][-1]["name"]
    version = api.train("example-iris", target, "lda", evaluation={"method": "leave_one_out"})
    assert api.read(f"{version}/report")["metrics"]["accuracy"] == pytest.approx(0.98)


def test_purchase(api):
    case = r_case("lda_purchase")
    version = train_case(api, case, "lda", method="auto")
    summary = api.read(f"{version}/summary")
    assert_groups(summary, case)
    assert_scaling(summary, case)
    assert_tables(summary["distances"][0]["d2"], case["mahalanobis_d2"])
    first, second = (function["coefficients"] for function in summary["discriminant_functions"])
    direction = {term: first[term] - second[term] for term in first}
    assert_tables(direction, case["fisher_direction_group1_minus_group2"])
    assert_posteriors(api, version, case, case["posteriors"])
    assert_confusion(api, version, case, {"counts_actual_by_predicted": [[3, 0], [0, 2]]})
    equal = train_case(api, case, {"name": "lda", "priors": "equal"})
    assert_posteriors(api, equal, case, case["posteriors_equal_priors"])


@pytest.mark.parametrize("name", ["rda_iris", "rda_penguins"])
def test_rda_without_gamma(api, name):
    case = r_case(name)
    frame = data_of(case["data_file"]).dropna(subset=variables(case)[1])
    fits = [expected for expected in case["fits"] if expected["gamma"] == 0]
    assert len(fits) == 3
    for expected in fits:
        algorithm = {"name": "rda", "lambda": expected["lambda"], "gamma": 0}
        version = train_case(api, case, algorithm, frame)
        assert_posteriors(api, version, case, expected["posteriors"])
        assert_confusion(api, version, case, expected["confusion"], frame)


def test_stepwise_by_wilks_lambda(api):
    case = r_case("stepwise_wilks_iris")
    version = train_case(api, case, {"name": "lda", "stepwise": "wilks", "p_to_enter": 0.2})
    steps = api.read(f"{version}/summary")["steps"]
    figures = ("wilks_lambda", "f_to_enter", "df1", "df2", "p_to_enter", "f_overall", "p_overall")
    for step, expected in zip(steps, case["steps"], strict=True):
        assert step["entered"] == expected["entered"]
        assert_allclose([step[f] for f in figures], [expected[f] for f in figures], rtol=1e-8)


def test_univariate_tests(iris_summary):
    tests = {row["term"]: row for row in iris_summary["mean_tests"]}
    for term, expected in r_case("univariate_tests_iris")["features"].items():
        assert_tables({figure: tests[term][figure] for figure in expected}, expected)


def test_box_m(iris_summary):
    case, box_m = r_case("box_m_iris"), iris_summary["assumptions"]["box_m"]
    assert {"m", "chi_square", "df", "p_value", "log_determinants"} <= box_m.keys()
    assert_tables(box_m, {figure: case[figure] for figure in box_m})
