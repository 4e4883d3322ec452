"""What only shows from inside: races between transactions, and which blobs are kept."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, insert, select, text

from app.core.blobs.tables import BlobRow
from app.core.database import Base
from app.core.errors import NotFound
from app.core.runtime import Runtime
from app.core.settings import Settings
from app.evaluations.tables import EvaluationRow
from app.registry import deleting, service
from app.registry.publishing import NewVersion, publish, stage
from app.registry.rethresholding import stage_from_version
from app.registry.tables import AliasRow, GateRow, ModelRow, MoveRow, VersionRow
from app.registry.trials import Trial, Trials
from app.startup.migrate import alembic_config, migrate
from models.base.model import Model
from models.data.encoder import Encoder
from models.data.table import Table
from models.families.logistic import Logistic
from models.reports.drift import Baseline
from models.reports.held_out import HeldOut


@pytest.fixture
def runtime(storage):
    runtime = Runtime(Settings(**{"database_url": None, **storage}))
    migrate(runtime.engine)
    yield runtime
    runtime.engine.dispose()


@pytest.fixture(scope="module")
def new_version():
    table, actual = Table.from_cells({"x0": [1, 2, 3, 4]}), np.array([0, 1, 0, 1])
    scorer = Logistic().fit(table.values, actual).scorer_
    model = Model(Encoder.learn(table), scorer, ("0", "1"), 1)
    return NewVersion(
        name="risk",
        dataset="none",
        dataset_sha256="",
        target="odd\0name",
        algorithm={},
        request={},
        model=model,
        threshold=0.5,
        summary={},
        held_out=HeldOut("holdout", model.classes, 1, actual, model.predict(table)),
        baseline=Baseline.learn(table, None),
        warnings=[],
        example={},
        reading={},
        alias=None,
        created_by="test",
    )


def commit(runtime, change, *arguments):
    with runtime.transaction() as db:
        return change(runtime, db, *arguments)


def kept_blobs(runtime):
    with runtime.transaction() as db:
        return db.scalar(select(func.count()).select_from(BlobRow).filter_by(state="kept"))


def from_version(runtime, number):
    return stage_from_version(runtime, "risk", number, 0.1, alias=None, created_by="test")


def test_concurrent_first_versions_get_distinct_numbers_and_one_serves(runtime, new_version):
    staged = [stage(runtime, new_version) for _ in range(8)]
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda one: commit(runtime, publish, one), staged))
    assert sorted(result["version"] for result in results) == list(range(1, 9))
    assert {result["serving_version"] for result in results} == {1}


def test_a_publication_that_was_rolled_back_can_be_repeated(runtime, new_version):
    staged = stage(runtime, new_version)
    with runtime.transaction() as db:
        publish(runtime, db, staged)
        db.rollback()
    assert commit(runtime, publish, staged)["version"] == 1
    with runtime.transaction() as db:
        assert service.resolve(db, "risk", "production").target == new_version.target


def test_blobs_are_released_with_the_last_version_that_uses_them(runtime, new_version):
    commit(runtime, publish, stage(runtime, new_version))
    for_one = kept_blobs(runtime)
    commit(runtime, publish, stage(runtime, new_version))
    commit(runtime, publish, from_version(runtime, 2))
    late = from_version(runtime, 2)
    commit(runtime, deleting.delete_version, "risk", "2")
    assert kept_blobs(runtime) == 2 * for_one
    commit(runtime, deleting.delete_version, "risk", "3")
    assert kept_blobs(runtime) == for_one
    with pytest.raises(NotFound, match="deleted"):
        commit(runtime, publish, late)
    commit(runtime, deleting.delete_model, "risk", "test")
    assert kept_blobs(runtime) == 0


def test_a_trial_holds_no_lock_and_is_run_again_if_the_alias_moves_meanwhile(
    runtime, new_version, monkeypatch
):
    for _ in range(2):
        commit(runtime, publish, stage(runtime, new_version))
    with runtime.transaction() as db:
        rules = {"min": {}, "max": {}, "dataset": "example-iris"}
        db.add(GateRow(model="risk", alias="production", created_by="test", **rules))
    rivals = []

    def try_out(trials, runtime, new, old, dataset):
        rivals.append(old.number)
        with runtime.transaction() as db:
            service.lock_model(db, "risk")
            db.get(AliasRow, ("risk", "production")).number = 2
        return Trial(fault="It lost." if old.number == 2 else None)

    monkeypatch.setattr(Trials, "_try", try_out)
    staged = stage(runtime, replace(new_version, alias="production"))
    result = runtime.transact(partial(publish, runtime, staged=staged))
    assert rivals == [1, 2]
    assert (result["version"], result["serving_version"]) == (3, 2)


def test_an_upgrade_tells_past_rollbacks_from_promotions(storage):
    engine = Runtime(Settings(**{"database_url": None, **storage})).engine
    steps = [(None, 1), (1, 2), (2, 2), (2, 1), (1, 2), (2, None), (None, 1)]
    with engine.begin() as connection:
        command.upgrade(alembic_config(connection), "0008")
        connection.execute(insert(ModelRow).values(name="m"))
        add = text(
            "INSERT INTO alias_moves (model, alias, previous_version, version, forced, created_by,"
            " created_at) VALUES ('m', 'a', :old, :new, false, 'test', CURRENT_TIMESTAMP)"
        )
        connection.execute(add, [{"old": old, "new": new} for old, new in steps])
        command.upgrade(alembic_config(connection), "head")
        actions = connection.scalars(select(MoveRow.action).order_by(MoveRow.id)).all()
    engine.dispose()
    expected = "promotion promotion traffic rollback promotion removal promotion"
    assert actions == expected.split()


def test_the_migration_makes_the_tables_that_the_code_declares(runtime):
    ours = {row.__tablename__ for row in (ModelRow, VersionRow, AliasRow, MoveRow, EvaluationRow)}

    def is_ours(item, name, kind, *_):
        return kind != "table" or name in ours

    with runtime.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"include_object": is_ours})
        assert compare_metadata(context, Base.metadata) == []
