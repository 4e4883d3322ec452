"""The commands that watch a model in production: its monitor, log and outcomes."""

from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.printing import metric_lines, moment, show, table, warning_lines
from app.cli.remote import AsJson, Model, Url, connect

cli = typer.Typer()
log = typer.Typer(
    help="Keep a model's scored rows, for outcomes to be joined to.", no_args_is_help=True
)
cli.add_typer(log, name="log")

Since = Annotated[str | None, typer.Option(help="A date or a time; in UTC if it has no zone.")]
Until = Annotated[str | None, typer.Option(help="The same. It is not itself included.")]
Json = dict[str, Any]


@cli.command()
def monitor(
    model: Model,
    since: Since = None,
    until: Until = None,
    by: Annotated[str, typer.Option(help="hour, day, week or month.")] = "day",
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show each version's traffic, drift and live metrics."""
    with connect(url) as client:
        show(client.monitor(model, since, until, by), _describe_monitor, as_json=as_json)


def _describe_monitor(result: Json) -> list[str]:
    lines = [line for version in result["versions"] for line in _describe_version(version)]
    lines += map(_describe_comparison, result["comparisons"])
    return [*(lines or [f"{result['model']} scored no rows in that time."]), *warning_lines(result)]


def _describe_version(version: Json) -> list[str]:
    main = next((name for name in ("auc", "accuracy") if name in version["estimated"]), "rmse")

    def row(period: Json) -> tuple[Any, ...]:
        most: Json = max(period["drift"]["columns"], key=lambda shift: shift["psi"], default={})
        figures = period["metrics"].get(main), period["estimated"].get(main)
        counts = period["rows"], period["labelled"]
        return (
            moment(period["start"]),
            *counts,
            *figures,
            *map(most.get, ("column", "psi", "level")),
        )

    header = "from", "rows", "labelled", main, "estimated", "most drift", "psi", "level"
    return [
        f"Version {version['version']}: {version['rows']:,} rows, {version['labelled']:,} labelled",
        *metric_lines(version["metrics"]),
        *table(header, map(row, version["periods"])),
        "",
    ]


def _describe_comparison(test: Json) -> str:
    pair = f"Version {test['a']} less its {test['kind']}, version {test['b']}"
    if test["p_value"] is None:
        return f"{pair}: no test, on {test['rows']:,} labelled rows."
    metric = "auc" if "auc_difference" in test else "mse"
    difference = f"{metric} {test[f'{metric}_difference']:+.4g}"
    return f"{pair}: {difference}, p = {test['p_value']:.3g}, on {test['rows']:,} labelled rows."


@cli.command()
def outcomes(
    model: Model,
    file: Annotated[Path, typer.Argument(help="A table with the id column and the target.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Send what came of logged predictions."""
    with connect(url) as client:
        result = client.add_outcomes(model, file)
    lines = [f"Stored {result['rows']:,} outcomes.", *warning_lines(result)]
    show(result, lambda _: lines, as_json=as_json)


@log.command("start")
def start_log(
    model: Model,
    id_column: Annotated[str, typer.Option(help="The column that names a row.")],
    keep_days: Annotated[float, typer.Option(help="How long a row is kept.")] = 90,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Start logging, or change how. The rows may be personal."""
    with connect(url) as client:
        show(client.start_logging(model, id_column, keep_days), _describe_log, as_json=as_json)


@log.command("show")
def show_log(
    model: Model,
    id: Annotated[str | None, typer.Option(help="Show this id's answers instead.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show how much the log holds."""
    with connect(url) as client:
        if id is None:
            show(client.logging(model), _describe_log, as_json=as_json)
        else:
            show(client.logged_rows(model, id), _describe_rows, as_json=as_json)


def _describe_log(result: Json) -> list[str]:
    return [
        f"Logging by {result['id_column']} for {result['keep_days']:g} days: "
        f"{result['rows']:,} rows and {result['outcomes']:,} outcomes so far."
    ]


def _describe_rows(result: Json) -> list[str]:
    fields = "version", "shadow", "label", "outputs"
    rows = ([moment(row["at"]), *(row[field] for field in fields)] for row in result["rows"])
    outcome = "not known" if result["outcome"] is None else result["outcome"]
    return [*table(("at", *fields), rows), f"Outcome: {outcome}"]


@log.command("dataset")
def make_dataset(
    model: Model, since: Since = None, until: Until = None, url: Url = None, as_json: AsJson = False
) -> None:
    """Make a dataset of the logged rows that have an outcome, and print its id."""
    with connect(url) as client:
        show(client.logged_dataset(model, since, until), lambda r: [r["dataset"]], as_json=as_json)


@log.command("erase")
def erase_log(
    model: Model,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    url: Url = None,
) -> None:
    """Stop logging, and erase the logged rows, their outcomes and datasets made of them."""
    if not yes:
        typer.confirm(f"Erase the log of {model}?", abort=True, err=True)
    with connect(url) as client:
        client.erase_log(model)
    typer.echo(f"Erased the log of {model}.")
