"""The options that every scoring route takes."""

from typing import Annotated

from pydantic import Field

from app.web.schemas import RequestBody


class ScoringOptions(RequestBody):
    threshold: Annotated[float, Field(ge=0, le=1)] | None = Field(
        default=None, description="For two classes: overrides the version's own cut-off."
    )
    explain: bool = Field(default=False, description="Add each column's contribution.")
    reasons: Annotated[int, Field(ge=1)] | None = Field(
        default=None, description="Name up to so many columns that push most towards the class."
    )
    strict: bool = Field(default=False, description="Refuse rows that would get a warning.")
