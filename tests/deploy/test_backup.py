"""Runs the very commands of docs/reference/deployment.md against servers that are serving."""

import os
import re
import shutil
import subprocess

import psutil

from tests.support.loans import ROW, loans
from tests.support.needs import ROOT, unavailable
from tests.support.postgres import postgres_database
from tests.support.server import ODDSMITH, Server, checked, environment


def documented_commands(heading):
    page = (ROOT / "docs/reference/deployment.md").read_text()
    section = page.partition(f"\n### {heading}\n")[2].partition("\n##")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)


def run(commands, folder, settings):
    variables = environment(settings)
    variables["PATH"] = f"{ODDSMITH.parent}{os.pathsep}{variables['PATH']}"
    subprocess.run(["sh", "-euc", commands], cwd=folder, env=variables, check=True)


def setting_of(server, name):
    return psutil.Process(server.process.pid).environ()[f"ODDSMITH_{name.upper()}"]


def contents(api, dataset, version):
    paths = [f"/datasets/{dataset}/rows", version, f"{version}/report"]
    return [*map(api.read, paths), api.predict(version, [ROW])]


def check_backup_and_restore(heading, server, source, target, folder):
    back_up, restore = documented_commands(heading)
    dataset = server.api.upload(loans())
    version = server.api.train(dataset, "default", "logistic")
    model = version.split("/")[2]
    before = contents(server.api, dataset, version)

    run(back_up, folder, source)
    too_late = server.api.upload(loans(seed=1))
    run(restore, folder, target)

    with Server("--no-migrate", **target) as restored:
        api = restored.api
        assert contents(api, dataset, version) == before
        assert api.get(f"/datasets/{too_late}").status_code == 404
        # Queues, counters and sequences must all carry on from where they were.
        assert api.train(dataset, "default", "lda", model).endswith("/versions/2")
        checked(api.put(f"/models/{model}/aliases/production", json={"version": 2}))
        assert len(api.read(f"/models/{model}/history")["items"]) == 2


def test_sqlite(sqlite_server, tmp_path):
    if not shutil.which("sqlite3"):
        unavailable("needs sqlite3")
    source = {"data_dir": setting_of(sqlite_server, "data_dir")}
    target = {"data_dir": tmp_path / "restored"}
    check_backup_and_restore("SQLite", sqlite_server, source, target, tmp_path)


def test_postgresql(postgresql_server, tmp_path):
    if not shutil.which("pg_dump"):
        unavailable("needs pg_dump")
    source = {"database_url": setting_of(postgresql_server, "database_url")}
    with postgres_database() as url:
        target = {"database_url": url, "data_dir": tmp_path}
        check_backup_and_restore("PostgreSQL", postgresql_server, source, target, tmp_path)
