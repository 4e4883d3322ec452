"""The additive model on a text among many classes, and on a wide table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from models.ensembles import additive_parts
from models.families.additive import Additive
from tests.support.frames import fit


def test_among_many_classes_a_text_score_moves_only_its_own_class():
    # The word tells a pair of classes, and the number tells which of the two.
    y = np.arange(240) % 12
    frame = pd.DataFrame({"text": [f"about topic{k // 2}" for k in y], "x": y % 2, "y": y})
    model = fit(Additive(strength=1), frame)
    assert (model.predict(frame).argmax(axis=1) == y).all()
    trees = model.fitted.scorer.scorer.trees
    moved = np.count_nonzero(trees.amounts.reshape(-1, 12), axis=1)
    # Only the two values of `x` and the intercept move every class. The length never varies.
    assert np.count_nonzero(moved > 1) == 3


@pytest.mark.parametrize("classes", [2, 3])
def test_a_wide_table_gives_the_same_model_on_its_rows_axes(classes, monkeypatch):
    y = np.arange(90) % classes
    values = np.random.default_rng(0).normal(y[:, None] / 4, 1, (90, 50))
    frame = pd.DataFrame(values).add_prefix("x").assign(y=y)
    rotated = fit(Additive(strength=30), frame[:60]).predict(frame)
    monkeypatch.setattr(additive_parts, "MOST_ROTATED_ROWS", 0)
    assert_allclose(rotated, fit(Additive(strength=30), frame[:60]).predict(frame), atol=1e-6)
