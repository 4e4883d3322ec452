"""The training requests that Swagger offers. Each works on an empty database."""

from typing import Any

from fastapi.openapi.models import Example

_CANCER = {"dataset": "example-breast-cancer", "target": "diagnosis", "positive_class": "malignant"}
_OWN_NAME = "Give the model a name of its own, such as `{}`."


def _on_cancer(summary: str, name: str, **options: Any) -> Example:
    value = _CANCER | {"algorithm": {"name": name, **options}}
    return Example(summary=f"Breast cancer: {summary}", value=value)


EXAMPLES: dict[str, Example] = {
    "auto": _on_cancer("tune several families, and choose or blend", "auto"),
    "logistic": _on_cancer("ridge logistic regression", "logistic", penalty="l2"),
    "lda": _on_cancer("stepwise linear discriminant analysis", "lda", stepwise="wilks"),
    "qda": _on_cancer("quadratic discriminant analysis", "qda", priors="equal"),
    "rda": _on_cancer("regularized discriminant analysis", "rda", gamma=0.1, **{"lambda": 0.5}),
    "naive_bayes": _on_cancer("naive Bayes", "naive_bayes"),
    "additive": _on_cancer("a smooth curve for each column", "additive"),
    "tree": _on_cancer("one tree, as rules", "tree", max_depth=3),
    "random_forest": _on_cancer("random forest", "random_forest", n_estimators=200),
    "bagging": _on_cancer("bagged trees", "bagging", estimator={"name": "tree"}, n_estimators=50),
    "adaboost": _on_cancer("AdaBoost on stumps", "adaboost", n_estimators=100),
    "gradient_boosting": _on_cancer("gradient boosting", "gradient_boosting", max_depth=3),
    "voting": _on_cancer(
        "three families vote",
        "voting",
        estimators=[{"name": "lda"}, {"name": "naive_bayes"}, {"name": "random_forest"}],
    ),
    "play_tennis": Example(
        summary="Play Tennis: the textbook's naive Bayes",
        description=_OWN_NAME.format("play-tennis"),
        value={
            "dataset": "example-play-tennis",
            "target": "PlayTennis",
            "algorithm": {"name": "naive_bayes", "laplace": 0},
        },
    ),
    "iris": Example(
        summary="Iris: Fisher's linear discriminant, by leave-one-out",
        description=_OWN_NAME.format("iris"),
        value={
            "dataset": "example-iris",
            "target": "Species",
            "algorithm": {"name": "lda"},
            "evaluation": {"method": "leave_one_out"},
        },
    ),
    "from_version": Example(
        summary="Change the threshold without fitting again",
        description="Train a two-class version first.",
        value={
            "from_version": "production",
            "threshold": {"rule": "min_sensitivity", "value": 0.98},
        },
    ),
}
