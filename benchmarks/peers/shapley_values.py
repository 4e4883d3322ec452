"""Times the peers: `shapley_values.py TABLE.npz MODEL`. Prints CPU seconds a row as JSON.

MODEL is `shallow` or `deep`. XGBoost grows it, and every library that reads XGBoost gets the same
trees. They go back into the table's file, with shap's values, for Oddsmith to take its turn.
"""

import json
import sys
import time
import timeit

import numpy as np
import pandas as pd
import shap
import shapiq
import xgboost
from woodelf import WoodelfExplainer

OPTIONS = {
    "shallow": ({"objective": "binary:logistic", "max_depth": 6, "eta": 0.1}, 100),
    "deep": ({"max_depth": 30, "eta": 0.1, "subsample": 0.63, "colsample_bynode": 0.25}, 10),
}


def explainers(booster):
    # Given the booster itself, shap would only call XGBoost.
    own = shap.TreeExplainer(booster)
    own.model.model_type = "internal"
    quadrature = shapiq.TreeExplainer(booster, max_order=1, index="SV")
    woodelf = WoodelfExplainer(booster, feature_perturbation="tree_path_dependent")
    return {
        "shap": lambda rows: own.shap_values(rows, check_additivity=False),
        "XGBoost": lambda rows: booster.predict(
            xgboost.DMatrix(rows, nthread=1), pred_contribs=True
        ),
        "shapiq": lambda rows: [quadrature.explain(row) for row in rows],
        "Woodelf": lambda rows: woodelf.shap_values(pd.DataFrame(rows), verbose=False),
    }


def seconds_a_row(run, blocks, repeats):
    times = timeit.repeat(
        lambda: list(map(run, blocks)), timer=time.process_time, number=1, repeat=repeats
    )
    return min(times) / sum(map(len, blocks))


if __name__ == "__main__":
    table, model = dict(np.load(sys.argv[1])), sys.argv[2]
    options, rounds = OPTIONS[model]
    learned = xgboost.DMatrix(table["values"], table["target"])
    booster = xgboost.train(options | {"nthread": 1}, learned, rounds)
    fresh, peers = table["fresh"], explainers(booster)
    np.savez(sys.argv[1], model=np.array(booster.save_raw("json")), shap=peers["shap"](fresh[:50]))
    # Woodelf builds tables on each call: too slow for one row, and too large for deep trees.
    woodelf = peers.pop("Woodelf")
    one = {name: seconds_a_row(run, np.split(fresh[:50], 50), 3) for name, run in peers.items()}
    many = {name: seconds_a_row(run, [fresh], 1) for name, run in peers.items()}
    if model == "shallow":
        many["Woodelf"] = seconds_a_row(woodelf, [fresh], 1)
    print(json.dumps({"one": one, "all": many}))
