"""How far a column or the scores have moved since training."""

from typing import Literal

from pydantic import Field

from app.web.schemas import Reply


class Shift(Reply):
    psi: float = Field(description="The population stability index.")
    p_value: float = Field(description="Of a chi-squared test that nothing has changed.")
    level: Literal["stable", "moderate", "large"]


class ColumnShift(Shift):
    column: str
