"""MLServer with ONNX Runtime in its main process, and its metrics, gzip and access log off.

Usage: mlserver_service.py HTTP_PORT GRPC_PORT
"""

import asyncio
import sys
from pathlib import Path

import numpy as np
from mlserver import MLModel, MLServer, ModelSettings, Settings
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse
from mlserver.utils import install_uvloop_event_loop
from onnx_models import open_session, quiet_collector, takes_numbers


class OnnxModel(MLModel):
    async def load(self):
        self.session = open_session(f"{self.name}.onnx")
        quiet_collector()
        return True

    async def predict(self, payload):
        numbers = NumpyCodec.decode_input(payload.inputs[0]).astype(np.float32, copy=False)
        probabilities = self.session.run(["probabilities"], {"numbers": numbers})[0]
        output = NumpyCodec.encode_output("predict_proba", probabilities)
        return InferenceResponse(model_name=self.name, outputs=[output])


async def main():
    settings = Settings(
        host="127.0.0.1",
        http_port=int(sys.argv[1]),
        grpc_port=int(sys.argv[2]),
        parallel_workers=0,
        debug=False,
        metrics_endpoint=None,
        gzip_enabled=False,
    )
    names = [path.stem for path in Path().glob("*.onnx") if takes_numbers(path.stem)]
    await MLServer(settings).start([ModelSettings(name=n, implementation=OnnxModel) for n in names])


if __name__ == "__main__":
    install_uvloop_event_loop()
    asyncio.run(main())
