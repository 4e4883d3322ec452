"""What a user would write instead of calling Oddsmith: read a CSV, fit, and draw a ROC curve.

Usage: train_script.py FILE FAMILY ADABOOST_ROUNDS. Prints the seconds of each library as JSON,
leaving out its imports.
"""

import json
import sys
import time

import pandas as pd
from lightgbm import LGBMClassifier
from sklearn import discriminant_analysis, ensemble, linear_model, naive_bayes, tree
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.model_selection import cross_val_predict
from sklearnex.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

FILE, FAMILY, ROUNDS = sys.argv[1:]
LOGISTIC = linear_model.LogisticRegression(C=float("inf"), solver="newton-cholesky")
VOTERS = [("a", LOGISTIC), ("b", naive_bayes.GaussianNB()), ("c", RandomForestClassifier())]
PEERS = {
    "logistic": {"scikit-learn": LOGISTIC},
    "lda": {"scikit-learn": discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr")},
    "qda": {"scikit-learn": discriminant_analysis.QuadraticDiscriminantAnalysis(solver="eigen")},
    "naive_bayes": {"scikit-learn": naive_bayes.GaussianNB()},
    "tree": {"scikit-learn": tree.DecisionTreeClassifier()},
    "random_forest": {"oneDAL": RandomForestClassifier(oob_score=True)},
    "bagging": {"oneDAL": RandomForestClassifier(oob_score=True, max_features=None)},
    "adaboost": {"scikit-learn": ensemble.AdaBoostClassifier(n_estimators=int(ROUNDS))},
    "gradient_boosting": {
        "LightGBM": LGBMClassifier(verbose=-1, force_col_wise=True),
        "XGBoost": XGBClassifier(learning_rate=0.1, enable_categorical=True),
        "scikit-learn": ensemble.HistGradientBoostingClassifier(early_stopping=False),
    },
    "voting": {"scikit-learn and oneDAL": ensemble.VotingClassifier(VOTERS, voting="soft")},
}


def train_and_report(model):
    frame = pd.read_csv(FILE, engine="pyarrow")
    target = frame.pop("y").to_numpy()
    categories = dict.fromkeys(frame.select_dtypes(exclude="number"), "category")
    values = frame.astype(categories) if categories else frame.to_numpy()
    model.fit(values, target)
    if getattr(model, "oob_score", False):
        held_out = model.oob_decision_function_
    else:
        held_out = cross_val_predict(model, values, target, method="predict_proba")
    areas = []
    for label in range(held_out.shape[1]) if held_out.shape[1] > 2 else [1]:
        roc_curve(target == label, held_out[:, label])
        areas.append(roc_auc_score(target == label, held_out[:, label]))
    return sum(areas) / len(areas)


def measure(model):
    start = time.perf_counter()
    auc = train_and_report(model)
    return {"seconds": time.perf_counter() - start, "auc": auc}


pd.read_csv(FILE, engine="pyarrow")  # Loads the reader, and warms the file cache.
print(json.dumps({library: measure(model) for library, model in PEERS[FAMILY].items()}))
