"""Datasets of several parts, read back for models."""

import numpy as np
import pytest

from app.core.runtime import Runtime
from app.core.settings import Settings
from app.datasets import service
from app.datasets.ingest import ingest
from app.datasets.loading import Loader, load_order, load_rows, load_table, spans_of
from app.reading.formats import blocks
from app.reading.options import ReadOptions
from app.startup.migrate import migrate
from models.core.errors import BadInput

ROWS = 3000


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    runtime = Runtime(Settings(data_dir=tmp_path_factory.mktemp("data")))
    migrate(runtime.engine)
    return runtime


@pytest.fixture
def store(runtime, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1)

    def store(lines, **options):
        (upload := tmp_path / "upload").write_text("\n".join(lines))
        return service.create(runtime, ingest(runtime, upload, ReadOptions(**options)), "", "")

    return store


def lines_with(late_cell):
    """A measurement, an id, and levels that come in falling order."""
    lines = [f"{n + 0.125},{n},{(ROWS - n) // 300}" for n in range(ROWS)]
    lines[2900] = f"{late_cell},2900,0"
    return ["x,id,level", *lines]


def test_parts_join_into_one_table(runtime, store):
    dataset = store(lines_with("NA"))
    table = load_table(runtime, dataset, {"LEVEL ": "category", "x": "number"})
    assert len(dataset.parts) > 2
    assert table.columns[0].levels == tuple(map(str, range(11)))
    expected = np.column_stack([(ROWS - np.arange(ROWS)) // 300, np.arange(ROWS) + 0.125])
    expected[2900, 1] = np.nan
    np.testing.assert_array_equal(table.values, expected)
    assert (dataset.columns[0]["missing"], dataset.columns[0]["distinct"]) == (1, ROWS - 1)


@pytest.mark.parametrize("places", [0, 2])
@pytest.mark.parametrize("late", [7, 70_000, 0.125, np.pi, np.nan])
def test_the_profile_of_packed_numbers_is_numpys(store, places, late):
    numbers = np.append(np.random.default_rng(0).uniform(1, 99, 2 * ROWS).round(places), late)
    cells = ["" if np.isnan(number) else f"{number:.17g}" for number in numbers]
    found = store(["x,y", *(f"{cell},a" for cell in cells)]).columns[0]
    known = numbers[~np.isnan(numbers)]
    assert (found["min"], found["max"]) == (known.min(), known.max())
    assert (found["median"], found["distinct"]) == (np.median(known), len(np.unique(known)))
    assert (found["whole"], found["missing"]) == ((known % 1 == 0).all(), np.isnan(late))


def test_a_late_word_is_named_by_its_line(runtime, store):
    dataset = store(lines_with("oops"))
    assert dataset.columns[0]["stray"]["line"] == 2902
    with pytest.raises(BadInput, match=r"Line 2902, column 'x'.*'oops'"):
        load_table(runtime, dataset, {"x": "number"})
    assert load_rows(runtime, dataset, 1, 1)["x"].to_list() == ["1.125"]


def test_a_page_reads_only_its_own_parts(runtime, store):
    dataset = store(lines_with("1"))
    (first, first_rows), (_, second_rows), *_ = dataset.parts
    with runtime.transaction() as db:
        runtime.blobs.release(db, first)
    edge = first_rows + second_rows
    assert load_rows(runtime, dataset, edge - 1, 2)["id"].to_list() == [edge - 1, edge]


def test_batches_carry_the_kept_columns_in_order(runtime, store):
    dataset = store(lines_with("1"))
    spans = list(spans_of(dataset, most_rows=170))
    batches = list(map(Loader(runtime, dataset, {"id": "number"}, None, ["id"]).read, spans))
    assert [span.first_row for span in spans] == [kept["id"][0] for _, kept in batches]
    assert max(span.rows for span in spans) <= 170
    assert [cell for _, kept in batches for cell in kept["id"]] == list(range(ROWS))
    assert [cell for table, _ in batches for cell in table.values[:, 0]] == list(range(ROWS))


def test_numbers_read_as_a_category_keep_their_spelling(runtime, store):
    dataset = store(["code,y", "1.1,a", "1.10,a", "2.0,a"])
    assert load_table(runtime, dataset, {"code": "category"}).columns[0].levels == (
        "1.1",
        "1.10",
        "2",
    )


def test_a_version_decides_what_is_missing(runtime, store):
    dataset = store(["x,region", "NA,NA", "1,EU"])
    assert load_table(runtime, dataset, {"region": "category"}).columns[0].levels == ("EU",)
    table = load_table(runtime, dataset, {"region": "category"}, {"missing": []})
    assert table.columns[0].levels == ("EU", "NA")


def test_names_that_match_loosely_in_two_ways_do_not_match(runtime, store):
    dataset = store(["Age,AGE", "1,2"])
    assert load_table(runtime, dataset, {"AGE": "number"}).values.tolist() == [[2]]
    with pytest.raises(BadInput, match="no column 'age'"):
        load_table(runtime, dataset, {"age": "number"})


def test_time_order_needs_dates_that_read_one_way(runtime, store):
    dataset = store(["clear,doubtful", "13/01/2024,03/01/2024", "02/01/2024,02/01/2024"])
    later, earlier = load_order(runtime, dataset, "clear")
    assert later - earlier == 11 * 86_400
    with pytest.raises(BadInput, match="which part is the day"):
        load_order(runtime, dataset, "doubtful")
