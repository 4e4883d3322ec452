"""Numbers that are nearly always one value."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from models.artifact import dump_model, load_model
from models.families.naive_bayes import NaiveBayes
from tests.support.frames import fit


@pytest.mark.parametrize(("good", "bad"), [(8, 0), (8, 1), (200, 0)])
def test_a_rare_value_weighs_as_much_as_its_rows(good, bad):
    late = np.concatenate([np.arange(900) < good, np.arange(100) < bad]) * 1.0
    fitted = fit(NaiveBayes(), pd.DataFrame({"late": late, "y": [0] * 900 + [1] * 100}))
    loaded = replace(fitted, model=load_model(dump_model(fitted.model)))
    odds = 100 / 900 * ((bad + 1) / 102) / ((good + 1) / 902)
    rows = pd.DataFrame({"late": [1, 7, np.nan]})
    expected = [odds / (1 + odds), odds / (1 + odds), 0.1]
    assert_allclose(loaded.predict(rows)[:, 1], expected)
    parts = loaded.explain(rows, 1)
    assert_allclose(expit(parts.base + parts.contributions[:, 0]), expected)
    assert list(fitted.summary()["tables"]["late"]["1"]) == ["0", "other"]
