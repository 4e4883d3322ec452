import pytest

from tests.support.loans import loans, train


@pytest.fixture(scope="session")
def credit(api):
    return train(api, loans(), "default")


@pytest.fixture(scope="session")
def numeric(api):
    """A forest of three classes on numbers alone."""
    frame = loans().assign(band=lambda f: (f.balance // 900).astype(int))
    forest = {"name": "random_forest", "n_estimators": 10}
    return train(api, frame[["balance", "income", "band"]], "band", forest)


@pytest.fixture(scope="session")
def regression(api):
    return train(api, loans(), "balance", "tree", task="regression")


@pytest.fixture(scope="session")
def mail(api):
    """Two text columns beside a number."""
    rows = [
        {"subject": f"{word} now {n}", "body": f"about {word} {n % 7}", "size": n, "label": label}
        for n in range(40)
        for word, label in (("prize money", "spam"), ("team lunch", "ham"))
    ]
    types = {"subject": "text", "body": "text"}
    return train(api, rows, "label", "naive_bayes", types=types, features=[*types, "size"])
