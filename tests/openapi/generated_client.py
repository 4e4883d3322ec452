"""Does the main job through a generated client. It runs in the generator's environment."""

import io
import json
import sys

from oddsmith_client import Client, models
from oddsmith_client.api.datasets import upload_dataset
from oddsmith_client.api.predicting import predict
from oddsmith_client.api.registry import get_version
from oddsmith_client.api.reports import get_report
from oddsmith_client.api.training import train_model
from oddsmith_client.types import File

url, name = sys.argv[1:]
client = Client(url, httpx_args={"trust_env": False}, raise_on_unexpected_status=True)

table = File(io.BytesIO(sys.stdin.buffer.read()), "loans.csv")
dataset = upload_dataset.sync(client=client, body=table)
request = models.TrainingRequest(
    dataset=dataset.id,
    target="default",
    algorithm=models.LogisticOptions(name="logistic"),
    threshold=models.CostRule(false_negative=5),
)
job = train_model.sync(name, client=client, body=request, wait=120)
version = get_version.sync(name, "production", client=client)
report = get_report.sync(name, "production", client=client)
rows = models.PredictRequest.from_dict(version.example.to_dict())
(prediction,) = predict.sync(name, client=client, body=rows).predictions
refusal = get_report.sync(name, "9", client=client)

seen = {
    "rows": dataset.rows,
    "status": job.status,
    "auc": report.metrics.auc,
    "probabilities": prediction.probabilities.to_dict(),
    "refusal": refusal.code,
}
print(json.dumps(seen))
