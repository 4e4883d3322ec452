"""The `oddsmith` command. Each command imports what it needs, which keeps `--help` quick."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli import keys
from app.cli.failures import reporting_failures

cli = typer.Typer(
    help="Turn a labelled table into a served classifier. Settings are ODDSMITH_* variables.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
cli.add_typer(keys.cli, name="keys")

Migrate = Annotated[bool, typer.Option(help="Upgrade the database's schema first.")]
File = Annotated[Path, typer.Argument(help="A table, in any format that an upload takes.")]
Url = Annotated[
    str, typer.Option(envvar="ODDSMITH_URL", help="The server. ODDSMITH_API_KEY is sent to it.")
]
DEFAULT_URL = "http://127.0.0.1:8000"


@cli.command()
def serve(
    host: Annotated[str, typer.Option(help="Any but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    processes: Annotated[int, typer.Option(min=1, help="How many serve HTTP.")] = 1,
    worker: Annotated[bool, typer.Option(help="Keep a worker running beside the API.")] = True,
    migrate: Migrate = True,
) -> None:
    """Serve the API, Swagger UI and the report pages."""
    from app.server.serve import serve

    serve(host=host, port=port, processes=processes, worker=worker, migrate=migrate)


@cli.command()
def worker(
    migrate: Migrate = True,
    probe_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Answer /healthz on this port.")
    ] = None,
) -> None:
    """Run jobs. Start any number, on any machine that reaches the database."""
    from app.worker.main import work

    work(migrate=migrate, probe_port=probe_port)


@cli.command()
def migrate() -> None:
    """Upgrade the database's schema."""
    from app.cli.database import migrated_runtime

    migrated_runtime()
    typer.echo("The schema is up to date.")


@cli.command("compile")
def compile_kernels() -> None:
    """Compile the kernels ahead of the first start."""
    import app.server.application  # noqa: F401  (declares the API's kernels)
    from app.core.settings import Settings
    from app.worker.fork_server import fork_server
    from models.core.jit import load_kernels

    with fork_server(Settings()):  # It warms up as a worker's does, which compiles the jobs'.
        load_kernels()


@cli.command()
def train(
    file: File,
    target: Annotated[str, typer.Option(help="The column to predict.")],
    model: Annotated[str | None, typer.Option(help="Default: the file's name.")] = None,
    algorithm: Annotated[str, typer.Option(help="Such as logistic or random_forest.")] = "auto",
    task: Annotated[str, typer.Option(help="Or regression.")] = "classification",
    positive_class: Annotated[str | None, typer.Option(help="The class to detect.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="A column to leave out.")] = None,
    alias: Annotated[str | None, typer.Option(help="An alias to move to the version.")] = None,
    url: Url = DEFAULT_URL,
    json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Upload a file, train on it, and print the metrics."""
    from app.cli.train import train_file

    request = {
        "target": target,
        "algorithm": {"name": algorithm},
        "task": task,
        "positive_class": positive_class,
        "exclude": exclude,
        "alias": alias,
    }
    given = {field: value for field, value in request.items() if value is not None}
    train_file(url, file, model, given, as_json=json)


@cli.command()
def predict(
    model: Annotated[str, typer.Argument(help="The model's name.")],
    file: File,
    version: Annotated[str, typer.Option(help="A number, an alias or latest.")] = "production",
    keep: Annotated[list[str] | None, typer.Option(help="A column to copy to the result.")] = None,
    output: Annotated[
        Path | None, typer.Option(help="A .csv, .json or .parquet file. Default: CSV, printed.")
    ] = None,
    url: Url = DEFAULT_URL,
    json: Annotated[bool, typer.Option("--json", help="Write JSON.")] = False,
) -> None:
    """Score every row of a file."""
    from app.cli.predict import predict_file

    request = {"model": model, "version": version, "keep": keep or []}
    predict_file(url, file, request, output, as_json=json)


def run() -> None:
    with reporting_failures():
        cli(prog_name="oddsmith")
