"""The options that families of trees share."""

import math
from typing import Annotated, Literal

from pydantic import Field

MaxDepth = Annotated[
    Annotated[int, Field(ge=1, le=10_000)] | None,
    Field(description="The most splits from the root to a leaf. Default: no limit."),
]
MinSamplesLeaf = Annotated[
    int, Field(ge=1, le=1_000_000_000, description="The fewest training rows in a leaf.")
]
#: A rule, a count of columns, or a share of them.
MaxFeatures = (
    Literal["sqrt", "log2", "all"]
    | Annotated[int, Field(ge=1, le=1_000_000, strict=True)]
    | Annotated[float, Field(gt=0, le=1)]
)


def columns_tried(max_features: MaxFeatures, columns: int) -> int:
    if isinstance(max_features, str):
        rules = {"sqrt": math.sqrt(columns), "log2": math.log2(columns or 1), "all": columns}
        count = rules[max_features]
    else:
        count = max_features * (columns if isinstance(max_features, float) else 1)
    return min(max(1, int(count)), columns)
