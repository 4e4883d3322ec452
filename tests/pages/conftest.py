import pytest


@pytest.fixture
def page(browser):
    """A tab that fails its test on a script error, or a request that leaves the server."""
    context = browser.new_context()
    tab, faults = context.new_page(), []
    tab.on("pageerror", faults.append)
    tab.on("request", lambda r: r.url.startswith(("http://127.0.0.1", "file:")) or faults.append(r))
    yield tab
    context.close()
    assert faults == []
