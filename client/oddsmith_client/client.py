"""What a user calls."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO, Self

from oddsmith_client import tables
from oddsmith_client.connection import Connection, path
from oddsmith_client.errors import Json, NotFound, invalid, pass_on
from oddsmith_client.files import save
from oddsmith_client.production import PRODUCTION, Production, Version
from oddsmith_client.scoring import scored
from oddsmith_client.tables import FilePath, Table

DEFAULT_URL = "http://127.0.0.1:8000"

_RESULT_FORMATS = ("csv", "json", "parquet")
#: CSV under one of these endings would not open.
_OTHER_FORMATS = ("xlsx", "xls", "ods", "tsv", "jsonl", "ndjson", "gz", "zip", "arrow", "feather")


class Client(Production):
    """An Oddsmith server.

    A table is a pandas or Polars frame, a list of rows, or a file's path or bytes. Where a method
    stores one, a string that has no dot and names no file is the id of a stored dataset.
    `train` also takes a list of such ids. Training, comparing and predicting also take `upload`'s
    keywords for reading a file.

    Parameters
    ----------
    url : The server's root. Default: `ODDSMITH_URL`, or else `http://127.0.0.1:8000`.
    key : An API key. Default: `ODDSMITH_API_KEY`.
    retry_seconds : How long to keep trying a server that is busy or restarting.
    progress : Whether to draw progress bars on a terminal and in a notebook.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        retry_seconds: float = 60,
        progress: bool = True,
    ) -> None:
        url = url or os.environ.get("ODDSMITH_URL") or DEFAULT_URL
        key = (key or os.environ.get("ODDSMITH_API_KEY", "")).strip()
        self._server = Connection(url, key, retry_seconds, progress)

    def close(self) -> None:
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, method: str, route: str, json: Any = None, **params: Any) -> Any:
        """Call any route under `/api/v1`, with `params` as its query, and return its JSON."""
        repeatable = method.upper() != "POST"
        return self._server.call(method, route, json=json, params=params, repeatable=repeatable)

    # Training

    def upload(self, table: Table, name: str | None = None, **reading: Any) -> Json:
        """Store a dataset and return its profile. `reading` takes `sheet`, `missing` and so on."""
        dataset = self._upload(table, name, reading)
        pass_on(dataset["warnings"])
        return dataset

    def train(self, model: str, table: Table, target: str, **request: Any) -> Json:
        """Add a version to `model`. The other keywords are the training request's fields.

        `algorithm` may be just a name. Returns the job's result, with the `dataset` and the
        address of the `report`.
        """
        versions = path("models", model, "versions")
        if isinstance(request.get("algorithm"), str):
            request["algorithm"] = {"name": request["algorithm"]}
        with self._stored(table, request) as dataset:
            request = {"dataset": dataset["id"], "target": target, **request}
            if types := _types_lost_in_transit(table, dataset, request):
                request["types"] = types | request.get("types", {})
            result = self._server.run_job(versions, json=request)["result"]
        result = self._with_report(result, dataset)
        pass_on(result["warnings"])
        return result

    def import_model(
        self,
        model: str,
        source: Any,
        sample: Any = None,
        *,
        dataset: Table | None = None,
        **options: Any,
    ) -> Json:
        """Add a version from a model's file, a fitted booster or a scikit-learn pipeline.

        A fitted one needs a `sample` of rows, and is refused unless the import gives its answers
        on them. `dataset`, with `target`, gives a report. The other keywords are the route's.
        """
        imports, notices = path("models", model, "imports"), []
        if not isinstance(source, str | bytes | os.PathLike):
            from oddsmith_client.converting.document import document_of

            source = document_of(source, sample, options)
        elif sample is not None:
            message = "A file has no answers of its own, so `sample` was not used."
            notices.append({"code": "not_compared", "message": message})
        unmeasured: Json = {"id": None, "warnings": []}
        storing = nullcontext(unmeasured) if dataset is None else self._stored(dataset, {})
        with tables.opened(source) as body, storing as stored:
            params = {"dataset": stored["id"], **options}
            result = self._server.run_job(imports, body=body, params=params)["result"]
        result = self._with_report(result | {"warnings": notices + result["warnings"]}, stored)
        pass_on(result["warnings"])
        return result

    def compare(self, table: Table, *candidates: str | Json, **request: Any) -> Json:
        """Judge versions on a table: their reports, DeLong's tests between them, and drift.

        A candidate is `"MODEL"`, `"MODEL:VERSION"` or one of the API's own objects. The other
        keywords are the evaluation request's fields.
        """
        named = [_candidate(each) if isinstance(each, str) else each for each in candidates]
        with self._stored(table, request) as dataset:
            request = {"dataset": dataset["id"], "candidates": named, **request}
            job = self._server.run_job("/evaluations", json=request)
        result = {"id": job["id"], "dataset": dataset["id"], **job["result"]}
        result["warnings"] = dataset["warnings"] + result["warnings"]
        pass_on(result["warnings"])
        return result

    # Predicting

    def predict_proba(
        self, model: str, table: Table, version: Version = PRODUCTION, **options: Any
    ) -> Any:
        """One column a class, and one row for each of `table`. pandas' index is kept.

        A frame gives a frame of its own library, and any other table a list of rows.
        """
        request = {"model": model, "version": version, **options}
        result, notices = self._score(table, request, prefix="probability_")
        if not len(result.columns if tables.library_of(result) else result[0]):
            raise invalid("invalid_request", f"{model!r} is a regression. Use `predict`.")
        pass_on(notices)
        return result

    def predict(
        self, model: str, table: Table, version: Version = PRODUCTION, **options: Any
    ) -> Any:
        """The columns of a result file: `label`, `probability_CLASS` and `warnings`.

        `options` takes `threshold`, `strict` and `keep`. `reasons=N` adds `reason_1`,
        `reason_1_contribution` and so on, and `explain=True` adds `base` and `contribution_COLUMN`.
        """
        result, notices = self._score(table, {"model": model, "version": version, **options})
        pass_on(notices)
        return result

    def predict_to_file(
        self,
        model: str,
        table: Table,
        output: FilePath | BinaryIO,
        version: Version = PRODUCTION,
        *,
        format: str | None = None,
        **options: Any,
    ) -> None:
        """Like `predict`, without holding the result. `format` defaults to `output`'s ending."""
        file = Path(output) if isinstance(output, str | os.PathLike) else None
        format = format or _format_of(file)
        is_path = isinstance(table, str | os.PathLike)
        if file and is_path and file.exists() and file.samefile(str(table)):
            raise invalid("same_file", "The output would overwrite the input. Name another file.")
        request = {"model": model, "version": version, **options}
        with (
            tables.opened(table) as body,
            scored(self._server, body, request, format) as chunks,
        ):
            save(chunks, output)

    # The registry

    def models(self) -> list[Json]:
        return self._server.items("/models")

    def datasets(self) -> list[Json]:
        return self._server.items("/datasets")

    def jobs(self, **filters: str) -> list[Json]:
        """Newest first. `filters` takes `status` and `kind`."""
        return self._server.items("/jobs", **filters)

    def versions(self, model: str) -> list[Json]:
        return self._server.items(path("models", model, "versions"))

    def history(self, model: str) -> list[Json]:
        """Every move of an alias, newest first."""
        return self._server.items(path("models", model, "history"))

    def version(self, model: str, version: Version = PRODUCTION) -> Json:
        """How it was trained, its metrics, and the columns that it needs."""
        return self.call("GET", path("models", model, "versions", version))

    def report(self, model: str, version: Version = PRODUCTION, **params: Any) -> Json:
        return self.call("GET", path("models", model, "versions", version, "report"), **params)

    def summary(self, model: str, version: Version = PRODUCTION) -> Json:
        """What it learned."""
        return self.call("GET", path("models", model, "versions", version, "summary"))

    def export_model(
        self,
        model: str,
        output: FilePath | BinaryIO,
        version: Version = PRODUCTION,
        *,
        format: str | None = None,
    ) -> str:
        """Save a version as one file, and return the file's SHA-256.

        `format` is `oddsmith`, for `import_model`, or `onnx`, the default if `output` ends so.
        """
        is_onnx = isinstance(output, str | os.PathLike) and Path(output).suffix.lower() == ".onnx"
        params = {"format": format or ("onnx" if is_onnx else "oddsmith")}
        route = path("models", model, "versions", version, "export")
        content = b"".join(self._server.stream("GET", route, params=params))
        save([content], output)
        return hashlib.sha256(content).hexdigest()

    def promote(self, model: str, version: Version, alias: str = PRODUCTION, **move: Any) -> Json:
        """Point `alias` at `version`. `move` takes `note`, `force`, `canary` and `shadow`.

        Unless they are given, a canary ends, and another version's shadowing goes on.
        """
        with suppress(NotFound):
            shadow = self.alias(model, alias)["shadow"]
            if shadow and shadow != self.version(model, version)["version"]:
                move.setdefault("shadow", shadow)
        route = path("models", model, "aliases", alias)
        moved = self.call("PUT", route, {"version": version, **move})
        pass_on(moved["warnings"])
        return moved

    def roll_back(self, model: str, alias: str = PRODUCTION, **move: Any) -> Json:
        """Undo the last promotion of `alias`, which no gate can refuse."""
        earlier = self.call("GET", path("models", model, "aliases", alias))["rollback_version"]
        if earlier is None:
            raise invalid("invalid_request", f"{alias!r} of {model!r} has no promotion to undo.")
        return self.promote(model, earlier, alias, **move)

    def delete_model(self, model: str) -> None:
        """With all of its versions."""
        self.call("DELETE", path("models", model))

    def delete_version(self, model: str, version: Version) -> None:
        # By number, so that a retry cannot delete the next `latest` too.
        number = self.version(model, version)["version"]
        self.call("DELETE", path("models", model, "versions", number))

    def delete_alias(self, model: str, alias: str) -> None:
        self.call("DELETE", path("models", model, "aliases", alias))

    def delete_dataset(self, dataset: str) -> None:
        self.call("DELETE", path("datasets", dataset))

    def _upload(self, table: Table, name: str | None, reading: Json) -> Json:
        params = {"name": name or tables.name_of(table), **reading}
        with tables.opened(table) as body:
            return self._server.call(
                "POST", "/datasets", body=body, params=params, repeatable=False
            )

    @contextmanager
    def _stored(self, table: Table, request: Json) -> Iterator[Json]:
        """The table as a dataset. One that is uploaded here is deleted again if the work fails.

        Such an upload takes the options for reading out of `request`.
        """
        are_ids = isinstance(table, list) and table and all(isinstance(each, str) for each in table)
        if are_ids or (isinstance(table, str) and "." not in table and not Path(table).exists()):
            yield {"id": table, "warnings": [], "columns": []}
            return
        dataset = self._upload(table, None, tables.pop_reading(request))
        try:
            yield dataset
        except BaseException:
            self._server.try_once("DELETE", path("datasets", dataset["id"]))
            raise

    def _with_report(self, result: Json, dataset: Json) -> Json:
        version = path("models", result["model"], "versions", result["version"])
        return result | {
            "dataset": dataset["id"],
            "warnings": dataset["warnings"] + result["warnings"],
            "report": f"{self._server.url}/ui{version}",
        }

    def _score(self, table: Any, request: Json, prefix: str = "") -> tuple[Any, list[Json]]:
        format = "arrow" if tables.library_of(table) else "json"
        with (
            tables.opened(table) as body,
            scored(self._server, body, request, format) as chunks,
        ):
            result, warned = tables.read_result(b"".join(chunks), table, prefix)
        return result, _counted(warned)


def _candidate(name: str) -> Json:
    model, _, version = name.partition(":")
    return {"model": model, "version": version or PRODUCTION}


def _types_lost_in_transit(table: Table, dataset: Json, request: Json) -> dict[str, str]:
    """pandas' categories travel as text, which the server takes for numbers if it can."""
    wanted = tables.categorical_columns(table) - {request["target"], *request.get("exclude", ())}
    wanted &= set(request.get("features") or wanted)
    numbers = (column["name"] for column in dataset["columns"] if column["type"] == "number")
    return {name: "category" for name in numbers if name in wanted}


def _format_of(file: Path | None) -> str:
    ending = file.suffix.lower().removeprefix(".") if file else ""
    if ending in _OTHER_FORMATS:
        detail = f"Oddsmith cannot write a .{ending} file. End it in .csv, .json or .parquet."
        raise invalid("unsupported_format", detail)
    return ending if ending in _RESULT_FORMATS else "csv"


def _counted(warned_rows: Sequence[str]) -> list[Json]:
    """One warning for each kind and column, from the rows' `code: column; code: column`."""
    counts = Counter(each for row in warned_rows for each in row.split("; "))
    parts = ((*text.partition(": "), rows) for text, rows in counts.items())
    return [
        {"code": code, "message": f"in {rows:,} of the rows of the column {column!r}."}
        for code, _, column, rows in parts
    ]
