import gzip
import hashlib
import socket

import pytest
from sklearn.datasets import load_breast_cancer
from sqlalchemy import func, select

from app.core.blobs.tables import BlobRow
from app.core.runtime import Runtime
from app.core.settings import Settings
from tests.support.needs import shared_file
from tests.support.server import Server, checked, eventually

CSV = b"x,kind\n1.5,a\n,b\n4,a\n"


def test_a_dataset_is_stored_listed_read_and_deleted(each_api):
    response = each_api.post("/datasets", params={"name": "tiny"}, content=CSV)
    dataset = response.json()
    path = f"/datasets/{dataset['id']}"
    assert (response.status_code, response.headers["location"]) == (201, f"/api/v1{path}")
    assert (dataset["name"], dataset["rows"], dataset["warnings"]) == ("tiny", 3, [])
    assert dataset["sha256"] == hashlib.sha256(CSV).hexdigest()
    number, category = dataset["columns"]
    assert [number[fact] for fact in ("missing", "distinct", "min", "max")] == [1, 2, 1.5, 4]
    assert category["commonest"] == [{"value": "a", "count": 2}, {"value": "b", "count": 1}]
    assert each_api.read(path) == dataset == each_api.read("/datasets", limit=1)["items"][0]
    assert each_api.read(f"{path}/rows", offset=1, limit=1) == {"rows": [{"x": None, "kind": "b"}]}
    assert each_api.read(f"{path}/rows", offset=10**30) == {"rows": []}
    assert each_api.delete(path).status_code == 204
    assert each_api.get(path).status_code == each_api.delete(path).status_code == 404


def test_a_nul_in_a_name_or_a_cell_is_stored(each_api):
    rows = [{"a\0b": "c\0d"}]
    assert each_api.read(f"/datasets/{each_api.upload(rows)}/rows")["rows"] == rows


def test_a_form_takes_one_file(api):
    dataset = checked(api.post("/datasets", files={"file": ("tiny.csv", CSV)}))
    assert (dataset["name"], dataset["rows"]) == ("tiny.csv", 3)
    assert api.post("/datasets", files={"data": CSV}).json()["code"] == "invalid_form"
    with_field = api.post("/datasets", files={"file": CSV}, data={"decimal": ","})
    assert with_field.json()["code"] == "invalid_form"


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "application/json"])
def test_the_content_type_does_not_matter(api, kind):
    assert checked(api.post("/datasets", content=CSV, headers={"Content-Type": kind}))["rows"] == 3


def test_the_examples_are_the_published_data(api):
    cancer = load_breast_cancer(as_frame=True)
    expected = cancer.data.assign(diagnosis=cancer.target_names[cancer.target])
    rows = api.read("/datasets/example-breast-cancer/rows", limit=1000)["rows"]
    assert rows == expected.to_dict("records")
    assert api.delete("/datasets/example-iris").status_code == 409


@pytest.mark.parametrize("name", ["iris", "play_tennis"])
def test_the_textbook_examples_equal_the_reference_files(api, name):
    uploaded = api.upload(shared_file(f"data/{name}.csv"))
    example = api.read(f"/datasets/example-{name.replace('_', '-')}/rows", limit=200)
    assert example == api.read(f"/datasets/{uploaded}/rows", limit=200)


@pytest.fixture(scope="module")
def small_server(tmp_path_factory):
    """Its uploads are limited to 100 kB, and wait in a folder of their own."""
    data_dir, spool = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("spool")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(spool))
        server = Server("--no-worker", data_dir=data_dir, max_upload_bytes=100_000)
    server.uploads = lambda: list(spool.glob("oddsmith-tmp-*/upload"))
    server.runtime = Runtime(Settings(data_dir=data_dir))
    with server:
        yield server


def blob_count(server):
    with server.runtime.transaction() as db:
        return db.scalar(select(func.count()).where(BlobRow.state != "released"))


def test_a_refused_upload_leaves_nothing(small_server):
    before, big = blob_count(small_server), b"a,b\n" + b"1,2\n" * 30_000
    for content in (big, iter([big]), gzip.compress(big)):
        response = small_server.api.post("/datasets", content=content)
        assert response.status_code == 413
        assert "ODDSMITH_MAX_UPLOAD_BYTES" in response.json()["detail"]
    assert small_server.api.post("/datasets", content="a;b\n1,234;x\n").status_code == 422
    eventually(lambda: not small_server.uploads())
    assert blob_count(small_server) == before


def test_a_broken_connection_leaves_nothing(small_server):
    before = blob_count(small_server)
    with socket.create_connection(("127.0.0.1", small_server.port)) as connection:
        head = b"POST /api/v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\n"
        connection.sendall(head + CSV)
        eventually(small_server.uploads)
    eventually(lambda: not small_server.uploads())
    assert blob_count(small_server) == before


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_paging_visits_every_dataset_once(small_server, limit):
    api = small_server.api
    newest = api.upload(CSV)
    pages = [api.read("/datasets", limit=limit)]
    while pages[-1]["next"]:
        pages.append(api.read("/datasets", limit=limit, after=pages[-1]["next"]))
    ids = [item["id"] for page in pages for item in page["items"]]
    assert ids == [item["id"] for item in api.read("/datasets")["items"]]
    assert (ids[0], ids[-1]) == (newest, "example-play-tennis")
