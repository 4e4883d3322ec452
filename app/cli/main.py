"""The `oddsmith` command. Each command imports what it needs, which keeps `--help` quick."""

import typer

cli = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@cli.command()
def serve(
    host: str = "127.0.0.1",
    port: int = 8000,
    processes: int = 1,
    worker: bool = True,
    migrate: bool = True,
) -> None:
    from app.processes.serve import serve

    serve(host=host, port=port, processes=processes, worker=worker, migrate=migrate)


@cli.command()
def worker() -> None:
    from app.processes.worker import work

    work()


def run() -> None:
    cli(prog_name="oddsmith")
