"""Real tables of many classes, beside a peer that is set up to reach our test log loss.

Each side gets one thread, and is timed in CPU seconds. The peer only fits five folds and the
whole. Our time also covers the summary, importances, effects, checks and report.
"""

import time
import warnings
from collections.abc import Callable, Iterator

import lightgbm
import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.harness import Comparison
from benchmarks.quality_tables import TARGET, Task
from models.catalog import FAMILIES
from models.reports.report import build_report
from models.training.evaluation import Evaluation
from models.training.plan import Outcome, Plan
from models.training.recipe import Recipe
from tests.support.frames import rows_of, table_of

TABLES = (
    Task("sklearn::digits", "target"),
    Task("modeldata::leaf_id_flavia", "species"),
    Task("nycflights13::planes", "model", ("tailnum", "manufacturer", "speed")),
    Task("modeldata::ames", "Neighborhood"),
    Task("ggplot2::txhousing", "city"),
)
#: The `title` is the text.
TEXTS = (
    Task("modeldata::tate_text", "artist", ("id", "medium", "year")),
    Task(
        "dslabs::movielens", "genres", ("movieId", "year", "userId", "rating", "timestamp"), 70_000
    ),
)
#: Losses within this share of each other count as equal.
EQUAL = 0.98
_FEWEST_TEXTS = 10

#: Fits to the first rows, and gives the probabilities of the second.
Peer = Callable[[pd.DataFrame, pd.DataFrame, Outcome], np.ndarray]


def compare(quick: bool) -> Iterator[Comparison]:
    for task in TABLES[: 1 if quick else None]:
        yield from _compare("logistic", task.name, *task.split(), "scikit-learn", _ridge)
    for task in () if quick else TEXTS:
        train, test = _distinct_texts(task)
        yield from _compare("gradient_boosting", task.name, train, test, "LightGBM", _boosted_words)


def _distinct_texts(task: Task) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A copy of a training text among the test rows would reward learning by heart."""
    frame = pd.concat(task.split()).rename(columns={"title": "text"}).dropna()
    frame = frame.drop_duplicates("text")
    frame = frame[frame.groupby(TARGET)[TARGET].transform("size") >= _FEWEST_TEXTS]
    return tuple(train_test_split(frame, test_size=0.3, stratify=frame[TARGET], random_state=0))


def _compare(
    family: str, name: str, train: pd.DataFrame, test: pd.DataFrame, peer: str, predict: Peer
) -> Iterator[Comparison]:
    unseen = test.drop(columns=TARGET)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        outcome = _train(family, train)
        middle = time.process_time()
        for seen, held in StratifiedKFold(shuffle=True, random_state=0).split(train, train[TARGET]):
            predict(train.iloc[seen], train.iloc[held], outcome)
        predicted = predict(train, test, outcome)
        ours, theirs = middle - start, time.process_time() - middle
    own = pd.DataFrame(outcome.model.predict(table_of(unseen)), columns=outcome.model.classes)
    losses = [
        log_loss(test[TARGET], each, labels=sorted(own)) for each in (own[sorted(own)], predicted)
    ]
    work = f"{family}: fit and 5-fold report, {name}, {len(train):,} rows, {own.shape[1]} classes"
    yield Comparison(work, ours, peer, theirs, "CPU s", 1)
    yield Comparison(work, losses[0], peer, losses[1], "log loss", EQUAL)


def _train(family: str, frame: pd.DataFrame) -> Outcome:
    evaluation = Evaluation(method="cross_validation")
    outcome = Plan(rows_of(frame, TARGET), Recipe(FAMILIES[family]()), evaluation).run()
    assert outcome.held_out is not None
    build_report(outcome.held_out, outcome.threshold)
    return outcome


def _ridge(train: pd.DataFrame, test: pd.DataFrame, ours: Outcome) -> np.ndarray:
    """By L-BFGS at its default tolerance, with the ridge that we chose."""
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    strength = ours.summary["penalty"]["strength"]
    model = make_pipeline(encoder, LogisticRegression(C=1 / strength, max_iter=10_000))
    model.fit(train.drop(columns=TARGET), train[TARGET])
    return model.predict_proba(test.drop(columns=TARGET))


def _boosted_words(train: pd.DataFrame, test: pd.DataFrame, ours: Outcome) -> np.ndarray:
    """On TF-IDF weights, stopped early. Small leaves admit rare words."""
    vectorizer = TfidfVectorizer(min_df=2)
    words, labels = vectorizer.fit_transform(train["text"]), train[TARGET]
    seen, held, seen_labels, held_labels = train_test_split(
        words, labels, test_size=0.2, stratify=labels, random_state=0
    )
    model = lightgbm.LGBMClassifier(
        n_estimators=1000, min_child_samples=3, reg_lambda=1, n_jobs=1, verbose=-1
    )
    stop = lightgbm.early_stopping(10, verbose=False)
    model.fit(seen, seen_labels, eval_set=[(held, held_labels)], callbacks=[stop])
    return model.predict_proba(vectorizer.transform(test["text"]))
