"""pROC's answers, through HTTP."""

import pytest

from tests.support.needs import r_case, shared_file
from tests.support.server import checked

MARKERS = ["s100b", "ndka", "wfns"]


def evaluate(api, **request):
    return checked(api.post("/evaluations", params={"wait": 120}, json=request))["result"]


@pytest.fixture(scope="module")
def asah(api):
    return evaluate(
        api,
        dataset=api.upload(shared_file("data/asah.csv")),
        target="outcome",
        positive_class="Poor",
        candidates=[{"column": marker, "threshold": {"rule": "youden"}} for marker in MARKERS],
    )


@pytest.mark.parametrize("marker", MARKERS)
def test_roc(asah, marker):
    report, case = asah["reports"][MARKERS.index(marker)], r_case(f"roc_asah_{marker}")
    metrics, roc, (best,) = report["metrics"], report["roc"], case["youden_best"]
    assert metrics["auc"] == pytest.approx(case["auc"], abs=1e-8)
    assert metrics["auc_ci"] == pytest.approx(case["delong_ci95"], abs=1e-8)
    assert metrics["auc_std_error"] ** 2 == pytest.approx(case["delong_variance"], abs=1e-10)
    assert roc["tpr"][::-1] == pytest.approx(case["curve"]["sensitivity"], abs=1e-8)
    assert [1 - fpr for fpr in roc["fpr"][::-1]] == pytest.approx(
        case["curve"]["specificity"], abs=1e-8
    )
    assert report["threshold"] == pytest.approx(best["threshold"], abs=1e-8)
    assert roc["youden"] == pytest.approx(
        {
            "threshold": best["lowest_score_called_positive"],
            "sensitivity": best["sensitivity"],
            "specificity": best["specificity"],
        }
    )


@pytest.mark.parametrize("other", MARKERS[1:])
def test_delongs_paired_test(asah, other):
    case = r_case(f"delong_test_asah_s100b_vs_{other}")
    (test,) = [c for c in asah["comparisons"] if (c["a"], c["b"]) == (0, MARKERS.index(other))]
    assert test["auc_difference"] == pytest.approx(
        case["auc"]["s100b"] - case["auc"][other], abs=1e-8
    )
    assert test["auc_difference_ci"] == pytest.approx(case["difference_ci95"], abs=1e-8)
    assert (test["z"], test["p_value"]) == pytest.approx((case["z"], case["p_value"]), abs=1e-8)


def test_hand_and_till(api):
    case, iris = r_case("hand_till_auc_iris_lda"), api.upload(shared_file("data/iris.csv"))
    api.train(iris, "Species", "lda", "sepals", features=["Sepal.Length", "Sepal.Width"])
    (report,) = evaluate(api, dataset=iris, candidates=[{"model": "sepals"}])["reports"]
    assert report["metrics"]["auc"] == pytest.approx(case["hand_till_auc"], abs=1e-8)
    each = {label: one["metrics"]["auc"] for label, one in report["per_class"].items()}
    assert each == pytest.approx(case["one_vs_rest_auc"], abs=1e-8)
    assert report["confusion"] == case["confusion"]["counts_actual_by_predicted"]
    assert report["warnings"][0]["code"] == "test_rows_in_training"
