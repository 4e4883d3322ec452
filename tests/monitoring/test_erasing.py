"""Logged rows do not outlive their log in a dataset, nor meet outcomes under other ids."""

from datetime import timedelta

from sqlalchemy import update

from app.core.database import now
from app.core.runtime import Runtime
from app.core.settings import Settings
from app.datasets.tables import DatasetRow
from app.monitoring import upkeep
from tests.monitoring.conftest import Watched, live_loans
from tests.support.codes import assert_refused
from tests.support.server import checked


def logged_dataset(model):
    model.predict(frame := live_loans(30))
    model.label(frame)
    return checked(model.api.post(f"{model.path}/logging/dataset?wait=60"))["result"]["dataset"]


def statuses(api, *datasets):
    return [api.get(f"/datasets/{dataset}").status_code for dataset in datasets]


def test_a_dataset_is_erased_with_its_log(each_model):
    model, api = each_model.log(), each_model.api
    made, gate = logged_dataset(model), f"{model.path}/aliases/production/gate"
    checked(api.put(gate, json={"dataset": made}))
    assert_refused(api.delete(f"{model.path}/logging"), 409, "dataset_in_use", made)
    api.delete(gate)
    assert api.delete(f"{model.path}/logging").status_code == 204
    assert statuses(api, made, model.dataset) == [404, 200]


def test_a_dataset_expires_like_its_log(sqlite_server):
    model = Watched.train(sqlite_server.api).log(keep_days=7)
    old, new = logged_dataset(model), logged_dataset(model)
    runtime = Runtime(Settings(data_dir=sqlite_server.data_dir, database_url=None))
    with runtime.transaction() as db:
        aged = update(DatasetRow).where(DatasetRow.id.in_([old, model.dataset]))
        db.execute(aged.values(created_at=now() - timedelta(days=8)))
    upkeep.tidy_logs(runtime)
    assert statuses(model.api, old, new, model.dataset) == [404, 200, 200]


def test_the_id_column_changes_only_while_no_row_could_be_matched_wrongly(each_model):
    model, frame = each_model.log(id_column="customer").log(), live_loans(20)
    model.predict(frame)
    model.label(frame)
    reply = model.api.put(f"{model.path}/logging", json={"id_column": "customer"})
    assert_refused(reply, 409, "log_not_empty", "20 outcomes")
    assert model.log(id_column="LOAN").version()["labelled"] == 20
