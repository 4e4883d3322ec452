"""Nothing that a `predict` key can call gives away a value from the training rows."""

import re

import pytest

#: Each is in the training rows, and in no request.
SECRETS = ["31337", "31,337", "86421", "86,421", "Quillon", "Zarnath", "xylograph"]
UNUSUAL_ROWS = [
    {"income": 9e9, "town": "elsewhere", "note": "other words"},
    {"income": -9e9, "town": "Quil", "note": None},
    {"income": None, "town": None, "note": ""},
    {"income": 1.7e308, "town": 1, "note": "xylo"},
    {"income": "plenty", "town": [], "note": {}},
    {"incom": 1},
]


@pytest.fixture(scope="module")
def dataset(api):
    incomes = [31337, 86421, *range(40_000, 69_000, 500)]
    rows = [
        {
            "income": income,
            "town": ["Quillon", "Zarnath"][n % 3 == 0],
            "note": f"a xylograph was seen on day {n} of the {'long' if n % 4 else 'dry'} year",
            "late": "yes" if (income > 55_000) != (n % 7 == 0) else "no",
        }
        for n, income in enumerate(incomes)
    ]
    return api.upload(rows)


def replies(api, version):
    v2 = f"{api.url}/v2{version}"
    yield from (api.get(url) for url in (v2, f"{v2}/ready", f"{v2}0", f"{api.url}/openapi.json"))
    for row in UNUSUAL_ROWS:
        for options in ({}, {"strict": True}, {"explain": True}):
            yield api.post(f"{version}/predict", json={"rows": [row], **options})
        table = "\n".join(",".join(map(str, line)) for line in (row, row.values()))
        yield api.post(f"{version}/predict", content=table, headers={"Content-Type": "text/csv"})
        inputs = [
            {
                "name": name,
                "shape": [1, 1],
                "datatype": "FP64" if isinstance(cell, float) else "BYTES",
                "data": [cell],
            }
            for name, cell in row.items()
        ]
        yield api.post(f"{v2}/infer", json={"inputs": inputs})


def without_fractions(text):
    """A probability's digits may hold a secret's by chance."""
    return re.sub(r"\.\d{6,}", "", text)


@pytest.mark.parametrize("algorithm", ["logistic", "lda", "naive_bayes", "tree"])
def test_no_reply_holds_a_training_value(api, dataset, algorithm):
    reads_text = algorithm in ("logistic", "naive_bayes")
    version = api.train(dataset, "late", algorithm, exclude=[] if reads_text else ["note"])
    seen = without_fractions(" ".join(reply.text for reply in replies(api, version)))
    for code in ("out_of_range", "unknown_category", "unusual_values", "contributions"):
        assert code in seen
    assert [secret for secret in SECRETS if secret in seen] == []
