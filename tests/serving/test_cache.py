import asyncio
import gzip
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from sqlalchemy import event, select, update
from sqlalchemy.exc import OperationalError

from app.core.blobs.tables import ChunkRow
from app.core.runtime import Runtime
from app.core.settings import Settings
from app.registry.tables import VersionRow
from app.serving.cache import ModelCache
from app.serving.memory import BASE_BYTES, held_bytes
from app.serving.scoring_process import NICENESS
from models.artifact import dump_model, load_model, probe_rows
from models.base.model import Model
from models.catalog import FAMILIES
from models.data.encoder import Encoder
from models.data.table import Table
from models.family import Context, Sample
from tests.support.loans import ROW, loans, risks, train
from tests.support.processes import helpers_of
from tests.support.server import Api, Server, checked, eventually


def add_version(api, model, threshold):
    body = {"from_version": 1, "threshold": threshold}
    checked(api.post(f"/models/{model.name}/versions", params={"wait": 60}, json=body))


@pytest.fixture(scope="module")
def three_versions(api):
    model = train(api, loans(), "default")
    add_version(api, model, 0.2)
    add_version(api, model, 0.3)
    return model.name


@pytest.fixture
def replica(sqlite_server, monkeypatch):
    """Another process's view of the shared server's database, with room for two versions."""
    data_dir = psutil.Process(sqlite_server.process.pid).environ()["ODDSMITH_DATA_DIR"]
    settings = Settings(data_dir=data_dir, database_url=None, model_cache_bytes=BASE_BYTES * 5 // 2)
    runtime = Runtime(settings)
    runtime.reads, read = [], runtime.blobs.read
    monkeypatch.setattr(runtime.blobs, "read", lambda id: runtime.reads.append(id) or read(id))
    yield runtime
    runtime.engine.dispose()


def fetch(runtime, name, *versions):
    async def together():
        return await asyncio.gather(*(runtime.shared(ModelCache).get(name, v) for v in versions))

    return [predictor.version.number for predictor in asyncio.run(together())]


def test_concurrent_first_requests_load_a_version_once(replica, three_versions):
    assert fetch(replica, three_versions, *["production", "1"] * 10) == [1] * 20
    assert len(replica.reads) == 1


def test_the_least_recently_used_version_makes_room(replica, three_versions):
    for version in "1213":
        fetch(replica, three_versions, version)
    cache = replica.shared(ModelCache)
    assert [version for version in "123" if cache.peek(three_versions, version)] == ["1", "3"]


def test_a_forests_memory_is_counted_as_python_traces_it():
    frame, classes = loans(3000), ("No", "Yes")
    table = Table.from_cells(frame[["balance", "income"]].to_dict("list"))
    encoder, target = Encoder.learn(table), (frame.default == "Yes").to_numpy(np.int64)
    sample = Sample(encoder.encode(table), target, classes, 1)
    scorer = FAMILIES["random_forest"]().learn(sample, Context()).scorer
    content = dump_model(Model(encoder, scorer, classes, 1))

    def load_and_explain():
        model = load_model(content)
        model.scorer.explain(probe_rows(encoder), np.ones(4, np.int64), classes)
        return model

    load_and_explain()  # Kernels load the first time.
    tracemalloc.start()
    model = load_and_explain()
    traced, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes(model) == pytest.approx(traced, rel=0.15)


def test_latest_sees_another_process_at_once(api, replica):
    model = train(api, loans(), "default")
    assert fetch(replica, model.name, "latest") == [1]
    add_version(api, model, 0.2)
    assert fetch(replica, model.name, "latest") == [2]


def test_loaded_versions_answer_without_the_database(replica, three_versions):
    fetch(replica, three_versions, "1", "3")

    @event.listens_for(replica.engine, "before_cursor_execute")
    def fail(*_):
        raise OperationalError("", None, ConnectionError())

    assert fetch(replica, three_versions, "production", "1", "3", "latest") == [1, 1, 3, 3]
    with pytest.raises(OperationalError):
        fetch(replica, three_versions, "2")
    event.remove(replica.engine, "before_cursor_execute", fail)
    assert fetch(replica, three_versions, "2") == [2]


def test_a_damaged_artifact_harms_no_other_version(api, replica, credit):
    model = train(api, loans(), "default")
    with replica.transaction() as db:
        blob = db.scalar(select(VersionRow.artifact_blob).filter_by(model=model.name))
        content = db.scalar(select(ChunkRow.content).filter_by(blob_id=blob))
        damaged = content[:300] + bytes(50) + content[350:]
        db.execute(update(ChunkRow).filter_by(blob_id=blob).values(content=damaged))
    response = api.post(f"{model.path}/predict", json={"rows": [ROW]})
    assert (response.status_code, response.json()["code"]) == (500, "damaged_artifact")
    assert api.predict(credit.path, [ROW])["version"] == 1


def test_an_alias_moves_under_load_and_a_deleted_model_stops_answering(each_api):
    api = each_api
    model = train(api, loans(), "default")
    add_version(api, model, 0.01)
    path, stop = f"/models/{model.name}", threading.Event()

    def keep_asking():
        seen = set()
        with Api(api.url) as client:
            while not stop.is_set():
                reply = client.predict(path, [ROW])
                seen.add((reply["version"], reply["threshold"], reply["predictions"][0]["label"]))
        return seen

    with ThreadPoolExecutor() as threads:
        askers = [threads.submit(keep_asking) for _ in range(3)]
        try:
            for version in (2, 1, 2, 1, 2):
                checked(api.put(f"{path}/aliases/production", json={"version": version}))
                assert api.predict(path, [ROW])["version"] == version
        finally:
            stop.set()
    assert set().union(*(a.result() for a in askers)) <= {(1, 0.5, "No"), (2, 0.01, "Yes")}
    assert api.delete(path).is_success
    for version in ("1", "production", "latest"):
        assert api.post(f"{path}/versions/{version}/predict", json={"rows": []}).status_code == 404


def test_the_helper_starts_with_the_server_and_ends_with_it(tmp_path):
    with Server("--no-worker", data_dir=tmp_path) as server:
        [helper] = helpers_of(server, NICENESS)
        server.process.terminate()
        eventually(lambda: not helper.is_running())


def test_a_killed_helper_is_replaced(sqlite_server, api, credit):
    def score_a_file():
        content = gzip.compress(b"balance,income,student\n1500,40000,Yes\n")
        return risks(checked(api.post(f"{credit.path}/predict", content=content)))

    before = score_a_file()
    [helper] = helpers_of(sqlite_server, NICENESS)
    helper.kill()
    eventually(lambda: helper.status() == psutil.STATUS_ZOMBIE and helper.num_threads() == 1)
    assert score_a_file() == before
