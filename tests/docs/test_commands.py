"""The commands that the docs give, run as they are written."""

import json
import shutil

from tests.support.markdown import code_blocks, run_blocks
from tests.support.needs import ROOT, unavailable
from tests.support.server import Server


def json_values(text):
    decoder = json.JSONDecoder()
    while text := text.lstrip():
        value, end = decoder.raw_decode(text)
        yield value
        text = text[end:]


def test_the_readme_trains_predicts_and_reports(api, tmp_path):
    (start, _), (first_steps, _), *_ = code_blocks(ROOT / "README.md", "sh")
    assert start == "scripts/serve\n"
    (printed,) = run_blocks([first_steps], api.url, tmp_path)
    job, prediction, report = json_values(printed)
    assert job["status"] == "succeeded"
    # Flower 71, which MASS::lda takes for virginica with probability 0.7468.
    assert round(prediction["predictions"][0]["probabilities"]["virginica"], 4) == 0.7468
    assert report["rows"] == 150


def check_commands(page, url, folder):
    if not shutil.which("jq"):
        unavailable("needs jq")
    blocks = code_blocks(ROOT / page, "sh")
    outputs = run_blocks([commands for commands, _ in blocks], url, folder)
    for (commands, shown), printed in zip(blocks, outputs, strict=True):
        assert "null" not in printed, commands
        assert shown in (None, printed), f"{commands}\n{printed}"


def test_the_quickstart_prints_what_it_says(api, tmp_path):
    check_commands("docs/quickstart.md", api.url, tmp_path)
    assert len((tmp_path / "scored.csv").read_text().splitlines()) == 151


def test_the_deployment_guide_leaves_a_server_that_needs_keys(tmp_path):
    with Server(data_dir=tmp_path / "oddsmith-data") as server:
        check_commands("docs/guides/deploy.md", server.api.url, tmp_path)
        assert server.api.get("/models").status_code == 401
