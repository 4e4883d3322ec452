"""FastAPI with no thread hop, no response model, and orjson both ways."""

from pathlib import Path

import joblib
import numpy as np
import orjson
from fastapi import FastAPI, Request, Response
from onnx_models import inputs_of, open_sessions, quiet_collector, reply_of, takes_numbers

SESSIONS = open_sessions()
PIPELINES = {p.stem: joblib.load(p) for p in Path().glob("*.joblib") if not takes_numbers(p.stem)}

app = FastAPI(openapi_url=None)
quiet_collector()


def respond(name, probabilities):
    return Response(orjson.dumps(reply_of(name, probabilities)), media_type="application/json")


@app.post("/onnx/{name}")
async def with_onnx(request: Request):
    """Validates nothing, and asks FastAPI for nothing but the routing."""
    name, rows = request.path_params["name"], orjson.loads(await request.body())["rows"]
    return respond(name, SESSIONS[name].run(["probabilities"], inputs_of(name, rows))[0])


@app.post("/sklearn/{name}")
async def with_scikit_learn(request: Request):
    name, rows = request.path_params["name"], orjson.loads(await request.body())["rows"]
    inputs = np.hstack(list(inputs_of(name, rows).values()))
    return respond(name, PIPELINES[name].predict_proba(inputs))
