"""Prometheus, the client and the command line."""

import re
from datetime import date

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from app.cli.main import cli
from oddsmith_client import Client
from tests.monitoring.conftest import live_loans
from tests.support.loans import expected_risk
from tests.support.needs import ROOT
from tests.support.server import eventually


def test_prometheus_has_what_the_example_alerts_need(model):
    frame = live_loans().assign(income=90_000)
    model.log().predict(frame)
    model.label(frame)
    model.monitor()

    def scrape():
        text = model.api.get(f"{model.api.url}/metrics").text
        samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
        own = [s for s in samples if s.labels.pop("model", None) == model.name]
        found = {(s.name, *sorted(s.labels.values())): s.value for s in own}
        return found.get(("oddsmith_labelled_rows", "1")) and (text, found)

    text, found = eventually(scrape, 90)
    assert found["oddsmith_recent_rows", "1"] == 400
    assert (
        found["oddsmith_drift_psi", "1", "income"] > 1 > found["oddsmith_drift_psi", "1", "balance"]
    )
    auc = roc_auc_score(frame.default, expected_risk(frame))
    assert found["oddsmith_live_metric", "1", "auc"] == pytest.approx(auc)
    for name in re.findall(r"oddsmith_\w+", (ROOT / "docs/reference/monitoring.md").read_text()):
        assert f"# TYPE {name} " in text


def test_the_client_closes_the_loop(model):
    frame = live_loans(200)
    with Client(model.api.url) as odds:
        odds.start_logging(model.name, "loan", keep_days=1)
        odds.predict_proba(model.name, frame.drop(columns="default"))
        assert odds.add_outcomes(model.name, frame)["rows"] == 200
        assert odds.monitor(model.name, date(2020, 1, 1))["versions"][0]["labelled"] == 200
        made = odds.logged_dataset(model.name, since=date(2020, 1, 1))["dataset"]
        trained = odds.train(model.name, [model.dataset, made], "default", algorithm="lda")
        assert odds.report(model.name, trained["version"])["rows"] == 500


def test_the_commands_cover_a_challenger_from_gate_to_erasure(model, tmp_path):
    def run(command, *arguments, status=0):
        words = [*command.split(), model.name, *map(str, arguments), "--url", model.api.url]
        result = CliRunner().invoke(cli, words)
        assert result.exit_code == status, (result.output, result.exception)
        return result.output

    for family in ("lda", "qda"):
        model.api.train(model.dataset, "default", family, model.name)
    assert "auc at least 0.999" in run("gate set", "--min", "auc=0.999", "--max", "brier=0.5")
    assert "brier at most 0.5" in run("gate show")
    assert "does not pass" in run("gate check", 2, status=1)
    run("gate remove")
    assert "shadow is version 3" in run("shadow", 3)
    assert "with 25%.\nIts shadow is version 3" in run("canary", 2, "--share", 0.25)
    assert re.search(r"traffic +1 +1 +2 \(25%\) +3 ", run("history"))
    for move in (("promote", 2), ("rollback",)):
        run(*move)
        alias = model.api.read(f"/models/{model.name}/aliases/production")
        assert (alias["canary"], alias["shadow"]) == (None, 3)
    assert "Its shadow" not in run("shadow", "--end")
    assert "by loan for 90 days" in run("log start", "--id-column", "loan")
    model.predict(frame := live_loans(50))
    frame.to_csv(tmp_path / "outcomes.csv", index=False)
    assert "50 outcomes" in run("outcomes", tmp_path / "outcomes.csv")
    assert "50 rows, 50 labelled" in run("monitor", "--by", "week")
    assert f"Outcome: {frame.default[7]}" in run("log show", "--id", 7)
    assert model.api.read(f"/datasets/{run('log dataset').strip()}")["rows"] == 50
    run("log erase", "--yes")
    run("log show", status=1)
