"""The commands that try or guard a change to what is served: canaries, shadows and gates."""

from typing import Annotated, Any

import typer

from app.cli.printing import show, warning_lines
from app.cli.remote import AsJson, Model, Url, connect, request_of
from models.core.errors import BadInput

cli = typer.Typer()
gate = typer.Typer(help="Set what a version must achieve to be served.", no_args_is_help=True)
cli.add_typer(gate, name="gate")

Alias = Annotated[str, typer.Option(help="The alias.")]
Challenger = Annotated[str | None, typer.Argument(help="A number, an alias or latest.")]
End = Annotated[bool, typer.Option("--end", help="End it, in place of naming a version.")]
Bounds = Annotated[list[str] | None, typer.Option(metavar="METRIC=VALUE")]
Json = dict[str, Any]


@cli.command()
def canary(
    model: Model,
    version: Challenger = None,
    share: Annotated[float, typer.Option(help="Of the alias's requests, from 0 to 1.")] = 0.1,
    end: End = False,
    alias: Alias = "production",
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Have a version answer a share of an alias's requests."""
    with connect(url) as client:
        move = client.set_canary(model, _named_or_ended(version, end), share, alias)
    show(move, _describe_alias, as_json=as_json)


@cli.command()
def shadow(
    model: Model,
    version: Challenger = None,
    end: End = False,
    alias: Alias = "production",
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Have a version score an alias's requests without answering them."""
    with connect(url) as client:
        move = client.set_shadow(model, _named_or_ended(version, end), alias)
    show(move, _describe_alias, as_json=as_json)


def _named_or_ended(version: str | None, end: bool) -> str | None:
    if end == (version is not None):
        raise BadInput("invalid_request", "Give either a version or --end.")
    return version


def _describe_alias(move: Json) -> list[str]:
    lines = [f"{move['alias']} of {move['model']} is version {move['version']}."]
    if canary := move["canary"]:
        lines.append(f"Its canary is version {canary['version']}, with {100 * canary['share']:g}%.")
    if move["shadow"]:
        lines.append(f"Its shadow is version {move['shadow']}.")
    return lines + warning_lines(move)


@gate.command("set")
def set_gate(
    model: Model,
    min: Bounds = None,
    max: Bounds = None,
    dataset: Annotated[str | None, typer.Option(help="Judge versions on this dataset.")] = None,
    alias: Alias = "production",
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Replace the gate, such as with --min auc=0.8 --max log_loss=0.3."""
    bounds = [*(f"min.{each}" for each in min or ()), *(f"max.{each}" for each in max or ())]
    if not all("=" in bound for bound in bounds):
        raise BadInput("invalid_request", "--min and --max take METRIC=VALUE, such as auc=0.8.")
    with connect(url) as client:
        result = client.set_gate(model, alias, **request_of({"dataset": dataset}, bounds))
    show(result, _describe_gate, as_json=as_json)


@gate.command("show")
def show_gate(
    model: Model, alias: Alias = "production", url: Url = None, as_json: AsJson = False
) -> None:
    """Show the gate."""
    with connect(url) as client:
        show(client.gate(model, alias), _describe_gate, as_json=as_json)


def _describe_gate(result: Json) -> list[str]:
    return [
        f"A version is judged on {result['dataset'] or 'its own report'}.",
        *(f"  {metric} at least {bound:g}" for metric, bound in result["min"].items()),
        *(f"  {metric} at most {bound:g}" for metric, bound in result["max"].items()),
    ]


@gate.command("check")
def check_gate(
    model: Model,
    version: Annotated[str, typer.Argument(help="A number, an alias or latest.")],
    alias: Alias = "production",
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Ask whether the alias could move to a version. The exit status is 1 if not."""
    with connect(url) as client:
        verdict = client.verdict(model, version, alias)
    lines = [f"Version {verdict['version']} {'passes' if verdict['allowed'] else 'does not pass'}."]
    lines += [f"  {reason}" for reason in verdict["gate_failures"] + verdict["breaking_changes"]]
    show(verdict, lambda _: lines + warning_lines(verdict), as_json=as_json)
    raise typer.Exit(0 if verdict["allowed"] else 1)


@gate.command("remove")
def remove_gate(model: Model, alias: Alias = "production", url: Url = None) -> None:
    """Remove the gate."""
    with connect(url) as client:
        client.delete_gate(model, alias)
    typer.echo(f"Removed the gate of {alias} of {model}.")
