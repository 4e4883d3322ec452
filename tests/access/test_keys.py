import re
import subprocess

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from app.core.runtime import Runtime
from app.core.settings import Settings
from app.server.application import create_api
from tests.support.server import (
    ODDSMITH,
    Api,
    Process,
    Server,
    checked,
    environment,
    eventually,
    free_port,
)

ROLES = ["predict", "read", "write", "admin"]
PUBLIC = {
    "/healthz",
    "/readyz",
    "/v2/health/live",
    "/v2/health/ready",
    "/openapi.json",
    "/docs",
    "/docs/{name}",
    "/ui/sign-in",
    "/ui/sign-out",
}


def keys_command(settings, *arguments):
    command = [ODDSMITH, "keys", *arguments]
    return subprocess.run(command, env=environment(settings), capture_output=True, text=True)


def create_key(settings, role):
    return keys_command(settings, "create", "--role", role, "--name", f"{role}-team").stdout.strip()


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """A server with a trained model, and a key of each role."""
    settings = {"data_dir": tmp_path_factory.mktemp("data")}
    keys = {role: create_key(settings, role) for role in ROLES}
    with Server(**settings) as server:
        Api(server.api.url, keys["write"]).train("example-play-tennis", "PlayTennis", "lda", "m")
        yield server, keys, settings


def every_route(data_dir):
    api = create_api(Runtime(Settings(data_dir=data_dir)))
    routes = iter_route_contexts(api.routes)
    return sorted({(method, route.path) for route in routes for method in route.methods})


def least_role(method, path):
    if path.endswith(("/predict", "/infer")) or re.fullmatch(r"/v2(/models/\{.*)?", path):
        return "predict"
    if path.endswith("/logging/rows") or (method != "GET" and path.endswith("/logging")):
        return "write"
    if method == "GET" or path == "/v2/repository/index" or path.endswith("/try"):
        return "read"
    if path.startswith("/ui/models/") and path.endswith("/delete"):
        return "admin"
    deletes_a_model = method == "DELETE" and "/models/" in path and "/aliases/" not in path
    return "admin" if deletes_a_model or path.endswith("/gate") else "write"


def test_every_route_needs_its_role(locked):
    server, keys, settings = locked
    routes = [route for route in every_route(settings["data_dir"]) if route[1] not in PUBLIC]
    assert len(routes) > 35
    with httpx.Client(base_url=server.api.url) as client:
        for method, template in routes:
            path = re.sub(r"\{.*?\}", "absent", template)
            assert client.request(method, path).status_code == 401, (method, path)
            for role, key in {"nobody": "odd_0_wrong", **keys}.items():
                reply = client.request(method, path, headers={"Authorization": f"Bearer {key}"})
                if role == "nobody":
                    assert reply.status_code == 401, (method, path)
                elif ROLES.index(role) < ROLES.index(least_role(method, template)):
                    assert reply.status_code == 403, (method, path, role)
                else:
                    assert reply.status_code not in (401, 403, 500), (method, path, role)


def test_a_predict_key_scores_and_the_version_names_its_maker(locked):
    server, keys, _ = locked
    version = Api(server.api.url, keys["read"]).read("/models/m/versions/1")
    assert version["created_by"].startswith("write-team (")
    reply = Api(server.api.url, keys["predict"]).post("/models/m/predict", json=version["example"])
    assert reply.json()["predictions"][0]["label"] in ("Yes", "No")


def test_a_dataset_of_logged_rows_is_as_private_as_its_log(locked):
    server, keys, _ = locked
    reader, writer = (Api(server.api.url, keys[role]) for role in ("read", "write"))
    row = writer.read("/models/m/versions/1")["example"]["rows"][0] | {"who": "Ada"}
    checked(writer.put("/models/m/logging", json={"id_column": "who"}))
    writer.predict("/models/m", [row])
    checked(writer.post("/models/m/outcomes", json=[{"who": "Ada", "PlayTennis": "No"}]))
    made = checked(writer.post("/models/m/logging/dataset?wait=60"))["result"]["dataset"]
    own = f"/datasets/{made}"
    for path in ("/datasets", own, f"{own}/rows", f"{reader.url}/ui{own}"):
        assert "Ada" in writer.get(path).text
        assert "Ada" not in reader.get(path).text
    assert reader.get(f"{own}/rows").status_code == 403


def test_only_an_admin_gets_past_a_gate_or_removes_what_it_guards(locked):
    server, keys, _ = locked
    writer, admin = (Api(server.api.url, keys[role]) for role in ("write", "admin"))
    for features in (["Sepal.Width"], None, ["Sepal.Width"]):
        writer.train("example-iris", "Species", "lda", "gated", features=features)
    production, other = (f"/models/gated/aliases/{alias}" for alias in ("production", "other"))

    def put(api, version, **more):
        reply = api.put(production, json={"version": version, **more})
        return reply.json().get("code", reply.status_code)

    checked(admin.put(f"{production}/gate", json={"min": {"auc": 0.95}}))
    assert [put(writer, 2), put(writer, 2, force=True)] == ["breaking_change", 200]
    assert [put(writer, 3), put(writer, 3, force=True)] == ["gate_failed", "forbidden"]
    assert put(writer, 2, canary={"version": 3, "share": 0.1}, force=True) == "forbidden"
    assert [put(admin, 3), put(admin, 3, force=True), put(writer, 2)] == ["gate_failed", 200, 200]

    checked(writer.put(other, json={"version": 1}))
    checked(admin.put(f"{other}/gate", json={}))
    assert writer.delete(other).status_code == 403
    for path in (other, production):
        assert admin.delete(f"{path}/gate").status_code == 204
    assert [writer.delete(path).status_code for path in (other, production)] == [204, 403]
    assert admin.delete(production).status_code == 204


def test_each_prediction_on_a_kept_connection_meets_the_guard_and_the_limit(tmp_path):
    """Such requests bypass uvicorn's own protocol. A 404 shows that one was let in."""

    def status(client, size=10, **headers):
        return client.post("/models/m/predict", content=b" " * size, headers=headers).status_code

    settings = {"data_dir": tmp_path, "max_prediction_bytes": 100}
    with Server("--no-worker", **settings) as server, Api(server.api.url) as kept:
        assert status(kept) == 404
        assert status(kept, Host="other.example") == 403
        assert status(kept, Origin="https://other.example") == 403
        assert status(kept, size=101) == 413
        key = create_key(settings, "predict")
        eventually(lambda: status(kept) == 401)
        assert status(kept, Authorization=f"Bearer {key}") == 404
        assert status(kept) == 401
        keys_command(settings, "revoke", key.split("_")[1])
        eventually(lambda: status(kept, Authorization=f"Bearer {key}") == 401)


def test_keys_are_neither_stored_nor_logged(locked):
    server, keys, settings = locked
    stored = b"".join(path.read_bytes() for path in settings["data_dir"].glob("oddsmith.db*"))
    listed = keys_command(settings, "list").stdout
    assert len(listed.splitlines()) == len(ROLES)
    for key in keys.values():
        secret = key.rpartition("_")[2]
        assert secret.encode() not in stored
        assert secret not in listed + server.output()


def test_the_first_key_locks_a_running_server_and_revoking_it_does_not_unlock(storage):
    with Server("--no-worker", **storage) as server:
        assert server.api.get("/models").status_code == 200
        holder = Api(server.api.url, create_key(storage, "read"))
        eventually(lambda: server.api.get("/models").status_code == 401, seconds=5)
        assert holder.get("/models").status_code == 200
        key_id = keys_command(storage, "list").stdout.split()[0]
        assert keys_command(storage, "revoke", key_id).returncode == 0
        eventually(lambda: holder.get("/models").status_code == 401, seconds=5)
        assert server.api.get("/models").status_code == 401


def test_revoking_an_unknown_key_fails_in_one_line(locked):
    result = keys_command(locked[2], "revoke", "nothing")
    assert result.returncode == 1
    assert result.stderr == "Error: No key has that id. See `oddsmith keys list`.\n"


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "other.example"}, "foreign_host"),
        ({"Host": "localhost.other.example:8000"}, "foreign_host"),
        ({"X-Forwarded-For": "192.0.2.1"}, "foreign_host"),
        ({"Origin": "https://other.example"}, "foreign_origin"),
        ({"Origin": "null"}, "foreign_origin"),
    ],
)
def test_with_no_key_other_hosts_and_origins_are_refused(api, headers, code):
    for reply in (api.get("/models", headers=headers), api.post("/datasets", headers=headers)):
        assert (reply.status_code, reply.json()["code"]) == (403, code)


def test_with_no_key_the_servers_own_pages_and_probes_get_in(api):
    assert api.get("/models", headers={"Origin": api.url}).status_code == 200
    assert api.get(f"{api.url}/healthz", headers={"Host": "pod.example"}).status_code == 200


def test_with_no_key_the_server_refuses_to_listen_beyond_loopback(tmp_path):
    flags = ["--host", "0.0.0.0", "--port", str(free_port())]
    with Process("serve", *flags, data_dir=tmp_path) as server:
        assert server.process.wait(60) == 1
        assert "oddsmith keys create" in server.output()
