"""A caller's table as a request's body, and a result as the same kind of table.

Frames travel as Arrow streams, so no number goes through text. Neither pandas nor Polars is
imported unless the caller has given one of its frames.
"""

import io
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import nanoarrow
from nanoarrow.ipc import StreamWriter


class Frame(Protocol):
    """A pandas or Polars `DataFrame`."""

    @property
    def columns(self) -> Any: ...


FilePath = str | os.PathLike[str]
Rows = Sequence[Mapping[str, Any]]
#: Bytes are a file's content.
Table = Frame | Rows | FilePath | bytes


def library_of(table: object) -> str | None:
    """`pandas` or `polars`, if the table is a frame of either."""
    homes = (kind.__module__ for kind in type(table).__mro__ if kind.__name__ == "DataFrame")
    libraries = {home.partition(".")[0] for home in homes} & {"pandas", "polars"}
    return min(libraries, default=None)


def name_of(table: Table) -> str | None:
    if not isinstance(table, str | os.PathLike):
        return None
    return "".join(c if c.isprintable() else "?" for c in Path(table).name)


@contextmanager
def opened(table: Table) -> Iterator[BinaryIO]:
    """The table as a file that can be read more than once."""
    if not isinstance(table, str | os.PathLike):
        yield _in_memory(table)
        return
    with Path(table).open("rb") as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            yield copy


def _in_memory(table: Any) -> BinaryIO:
    if isinstance(table, bytes):
        return io.BytesIO(table)
    if isinstance(table, Sequence):
        return io.BytesIO(json.dumps({"rows": table}, default=str).encode())
    body = io.BytesIO()
    match library_of(table):
        case "polars":
            table.write_ipc_stream(body)
        case "pandas":
            with StreamWriter.from_writable(body) as writer:
                writer.write_stream(_record_batch(table))
        case _:
            raise TypeError(
                "Expected a pandas or Polars DataFrame, a list of rows, a path or bytes, "
                f"got {type(table).__name__}."
            )
    return body


def _record_batch(frame: Any) -> Any:
    """pandas cannot write Arrow without pyarrow, which is ten times the size of this client."""
    columns = [_arrow_column(column) for _, column in frame.items()]
    fields = [
        nanoarrow.Schema(column.schema, name=str(name))
        for name, column in zip(frame.columns, columns, strict=True)
    ]
    return nanoarrow.c_array_from_buffers(
        nanoarrow.struct(fields), len(frame), [None], children=columns
    )


def _arrow_column(column: Any) -> Any:
    kind = column.dtype.kind
    # nanoarrow cannot wrap an empty array.
    if len(column) and (kind == "f" or (kind in "iu" and not column.hasnans)):
        numbers = column.to_numpy()  # A nullable float's gaps become NaN.
        native = f"{kind}{min(numbers.itemsize, 8)}"
        return nanoarrow.c_array(numbers.astype(native, order="C", copy=False))
    texts = column.astype("string").to_numpy(object, na_value=None)
    return nanoarrow.c_array(texts.tolist(), nanoarrow.large_string())


def categorical_columns(table: Any) -> set[str]:
    """Those that pandas holds as categories. Polars' say so themselves."""
    if library_of(table) != "pandas":
        return set()
    return {str(name) for name, dtype in table.dtypes.items() if dtype == "category"}


def read_result(content: bytes, table: Any, prefix: str = "") -> tuple[Any, list[str]]:
    """The columns that start with `prefix`, without it, and the rows' warnings.

    `content` is an Arrow stream if `table` is a frame, and otherwise a JSON list.
    """
    if library_of(table) is None:
        rows = json.loads(content)
        names = _renamed(rows[0] if rows else (), prefix)
        picked = [{new: row[old] for old, new in names.items()} for row in rows]
        return picked, [row["warnings"] for row in rows if row["warnings"]]
    if library_of(table) == "polars":
        import polars

        frame = polars.read_ipc_stream(content)
        names = _renamed(frame.columns, prefix)
        columns = [frame[old].alias(new) for old, new in names.items()]
        return polars.DataFrame(columns), frame["warnings"].drop_nulls().to_list()
    return _read_for_pandas(content, table.index, prefix)


def _read_for_pandas(content: bytes, index: Any, prefix: str) -> tuple[Any, list[str]]:
    import numpy
    import pandas

    def values(column: Any) -> Any:
        cells = column.to_pysequence(handle_nulls=nanoarrow.nulls_as_sentinel(numpy.nan))
        return cells if isinstance(cells, list) else numpy.asarray(cells)

    batches = nanoarrow.ArrayStream.from_readable(content).read_all()
    columns = {column.schema.name: column for column in batches.iter_children()}
    picked = {new: values(columns[old]) for old, new in _renamed(columns, prefix).items()}
    is_clean = all(v.null_count == len(v) for v in columns["warnings"].iter_chunk_views())
    warned = [] if is_clean else list(filter(None, columns["warnings"].to_pylist()))
    return pandas.DataFrame(picked, index=index), warned


def _renamed(names: Any, prefix: str) -> dict[str, str]:
    return {name: name.removeprefix(prefix) for name in names if name.startswith(prefix)}


def pop_reading(request: dict[str, Any]) -> dict[str, Any]:
    """Take out the keywords that say how to read a file, which belong to its upload."""
    names = ("encoding", "delimiter", "decimal", "missing", "sheet", "member", "header")
    return {name: request.pop(name) for name in names if name in request}
