"""An analyst's way through the forms, in Chromium."""

import csv
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from app.imports.schemas import IMPORT_BODY
from tests.access.test_keys import create_key
from tests.support.codes import assert_refused
from tests.support.nginx import nginx
from tests.support.postgres import postgres_database
from tests.support.server import Api, Server

AGE = "العمر"
LONG = "What_the_applicant_said_that_they_had_earned_in_the_twelve_months_before_applying"
HOSTILE = '<img src=x onerror="window.ran=1">"'


def loans(seed=0, rows=300):
    """`branch` is a code that is read as a number, and the file has semicolons."""
    random = np.random.default_rng(seed)
    lines = [f'loan_id;{AGE};{LONG};branch;"{HOSTILE.replace(chr(34), 2 * chr(34))}";late']
    for row in range(rows):
        age, branch = random.integers(20, 70), random.integers(1, 4)
        late = "yes" if age + random.normal(0, 10) < 38 else "no"
        cells = f"L{seed}-{row}", age, random.integers(10**4, 10**5), branch, "ab"[row % 2], late
        lines.append(";".join(map(str, cells)))
    return "\n".join(lines).encode()


def as_file(content, name="loans.csv"):
    return {"name": name, "mimeType": "text/csv", "buffer": content}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """PostgreSQL, with keys, behind nginx and a path prefix. Gives an API client for each role."""
    folder = tmp_path_factory.mktemp("site")
    with ExitStack() as stack:
        settings = {"data_dir": folder, "database_url": stack.enter_context(postgres_database())}
        keys = {role: create_key(settings, role) for role in ("read", "write")} | {"admin": "boss"}
        limits = {"max_upload_bytes": 2**18, "max_request_bytes": 2**13}
        server = Server(path_prefix="/oddsmith", api_key="boss", **limits, **settings)
        port = stack.enter_context(server).port
        url = stack.enter_context(nginx(folder, (port, port))) + "/oddsmith"
        yield {role: Api(url, key) for role, key in keys.items()}


@pytest.fixture
def visit(browser, site):
    """Signs in on a phone. No page may be wider than it, fail a script, or leave the prefix."""
    url, faults = site["admin"].url, []
    with browser.new_context(viewport={"width": 390, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))

        def sign_in(role, path=""):
            context.clear_cookies()
            page.goto(url + path)
            page.get_by_label("API key").fill(site[role].headers["Authorization"])
            page.keyboard.press("Enter")
            page.get_by_role("button", name="Sign out").wait_for()
            return page

        yield sign_in
    assert faults == []


def check_layout(page):
    page.wait_for_load_state()
    assert page.evaluate("document.documentElement.scrollWidth") == 390, page.url
    assert page.locator("main img").count() == 0


def press(page, name, role="button"):
    """With the keyboard, from a page that fits."""
    check_layout(page)
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).press("Enter")


def follow(page, name):
    press(page, name, "link")


def expect_error(field, words):
    expect(field).to_be_focused()
    expect(field).to_have_accessible_description(re.compile(words))


@pytest.fixture(scope="module")
def trained(site):
    """Makes a model with two good versions, and a third that only guesses."""
    api = site["admin"]
    dataset = api.upload(loans())

    def train(name):
        api.train(dataset, "late", "logistic", name)
        api.train(dataset, "late", "lda", name)
        api.train(dataset, "late", "lda", name, features=[HOSTILE])
        return f"/models/{name}"

    return train


@pytest.fixture(scope="module")
def model(trained):
    return trained("shared")


def test_from_a_file_to_a_report_by_way_of_mistakes(visit, site):
    page = visit("write")
    follow(page, "Train a model")
    page.get_by_label("A table").set_input_files(as_file(loans(), f"{HOSTILE}.csv"))
    page.get_by_text("How to read the file").press("Enter")
    page.get_by_label("Encoding").fill("klingon")
    press(page, "Upload")
    expect_error(page.get_by_label("Encoding"), "such as utf-8")
    expect(page.get_by_label("Encoding")).to_have_value("klingon")
    page.get_by_label("Encoding").fill("")
    page.get_by_label("A table").set_input_files(as_file(loans(), f"{HOSTILE}.csv"))
    press(page, "Upload")
    expect(page.locator("#reading")).to_contain_text(re.compile("300 rows of 6 .*semicolons", re.S))

    page.get_by_label("branch", exact=True).select_option("category")
    page.get_by_label(LONG, exact=True).select_option("Leave out")
    target, name = page.get_by_label("Column to predict"), page.get_by_label("Model's name")
    target.select_option("loan_id")
    name.fill("my loans")
    page.get_by_text("More options").press("Enter")
    page.get_by_label("Algorithm", exact=True).select_option("logistic")
    page.get_by_label("Positive class").fill("perhaps")
    press(page, "Train")
    expect_error(name, "letters, digits")
    name.fill("loans")
    press(page, "Train")
    expect_error(target, "no class to learn")
    target.select_option("late")
    press(page, "Train")
    expect_error(page.get_by_label("Positive class"), "perhaps")
    page.get_by_label("Positive class").fill("yes")
    page.get_by_label(HOSTILE, exact=True).select_option("number")
    press(page, "Train")
    page.wait_for_url(re.compile("failed="))  # Only the job finds this one.
    expect_error(page.get_by_label(HOSTILE, exact=True), "number")
    page.get_by_label(HOSTILE, exact=True).select_option("")
    press(page, "Train")
    page.wait_for_url("**/ui/models/loans/versions/1")
    features = site["read"].read("/models/loans/versions/production")["features"]
    types = {feature["name"]: feature["type"] for feature in features}
    assert types == {AGE: "number", "branch": "category", HOSTILE: "category"}

    follow(page, "Oddsmith")
    expect(page.get_by_role("row", name="Training loans")).to_contain_text("Failed.")


def test_a_job_shows_its_progress_and_is_cancelled(visit, site):
    page = visit("write", "/ui/datasets/example-breast-cancer")
    page.get_by_label("Column to predict").select_option("diagnosis")
    page.get_by_text("More options").click()
    page.get_by_label("Algorithm", exact=True).select_option("bagging")
    # Long enough that it cannot end before a slow browser cancels it.
    endless = '{"estimator": {"name": "logistic"}, "n_estimators": 4000}'
    page.get_by_label("The algorithm's options").fill(endless)
    press(page, "Train")
    expect(page.get_by_role("progressbar", name="Progress")).to_be_visible()
    press(page, "Cancel")
    expect(page.locator("main")).to_contain_text("It was cancelled")
    assert site["read"].read("/jobs")["items"][0]["status"] == "cancelled"
    follow(page, "Back to the form")
    expect(page.get_by_label("The algorithm's options")).to_have_value(endless)


def test_a_reader_tries_a_row_and_gets_the_apis_answer_without_adding_traffic(visit, site, model):
    page = visit("read", f"/ui{model}/versions/1")
    expect(page.get_by_label("Version").get_by_role("link")).not_to_contain_text(["Delete"])
    follow(page, "Try a row")
    row = {AGE: 25, LONG: 50000, "branch": 2, HOSTILE: "b"}
    for name in (AGE, LONG, "branch"):
        page.get_by_label(name).fill(str(row[name]))
    page.get_by_label(HOSTILE).select_option("b")
    press(page, "Predict")
    check_layout(page)
    assert site["read"].read(f"{model}/monitor")["versions"] == []
    [answer] = site["read"].predict(f"{model}/versions/1", [row])["predictions"]
    expect(page.locator("#answer")).to_be_focused()
    shown = page.locator("#answer dd").nth(1).inner_text()
    assert float(shown) == pytest.approx(answer["probabilities"]["yes"], abs=1e-4)
    expect(page.locator(".pushes tr").nth(1)).to_contain_text(re.compile(rf"{AGE}\s+25\s+\+"))


def test_a_file_is_scored_once_it_has_the_columns(visit, site, model):
    page = visit("write", f"/ui{model}/versions/1/score")
    page.get_by_label("A file").set_input_files(as_file(b"x,y\n1,2\n"))
    press(page, "Score")
    expect_error(page.get_by_label("A file"), AGE)
    page.get_by_label("A file").set_input_files(as_file(loans(1, 50)))
    page.get_by_label("Reasons").select_option("3")
    press(page, "Score")
    with page.expect_download() as waiting:
        page.get_by_role("link", name="Download CSV").click()
    rows = list(csv.DictReader(waiting.value.path().read_text("utf-8-sig").splitlines()))
    reply = site["read"].post(f"{model}/versions/1/predict", content=loans(1, 50)).json()
    assert [row["label"] for row in rows] == [each["label"] for each in reply["predictions"]]
    assert rows[7]["loan_id"] == "L1-7"
    assert AGE in {row["reason_1"] for row in rows}


def test_a_threshold_makes_a_version(visit, site, model):
    page = visit("write", f"/ui{model}/versions/1/threshold")
    page.get_by_label("To find a share").check()
    page.get_by_label("Share to find").fill("95")
    press(page, "Make the version")
    expect_error(page.get_by_label("Share to find"), "less than or equal to 1")
    page.get_by_label("Share to find").fill("0.95")
    press(page, "Make the version")
    page.wait_for_url(re.compile(r"/versions/\d+$"))
    version = site["read"].read(page.url.partition("/ui")[2])
    assert version["request"]["threshold"] == {"rule": "min_sensitivity", "value": 0.95}


def test_versions_are_compared_on_a_new_file(visit, model):
    page = visit("write", f"/ui{model}/compare")
    for box in page.get_by_role("checkbox").all():
        box.uncheck()
    page.get_by_label("A file").set_input_files(as_file(loans(2)))
    press(page, "Compare")
    expect(page.locator(".error")).to_have_text("Tick at least one version.")
    page.get_by_label("Version 1").check()
    page.get_by_label("Version 3").check()
    press(page, "Compare")  # The file was kept.
    expect(page.get_by_label("Verdict")).to_contain_text(
        "Version 1 ranks these rows better than Version 3"
    )
    check_layout(page)


def test_releasing_keeps_what_a_step_leaves_alone_and_obeys_the_gate(visit, site, trained):
    model = trained("released")
    site["admin"].put(f"{model}/aliases/production/gate", json={"min": {"auc": 0.7}})

    def review(step, version):
        card = page.get_by_role("form", name=step)
        card.get_by_label("Version").select_option(str(version))
        with page.expect_navigation():
            card.get_by_role("button").press("Enter")

    def stands():
        alias = site["read"].read(f"{model}/aliases/production")
        return alias["version"], alias["canary"], alias["shadow"]

    page, canary = visit("write", f"/ui{model}/release"), {"version": 2, "share": 0.25}
    page.get_by_label("Percent").fill("25")
    review("Canary", 2)
    expect(page.locator("#verdict")).to_contain_text("It passes the gate")
    press(page, "Make version 2 the canary")
    review("Shadow", 3)
    press(page, "Make version 3 the shadow")
    assert stands() == (1, canary, 3)
    review("Promote", 2)
    press(page, "Promote version 2")
    assert stands() == (2, None, 3)
    follow(page, "Roll back to version 1")
    press(page, "Roll back to version 1")
    follow(page, "End the shadow")
    press(page, "End the shadow")
    assert stands() == (1, None, None)

    review("Promote", 3)
    expect(page.locator("#verdict")).to_contain_text("no better than guessing")
    expect(page.get_by_role("button", name="Promote version 3")).to_be_disabled()
    page = visit("admin", f"/ui{model}/release")
    review("Promote", 3)
    page.get_by_label("Note").fill(HOSTILE)
    page.get_by_label("Do it anyway").check()
    site["admin"].put(f"{model}/aliases/production", json={"version": 2})
    press(page, "Promote version 3")
    expect(page.get_by_role("alert")).to_have_attribute("data-code", "alias_moved")
    assert stands()[0] == 2
    press(page, "Promote version 3")
    move = site["read"].read(f"{model}/history")["items"][0]
    assert (move["version"], move["forced"], move["note"]) == (3, True, HOSTILE)

    page.goto(f"{site['admin'].url}/ui{model}/versions/3")
    follow(page, "Delete")
    press(page, "Delete")
    expect(page.get_by_role("alert")).to_contain_text("Version 3 has the aliases")
    page.goto(f"{site['admin'].url}/ui{model}")
    follow(page, "Delete")
    assert site["read"].get(model).status_code == 200
    press(page, "Delete")
    assert site["read"].get(model).status_code == 404


def test_the_monitor_starts_a_log_takes_outcomes_and_draws_them(visit, site, trained):
    model = trained("watched")
    page = visit("write", f"/ui{model}/monitor")
    page.get_by_label("Column that names a row").fill("loan_id")
    press(page, "Start the log")
    site["read"].post(f"{model}/predict", content=loans(3)).raise_for_status()
    page.get_by_label("What came true").set_input_files(as_file(b"a,b\n1,2\n"))
    press(page, "Post the outcomes")
    expect_error(page.get_by_label("What came true"), "loan_id")
    page.get_by_label("What came true").set_input_files(as_file(loans(3)))
    press(page, "Post the outcomes")
    [live] = site["read"].read(f"{model}/monitor")["versions"]
    cells = [float(text.split()[0]) for text in page.locator("#live td").all_inner_texts()[:3]]
    assert cells == pytest.approx([300, 300, live["metrics"]["auc"]], abs=1e-3)
    expect(page.locator("figcaption")).to_contain_text(["Traffic", "Live AUC", "Drift"])
    press(page, "Make a dataset")
    expect(page.locator("#reading")).to_contain_text("300 rows")
    press(page, "Train")  # As production was trained, on its rows and these.
    page.wait_for_url(f"**/ui{model}/versions/4")
    first, again = (site["read"].read(f"{model}/versions/{number}") for number in (1, 4))
    assert (again["features"], again["algorithm"]) == (first["features"], first["algorithm"])
    assert site["read"].read(f"{model}/versions/4/report")["rows"] == 600
    page.goto(f"{site['read'].url}/ui{model}/monitor")
    follow(page, "Stop and erase it")
    press(page, "Delete")
    expect(page.locator("main")).to_contain_text("The log is off")


def test_training_again_repeats_the_whole_request(visit, site):
    api = site["write"]
    earlier, later = api.upload(loans(rows=80)), api.upload(loans(1, rows=80))
    asked = {"threshold": {"rule": "youden"}, "calibration": "sigmoid", "monotone": {AGE: -1}}
    asked |= {"seed": 7, "by": ["branch"], "evaluation": {"folds": 2}}
    booster = {"name": "gradient_boosting", "n_estimators": 2}
    first = api.train(earlier, "late", booster, "repeated", **asked)
    page = visit("write")
    page.goto(f"{api.url}/ui/datasets/{later}?like=repeated")
    press(page, "Train")
    page.wait_for_url("**/ui/models/repeated/versions/2")
    again = api.read("/models/repeated/versions/2")["request"]
    assert again == api.read(first)["request"] | {"dataset": [earlier, later]}


def test_training_again_without_its_weights_does_not_make_them_a_feature(visit, site):
    api = site["write"]
    rows = [{"x": n % 7, "weight": 1 + n % 3 / 2, "late": n % 2} for n in range(60)]
    first = api.train(api.upload(rows), "late", "naive_bayes", "weighed", weights="weight")
    logged = api.upload([row | {"weight": None} for row in rows])
    page = visit("write")
    page.goto(f"{api.url}/ui/datasets/{logged}?like=weighed")
    page.locator("[name=weights]").select_option("")
    press(page, "Train")
    page.wait_for_url("**/ui/models/weighed/versions/2")
    assert api.read("/models/weighed/versions/2")["features"] == api.read(first)["features"]


def test_other_fields_are_never_dropped_in_silence(visit, site):
    api = site["write"]
    page = visit("write", f"/ui/datasets/{api.upload(loans(rows=80))}")
    page.get_by_text("More options").click()
    page.locator("[name=target]").select_option(label="late")
    page.locator("[name=more]").fill('{"exclude": ["branch"]}')
    press(page, "Train")
    expect(page.locator("main")).to_contain_text("has its own field")


def test_an_export_is_imported_under_another_name(visit, site, model):
    page = visit("write", f"/ui{model}/versions/1")
    follow(page, "Export")
    with page.expect_download() as waiting:
        page.get_by_role("link", name="Download .oddsmith").press("Enter")
    follow(page, "Oddsmith")
    follow(page, "Import a model")
    page.get_by_label("The model's file").set_input_files(waiting.value.path())
    page.get_by_label("Model's name").fill("copy")
    press(page, "Import")
    page.wait_for_url("**/ui/models/copy/versions/1")
    copy, original = (site["read"].read(f"{path}/versions/1") for path in ("/models/copy", model))
    assert copy["metrics"] == original["metrics"]


def test_a_boosters_file_is_imported(visit, site):
    booster = json.dumps(IMPORT_BODY["content"]["application/json"]["example"]).encode()
    page = visit("write")
    follow(page, "Import a model")
    page.get_by_label("Model's name").fill("stump")
    page.get_by_text("More options").click()
    page.get_by_label("Classes").fill("benign\nmalignant")
    page.get_by_label("The model's file").set_input_files(as_file(b"not a model"))
    press(page, "Import")
    expect_error(page.get_by_label("The model's file"), "LightGBM")
    page.get_by_label("The model's file").set_input_files(as_file(booster))
    press(page, "Import")
    page.wait_for_url("**/ui/models/stump/versions/1")
    follow(page, "Try a row")
    page.get_by_label("mean radius").fill("20")
    press(page, "Predict")
    expect(page.locator("#answer")).to_contain_text(re.compile(r"malignant\s*0.924"))  # expit(2.5)


@pytest.fixture
def session(site):
    """A client with a role's cookie and no key, which posts as our own pages do."""
    url = site["admin"].url
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:

        def sign_in(role):
            client.headers["Origin"] = url.removesuffix("/oddsmith")
            client.post("/ui/sign-in", data={"key": site[role].headers["Authorization"]})
            return client

        yield sign_in


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_no_form_can_be_posted_from_another_site(session, api, site, model, headers):
    client = session("admin")
    for path in (f"/ui{model}/delete", "/ui/sign-in", "/ui/sign-out"):
        for reply in (
            client.post(path, headers=headers),
            api.post(api.url + path, headers=headers),
        ):
            assert_refused(reply, 403, "foreign_origin", "own pages")
    assert site["read"].get(model).status_code == 200


def test_a_cookie_has_its_keys_role_and_posts_only_forms_that_name_their_origin(session, model):
    assert session("read").post("/ui/datasets", files={"file": loans()}).status_code == 403
    assert session("write").post(f"/ui{model}/delete").status_code == 403
    assert session("write").post(f"/ui{model}/delete%0A").status_code == 404
    forced = {"step": "promote", "version": 3, "seen": 1, "force": "on"}
    assert session("write").post(f"/ui{model}/release", data=forced).status_code == 403
    client = session("admin")
    assert client.post(f"/api/v1{model}/versions", json={}).status_code == 401
    del client.headers["Origin"]
    assert client.post(f"/ui{model}/delete").status_code == 401


def test_forms_keep_to_the_limits_on_bodies(session, visit, model):
    client, large = session("write"), b"x,y\n" + b"1,2\n" * 2**16
    for path in ("/ui/datasets", "/ui/import", f"/ui{model}/versions/1/score"):
        reply = client.post(path, files={"file": large})
        assert_refused(reply, 413, "body_too_large", "MAX_UPLOAD_BYTES")
    reply = client.post(f"/ui{model}/release", data={"note": "x" * 2**13})
    assert_refused(reply, 413, "body_too_large", "MAX_REQUEST_BYTES")
    field = visit("write", "/ui/datasets").get_by_label("A table")
    field.set_input_files(as_file(large))
    assert "over the limit of 262,144" in field.evaluate("input => input.validationMessage")


def test_a_form_that_is_sent_twice_does_its_work_once(session, site):
    client = session("admin")

    def twice(path, data, **files):
        [token] = re.findall(r'name="token" value="(\w+)"', client.get(path).text) or [""]
        with ThreadPoolExecutor(2) as pool:
            sent = {"data": data | {"token": token}, "files": files or None}
            replies = list(pool.map(lambda _: client.post(path, **sent), range(2)))
        [address] = {reply.headers["Location"] for reply in replies}
        return address.removeprefix("/oddsmith")

    dataset = twice("/ui/datasets", {}, file=("twice.csv", loans()))
    assert [d["name"] for d in site["read"].read("/datasets")["items"]].count("twice.csv") == 1
    for _ in range(2):  # Each drawing of the form is a request of its own.
        job = twice(dataset, {"name": "twice", "target": 5, "algorithm": "lda"})
        site["read"].read(job.removeprefix("/ui").partition("?")[0], wait=60)
    assert site["read"].read("/models/twice")["version_count"] == 2
    for version, seen in ((2, 1), (2, 1), (1, 2), (1, 2)):
        step = {"step": "promote", "version": version, "seen": seen}
        assert client.post("/ui/models/twice/release", data=step).status_code == 303
    moves = site["read"].read("/models/twice/history")["items"]
    assert [move["action"] for move in moves] == ["rollback", "promotion", "promotion"]
    assert twice("/ui/models/twice/versions/2/delete", {}) == "/ui/models/twice"
    assert site["read"].read("/models/twice")["version_count"] == 1


def test_a_step_is_taken_only_from_the_state_that_its_page_showed(session, site, trained):
    api, client, model = site["admin"], session("write"), trained("contested")
    alias, release = f"{model}/aliases/production", f"/ui{model}/release"
    api.put(alias, json={"version": 1, "canary": {"version": 2, "share": 0.1}}).raise_for_status()
    promotion = {"step": "promote", "version": 2, "seen": 1}  # Its page showed no canary to end.
    assert client.post(release, data=promotion).status_code == 409

    def race(*steps):
        with ThreadPoolExecutor(len(steps)) as pool:
            replies = pool.map(lambda step: client.post(release, data=step), steps)
        return [reply.status_code for reply in replies]

    for _ in range(3):  # The shadow's step must never put version 1 back.
        api.put(alias, json={"version": 1}).raise_for_status()
        statuses = race(promotion, {"step": "shadow", "version": 3, "seen": 1})
        now = api.read(alias)
        assert (statuses, now["version"], now["shadow"]) in (
            ([303, 409], 2, None),
            ([409, 303], 1, 3),
        )
    api.put(alias, json={"version": 1}).raise_for_status()
    moves = len(api.read(f"{model}/history")["items"])
    assert race(promotion, promotion) == [303, 303]
    assert len(api.read(f"{model}/history")["items"]) == moves + 1


@pytest.mark.parametrize("junk", ["\0", "-1", "1e999", "9" * 30, "`", "[" * 300, "//a.example"])
def test_no_field_can_cause_a_server_error(session, model, junk):
    client, version = session("write"), f"/ui{model}/versions/1"
    forms = {
        "/ui/datasets/example-iris": {"name": "m", "target": "4", "options": "1", "seed": "1"},
        f"{version}/try": {"cell.0": "1", "cell.3": "a"},
        f"{version}/score": {"dataset": "absent"},
        f"{version}/threshold": {"rule": "cost", "false_positive": "-1"},
        f"/ui{model}/compare": {"dataset": "absent", "version.1": "on"},
        f"/ui{model}/release": {"step": "canary", "version": "2", "percent": "5", "seen": "0"},
        "/ui/jobs/absent": {"back": "", "failed": ""},
    }
    for path, fields in forms.items():
        for name in fields:
            sent = fields | {name: junk}
            for reply in (client.post(path, data=sent), client.get(path, params=sent)):
                assert reply.status_code < 500, (path, name)


def test_a_model_that_is_not_served_says_so_and_an_export_says_why_not(visit, site):
    rows = [{"day": f"2026-{i % 12 + 1:02}-15", "y": "ab"[i % 12 > 5]} for i in range(48)]
    api, name = site["write"], "a" * 64
    version = api.train(api.upload(rows), "y", "tree", name, alias="staging")
    page = visit("read")
    expect(page.get_by_role("row", name=name).first).to_contain_text("none is in production")
    expect(page.get_by_role("link", name="Train a model")).to_have_count(0)
    check_layout(page)
    page.goto(f"{api.url}/ui{version}/export")
    follow(page, "Download .onnx")
    expect(page.get_by_role("alert")).to_contain_text("no ONNX form")
