import json

import pytest
from playwright.sync_api import expect

from tests.support.server import Server

TOUR = [
    "upload_dataset",
    "list_datasets",
    "get_dataset",
    "get_dataset_rows",
    "train_model",
    "set_logging",
    "predict",
    "predict_with_version",
    "get_report",
]


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    with Server(data_dir=tmp_path_factory.mktemp("data"), api_key="the-key") as server:
        yield server.api


def authorize(page):
    """With the key typed as a 401 words it."""
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".auth-container input").fill("Bearer the-key")
    page.get_by_role("button", name="Apply credentials").click()
    page.locator(".btn-done").click()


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


def test_pressing_execute_from_the_top_trains_predicts_and_reports(browser, locked):
    with browser.new_context() as context:
        page, requested, errors = context.new_page(), [], []
        page.set_default_timeout(90_000)
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{locked.url}/docs")
        authorize(page)
        replies = {}
        for position in range(len(TOUR)):
            operation = page.locator(".opblock").nth(position)
            replies[operation.get_attribute("id").split("-")[-1]] = execute(operation)

        page.get_by_role("link", name="Read the ROC report").click()
        page.locator("#operations-Reports-get_report.is-open").wait_for()
        assert len(context.pages) == 1

    assert list(replies) == TOUR
    assert not errors
    assert not [url for url in requested if not url.startswith(f"{locked.url}/")]
    assert replies["get_dataset"]["id"] == replies["upload_dataset"]["id"]
    assert replies["train_model"]["status"] == "succeeded"
    assert list(replies["predict"]["predictions"][0]["probabilities"]) == ["benign", "malignant"]
    report = replies["get_report"]
    assert report["rows"] == 569
    assert report["metrics"]["auc"] > 0.98
    assert (report["roc"]["fpr"][0], report["roc"]["tpr"][-1]) == (0, 1)


OWN_FILE = {"name": "own.csv", "mimeType": "text/csv", "buffer": b"x,y\n1,a\n2,b\n3,a\n"}


@pytest.fixture(scope="module")
def swagger(browser, locked):
    """Opens an operation by its id."""
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{locked.url}/docs")
        authorize(page)

        def open_operation(name):
            for control in page.locator(".opblock.is-open .opblock-summary-control").all():
                control.click()
            operation = page.locator(f".opblock[id$='-{name}']")
            operation.locator(".opblock-summary-control").click()
            return operation

        yield open_operation


def send(operation):
    with operation.page.expect_response(lambda reply: reply.request.method != "GET") as waiting:
        operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table .response")).to_contain_text(
        str(waiting.value.status)
    )
    return waiting.value


@pytest.mark.parametrize("media_type", ["multipart/form-data", "application/octet-stream"])
def test_what_is_shown_is_sent_and_clean_up_spares_an_own_file(swagger, locked, media_type):
    upload = swagger("upload_dataset")

    def send_file():
        upload.get_by_label("Request content type").select_option(media_type)
        upload.locator("input[type=file]").set_input_files(OWN_FILE)
        return send(upload).json()

    send_file()
    upload.get_by_label("Request content type").select_option("application/json")
    example = send(upload).json()
    assert [column["name"] for column in example["columns"]] == ["balance", "student", "default"]
    upload.locator("textarea").fill('{"rows": [{"typed": 1}]}')
    assert send(upload).json()["columns"][0]["name"] == "typed"
    upload.get_by_role("button", name="Reset").click()
    expect(upload.locator("textarea")).to_contain_text("balance")
    own = send_file()
    assert own["rows"] == 3

    assert send(swagger("delete_dataset")).url.endswith(example["id"])
    assert locked.get(f"/datasets/{own['id']}").status_code == 200


def test_predict_sends_the_json_that_it_shows_after_a_file(swagger):
    predict = swagger("predict")
    predict.get_by_label("Request content type").select_option("multipart/form-data")
    predict.locator("input[type=file]").set_input_files(OWN_FILE)
    send(predict)
    predict.get_by_label("Request content type").select_option("application/json")
    assert send(predict).request.post_data == predict.locator("textarea").input_value()


def test_clean_up_asks_before_it_deletes_an_own_model_of_the_examples_name(swagger, locked):
    rows = [{"x": i, "y": "ab"[i % 2]} for i in range(20)]
    locked.train(locked.upload(rows), "y", "lda", "breast-cancer")
    deletion = swagger("delete_model")
    deletion.get_by_role("button", name="Execute").click()  # Playwright answers Cancel.
    expect(deletion).to_contain_text("Nothing was deleted.")
    assert locked.get("/models/breast-cancer").status_code == 200
    deletion.page.once("dialog", lambda dialog: dialog.accept())
    assert send(deletion).status == 204


def test_mistakes_are_told_in_words(swagger):
    train = swagger("train_model")
    train.get_by_placeholder("name").fill("my model")
    assert "letters, digits" in send(train).json()["detail"]
    train.locator("textarea").fill('{\n  "target": "é",\n  "seed" 1\n}')
    assert "line 3, column 10" in send(train).json()["detail"]


def test_an_evaluation_starts_with_its_verdict(each_api):
    candidates = [{"column": "mean radius"}, {"column": "mean texture"}]
    request = {"dataset": "example-breast-cancer", "target": "diagnosis", "candidates": candidates}
    job = each_api.post("/evaluations", params={"wait": 60}, json=request).json()
    for result in (job["result"], each_api.read(f"/evaluations/{job['id']}")["result"]):
        assert list(result) == ["comparisons", "warnings", "drift", "reports"]
