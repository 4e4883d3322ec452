import json

from tests.support.server import Server

TOUR = [
    "upload_dataset",
    "list_datasets",
    "get_dataset",
    "get_dataset_rows",
    "train_model",
    "predict",
    "predict_with_version",
    "get_report",
]


def execute(operation):
    """Open an operation, press Execute on what is filled in, and read the reply off the page."""
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Execute").click()
    shown = operation.locator(".live-responses-table .response")
    status = shown.locator(".response-col_status").inner_text()
    body = shown.locator(".highlight-code pre").inner_text()
    assert status in ("200", "201"), body
    operation.locator(".opblock-summary-control").click()
    return json.loads(body)


def test_pressing_execute_from_the_top_trains_predicts_and_reports(browser, tmp_path):
    with Server(data_dir=tmp_path) as server, browser.new_context() as context:
        page, requested, errors = context.new_page(), [], []
        page.set_default_timeout(90_000)
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{server.api.url}/docs")
        replies = {}
        for position in range(len(TOUR)):
            operation = page.locator(".opblock").nth(position)
            replies[operation.get_attribute("id").split("-")[-1]] = execute(operation)

        page.get_by_role("link", name="Read the ROC report").click()
        page.locator("#operations-Reports-get_report.is-open").wait_for()
        assert len(context.pages) == 1

    assert list(replies) == TOUR
    assert not errors
    assert not [url for url in requested if not url.startswith(f"{server.api.url}/")]
    assert replies["get_dataset"]["id"] == replies["upload_dataset"]["id"]
    assert replies["train_model"]["status"] == "succeeded"
    assert list(replies["predict"]["predictions"][0]["probabilities"]) == ["benign", "malignant"]
    report = replies["get_report"]
    assert report["rows"] == 569
    assert report["metrics"]["auc"] > 0.98
    assert (report["roc"]["fpr"][0], report["roc"]["tpr"][-1]) == (0, 1)
