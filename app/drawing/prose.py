"""The API's messages, as a page shows them."""

import re

from markupsafe import Markup

from app.drawing.formatting import isolated

_MARKS = "“Marks of a missing value”"
#: Advice that names a request's field, and the same for someone who has only the forms.
IN_FORMS_TERMS = {
    'set `"task": "regression"`': "choose the task “Regression”",
    "name it in `features` or `types`": "choose its type under “Columns”",
    "name it in `features`": "choose its type under “Columns”",
    "`category` in `types`": "“Category” under “Columns”",
    " in `types`": " under “Columns”",
    "add it to `exclude`": "leave it out under “Columns”",
    "`positive_class`": "“Positive class”",
    "`evaluation.group`": "“Group”",
    "`evaluation.time`": "“Time”",
    "`evaluation.method`": "choice of “How to test it”",
    "`by`": "“Split the report by”",
    "`calibration`": "“Calibration”",
    "with POST /evaluations": "under “Compare”",
    "Give another `threshold`, or let a rule choose it: `youden`, `f1`, `cost` or "
    '`min_sensitivity`, as in {"rule": "youden"}': "Choose another under “Threshold”",
    "the upload's `missing` parameter": f"the upload's {_MARKS}",
    "the `missing` parameter": f"the upload's {_MARKS}",
    "in `missing=`": f"in {_MARKS}",
    "give `header=true`": "upload it again with “The first line” set to “Names the columns”",
    "give `header=false`": "upload it again with “The first line” set to “Is data”",
    "the `decimal` parameter": "the upload's “Decimal mark”",
    "the `encoding` parameter": "its “Encoding”",
    "in the `sheet` parameter": "as the “Sheet”",
    "in the `member` parameter": "as the “File in a zip”",
    "PUT /models/{name}/logging starts one": "Start one under “Monitor”",
    'PUT the alias with an `admin` key and "force": true': "force it under “Release”, as `admin`",
    'PUT the alias with "force": true': "force it under “Release”",
}
_ADVICE = re.compile("|".join(map(re.escape, IN_FORMS_TERMS)))


def prose(message: str) -> Markup:
    """What a message quotes in backticks is set apart, and cannot reorder the words around it."""
    message = _ADVICE.sub(lambda found: IN_FORMS_TERMS[found[0]], message)
    pieces = message.split("`")
    if len(pieces) % 2 == 0:
        return isolated(message)
    quoted = Markup("<code><bdi>{}</bdi></code>")
    return Markup().join(
        quoted.format(text) if at % 2 else isolated(text) for at, text in enumerate(pieces)
    )
