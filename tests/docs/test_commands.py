"""The commands that the docs give, run as they are written."""

import json
import shutil

from tests.support.markdown import run_blocks, shell_blocks
from tests.support.needs import ROOT, unavailable


def json_values(text):
    decoder = json.JSONDecoder()
    while text := text.lstrip():
        value, end = decoder.raw_decode(text)
        yield value
        text = text[end:]


def test_the_readme_trains_predicts_and_reports(api, tmp_path):
    (start, _), (first_steps, _), *_ = shell_blocks(ROOT / "README.md")
    assert start == "scripts/serve\n"
    (printed,) = run_blocks([first_steps], api.url, tmp_path)
    job, prediction, report = json_values(printed)
    assert job["status"] == "succeeded"
    # Flower 71, which MASS::lda takes for virginica with probability 0.7468.
    assert round(prediction["predictions"][0]["probabilities"]["virginica"], 4) == 0.7468
    assert report["rows"] == 150


def test_the_guide_prints_what_it_says(api, tmp_path):
    if not shutil.which("jq"):
        unavailable("needs jq")
    blocks = shell_blocks(ROOT / "docs/quickstart.md")
    outputs = run_blocks([commands for commands, _ in blocks], api.url, tmp_path)
    for (commands, shown), printed in zip(blocks, outputs, strict=True):
        assert "null" not in printed, commands
        assert shown in (None, printed), f"{commands}\n{printed}"

    # What its prose claims.
    metrics = api.read("/models/credit/versions/1")["metrics"]
    assert (round(metrics["auc"], 2), round(metrics["accuracy"], 2)) == (0.95, 0.97)
    assert 0.28 < metrics["sensitivity"] < 0.38
    assert "duplicate_rows" in [w["code"] for w in api.read("/models/spam/versions/2")["warnings"]]
