"""The commands that read and change the registry."""

from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.printing import metric_lines, moment, show, table, warning_lines
from app.cli.remote import AsJson, Model, Url, Version, connect, request_of
from models.core.errors import BadInput

cli = typer.Typer()

Alias = Annotated[str, typer.Option(help="The alias to move.")]
Note = Annotated[str | None, typer.Option(help="Kept in the history.")]
Items = list[dict[str, Any]]


@cli.command("list")
def list_items(
    model: Annotated[str | None, typer.Argument(help="List this model's versions.")] = None,
    datasets: Annotated[bool, typer.Option("--datasets", help="List datasets.")] = False,
    jobs: Annotated[bool, typer.Option("--jobs", help="List jobs.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the models, or one model's versions."""
    with connect(url) as client:
        if model is not None:
            show(client.versions(model), _versions_table, as_json=as_json)
        elif datasets:
            show(client.datasets(), _table_of("id", "name", "rows"), as_json=as_json)
        elif jobs:
            show(client.jobs(), _table_of("id", "kind", "status"), as_json=as_json)
        else:
            show(client.models(), _models_table, as_json=as_json)


def _table_of(*fields: str) -> Any:
    return lambda items: table(
        (*fields, "created"),
        ([*(item[field] for field in fields), moment(item["created_at"])] for item in items),
    )


def _models_table(models: Items) -> list[str]:
    def row(model: dict[str, Any]) -> tuple[Any, ...]:
        aliases = ", ".join(f"{alias}={number}" for alias, number in model["aliases"].items())
        return model["name"], model["version_count"], aliases, moment(model["updated_at"])

    return table(("model", "versions", "aliases", "updated"), map(row, models))


def _versions_table(versions: Items) -> list[str]:
    metrics = [
        name
        for name in ("auc", "log_loss", "rmse")
        if any(version["metrics"].get(name) is not None for version in versions)
    ]
    rows = (
        (
            *(version["version"], version["algorithm"]["name"], version["target"]),
            *map(version["metrics"].get, metrics),
            *(moment(version["created_at"]), ", ".join(version["aliases"])),
        )
        for version in versions
    )
    return table(("version", "algorithm", "target", *metrics, "created", "aliases"), rows)


@cli.command("show")
def show_version(
    model: Model, version: Version = "production", url: Url = None, as_json: AsJson = False
) -> None:
    """Show a version: what it needs, and how well it does."""
    with connect(url) as client:
        show(client.version(model, version), _describe_version, as_json=as_json)


def _describe_version(version: dict[str, Any]) -> list[str]:
    facts = {
        "Aliases": ", ".join(version["aliases"]),
        "Algorithm": version["algorithm"]["name"],
        "Target": version["target"],
        "Classes": ", ".join(version["classes"]),
        "Positive class": version["positive_class"],
        "Threshold": version["threshold"],
        "Columns": ", ".join(f"{each['name']} ({each['type']})" for each in version["features"]),
    }
    return [
        f"{version['model']} version {version['version']}",
        *(f"{name}: {fact}" for name, fact in facts.items() if fact not in (None, "")),
        *metric_lines(version["metrics"]),
        *warning_lines(version),
    ]


@cli.command()
def export(
    model: Model,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: MODEL-VERSION.FORMAT.")
    ] = None,
    version: Version = "production",
    format: Annotated[
        str | None, typer.Option(help="oddsmith or onnx. Default: onnx if the output ends so.")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Save a version as one file, for another server or for an ONNX runtime."""
    with connect(url) as client:
        number = client.version(model, version)["version"]
        output = output or Path(f"{model}-{number}.{format or 'oddsmith'}")
        sha256 = client.export_model(model, output, number, format=format)
    saved = {"model": model, "version": number, "file": str(output), "sha256": sha256}
    show(saved, _describe_export, as_json=as_json)


def _describe_export(saved: dict[str, Any]) -> list[str]:
    return [
        f"Saved version {saved['version']} of {saved['model']} as {saved['file']}.",
        f"SHA-256: {saved['sha256']}",
    ]


@cli.command()
def history(model: Model, url: Url = None, as_json: AsJson = False) -> None:
    """List every move of a model's aliases, newest first."""
    fields = "alias", "action", "previous_version", "version", "canary", "shadow", "forced"
    with connect(url) as client:
        moves = client.history(model)
    readable = [move | {"canary": _canary(move["canary"])} for move in moves]
    show(moves, lambda _: _table_of(*fields, "created_by", "note")(readable), as_json=as_json)


def _canary(canary: dict[str, Any] | None) -> str | None:
    return f"{canary['version']} ({100 * canary['share']:g}%)" if canary else None


@cli.command()
def promote(
    model: Model,
    version: Annotated[str, typer.Argument(help="A number, an alias or latest.")],
    alias: Alias = "production",
    note: Note = None,
    force: Annotated[bool, typer.Option("--force", help="Move it despite a refusal.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Point an alias at a version. This ends its canary, and keeps its shadow."""
    with connect(url) as client:
        move = client.promote(model, version, alias, **request_of({"note": note, "force": force}))
    show(move, _describe_move, as_json=as_json)


@cli.command()
def rollback(
    model: Model,
    alias: Alias = "production",
    note: Note = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Undo the last promotion of an alias."""
    with connect(url) as client:
        move = client.roll_back(model, alias, **request_of({"note": note}))
    show(move, _describe_move, as_json=as_json)


def _describe_move(move: dict[str, Any]) -> list[str]:
    before = move["previous_version"]
    was = "" if before in (None, move["version"]) else f" It was version {before}."
    moved = f"{move['alias']} of {move['model']} is version {move['version']}.{was}"
    return [moved, *warning_lines(move)]


@cli.command()
def delete(
    model: Annotated[str | None, typer.Argument(help="The model's name.")] = None,
    version: Annotated[str | None, typer.Option(help="Delete only this version.")] = None,
    alias: Annotated[str | None, typer.Option(help="Delete only this alias.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Delete this dataset instead.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    url: Url = None,
) -> None:
    """Delete a model with all of its versions, or a version, an alias or a dataset."""
    with connect(url) as client:
        match model, version, alias, dataset:
            case str(name), None, None, None:
                what, act = f"{name} and all of its versions", lambda: client.delete_model(name)
            case str(name), str(which), None, None:
                what, act = f"version {which} of {name}", lambda: client.delete_version(name, which)
            case str(name), None, str(which), None:
                what, act = f"the alias {which} of {name}", lambda: client.delete_alias(name, which)
            case None, None, None, str(name):
                what, act = f"the dataset {name}", lambda: client.delete_dataset(name)
            case _:
                detail = "Give a model, with --version or --alias at most, or only --dataset."
                raise BadInput("invalid_request", detail)
        if not yes:
            typer.confirm(f"Delete {what}?", abort=True, err=True)
        act()
    typer.echo(f"Deleted {what}.")
