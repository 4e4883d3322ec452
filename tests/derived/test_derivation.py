"""Derived columns against pandas, scikit-learn and hand arithmetic, and what they must not see."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression

from models.data.encoder import Encoder
from models.data.table import Table
from models.derived.calendar import parts_of
from models.derived.derivation import derive
from models.derived.targets import FOLDS, Targets
from models.derived.words import learn_words
from models.families.random_forest import RandomForest
from models.families.tree import Tree
from models.family import Context
from models.training.checks import giveaways
from models.training.rows import LabelledRows

ROWS = 600
KINDS = {"note": "text", "day": "date"}


def labelled(target, classes=2, **cells):
    table = Table.from_cells({name: list(column) for name, column in cells.items()}, KINDS)
    return LabelledRows(table, np.asarray(target), tuple("abcdefghijkl"[:classes]))


def encoded(rows):
    return rows.encoded(Encoder.learn(rows.table))


def mixed(classes):
    """Each class has its own levels and favours its own words."""
    random = np.random.default_rng(0)
    target = random.integers(classes or 3, size=ROWS)
    words = random.integers(30, size=(ROWS, 6)) + 4 * target[:, None]
    return labelled(
        target if classes else target + random.normal(size=ROWS),
        classes,
        shop=[f"s{level}" for level in 40 * target + random.integers(40, size=ROWS)],
        note=[" ".join(f"w{word}" for word in row) for row in words],
        day=random.integers(10**9, size=ROWS).astype(float),
    )


def test_date_parts_agree_with_pandas():
    seconds = np.random.default_rng(0).integers(-9 * 10**9, 9 * 10**9, 20_000)
    moments = pd.to_datetime(seconds, unit="s")
    hours = moments.hour + moments.minute / 60 + moments.second / 3600
    expected = np.column_stack([moments.day_of_year, moments.day_of_week, hours])
    np.testing.assert_allclose(parts_of(seconds.astype(float)), expected)


def test_each_pooled_level_has_its_own_smoothed_mean_and_count():
    towns = np.repeat(np.arange(300), 4)
    rows = labelled(towns % 2 * 6.0, 0, town=[f"t{town}" for town in towns])
    encoder = Encoder.learn(rows.table)
    derivation, _ = derive(rows.encoded(encoder), Context())
    new = Table.from_cells({"town": ["t0", "t98", "t99", "unknown"]})
    assert {"t98", "t99"} <= set(encoder.inputs[0].pooled)
    # Four rows of 0 or of 6, and two rows' pull towards the mean of 3.
    expected = [[1, 4], [1, 4], [5, 4], [3, 1]]
    np.testing.assert_allclose(derivation.apply(encoder.encode(new)).values, expected)


@pytest.mark.parametrize("classes", [2, 4])
def test_text_scores_agree_with_scikit_learn(classes):
    sample = encoded(mixed(classes))
    words, targets = sample.features.words, Targets.of(sample, 0)
    _, cells = learn_words(words, 0, words.width, targets, 0)
    tf_idf = TfidfTransformer(sublinear_tf=True).fit_transform(words.matrix())
    held = targets.folds == FOLDS - 1
    theirs = LogisticRegression(C=6, fit_intercept=False).fit(tf_idf[~held], sample.target[~held])
    expected = theirs.decision_function(tf_idf[held]).reshape(held.sum(), -1)
    base = targets.scores(targets.prior)
    assert abs(cells[held, :-1] - base - expected).mean() < 0.1 * abs(expected).mean()
    assert (cells[:, -1] <= 6).all()


@pytest.mark.parametrize("classes", [0, 2, 12])
def test_a_group_never_sees_its_own_labels(classes):
    random, people = np.random.default_rng(1), np.repeat(np.arange(150), 4)
    target = random.integers(classes or 5, size=150)[people]
    names = [f"p{person}" for person in people]
    rows = labelled(target if classes else target * 1.0, classes, person=names, note=names)
    _, derived = derive(encoded(replace(rows, groups=people)), Context())
    scores = [c.kind == "number" for c in derived.features.columns]
    assert np.ptp(derived.features.values[:, scores], axis=0).max() < 1e-9


def test_a_row_of_no_weight_teaches_nothing_and_the_scale_of_weights_is_irrelevant():
    rows, weights = mixed(0), np.arange(ROWS) % 3.0
    changed = replace(rows, target=np.where(weights, rows.target, 99), weights=weights * 1e6)
    one, other = (
        derive(encoded(r), Context())[1] for r in (replace(rows, weights=weights), changed)
    )
    np.testing.assert_allclose(one.features.values, other.features.values)


@pytest.mark.parametrize("classes", [0, 2, 12])
def test_credit_goes_to_the_columns_that_were_given(classes):
    sample = encoded(mixed(classes))
    fitted = RandomForest(n_estimators=5).learn(sample, Context())
    parts = fitted.scorer.explain(sample.features, np.zeros(ROWS, np.int64), sample.classes)
    assert parts.contributions.shape == (ROWS, 3)
    predicted = fitted.scorer.predict(sample.features)[:, 0]
    np.testing.assert_allclose(parts.base + parts.contributions.sum(axis=1), predicted, atol=1e-9)
    ranked = [line["column"] for line in fitted.summarize()["importances"]]
    assert set(ranked) == {"shop", "note", "day"}


def test_a_forest_is_the_same_from_shards():
    sample, forest = encoded(mixed(2)), RandomForest(n_estimators=4)
    shards = [forest.learn_shard(sample, Context(), members) for members in (range(1), range(1, 4))]
    whole, merged = forest.learn(sample, Context()), forest.merge(sample, Context(), shards)
    assert np.array_equal(*(fit.scorer.predict(sample.features) for fit in (whole, merged)))


def test_rules_spell_dates():
    days = np.arange(20) * 86_400.0
    rows = labelled((days > 9 * 86_400) * 1, day=days)
    rules = Tree().learn(encoded(rows), Context()).summarize()["rules"]
    assert rules[0]["text"] == "if day <= 1970-01-10T12:00:00 then a"


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("leak", ["none", "closing date", "hour", "words"])
def test_derived_giveaways_are_named(classes, leak):
    random = np.random.default_rng(0)
    target, luck = random.integers(classes, size=ROWS), random.random(ROWS)
    day = random.integers(3_000, size=ROWS) * 86_400.0 + 3_600 * target * (leak == "hour")
    if leak != "hour":
        day[(luck < 0.5) | (target > 0) & (leak == "closing date")] = np.nan
    status = target if leak == "words" else random.integers(classes, size=ROWS)
    note = [f"call {row % 50} was status{code}" for row, code in enumerate(status)]
    found = [notice.column for notice in giveaways(labelled(target, classes, day=day, note=note))]
    assert found == {"none": [], "words": ["note"]}.get(leak, ["day"])
