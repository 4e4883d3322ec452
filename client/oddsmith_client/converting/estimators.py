"""scikit-learn's classifiers as coefficients or trees."""

from collections.abc import Callable
from typing import Any

import numpy as np

from oddsmith_client.converting.kinds import pick, unsupported
from oddsmith_client.converting.transformers import Feature, follow
from oddsmith_client.errors import Json

#: The estimator as JSON, and the features as it reads them.
Converted = tuple[Json, list[Feature]]


def convert_estimator(estimator: Any, features: list[Feature], inputs: Any) -> Converted:
    """`inputs` is the sample, as the estimator is given it."""
    if (rule := pick(estimator, _RULES)) is None:
        names = ", ".join(kind.partition(".")[2] for kind in _RULES)
        raise unsupported(f"a {type(estimator).__name__} is not a booster, or one of {names}")
    if getattr(estimator, "n_outputs_", 1) > 1:
        raise unsupported("it has several targets")
    return rule(estimator, features, inputs)


def _logistic(estimator: Any, features: list[Feature], inputs: Any) -> Converted:
    weights = np.asarray(estimator.coef_, np.float64)
    intercepts = np.broadcast_to(estimator.intercept_, len(weights))
    if len(weights) == 1:
        weights, intercepts = np.vstack([0 * weights, weights]), np.append(0.0, intercepts)
    matrix = inputs if hasattr(inputs, "tocsr") else np.asarray(inputs, np.float64)
    linear = {
        "type": "linear",
        "intercepts": intercepts.tolist(),
        "coefficients": weights.tolist(),
        "means": np.ravel(matrix.mean(axis=0)).tolist(),
    }
    return linear, features


def _forest(estimator: Any, features: list[Feature], _: Any) -> Converted:
    members, classes = getattr(estimator, "estimators_", [estimator]), len(estimator.classes_)
    trees = []
    for member in members:
        counts = member.tree_.value[:, 0]
        trees.append(_tree(member.tree_, counts / counts.sum(axis=1, keepdims=True)))
    forest = {"trees": trees, "base": [0.0] * classes, "width": classes, "divisor": len(trees)}
    return {"type": "trees", "link": "identity", **forest}, _in_float32(features)


def _gradient_boosting(estimator: Any, features: list[Feature], _: Any) -> Converted:
    if estimator.init not in (None, "zero"):
        raise unsupported("its boosting starts from another estimator (`init`)")
    stretch = 2 if estimator.loss == "exponential" else 1
    base = estimator._raw_predict_init(np.zeros((1, len(features)), np.float32))[0] * stretch
    trees = [
        _tree(member.tree_, member.tree_.value[:, 0]) | {"output": output}
        for members in estimator.estimators_
        for output, member in enumerate(members)
    ]
    scale = estimator.learning_rate * stretch
    return _boosted(trees, base) | {"scale": scale}, _in_float32(features)


def _histogram_boosting(estimator: Any, features: list[Feature], _: Any) -> Converted:
    """Its own encoder moves the categories first, and makes an unknown level a missing one."""
    trees = [
        _histogram_tree(member) | {"output": output}
        for members in estimator._predictors
        for output, member in enumerate(members)
    ]
    base = estimator._baseline_prediction.ravel()
    return _boosted(trees, base), follow(estimator._preprocessor, features)


def _boosted(trees: list[Json], base: Any) -> Json:
    link = "logistic" if len(base) == 1 else "softmax"
    return {"type": "trees", "trees": trees, "base": base.tolist(), "link": link}


def _in_float32(features: list[Feature]) -> list[Feature]:
    return [feature.then("to_float32") for feature in features]


def _tree(tree: Any, values: Any) -> Json:
    left, right = tree.children_left, tree.children_right
    impurities = tree.impurity * tree.weighted_n_node_samples
    gains = impurities - impurities[left] - impurities[right]
    return {
        "left": left.tolist(),
        "right": right.tolist(),
        "features": tree.feature.tolist(),
        "thresholds": tree.threshold.tolist(),
        "missing_left": tree.missing_go_to_left.astype(bool).tolist(),
        "values": np.where(left[:, None] < 0, values, 0).ravel().tolist(),
        "covers": tree.weighted_n_node_samples.tolist(),
        "gains": np.where(left < 0, 0, gains).tolist(),
    }


def _histogram_tree(tree: Any) -> Json:
    nodes, words = tree.nodes, tree.raw_left_cat_bitsets.astype("<u4")
    bits = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
    categorical = np.flatnonzero(nodes["is_categorical"] > nodes["is_leaf"]).tolist()
    return {
        "left": np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)).tolist(),
        "right": nodes["right"].tolist(),
        "features": nodes["feature_idx"].tolist(),
        "thresholds": nodes["num_threshold"].tolist(),
        "missing_left": nodes["missing_go_to_left"].astype(bool).tolist(),
        "values": nodes["value"].tolist(),
        "covers": nodes["count"].tolist(),
        "gains": nodes["gain"].tolist(),
        "sets": {n: np.flatnonzero(bits[nodes["bitset_idx"][n]]).tolist() for n in categorical},
    }


_RULES: dict[str, Callable[[Any, list[Feature], Any], Converted]] = {
    "sklearn.LogisticRegression": _logistic,
    "sklearn.DecisionTreeClassifier": _forest,
    "sklearn.RandomForestClassifier": _forest,
    "sklearn.ExtraTreesClassifier": _forest,
    "sklearn.GradientBoostingClassifier": _gradient_boosting,
    "sklearn.HistGradientBoostingClassifier": _histogram_boosting,
}
