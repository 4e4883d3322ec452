"""What each release stored must still open, and answer as it did then.

If this fails, mend the code or add a migration. Never write an old release's folder again.
"""

import json
import lzma
from importlib.metadata import version
from pathlib import Path

import pytest

from models.catalog import FAMILIES
from tests.stored.make import EXPORTED, ask
from tests.support.exported import imported
from tests.support.postgres import postgres_database
from tests.support.server import Process, Server, checked

HERE = Path(__file__).parent
RELEASES = sorted(path.parent.name for path in HERE.glob("*/oddsmith.db.xz"))


def unpack(release, file):
    return lzma.decompress((HERE / release / f"{file}.xz").read_bytes())


def assert_still_holds(then, now, place):
    """A later release may add fields and reword messages, and another CPU may round otherwise."""
    if isinstance(then, dict):
        assert then.keys() <= now.keys(), place
        for field in then.keys() - {"message"}:
            assert_still_holds(then[field], now[field], f"{place}.{field}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for position, pair in enumerate(zip(then, now, strict=True)):
            assert_still_holds(*pair, f"{place}[{position}]")
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=1e-9, abs=1e-12), place
    else:
        assert now == then, place


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def answers(release):
    return json.loads(unpack(release, "answers.json"))


@pytest.fixture(scope="module")
def api(release, answers, tmp_path_factory):
    """Today's server on a copy of that release's database, called with that release's key."""
    file = tmp_path_factory.mktemp("stored") / "oddsmith.db"
    file.write_bytes(unpack(release, "oddsmith.db"))
    with Server(data_dir=file.parent) as server:
        server.api.headers["Authorization"] = f"Bearer {answers['key']}"
        yield server.api


def test_this_release_has_stored_every_family():
    answers = json.loads(unpack(version("oddsmith"), "answers.json"))
    assert {path.split("/")[2] for path in answers["versions"]} >= set(FAMILIES)


def test_predictions_reports_and_rows_are_unchanged(api, answers):
    for exchange in answers["exchanges"]:
        assert_still_holds(exchange["reply"], ask(api, exchange), exchange["path"])


def test_a_copy_in_postgresql_answers_alike_and_carries_on(tmp_path):
    """Of the oldest release, which has the most to upgrade."""
    answers, file = json.loads(unpack(RELEASES[0], "answers.json")), tmp_path / "oddsmith.db"
    file.write_bytes(original := unpack(RELEASES[0], "oddsmith.db"))
    with postgres_database() as url:
        settings = {"data_dir": tmp_path, "database_url": url}
        with Process("copy-database", **settings) as command:
            assert command.process.wait(240) == 0, command.output()
        assert file.read_bytes() == original
        with Server("--no-migrate", **settings) as server:
            api = server.api
            assert api.get("/models").status_code == 401
            api.headers["Authorization"] = f"Bearer {answers['key']}"
            test_predictions_reports_and_rows_are_unchanged(api, answers)
            test_a_job_that_was_left_queued_runs_on_the_stored_dataset(api, answers)
            undone = checked(api.put("/models/logistic/aliases/production", json={"version": 1}))
            assert api.read("/models/logistic/history")["items"][0].items() <= undone.items()
            assert undone["action"] == "rollback"


def test_every_version_answers_alike_from_its_export(api, answers, sqlite_server):
    copies = {
        path: imported(sqlite_server.api, api.get(f"{path}/export").content)
        for path in answers["versions"]
    }
    for exchange in answers["exchanges"]:
        version, _, part = exchange["path"].rpartition("/")
        if version in copies and part in ("predict", "report"):
            reply = ask(sqlite_server.api, exchange | {"path": f"{copies[version]}/{part}"})
            assert reply | {"model": None} == ask(api, exchange) | {"model": None}


@pytest.mark.parametrize("maker", [path.parent.name for path in HERE.glob("*/export.oddsmith.xz")])
def test_an_exported_model_answers_and_reports_as_its_original_did(sqlite_server, maker):
    api, model = sqlite_server.api, f"/models/from-{maker}"
    checked(api.post(f"{model}/imports?wait=120", content=unpack(maker, "export.oddsmith")))
    then = {each["path"]: each for each in json.loads(unpack(maker, "answers.json"))["exchanges"]}
    for part, field in (("predict", "predictions"), ("report", "metrics")):
        exchange = then[f"/models/{EXPORTED}/versions/1/{part}"]
        reply = ask(api, exchange | {"path": f"{model}/versions/1/{part}"})
        assert_still_holds(exchange["reply"][field], reply[field], part)


def test_every_version_has_its_pages(api, answers):
    for path in answers["versions"]:
        model = path.split("/")[2]
        for page in ("/", f"/ui/models/{model}", f"/ui{path}"):
            response = api.get(f"{api.url}{page}")
            assert response.status_code == 200, page
            assert model in response.text


def test_the_stored_key_still_guards_the_server(api):
    assert api.get("/models").status_code == 200
    assert api.get("/models", headers={"Authorization": "Bearer another"}).status_code == 401


def test_training_rows_are_still_recognised(api, answers):
    request = answers["evaluation_on_training_rows"]
    result = checked(api.post("/evaluations", params={"wait": 120}, json=request))["result"]
    rows = api.read(f"/datasets/{request['dataset']}")["rows"]
    for report in result["reports"]:
        messages = {warning["code"]: warning["message"] for warning in report["warnings"]}
        assert f"{rows} of the {rows} rows" in messages["test_rows_in_training"]


def test_a_job_that_was_left_queued_runs_on_the_stored_dataset(api, answers):
    job = api.read(f"/jobs/{answers['queued_job']}", wait=120)
    assert job["status"] == "succeeded", job
    assert api.read("/models/queued/versions/1/report")["rows"] == 120
