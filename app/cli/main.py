"""The `oddsmith` command. Each command imports what it needs, which keeps `--help` quick."""

import os
from pathlib import Path
from typing import Annotated

import typer

from app.cli import keys, learning, monitoring, registry, releasing
from app.cli.failures import reporting_failures

cli = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
cli.add_typer(learning.cli)
cli.add_typer(registry.cli)
cli.add_typer(monitoring.cli)
cli.add_typer(releasing.cli)
cli.add_typer(keys.cli, name="keys")

Migrate = Annotated[bool, typer.Option(help="Upgrade the database's schema first.")]


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"oddsmith {version('oddsmith')}")
        raise typer.Exit


@cli.callback()
def options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the release.")
    ] = False,
) -> None:
    """Turn a labelled table into a served classifier. Settings are ODDSMITH_* variables."""


@cli.command()
def serve(
    host: Annotated[str, typer.Option(help="Any but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    processes: Annotated[int, typer.Option(min=1, help="How many serve HTTP.")] = 1,
    worker: Annotated[bool, typer.Option(help="Keep a worker running beside the API.")] = True,
    migrate: Migrate = True,
) -> None:
    """Serve the API, Swagger UI and the report pages."""
    from app.core.settings import Settings
    from app.startup.libraries import limit_blas_threads

    if worker:  # Jobs inherit the libraries that the next line loads.
        limit_blas_threads(Settings().job_threads)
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


@cli.command()
def copy_database(
    file: Annotated[
        Path | None, typer.Argument(help="Default: oddsmith.db in ODDSMITH_DATA_DIR.")
    ] = None,
) -> None:
    """Copy a whole SQLite database into the empty PostgreSQL one at ODDSMITH_DATABASE_URL."""
    from app.core.runtime import Runtime
    from app.core.settings import Settings
    from app.startup.copying import copy_database

    settings = Settings()
    counts = copy_database(file or settings.data_dir / "oddsmith.db", Runtime(settings))
    typer.echo(f"Copied and verified {sum(counts.values()):,} rows in {len(counts)} tables.")


@cli.command("compile")
def compile_kernels() -> None:
    """Compile the kernels ahead of the first start."""
    import app.server.application  # noqa: F401  (declares the API's kernels)
    from app.core.settings import Settings
    from app.worker.fork_server import fork_server, wait_until_warm
    from models.core.jit import load_kernels

    with fork_server(Settings()):
        wait_until_warm()  # As a worker's does, which compiles the jobs' kernels.
        load_kernels()


def run() -> None:
    # Child processes must not import an `app.py` or `models/` from the working folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    with reporting_failures():
        cli(prog_name="oddsmith")
