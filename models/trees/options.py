"""The options that families of trees share."""

from typing import Annotated

from pydantic import Field

MaxDepth = Annotated[
    Annotated[int, Field(ge=1, le=10_000)] | None,
    Field(description="The most splits from the root to a leaf. Default: no limit."),
]
MinSamplesLeaf = Annotated[
    int, Field(ge=1, le=1_000_000_000, description="The fewest training rows in a leaf.")
]
