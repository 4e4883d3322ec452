"""Fits scikit-learn models on FOLDER's tables, and saves each there as ONNX and with joblib.

Usage: export_models.py FOLDER TABLE-FAMILY...
"""

import sys
from pathlib import Path

import joblib
import pandas as pd
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn import discriminant_analysis as discriminant
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

VOTERS = [("a", LogisticRegression()), ("b", GaussianNB()), ("c", DecisionTreeClassifier())]
FAMILIES = {
    "logistic": LogisticRegression(),
    "lda": discriminant.LinearDiscriminantAnalysis(),
    "qda": discriminant.QuadraticDiscriminantAnalysis(),
    "rda": discriminant.QuadraticDiscriminantAnalysis(reg_param=0.1),
    "naive_bayes": GaussianNB(),
    "tree": DecisionTreeClassifier(),
    "random_forest": ensemble.RandomForestClassifier(100, n_jobs=-1),
    "bagging": ensemble.BaggingClassifier(n_estimators=10, n_jobs=-1),
    "adaboost": ensemble.AdaBoostClassifier(n_estimators=50),
    "gradient_boosting": ensemble.GradientBoostingClassifier(max_depth=4, max_features="sqrt"),
    "voting": ensemble.VotingClassifier(VOTERS, voting="soft", flatten_transform=False),
}


def prepare(table, family, frame):
    """The unfitted model, its training rows, and the types of its ONNX inputs."""
    if table == "text":
        # The services lower the case themselves, since ONNX Runtime needs a locale for that.
        model = make_pipeline(CountVectorizer(lowercase=False), MultinomialNB())
        return model, frame["message"].str.lower(), [("text", StringTensorType([None]))]
    numbers = frame.select_dtypes("number").shape[1]
    inputs = [("numbers", FloatTensorType([None, numbers]))]
    if numbers == frame.shape[1]:
        return FAMILIES[family], frame.to_numpy("float32"), inputs
    levels = list(range(numbers, frame.shape[1]))
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer(("passthrough", list(range(numbers))), (one_hot, levels))
    inputs.append(("levels", StringTensorType([None, len(levels)])))
    return make_pipeline(encoder, FAMILIES[family]), frame.to_numpy(object), inputs


folder = Path(sys.argv[1])
for name in sys.argv[2:]:
    table, family = name.split("-")
    frame = pd.read_csv(folder / f"{table}.csv")
    target = pd.factorize(frame.pop("label"), sort=True)[0]
    model, rows, inputs = prepare(table, family, frame)
    model.fit(rows, target)
    last = model[-1] if hasattr(model, "steps") else model
    graph = to_onnx(model, initial_types=inputs, options={id(last): {"zipmap": False}})
    (folder / f"{name}.onnx").write_bytes(graph.SerializeToString())
    if hasattr(last, "n_jobs"):
        last.n_jobs = None
    joblib.dump(model, folder / f"{name}.joblib")
