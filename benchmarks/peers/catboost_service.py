"""FastAPI with CatBoost's default model, fitted at the start on the working folder's table."""

import orjson
import pandas as pd
from catboost import CatBoostClassifier
from fastapi import FastAPI, Request, Response
from onnx_models import NUMBERS, matrix_of, quiet_collector, reply_of

TABLE = pd.read_csv("numbers.csv")
MODEL = CatBoostClassifier(thread_count=1, verbose=False)
MODEL.fit(TABLE.drop(columns="label").to_numpy(), TABLE["label"])

app = FastAPI(openapi_url=None)
quiet_collector()


@app.post("/predict")
async def predict(request: Request):
    rows = orjson.loads(await request.body())["rows"]
    probabilities = MODEL.predict_proba(matrix_of(NUMBERS, rows), thread_count=1)
    return Response(orjson.dumps(reply_of("numbers", probabilities)), media_type="application/json")
