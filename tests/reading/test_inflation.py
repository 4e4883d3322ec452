"""Small files that would take gigabytes or minutes are refused, or read, in little of either."""

import gzip
import threading
import unicodedata
from contextlib import contextmanager, suppress

import polars as pl
import psutil
import pytest

from app.core.settings import MIB
from app.reading.cells import spell
from tests.reading.test_files import workbook, written
from tests.reading.test_formats import archive
from tests.support.codes import assert_refused
from tests.support.server import Server

LIMIT, CAP = 8 * MIB, 300 * MIB
WIDE_HEADER = ",".join(["x", *(f"c{n}" for n in range(9999))]) + "\n"


def repeated_text():
    """1 GB once each row has its copy."""
    level = "a" * 100_000
    return pl.DataFrame({"x": pl.Series([level], dtype=pl.Enum([level])).gather([0] * 10_000)})


def long_text():
    return pl.DataFrame({"x": ["a" * 4 * LIMIT]})


INFLATING = {
    "gzip": lambda: gzip.compress(b"x\n" + b"a" * MIB) * 1000,
    "zip": lambda: archive({"x.csv": b"x\n" + b"a" * 4 * LIMIT}),
    "parquet dictionary": lambda: written(repeated_text().write_parquet),
    "parquet page": lambda: written(lambda f: long_text().write_parquet(f, statistics=False)),
    "arrow dictionary": lambda: written(repeated_text().write_ipc),
    "arrow buffer": lambda: written(lambda f: long_text().write_ipc(f, compression="zstd")),
    "shared strings": lambda: workbook(data=[["x"], *[["a" * 32_000]] * 30_000]),
    "short rows": lambda: WIDE_HEADER + "1\n" * 40_000,
    "absent keys": lambda: "".join(f'{{"x":1,"c{n % 9000}":1}}\n' for n in range(20_000)),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    limits = {"max_upload_bytes": LIMIT, "max_prediction_bytes": LIMIT}
    with Server(data_dir=tmp_path_factory.mktemp("data"), **limits) as server:
        yield server


@pytest.fixture(scope="module")
def version(server):
    rows = [{"x": "ab"[n % 2], "y": "ab"[n % 3 > 0]} for n in range(30)]
    return server.api.train(server.api.upload(rows), "y", "naive_bayes")


@contextmanager
def under_cap(server):
    """Kills the server, and so fails, if one of its processes outgrows the largest by `CAP`."""
    root, done = psutil.Process(server.process.pid), threading.Event()

    def largest():
        sizes = [0]
        with suppress(psutil.Error):
            for each in [root, *root.children(recursive=True)]:
                with suppress(psutil.Error):  # One that has just ended must not hide the others.
                    sizes.append(each.memory_info().rss)
        return max(sizes)

    def watch(most):
        while not done.wait(0.02):
            if largest() > most:
                server.kill()

    threading.Thread(target=watch, args=[largest() + CAP], daemon=True).start()
    try:
        yield
    finally:
        done.set()


@pytest.mark.parametrize("form", INFLATING)
def test_what_would_inflate_is_refused_first(server, version, form):
    content = INFLATING[form]()
    assert len(content) < LIMIT / 4
    for route in ("/datasets", f"{version}/predict"):
        with under_cap(server):
            assert_refused(server.api.post(route, content=content), 413, "too_large", "")


def test_many_short_rows_within_the_limit_are_read(api):
    dataset = api.upload(",".join(f"c{n}" for n in range(200)) + "\n" + "1\n" * 6000)
    assert api.read(f"/datasets/{dataset}")["rows"] == 6000


def test_a_pile_of_combining_marks_is_normalized_in_short_runs(monkeypatch):
    lengths, normalize = [], unicodedata.normalize

    def measured(form, text):
        lengths.append(len(text))
        return normalize(form, text)

    monkeypatch.setattr(unicodedata, "normalize", measured)
    assert spell("a" + "\u0301" * 50_000 + "\u0316" * 50_000)
    assert 0 < max(lengths) <= 200
    assert spell("Zu\u0308rich " * 50) == " ".join(["Zürich"] * 50)
