"""Fits each library's default booster on numbers.csv, and times every way to score it.

It leaves each model's file and ONNX graph in the working folder, and prints seconds as JSON.
"""

import json
import sys
import timeit
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import onnxmltools
import pandas as pd
import tl2cgen
import treelite
import xgboost
from onnx_models import open_session
from onnxmltools.convert.common.data_types import FloatTensorType

INPUTS = [("numbers", FloatTensorType([None, 20]))]


def compiled(name, model):
    options = {"quantize": 1, "parallel_comp": 2}
    tl2cgen.export_lib(model, toolchain="gcc", libpath=f"./{name}-compiled.so", params=options)
    predictor = tl2cgen.Predictor(f"./{name}-compiled.so", nthread=1)
    dtype = predictor.threshold_type
    return lambda rows: predictor.predict(
        tl2cgen.DMatrix(rows.astype(dtype, copy=False), dtype=dtype)
    )


def with_lightgbm(X, y):
    booster = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1).fit(X, y).booster_
    booster.save_model("lightgbm.model")
    return onnxmltools.convert_lightgbm(booster, initial_types=INPUTS, zipmap=False), {
        "LightGBM": lambda rows: booster.predict(rows, num_threads=1),
        "TL2cgen": compiled("lightgbm", treelite.frontend.load_lightgbm_model("lightgbm.model")),
    }


def with_xgboost(X, y):
    fitted = xgboost.XGBClassifier(n_jobs=1).fit(X, y)
    booster = fitted.get_booster()
    Path("xgboost.model").write_bytes(booster.save_raw("json"))
    document = json.loads(booster.save_raw("json"))
    # The release of Treelite that TL2cgen reads knows an earlier form of these two fields.
    del document["learner"]["gradient_booster"]["model"]["cats"]
    sizes = document["learner"]["learner_model_param"]
    sizes["base_score"] = sizes["base_score"].strip("[]")
    return onnxmltools.convert_xgboost(fitted, initial_types=INPUTS), {
        "XGBoost": booster.inplace_predict,
        "TL2cgen": compiled("xgboost", treelite.frontend.from_xgboost_json(json.dumps(document))),
    }


def with_catboost(X, y):
    fitted = catboost.CatBoostClassifier(verbose=0, thread_count=1, allow_writing_files=False)
    fitted.fit(X, y).save_model("catboost.model", format="json")
    fitted.save_model("catboost.onnx", format="onnx")
    graph = onnxmltools.utils.load_model("catboost.onnx")
    # Without the last step, which makes a dictionary of each row.
    zip_map = graph.graph.node.pop()
    tensor = graph.graph.node[-1].output
    tensor[list(tensor).index(zip_map.input[0])] = "probabilities"
    graph.graph.output[1].type.CopyFrom(FloatTensorType([None, 2]).to_onnx_type())
    graph.graph.input[0].name = graph.graph.node[0].input[0] = "numbers"

    def by_column(rows):
        pool = catboost.Pool(np.asfortranarray(rows), thread_count=1)
        return fitted.predict_proba(pool, thread_count=1)

    return graph, {"CatBoost": by_column}


def time_scorers(name, X, y, fresh):
    graph, scorers = globals()[f"with_{name}"](X, y)
    onnxmltools.utils.save_model(graph, f"{name}.onnx")
    session = open_session(f"{name}.onnx")
    scorers["ONNX Runtime"] = lambda rows: session.run(["probabilities"], {"numbers": rows})[0]
    answers = [np.reshape(run(fresh), (len(fresh), -1))[:, -1] for run in scorers.values()]
    assert np.median(np.ptp(answers, axis=0)) < 1e-5, "the peers score different models"
    return {
        peer: min(timeit.repeat(lambda run=run: run(fresh), number=1, repeat=7))
        for peer, run in scorers.items()
    }


if __name__ == "__main__":
    table = pd.read_csv("numbers.csv")
    X, y = table.drop(columns="label").to_numpy(), (table["label"] == "yes").to_numpy(int)
    fresh = np.load("fresh.npy").astype(np.float32, order="C")
    print(json.dumps({name: time_scorers(name, X, y, fresh) for name in sys.argv[1:]}))
