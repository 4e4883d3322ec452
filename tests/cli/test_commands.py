import hashlib
import io
import json
import math
import os
import pty
import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

from tests.support.onnx_files import run_onnx
from tests.support.server import ODDSMITH, environment, free_port

FRAME = load_breast_cancer(as_frame=True).frame.iloc[:, [0, 1, 4, -1]]


def oddsmith(url, *arguments, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    command = [ODDSMITH, *map(str, arguments), "--url", url]
    return subprocess.run(command, env=environment({}) | {"TERM": "xterm"}, text=True, **streams)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "2026 tumours.csv"
    FRAME.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def trained(api, file):
    result = oddsmith(api.url, "train", file, "--target", "target", "--algorithm", "lda", "--json")
    assert result.stderr == ""
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def expected(api, trained):
    reply = api.predict(f"/models/{trained['model']}", FRAME.to_dict("records"))
    return pytest.approx([each["probabilities"]["1"] for each in reply["predictions"]], abs=1e-12)


def test_predict_gives_reasons_and_contributions(api, trained, file):
    result = oddsmith(api.url, "predict", trained["model"], file, "--reasons", 1, "--explain")
    scored = pd.read_csv(io.StringIO(result.stdout))
    contributions = scored.filter(regex="^contribution_")
    odds = (scored["probability_1"] / scored["probability_0"]).map(math.log)
    assert list(scored["base"] + contributions.sum(axis=1)) == pytest.approx(list(odds))
    assert scored["reason_1_contribution"].max() == contributions.max(axis=None)


def test_train_names_the_model_after_the_file_and_gives_its_report(api, trained):
    assert (trained["model"], trained["version"]) == ("model-2026-tumours", 1)
    assert trained["metrics"]["auc"] > 0.95
    assert "ROC curve" in api.get(trained["report"]).text


def test_train_draws_progress_on_a_terminal_and_prints_plain_results(api, file):
    terminal, its_end = pty.openpty()
    flags = ["--target", "target", "--algorithm", "lda", "--model", "watched"]
    result = oddsmith(api.url, "train", file, *flags, stderr=its_end)
    assert b"upload" in os.read(terminal, 2**16)
    assert result.stdout.startswith("Trained watched version 1.\n  auc ")
    metrics = api.read("/models/watched/versions/1")["metrics"]
    figures = metrics["accuracy"], *metrics["accuracy_ci"]
    assert "accuracy     {:.4f}  (95% interval {:.4f} to {:.4f})".format(*figures) in result.stdout
    assert result.stdout.endswith(f"Report: {api.url}/ui/models/watched/versions/1\n")


def test_upload_takes_the_options_for_reading(api, tmp_path):
    (file := tmp_path / "bare.csv").write_text("1,a\n-999,b\n3,a\n")
    result = oddsmith(api.url, "upload", file, "--set", "header=false", "--set", "missing=-999")
    dataset = result.stdout.removeprefix("Stored 3 rows as the dataset ").partition(".")[0]
    first = api.read(f"/datasets/{dataset}")["columns"][0]
    assert (first["name"], first["missing"]) == ("column_1", 1)


def test_train_compare_and_predict_take_the_options_for_reading(api, tmp_path):
    with ZipFile(file := tmp_path / "doses.zip", "w") as archive:
        archive.writestr("old.csv", "dose,ill\n1,no\n")
        archive.writestr("new.csv", "dose,ill\n" + "1,no\n2,no\n8,yes\n9,yes\n5,NA\n" * 5)
    reading = ["--set", "member=new.csv", "--set", "missing=NA"]
    trained = oddsmith(api.url, "train", file, "--target", "ill", "--algorithm", "tree", *reading)
    assert "Left out 5 rows with no value in `ill`" in trained.stdout
    compared = oddsmith(api.url, "compare", file, "doses", *reading).stdout
    assert "accuracy     1.0000" in compared
    assert compared.count("Left out 5 rows") == 1
    for keep in ([], ["--keep", "dose"]):
        oddsmith(api.url, "predict", "doses", file, "-o", tmp_path / "out.csv", *reading, *keep)
        scored = pd.read_csv(tmp_path / "out.csv")
        assert (len(scored), "dose" in scored) == (25, bool(keep))


def test_train_gives_the_test_in_time_order_and_gathers_warnings(api, tmp_path):
    frame = FRAME.sample(frac=1, random_state=0).assign(**dict.fromkeys("abcdefgh", 1))
    frame["seen"] = pd.date_range("2024-01-01", periods=len(frame))
    frame.to_csv(file := tmp_path / "dated.csv", index=False)
    printed = oddsmith(api.url, "train", file, "--target", "target", "--algorithm", "tree").stdout
    auc = api.read("/models/dated/versions/1/report")["time_order"]["metrics"]["auc"]
    assert f"on the 114 rows with `seen` from 2025-03-31:\n  auc          {auc:.4f}" in printed
    [line] = [line for line in printed.splitlines() if "the same in every row" in line]
    assert line.endswith("The same goes for `b`, `c`, `d`, `e`, `f` and 2 more.")


def test_train_names_the_winner_and_why(api, file):
    result = oddsmith(api.url, "train", file, "--target", "target", "--model", "reasoned")
    summary = api.read("/models/reasoned/versions/1/summary")
    assert result.stdout.splitlines()[1] == summary["choice"].replace("`", "")
    assert summary["winner"]["algorithm"]["name"] in result.stdout
    assert "served only to choose" in result.stdout


def test_predict_prints_csv(api, file, trained, expected):
    result = oddsmith(api.url, "predict", trained["model"], file)
    assert pd.read_csv(io.StringIO(result.stdout))["probability_1"].tolist() == expected


def test_predict_through_a_batch_keeps_columns_and_cleans_up(
    api, file, trained, expected, tmp_path
):
    datasets = api.read("/datasets", limit=1000)
    flags = ["--keep", "target", "--output", tmp_path / "scored.json"]
    assert oddsmith(api.url, "predict", trained["model"], file, *flags).returncode == 0
    scored = pd.DataFrame(json.loads((tmp_path / "scored.json").read_text()))
    assert scored["probability_1"].tolist() == expected
    assert scored["target"].tolist() == FRAME["target"].tolist()
    assert api.read("/datasets", limit=1000) == datasets


def test_a_model_is_trained_compared_promoted_rolled_back_and_deleted(api, file, trained):
    def run(*arguments, **streams):
        result = oddsmith(api.url, *arguments, **streams)
        assert result.returncode == 0, result.stderr
        return result.stdout

    api.train(trained["dataset"], "target", "lda", model="whole")
    options = ["--set", "algorithm.max_depth=2", "--set", 'evaluation={"folds": 3}']
    run("train", file, "--target", "target", "--model", "whole", "--algorithm", "tree", *options)
    request = json.loads(run("show", "whole", "--version", "2", "--json"))["request"]
    assert (request["algorithm"]["max_depth"], request["evaluation"]["folds"]) == (2, 3)
    assert "Algorithm: lda\n" in run("show", "whole")
    assert "whole:1  whole:2" in run("compare", trained["dataset"], "whole:1", "whole:2")

    moved = run("promote", "whole", "2", "--note", "\x1b[2J")
    assert moved == "production of whole is version 2. It was version 1.\n"
    assert "production=2" in next(line for line in run("list").split("\n") if "whole " in line)
    assert run("rollback", "whole") == "production of whole is version 1. It was version 2.\n"
    assert "\\x1b[2J" in run("history", "whole")

    assert oddsmith(api.url, "delete", "whole", input="n\n").returncode == 1
    run("delete", "whole", "--version", "latest", input="y\n")
    assert [line.split()[:2] for line in run("list", "whole").splitlines()[1:]] == [["1", "lda"]]
    run("delete", "whole", "--yes")
    assert api.get("/models/whole").status_code == 404


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "FILE", "--target", "targte"], "targte"),
        (["train", "absent.csv", "--target", "y"], "No such file or directory: 'absent.csv'"),
        (["train", "FILE", "--target", "target", "--set", "seed"], "FIELD=VALUE"),
        (["delete", "absent", "--version", "..", "--yes"], "not a name"),
        (["predict", "absent", "FILE"], "no model 'absent'"),
        (["predict", "absent", "FILE", "--output", "FILE"], "overwrite the input"),
        (["predict", "absent", "FILE", "--output", "scored.xlsx"], "cannot write a .xlsx"),
    ],
)
def test_a_failure_is_one_line(api, file, arguments, cause):
    result = oddsmith(api.url, *(file if word == "FILE" else word for word in arguments))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert cause in result.stderr


def test_a_server_that_is_not_running_is_named(file):
    url = f"http://127.0.0.1:{free_port()}"
    assert oddsmith(url, "predict", "m", file).stderr.startswith(f"Error: No answer from {url}")
    assert "must start with http://" in oddsmith(url[7:], "predict", "m", file).stderr


def test_the_version_is_the_package_s():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    printed = subprocess.check_output([ODDSMITH, "--version"], text=True)
    assert printed == f"oddsmith {project['version']}\n"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", ODDSMITH, "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not any(name in imports for name in ("numpy", "sqlalchemy", "httpx", "pydantic"))


def test_export_saves_either_format_and_gives_its_hash(api, trained, expected, tmp_path):
    result = oddsmith(api.url, "export", trained["model"], "--version", 1, cwd=tmp_path)
    content = (tmp_path / f"{trained['model']}-1.oddsmith").read_bytes()
    assert content == api.get(f"/models/{trained['model']}/versions/1/export").content
    assert result.stdout.endswith(f"SHA-256: {hashlib.sha256(content).hexdigest()}\n")
    oddsmith(api.url, "export", trained["model"], "--version", 1, "-o", tmp_path / "a.onnx")
    assert run_onnx((tmp_path / "a.onnx").read_bytes(), FRAME)[0][:, 1].tolist() == expected
