"""AdaBoost over other learners than its own trees."""

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression

from models import catalog
from models.data.table import Features
from models.families.adaboost import AdaBoost
from models.families.logistic import Logistic
from models.families.tree import Tree
from models.family import Context, Sample


def test_boosted_logistic_regressions_equal_scikit_learns():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 2))
    y = (X[:, 0] + X[:, 1] ** 2 + random.normal(size=400) > 1).astype(int)
    theirs = AdaBoostClassifier(LogisticRegression(C=np.inf, tol=1e-10), n_estimators=2).fit(X, y)
    sample = Sample(Features.from_numbers(X), y, ("a", "b"), 1)
    fitted = AdaBoost(estimator=Logistic(), n_estimators=2).learn(sample, Context())
    weights = [learner["weight"] for learner in fitted.summarize()["learners"]]
    assert weights == pytest.approx(theirs.estimator_weights_)
    assert fitted.scorer.predict(sample.features).argmax(axis=1).tolist() == [*theirs.predict(X)]


def test_a_stump_as_the_estimator_gives_the_default_model():
    X, y = load_wine(return_X_y=True)
    given = AdaBoost(estimator=Tree(max_depth=1), n_estimators=5).fit(X, y)
    own = AdaBoost(n_estimators=5).fit(X, y)
    assert given.predict_proba(X) == pytest.approx(own.predict_proba(X))


@pytest.mark.parametrize("name", sorted(catalog.FAMILIES))
def test_every_family_can_be_boosted(name):
    X, y = load_wine(return_X_y=True)
    boosted = AdaBoost(estimator=catalog.FAMILIES[name](), n_estimators=2)
    assert boosted.fit(X[::2, :4], y[::2]).score(X[1::2, :4], y[1::2]) > 0.65


def test_a_boosted_family_is_served_and_explained(api):
    algorithm = {"name": "adaboost", "n_estimators": 5, "estimator": {"name": "naive_bayes"}}
    path = api.train("example-breast-cancer", "diagnosis", algorithm)
    version = api.read(path)
    assert version["metrics"]["auc"] > 0.95
    [answer] = api.predict(path, version["example"]["rows"], explain=True)["predictions"]
    parts = answer["explanation"]
    assert parts["base"] + sum(parts["contributions"].values()) == pytest.approx(
        answer["probabilities"][parts["class"]]
    )


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"estimator": {"name": "tree", "class_weight": "balanced"}}, "`class_weight`"),
        ({"estimator": {"name": "tree"}, "max_depth": 3}, "`max_depth`"),
    ],
)
def test_what_cannot_be_boosted_is_refused_before_a_job(api, options, named):
    request = {"dataset": "example-iris", "target": "Species"}
    reply = api.post(
        "/models/none/versions", json=request | {"algorithm": {"name": "adaboost", **options}}
    )
    assert (reply.status_code, reply.json()["code"]) == (422, "invalid_option")
    assert named in reply.json()["detail"]


def test_the_default_calibration_does_not_undo_class_weight(api):
    random = np.random.default_rng(0)
    x = random.normal(size=1500)
    rows = zip(x, x - 3.5 > random.logistic(size=1500), strict=True)
    dataset = api.upload("x,y\n" + "".join(f"{value},{label}\n" for value, label in rows))
    path = api.train(dataset, "y", {"name": "adaboost", "class_weight": "balanced"})
    assert api.read(path)["request"]["calibration"] == "none"
    # With classes that weigh alike, the best rule finds about two thirds of each.
    assert api.read(f"{path}/report")["metrics"]["sensitivity"] > 0.45
