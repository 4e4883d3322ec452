"""The commands that take a file: `upload`, `train`, `predict`, `compare` and `import`."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.printing import metric_lines, show, table, warning_lines
from app.cli.remote import AsJson, Fields, Model, Url, Version, connect, request_of

cli = typer.Typer()

Data = Annotated[
    str,
    typer.Argument(metavar="FILE", help="A table in any format that an upload takes, or its id."),
]


@cli.command()
def upload(
    file: Annotated[Path, typer.Argument(help="A table, in any format that an upload takes.")],
    fields: Fields = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Store a file as a dataset. --set takes header, missing, sheet and so on."""
    with connect(url) as client:
        dataset = client.upload(file, **request_of({}, fields))
    heading = f"Stored {dataset['rows']:,} rows as the dataset {dataset['id']}."
    show(dataset, lambda _: [heading, *warning_lines(dataset)], as_json=as_json)


@cli.command()
def train(
    data: Data,
    target: Annotated[str, typer.Option(help="The column to predict.")],
    model: Annotated[str | None, typer.Option(help="Default: the file's name.")] = None,
    algorithm: Annotated[str, typer.Option(help="Such as logistic or random_forest.")] = "auto",
    task: Annotated[str, typer.Option(help="Or regression.")] = "classification",
    positive_class: Annotated[str | None, typer.Option(help="The class to detect.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="A column to leave out.")] = None,
    alias: Annotated[str | None, typer.Option(help="An alias to move to the version.")] = None,
    fields: Fields = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Upload a file, train on it, and print the metrics."""
    flags = {
        "target": target,
        "algorithm": {"name": algorithm},
        "task": task,
        "positive_class": positive_class,
        "exclude": exclude,
        "alias": alias,
    }
    with connect(url) as client:
        result = client.train(model or _name_from(data), data, **request_of(flags, fields))
        choice = client.summary(result["model"], result["version"]).get("choice")
        report = client.report(result["model"], result["version"]) if result["metrics"] else {}
    heading, *details = describe_new_version(result, later=report.get("time_order"))
    reason = [choice.replace("`", "")] if choice else []
    show(result, lambda _: [heading, *reason, *details], as_json=as_json)


def _name_from(file: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", Path(file).name.partition(".")[0]).strip("-")
    return (name if name[:1].isalpha() else f"model-{name}".rstrip("-"))[:64]


def describe_new_version(
    result: dict[str, Any], verb: str = "Trained", later: dict[str, Any] | None = None
) -> list[str]:
    heading = f"{verb} {result['model']} version {result['version']}."
    if result["serving_version"] not in (None, result["version"]):
        heading += f" Production is still version {result['serving_version']}."
    details = *metric_lines(result["metrics"]), *_time_order_lines(later), *warning_lines(result)
    return [heading, *details, f"Report: {result['report']}"]


def _time_order_lines(later: dict[str, Any] | None) -> list[str]:
    if later is None:
        return []
    rows = f"the {later['rows']:,} rows with `{later['column']}` from {later['start']}"
    if later["leads"]:
        return [f"Those figures are of {rows}, tested in time order."]
    return [f"Tested in time order, on {rows}:", *metric_lines(later["metrics"])]


@cli.command()
def predict(
    model: Model,
    file: Annotated[Path, typer.Argument(help="A table, in any format that an upload takes.")],
    version: Version = "production",
    keep: Annotated[list[str] | None, typer.Option(help="A column to copy to the result.")] = None,
    threshold: Annotated[float | None, typer.Option(help="Default: the version's own.")] = None,
    reasons: Annotated[int | None, typer.Option(help="How many reasons to give a row.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add every contribution.")] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .csv, .json or .parquet file. Default: print CSV."),
    ] = None,
    fields: Fields = None,
    url: Url = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON.")] = False,
) -> None:
    """Score every row of a file."""
    flags = {"keep": keep, "threshold": threshold, "format": "json" if as_json else None}
    flags |= {"reasons": reasons, "explain": explain or None}
    with connect(url) as client:
        client.predict_to_file(
            model, file, output or sys.stdout.buffer, version, **request_of(flags, fields)
        )


@cli.command()
def compare(
    data: Data,
    candidates: Annotated[list[str], typer.Argument(metavar="MODEL[:VERSION]...")],
    target: Annotated[str | None, typer.Option(help="Default: the versions' own.")] = None,
    fields: Fields = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Judge versions on a labelled file, and test their differences."""
    with connect(url) as client:
        result = client.compare(data, *candidates, **request_of({"target": target}, fields))
    show(result, lambda result: _describe_comparison(result, candidates), as_json=as_json)


def _describe_comparison(result: dict[str, Any], names: list[str]) -> list[str]:
    lines = []
    for name, report in zip(names, result["reports"], strict=False):  # No labels, no reports.
        lines += [name, *metric_lines(report["metrics"]), *warning_lines(report)]
    tests = [
        (names[test["a"]], names[test["b"]], test["auc_difference"], test["p_value"])
        for test in result["comparisons"]
    ]
    if tests:
        lines += table(("a", "b", "AUC of a - b", "p"), tests)
    for drift in result["drift"]:
        moved = [
            f"{c['column']} ({c['level']})" for c in drift["columns"] if c["level"] != "stable"
        ]
        lines.append(f"Drift for {names[drift['candidate']]}: {', '.join(moved) or 'none'}.")
    return lines + [line for line in warning_lines(result) if line not in lines]


@cli.command("import")
def import_model(
    file: Annotated[
        Path, typer.Argument(help="An export, LightGBM's text, or XGBoost's or CatBoost's JSON.")
    ],
    model: Annotated[str | None, typer.Option(help="Default: the file's name.")] = None,
    classes: Annotated[
        list[str] | None, typer.Option("--class", help="Each label, in the model's order.")
    ] = None,
    positive_class: Annotated[str | None, typer.Option(help="The class to detect.")] = None,
    threshold: Annotated[float | None, typer.Option(help="Default: 0.5.")] = None,
    dataset: Annotated[str | None, typer.Option(help="A table or its id, for a report.")] = None,
    target: Annotated[str | None, typer.Option(help="The column that it predicts.")] = None,
    alias: Annotated[str | None, typer.Option(help="An alias to move to the version.")] = None,
    fields: Fields = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Add a version from a model's file."""
    flags = {
        "classes": classes,
        "positive_class": positive_class,
        "threshold": threshold,
        "dataset": dataset,
        "target": target,
        "alias": alias,
    }
    with connect(url) as client:
        name = model or _name_from(str(file))
        result = client.import_model(name, file, **request_of(flags, fields))
    show(result, lambda result: describe_new_version(result, "Imported"), as_json=as_json)
