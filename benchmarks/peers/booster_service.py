"""FastAPI with each booster of the working folder, in its own library and in ONNX Runtime."""

from pathlib import Path

import catboost
import lightgbm
import numpy as np
import orjson
import xgboost
from fastapi import FastAPI, Request, Response
from onnx_models import NUMBERS, matrix_of, open_sessions, quiet_collector, reply_of


def in_its_library(file):
    if file.stem == "catboost":
        fitted = catboost.CatBoostClassifier().load_model(str(file), format="json")
        return lambda rows: fitted.predict_proba(rows, thread_count=1)
    if file.stem == "xgboost":
        booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(file.read_bytes()))
        return lambda rows: both_classes(booster.inplace_predict(rows))
    booster = lightgbm.Booster(model_file=file)
    return lambda rows: both_classes(booster.predict(rows, num_threads=1))


def both_classes(second):
    return np.column_stack([1 - second, second])


def in_onnx(session):
    return lambda rows: session.run(["probabilities"], {"numbers": rows})[0]


SCORERS = {f"library/{file.stem}": in_its_library(file) for file in Path().glob("*.model")}
SCORERS |= {f"onnx/{name}": in_onnx(session) for name, session in open_sessions().items()}

app = FastAPI(openapi_url=None)
quiet_collector()


@app.post("/{runner}/{name}")
async def predict(request: Request):
    rows = matrix_of(NUMBERS, orjson.loads(await request.body())["rows"])
    reply = reply_of("numbers", SCORERS[request.scope["path"][1:]](rows))
    return Response(orjson.dumps(reply), media_type="application/json")
