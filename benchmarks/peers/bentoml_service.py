"""BentoML with one worker, an async API, and its metrics and access log off."""

import bentoml
from onnx_models import inputs_of, open_sessions, quiet_collector, reply_of


@bentoml.service(workers=1, metrics={"enabled": False}, logging={"access": {"enabled": False}})
class Scoring:
    def __init__(self):
        self.sessions = open_sessions()
        quiet_collector()

    @bentoml.api
    async def predict(self, name: str, rows: list[dict[str, float]]) -> dict:
        return reply_of(name, self.sessions[name].run(["probabilities"], inputs_of(name, rows))[0])
