"""Keeps four gRPC calls with raw tensors in flight, and prints how many end each second.

wrk cannot speak gRPC. Requests are serialised beforehand and replies are not parsed, so that
the server is what is measured. Usage: mlserver_grpc_load.py PORT MODEL ROWS SECONDS
"""

import sys
import time
from collections import deque

import grpc
import numpy as np
from mlserver.grpc.dataplane_pb2 import ModelInferRequest

port, model, rows, seconds = sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4])
bodies = [
    ModelInferRequest(
        model_name=model,
        inputs=[{"name": "numbers", "datatype": "FP32", "shape": matrix.shape}],
        raw_input_contents=[matrix.tobytes()],
    ).SerializeToString()
    for matrix in np.random.default_rng(1).normal(size=(20, rows, 20)).astype(np.float32)
]
with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
    infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
    infer(bodies[0])
    started, ended = time.perf_counter(), 0
    calls = deque(infer.future(body) for body in bodies[:4])
    while time.perf_counter() - started < seconds:
        calls.popleft().result()
        ended += 1
        calls.append(infer.future(bodies[ended % len(bodies)]))
    print(ended / (time.perf_counter() - started))
