"""Headless Chromium, for the tests of the pages and of Swagger UI."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import needs

# Chromium otherwise contacts its makers' servers in the background.
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]

# As long as an action may take, since many an expectation waits for a job.
expect.set_options(timeout=30_000)


# Playwright keeps an event loop running, which must not outlast the tests that use it.
@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    if path is None:
        needs.unavailable("Chromium is not on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=OFFLINE)
        yield chromium
        chromium.close()
