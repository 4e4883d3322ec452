"""Points most of Schemathesis's requests at things that exist, so that they get past a 404."""

from itertools import cycle

import schemathesis

DATASET = "example-play-tennis"
COLUMNS = ["Outlook", "Temperature", "Humidity", "Wind"]
IN_PATH = {"name": "tennis", "version": "latest", "dataset_id": DATASET}
IN_BODY = {
    "dataset": DATASET,
    "target": "PlayTennis",
    "positive_class": "Yes",
    "model": "tennis",
    "version": "latest",
    "from_version": "latest",
    "features": COLUMNS,
    "exclude": [],
    "keep": COLUMNS,
    "types": {},
    "weights": None,
    "group": None,
    "time": None,
}

_is_aimed = cycle([True, True, True, False])


def aim(value):
    if isinstance(value, list):
        return [aim(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: IN_BODY[key] if key in IN_BODY else aim(inner) for key, inner in value.items()}


def as_row(cells):
    values = list(cells.values()) if isinstance(cells, dict) else [cells]
    return dict(zip(COLUMNS, cycle(values or ["Sunny"]), strict=False))


@schemathesis.hook
def before_call(context, case, kwargs):
    if case.method == "DELETE" or not next(_is_aimed):
        return
    case.path_parameters = {k: IN_PATH.get(k, v) for k, v in case.path_parameters.items()}
    case.body = aim(case.body)
    if case.method == "POST" and case.path.endswith(("/versions", "/evaluations", "/batches")):
        case.query = {"wait": 60}  # So that a job that crashes shows as a 500.
    is_prediction = case.path.endswith("/predict") and isinstance(case.body, dict)
    if is_prediction and isinstance(case.body.get("rows"), list):
        case.body["rows"] = [as_row(row) for row in case.body["rows"]]
