"""Results for a person at a terminal, or as JSON."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import typer

from app.cli.terminal import printable

_HEADLINES = (
    *("auc", "accuracy", "sensitivity", "specificity", "precision", "log_loss"),
    *("rmse", "mae", "r2"),
)
_MOST_NAMED = 5


def show(result: Any, describe: Callable[[Any], Iterable[str]], *, as_json: bool) -> None:
    typer.echo(json.dumps(result) if as_json else "\n".join(map(printable, describe(result))))


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[str]:
    """
    >>> table(["name", "auc"], [["a", 0.5], ["longer", None]])
    ['name    auc', 'a       0.5000', 'longer']
    """
    lines = [header, *([printable(_cell(value)) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)


def moment(time: str) -> str:
    return time[:16].replace("T", " ")


def metric_lines(metrics: dict[str, Any] | None) -> list[str]:
    known = metrics or {}
    return [_metric_line(name, known) for name in _HEADLINES if known.get(name) is not None]


def _metric_line(name: str, metrics: dict[str, Any]) -> str:
    # An error is in the target's units, which may be too small for four decimals.
    digits = ".6g" if name in ("rmse", "mae") else ".4f"
    line, interval = f"  {name:13}{metrics[name]:{digits}}", metrics.get(f"{name}_ci")
    return f"{line}  (95% interval {interval[0]:.4f} to {interval[1]:.4f})" if interval else line


def warning_lines(result: dict[str, Any]) -> list[str]:
    """Warnings that differ only in their column share a line.

    >>> warning_lines({"warnings": [{"code": "c", "column": n, "message": repr(n)} for n in "ab"]})
    ["Warning: 'a' The same goes for 'b'."]
    """
    alike: dict[tuple[str, ...], dict[str, str]] = {}
    for warning in result["warnings"]:
        column, message = warning.get("column"), warning["message"]
        name = f"`{column}`" if f"`{column}`" in message else repr(column)
        alike.setdefault((warning["code"], *message.split(name)), {})[name] = message
    return [_warning_line(messages) for messages in alike.values()]


def _warning_line(messages: dict[str, str]) -> str:
    first, *others = messages
    line = f"Warning: {messages[first]}"
    more = f" and {len(others) - _MOST_NAMED:,} more" if len(others) > _MOST_NAMED else ""
    return f"{line} The same goes for {', '.join(others[:_MOST_NAMED])}{more}." if others else line
