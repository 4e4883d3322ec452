import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.data.duplicates import find_copies, join_groups
from models.data.splits import deal, periods, resample
from models.data.table import Table
from tests.training.making import table_of

small_numbers = st.lists(st.integers(0, 5), min_size=2, max_size=80).map(np.array)


@given(small_numbers, st.integers(2, 7), st.integers(0, 9))
def test_folds_differ_by_at_most_one_row_overall_and_in_each_class(classes, folds, seed):
    parts = deal(classes, None, [1] * folds, seed)
    for rows in [parts, *(parts[classes == label] for label in set(classes))]:
        assert np.ptp(np.bincount(rows, minlength=folds)) <= 1 + (rows is parts)


@given(small_numbers, st.integers(2, 7), st.integers(0, 9))
def test_groups_stay_whole_and_reach_every_fold_that_they_can(groups, folds, seed):
    classes = np.random.default_rng(seed).integers(3, size=len(groups))
    parts = deal(classes, groups, [1] * folds, seed)
    assert len(set(zip(groups, parts, strict=True))) == len(set(groups))
    assert len(set(parts)) == min(folds, len(set(groups)))


def test_a_holdout_has_its_share_of_each_class_and_one_row_of_the_rarest():
    classes = np.repeat([0, 1, 2], [900, 100, 2])
    assert np.bincount(classes[deal(classes, None, [0.8, 0.2], 0) == 1]).tolist() == [180, 20, 1]


@given(small_numbers, st.integers(2, 7))
def test_periods_follow_time_and_never_cut_a_tie(times, count):
    parts = periods(times, [1] * count)
    assert (np.diff(parts[np.argsort(times)]) >= 0).all()
    assert len(set(zip(times, parts, strict=True))) == len(set(times))
    assert set(parts) == set(range(parts.max() + 1))
    assert (parts.max() > 0) == (len(set(times)) > 1)


def test_a_bootstrap_draws_whole_groups():
    groups = np.repeat(np.arange(50), 3)
    train, test = resample(150, groups, seed=1)
    assert len(train) == 150
    assert set(groups[train]) == set(range(50)) - set(groups[test])


def test_copies_match_in_spite_of_missing_cells_and_the_sign_of_zero():
    values = np.random.default_rng(0).normal(size=(40, 3))
    values[:3] = [[0.0, np.nan, 1], [-0.0, -np.nan, 1], [1, np.nan, 0]]
    copies = find_copies(table_of(values))
    assert copies.repeats == 1
    assert copies.groups[0] == copies.groups[1]


@pytest.mark.parametrize("columns", [1, 2, 10])
def test_copied_measurements_are_grouped(columns):
    values = np.tile(np.random.default_rng(0).normal(size=(60, columns)), (6, 1))
    assert find_copies(table_of(values)).repeats == 300


@pytest.mark.parametrize("columns", [1, 2, 6])
def test_coarse_columns_repeat_naturally(columns):
    table = table_of(np.random.default_rng(0).integers(3, size=(500, columns)))
    assert find_copies(table).natural
    assert find_copies(table, even_if_natural=True).repeats > 100


def test_equal_texts_are_grouped_but_a_stock_phrase_is_not():
    notes = ["win a prize"] * 3 + ["no comment"] * 40 + [None] * 2 + [f"n{i}" for i in range(55)]
    table = Table.from_cells({"note": notes, "size": range(100)}, {"note": "text"})
    groups = find_copies(table).groups
    assert len(set(groups[:3])) == 1
    assert len(set(groups)) == 98


@pytest.mark.parametrize(
    ("sizes", "agreement", "groups"),
    [
        ([40] * 10 + [4] * 100 + [20] * 10, 0.6, None),  # Job titles.
        ([40] * 10 + [4] * 100 + [20] * 10, 1.0, 120),  # Spam campaigns.
        ([40] * 10 + [4] * 100 + [20] * 10, 0.0, 120),  # Too few cases to tell.
        ([20] * 50, 0.6, 50),  # Twenty votes on each text.
        ([1500] + [3] * 400, 0.8, 1900),  # A stock phrase, and three votes on each other text.
    ],
)
def test_a_text_that_only_describes_rows_groups_none(sizes, agreement, groups):
    notes = np.repeat([f"kind{i} of thing" for i in range(len(sizes))], sizes).tolist()
    table = Table.from_cells({"note": notes, "size": range(len(notes))}, {"note": "text"})
    found = find_copies(table, agreement=lambda _: agreement).groups
    assert (found if found is None else len(set(found))) == groups


def test_joined_groups_follow_chains():
    joined = join_groups(np.array([0, 0, 1, 1, 2]), np.array([0, 1, 1, 2, 3]))
    assert joined.tolist() == [0, 0, 0, 0, 1]
