"""A quick model to shuffle columns on, where the report's own fits leave none to try.

A forest tests each row on other trees, a tuned family keeps only its trials' scores, and a fold
of one row has nothing to shuffle.
"""

import numpy as np

from models.base.model import Model
from models.core.errors import BadInput
from models.data.splits import Split, count_units, deal
from models.family import Context
from models.training.importance import Shuffled, scorings_for, shuffle_columns
from models.training.inner_cv import sole_class
from models.training.recipe import Recipe, Trained
from models.training.rows import LabelledRows, strata
from models.training.selection import Selected

#: It learns from the larger share of a small table, and the smaller share of a large one.
_SMALL_SHARE, _LARGE_SHARE, _ENOUGH_ROWS = 0.5, 0.2, 500


def shuffle_on_stand_in(
    recipe: Recipe, trained: Trained, rows: LabelledRows, context: Context, likeliest: list[str]
) -> Shuffled | None:
    """Refit what `trained` settled on to some of the `rows`, and measure it on the others.

    A few deep trees move with every column, so the whole model names the `likeliest` to measure.
    """
    if count_units(len(rows), rows.groups) < 2:
        return None
    share = float(np.clip(_ENOUGH_ROWS / len(rows), _LARGE_SHARE, _SMALL_SHARE))
    parts = deal(strata(rows), rows.groups, [share, 1 - share], context.seed)
    train, test = Split.holding_out(parts == 1)
    if not len(train) or sole_class(seen := rows.take(train)) is not None:
        return None
    encoder, sample = recipe.encode(seen, overwrite=True)
    fitted = trained.fitted
    refit = fitted.refit if isinstance(fitted, Selected) else recipe.family.lighter().learn
    try:
        model = Model(encoder, refit(sample, context).scorer, rows.classes, rows.positive)
    except BadInput:
        return None
    for step in trained.adjustment.steps:
        model = model.calibrated(step)
    return shuffle_columns(
        model.predict, rows, test, scorings_for(rows.table), context.seed, likeliest
    )
