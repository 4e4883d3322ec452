"""A progress bar on standard error, drawn only where a person is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial


@contextmanager
def progress_bar(
    description: str, total: int | None, *, wanted: bool
) -> Iterator[Callable[..., None]]:
    """Yields a function that takes `completed`, `total` and `description`."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        disable=not (wanted and (console.is_terminal or console.is_jupyter)),
        redirect_stdout=False,
        transient=True,
    ) as bars:
        yield partial(bars.update, bars.add_task(description, total=total))
