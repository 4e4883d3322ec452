"""Stops, outages and replicas, and the upkeep of what is stored."""

import time
from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sqlalchemy import func, insert, select, update
from sqlalchemy.exc import OperationalError

from app.core.blobs.tables import BlobRow
from app.core.runtime import Runtime
from app.core.settings import Settings
from app.monitoring import monitor, recorder, traffic, upkeep
from app.monitoring.recorder import Recorder
from app.monitoring.references import References
from app.monitoring.seen import Seen
from app.monitoring.segments import ANSWERS, Stream
from app.monitoring.tables import TrafficRow
from app.monitoring.traffic import this_hour
from app.registry.logs import LogRow, SegmentRow, find_log
from app.serving.cache import find_version, load_predictor
from models.core.errors import DamagedArtifact
from tests.conftest import DATABASES
from tests.monitoring.conftest import Watched, live_loans
from tests.support.codes import assert_refused, assert_warned
from tests.support.loans import FEATURES, expected_risk
from tests.support.proxy import DatabaseProxy
from tests.support.server import Server, eventually


@pytest.fixture(params=DATABASES)
def shared(request):
    return request.getfixturevalue(f"{request.param}_server")


def storage_of(server):
    return {"data_dir": server.data_dir, "database_url": server.database_url or ""}


class Writer:
    """Records rows as another process would, at any time that a test likes."""

    def __init__(self, server, model):
        self.runtime = Runtime(Settings(data_dir=server.data_dir, database_url=server.database_url))
        self.recorder = Recorder(self.runtime)
        self.now = time.time_ns()  # Fixed, so that no hour or day ends between two records.
        with self.runtime.transaction() as db:
            self.predictor = load_predictor(self.runtime, find_version(db, model.name, 1))
            self.log = find_log(db, model.name).id

    def record(self, frame, hours_ago=0):
        table = self.predictor.cells.from_columns([frame[name].tolist() for name in FEATURES])
        seen = Seen.of(self.predictor.score(*self.predictor.encode(table)), table, [*frame.loan])
        at = self.now - hours_ago * 3600 * 10**9
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(time, "time_ns", lambda: at)
            self.recorder.record(self.predictor, seen, Stream(self.log, ANSWERS, 1))

    def segments(self):
        with self.runtime.transaction() as db:
            return db.scalars(select(SegmentRow).filter_by(log=self.log, kind=ANSWERS)).all()

    def are_gone(self, segments):
        blobs = [blob for each in segments for blob in (each.figures_blob, each.inputs_blob)]
        with self.runtime.transaction() as db:
            return not db.scalar(select(func.count()).where(BlobRow.id.in_(blobs)))


def test_replicas_add_up_and_a_clean_stop_loses_nothing(shared):
    model, frame = Watched.train(shared.api).log(), live_loans(300)
    with Server("--no-worker", **storage_of(shared)) as replica:
        model.predict(frame[:100])
        Watched(replica.api, model.name).predict(frame[100:])
        replica.process.terminate()
        assert replica.process.wait(30) == 0
    model.label(frame)
    assert (model.version()["rows"], model.version()["labelled"]) == (300, 300)


def test_an_outage_drops_only_what_is_past_the_buffer_and_a_kill_keeps_the_rest(postgresql_server):
    model, frame = Watched.train(postgresql_server.api).log(), live_loans(2000)
    settings = {"data_dir": postgresql_server.data_dir, "monitor_buffer_bytes": 100_000}
    with (
        DatabaseProxy(postgresql_server.database_url) as proxy,
        Server("--no-worker", database_url=proxy.url, **settings) as replica,
    ):
        other = Watched(replica.api, model.name)
        other.predict(frame[:100])
        with proxy.outage():
            for start in range(100, 2000, 100):
                other.predict(frame[start : start + 100])

        def accounted_for():
            found = model.monitor()
            return found["dropped"] + sum(version["rows"] for version in found["versions"])

        eventually(lambda: accounted_for() >= 2000)
        replica.kill()
    model.label(frame)
    found = model.monitor()
    [version] = found["versions"]
    assert 500 <= version["rows"] == version["labelled"] == 2000 - found["dropped"]
    assert_warned(found, "rows_dropped", f"{found['dropped']:,} rows")


def test_a_commit_whose_answer_was_lost_is_not_added_again(shared, monkeypatch):
    model = Watched.train(shared.api).log()
    writer = Writer(shared, model)
    writer.record(live_loans(1))
    assert writer.recorder.flush()
    transaction = writer.runtime.transaction

    @contextmanager
    def cut_off():
        with transaction() as db:
            yield db
        raise OperationalError("COMMIT", None, ConnectionResetError())

    writer.record(live_loans(20))
    with monkeypatch.context() as patch:
        patch.setattr(writer.runtime, "transaction", cut_off)
        assert not writer.recorder.flush()
    assert writer.recorder.flush()
    assert model.version()["rows"] == sum(each.rows for each in writer.segments()) == 21


def test_a_failed_delivery_leaves_no_rows_outside_the_log(sqlite_server, monkeypatch):
    writer, staged = Writer(sqlite_server, Watched.train(sqlite_server.api).log()), []

    def refuse(runtime, db, segments):
        staged.extend(blob.id for each in segments for blob in each.blobs)
        raise OperationalError("INSERT", None, ConnectionResetError())

    writer.record(live_loans(20))
    with monkeypatch.context() as patch:
        patch.setattr(recorder.segments, "publish", refuse)
        assert not writer.recorder.flush()
    assert writer.recorder.flush()
    with writer.runtime.transaction() as db:
        states = db.scalars(select(BlobRow.state).where(BlobRow.id.in_(staged))).all()
    assert len(staged) == 2
    assert set(states) <= {"released"}
    assert [each.rows for each in writer.segments()] == [20]


def test_a_damaged_version_costs_no_other_model_its_rows(sqlite_server, monkeypatch):
    sound, damaged = (Watched.train(sqlite_server.api).log() for _ in range(2))
    writer, other = Writer(sqlite_server, sound), Writer(sqlite_server, damaged)
    other.recorder = writer.recorder

    def fail(pile):
        raise DamagedArtifact("Cut short.")

    monkeypatch.setattr(writer.runtime.shared(References).get(damaged.name, 1), "count", fail)
    writer.record(live_loans(20))
    other.record(live_loans(30))
    assert writer.recorder.flush()
    assert (sound.version()["rows"], sound.monitor()["dropped"]) == (20, 0)
    assert damaged.monitor()["dropped"] == 30


def test_a_second_that_is_stored_in_parts_is_one_even_sample(sqlite_server, monkeypatch):
    model = Watched.train(sqlite_server.api).log()
    writer = Writer(sqlite_server, model)
    monkeypatch.setattr(traffic, "_WHOLE_CELLS", 0)
    monkeypatch.setattr(recorder, "FLUSH_SECONDS", float("inf"))
    frame = live_loans(1600)
    for rows in (frame[:1000], frame[1000:1001], frame[1001:]):
        writer.record(rows)
        assert writer.recorder.flush()
    with writer.runtime.transaction() as db:
        stored = db.scalars(select(TrafficRow.counts).filter_by(model=model.name)).all()
    binned = sum(traffic.read_counts(counts)[:320].sum() for counts in stored)
    assert (model.version()["rows"], binned) == (1600, 1000 + 3 * len(range(1002, 1600, 3)))


def test_many_small_requests_are_thinned_and_stand_for_all(sqlite_server, monkeypatch):
    model = Watched.train(sqlite_server.api).log()
    writer = Writer(sqlite_server, model)
    monkeypatch.setattr(traffic, "_WHOLE_REQUESTS", 10)
    frame = live_loans(39)
    for row in range(39):
        writer.record(frame[row : row + 1])
    assert writer.recorder.flush()
    with writer.runtime.transaction() as db:
        stored = db.scalars(select(TrafficRow.counts).filter_by(model=model.name)).one()
    binned = traffic.read_counts(stored)[:320].sum()
    assert (model.version()["rows"], binned) == (39, 19 + 3 * len(range(21, 39, 3)))
    assert sum(segment.rows for segment in writer.segments()) == 39


def test_periods_split_the_rows_and_old_ones_are_merged_and_expire(shared):
    model, frame = Watched.train(shared.api).log(keep_days=30), live_loans(600)
    writer = Writer(shared, model)
    for start in range(0, 600, 50):
        writer.record(frame[start : start + 50], hours_ago=24 * (10, 5, 2)[start // 200])
        writer.recorder.flush()
    writer.record(frame[:10], hours_ago=48)
    writer.recorder.flush()
    model.label(frame)
    upkeep.tidy_logs(writer.runtime)
    eventually(lambda: len(writer.segments()) == 3)
    periods = model.version()["periods"]
    assert [(p["rows"], p["labelled"]) for p in periods] == [(200, 190), (200, 200), (210, 210)]
    middle = frame[200:400]
    assert periods[1]["metrics"]["auc"] == pytest.approx(
        roc_auc_score(middle.default, expected_risk(middle))
    )
    assert model.version(since=periods[1]["start"], until=periods[2]["start"])["labelled"] == 200

    stored = sorted(writer.segments(), key=lambda segment: segment.first_at)
    with writer.runtime.transaction() as db:
        db.execute(update(LogRow).filter_by(id=writer.log).values(keep_days=7))
    assert model.version()["labelled"] == 410
    upkeep.tidy_logs(writer.runtime)
    writer.record(frame)  # These are still on their way when the model goes.
    assert len(writer.segments()) == 2
    assert model.api.delete(model.path).status_code == 204
    assert writer.recorder.flush()
    assert writer.segments() == []
    eventually(lambda: writer.are_gone(stored))


def test_counts_expire_and_a_reply_has_only_so_many_periods(sqlite_server):
    model = Watched.train(sqlite_server.api).log()
    writer = Writer(sqlite_server, model)
    hours = [*range(monitor.MAX_PERIODS + 1), upkeep.KEPT_HOURS + 2]
    rows = [
        {"model": model.name, "version": 1, "hour": this_hour() - ago, "rows": 1} for ago in hours
    ]
    with writer.runtime.transaction() as db:
        db.execute(insert(TrafficRow), rows)
    reply = model.api.get(f"{model.path}/monitor?by=hour")
    assert_refused(reply, 422, "too_many_periods", "longer `by`")
    upkeep.expire_traffic(writer.runtime)
    assert model.version(by="month")["rows"] == len(hours) - 1


def test_rounding_a_long_log_keeps_the_order_of_probabilities_near_either_end():
    risk = np.array([1e-300, 2e-300, 0.3, 0.5, 1 - 2e-12, 1 - 1e-12, 1])
    rounded = np.column_stack([1 - risk, risk])
    monitor._coarsen(rounded)
    assert (np.diff(rounded[:, 1]) > 0).all()
    assert rounded[:, 1] == pytest.approx(risk, rel=4e-5, abs=0)
