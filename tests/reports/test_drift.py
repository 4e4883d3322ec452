import numpy as np
import pytest

from models.core import stored
from models.data.encoder import Encoder
from models.data.table import Table
from models.reports.drift import Baseline
from models.reports.fingerprints import count_copies


def shift(before, after, kind=None):
    old, new = (Table.from_cells({"x": cells}, {"x": kind}) for cells in (before, after))
    baseline = stored.load(stored.dump(Baseline.learn(old, None)))
    return baseline.drift(new, np.empty((0, 1)), Encoder.learn(old))["columns"][0]


def psi(before, after):
    return sum((new - old) * np.log(new / old) for old, new in zip(before, after, strict=True))


def test_a_number_is_compared_by_training_deciles():
    found = shift(list(range(1000)), [*range(1000), *[5000] * 1000])
    assert found["psi"] == pytest.approx(psi([0.1] * 10, [0.05] * 9 + [0.55]))
    assert found["level"] == "large"


def test_a_long_sorted_column_is_sampled_fairly():
    assert shift(list(range(150_000)), list(range(150_000)))["psi"] < 0.001


def test_a_category_has_bins_for_new_levels_and_for_missing_cells():
    found = shift(
        ["a"] * 50 + ["b"] * 40 + [None] * 10, ["A "] * 30 + ["b", "c"] * 20 + [None] * 30
    )
    assert found["psi"] == pytest.approx(psi([0.5, 0.4, 1e-4, 0.1], [0.3, 0.2, 0.2, 0.3]))


@pytest.mark.parametrize("common", [0, 1])
def test_a_flag_that_was_nearly_constant_can_drift(common):
    found = shift([common] * 970 + [1 - common] * 30, [0, 1] * 500)
    assert found["psi"] == pytest.approx(psi([0.97, 0.03], [0.5, 0.5]))


def test_numbers_that_go_missing_are_drift():
    assert shift(list(range(200)), [*range(200), *[None] * 200])["level"] == "large"


def test_text_is_compared_by_its_words():
    found = shift(["red fish", "blue fish"] * 50, ["red red red fish blue fish"] * 50, "text")
    assert found["psi"] == pytest.approx(psi([1 / 4, 1 / 4, 1 / 2], [1 / 2, 1 / 6, 1 / 3]))


def test_words_are_counted_as_common_rare_missing_or_unknown():
    common = [f"w{n:02}" for n in range(30)]
    trained = Table.from_cells(
        {"x": [" ".join(common), " ".join([*common, "rare"])]}, {"x": "text"}
    )
    live = Table.from_cells({"x": ["W00 rare new"] * 2 + [None, "w29 Zoë w29"]}, {"x": "text"})
    counts = Baseline.learn(trained, None).levels[0].count(live, Encoder.learn(trained).inputs[0])
    assert counts.tolist() == [2, *[0] * 28, 2, 5, 1, 3]


def test_a_few_rows_of_the_same_population_are_stable():
    random = np.random.default_rng(0)
    shifts = [shift(random.random(500).tolist(), random.random(20).tolist()) for _ in range(50)]
    assert {found["level"] for found in shifts} == {"stable"}


def copies(before, after):
    return count_copies(
        Baseline.learn(Table.from_cells(before), None).fingerprints, Table.from_cells(after)
    )


def test_training_rows_are_recognised_among_other_levels():
    x = np.random.default_rng(0).random(100).tolist()
    towns = [f"town {i % 30}" for i in range(100)]
    towns[61] = None
    assert copies({"x": x[:70], "t": towns[:70]}, {"x": x[60:], "t": [*towns[60:-1], "a"]}) == 10
    assert copies({"x": x[:70]}, {"x": x[60:]}) == 10


@pytest.mark.parametrize("columns", ["a", "ab"])
def test_natural_repeats_are_not_training_rows(columns):
    random = np.random.default_rng(0)
    before, after = ({c: random.integers(0, 4, 200).tolist() for c in columns} for _ in range(2))
    assert copies(before, after) == 0


@pytest.mark.parametrize("kind", ["category", "text"])
def test_new_levels_do_not_hide_among_thousands_of_rare_ones(kind):
    random, shape = np.random.default_rng(0), (6000, 1 if kind == "category" else 3)
    old, again, new = (
        [" ".join(f"{prefix}{n}" for n in cell) for cell in random.integers(3000, size=shape)]
        for prefix in "aab"
    )
    assert shift(old, new, kind)["level"] == "large"
    assert shift(old, again, kind)["level"] == "stable"


def test_a_column_whose_levels_were_always_new_does_not_drift():
    assert shift(*([f"{prefix}{n}" for n in range(3000)] for prefix in "ab"))["level"] == "stable"
