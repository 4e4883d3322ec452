"""Calls a server with tritonclient and kserve, in their own environment, and prints what came."""

import asyncio
import json
import sys

import numpy as np
import tritonclient.http as triton
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
from tritonclient.utils import InferenceServerException

url, mixed, numeric, columns = *sys.argv[1:4], json.loads(sys.argv[4])
arrays = {
    name: np.array(cells, object if name == "student" else np.float64)[:, None]
    for name, cells in columns.items()
}
matrix = np.hstack([arrays["balance"], arrays["income"]])


def datatype(array):
    return "BYTES" if array.dtype == object else "FP64"


def texts(array):
    return [cell.decode() if isinstance(cell, bytes) else cell for cell in array.ravel().tolist()]


def with_triton():
    client = triton.InferenceServerClient(url.removeprefix("http://"))

    def infer(model, tensors, binary, **options):
        inputs = [
            triton.InferInput(name, list(a.shape), datatype(a)).set_data_from_numpy(a, binary)
            for name, a in tensors.items()
        ]
        result = client.infer(model, inputs, **options)
        found = {name: texts(result.as_numpy(name)) for name in ("predict", "classes")}
        return found | {"predict_proba": result.as_numpy("predict_proba").tolist()}

    names = ("predict", "predict_proba", "classes")
    in_json = [triton.InferRequestedOutput(name, binary_data=False) for name in names]
    try:
        infer("nothing", arrays, True)
    except InferenceServerException as error:
        message = error.message()
    return {
        "health": [client.is_server_live(), client.is_server_ready(), client.is_model_ready(mixed)],
        "absent_is_ready": client.is_model_ready("nothing"),
        "error": message,
        "server": client.get_server_metadata(),
        "metadata": client.get_model_metadata(mixed, "1"),
        "index": client.get_model_repository_index(),
        "mixed": [
            infer(mixed, arrays, True),
            infer(mixed, arrays, False, outputs=in_json, model_version="latest"),
            infer(mixed, arrays, True, request_compression_algorithm="gzip", model_version="1"),
            infer(mixed, arrays, False, request_compression_algorithm="deflate"),
        ],
        "matrix": [infer(numeric, {"x": matrix}, binary) for binary in (True, False)],
    }


async def with_kserve():
    client = InferenceRESTClient(RESTConfig(protocol="v2"))

    async def infer(model, tensors, binary, **parameters):
        inputs = [InferInput(name, list(a.shape), datatype(a)) for name, a in tensors.items()]
        for tensor, array in zip(inputs, tensors.values(), strict=True):
            tensor.set_data_from_numpy(array, binary)
        request = InferRequest(model, inputs, parameters=parameters or None)
        reply = await client.infer(url, request, model_name=model)
        outputs = {output.name: output.as_numpy() for output in reply.outputs}
        found = {name: texts(outputs[name]) for name in ("predict", "classes")}
        return found | {"predict_proba": outputs["predict_proba"].tolist()}

    return {
        "health": [
            await client.is_server_live(url),
            await client.is_server_ready(url),
            await client.is_model_ready(url, mixed),
        ],
        "mixed": [
            await infer(mixed, arrays, False),
            await infer(mixed, arrays, True, binary_data_output=True),
        ],
        "matrix": [await infer(numeric, {"x": matrix}, binary) for binary in (True, False)],
    }


print(json.dumps({"triton": with_triton(), "kserve": asyncio.run(with_kserve())}))
