"""`oddsmith train`."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import typer

from app.cli.client import connect
from app.cli.terminal import printable

_HEADLINES = (
    *("auc", "accuracy", "sensitivity", "specificity", "precision", "log_loss"),
    *("rmse", "mae", "r2"),
)


def train_file(
    url: str, file: Path, model: str | None, request: dict[str, Any], *, as_json: bool
) -> None:
    versions = f"/models/{quote(model or _name_from(file), safe='')}/versions"
    with connect(url) as client:
        dataset = client.upload(file)
        try:
            result = client.run_job(versions, {"dataset": dataset["id"], **request})["result"]
        except BaseException:
            client.discard(f"/datasets/{dataset['id']}")
            raise
    result |= {
        "dataset": dataset["id"],
        "warnings": dataset["warnings"] + result["warnings"],
        "report": f"{url.rstrip('/')}/ui{versions}/{result['version']}",
    }
    typer.echo(json.dumps(result) if as_json else "\n".join(map(printable, _lines(result))))


def _name_from(file: Path) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", file.name.partition(".")[0]).strip("-")
    return (name if name[:1].isalpha() else f"model-{name}".rstrip("-"))[:64]


def _lines(result: dict[str, Any]) -> list[str]:
    heading = f"Trained {result['model']} version {result['version']}."
    if result["serving_version"] not in (None, result["version"]):
        heading += f" Production is still version {result['serving_version']}."
    metrics = result["metrics"] or {}
    return [
        heading,
        *(_metric_line(name, metrics) for name in _HEADLINES if metrics.get(name) is not None),
        *(f"Warning: {warning['message']}" for warning in result["warnings"]),
        f"Report: {result['report']}",
    ]


def _metric_line(name: str, metrics: dict[str, Any]) -> str:
    # An error is in the target's units, which may be too small for four decimals.
    digits = ".6g" if name in ("rmse", "mae") else ".4f"
    line, interval = f"  {name:13}{metrics[name]:{digits}}", metrics.get(f"{name}_ci")
    return f"{line}  (95% interval {interval[0]:.4f} to {interval[1]:.4f})" if interval else line
