"""The options that say how a model is to be measured."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Method = Literal[
    "auto",
    "cross_validation",
    "leave_one_out",
    "holdout",
    "out_of_bag",
    "bootstrap",
    "dataset",
    "none",
]

DEFAULT_FOLDS = 5
_DEFAULTS = {"folds": DEFAULT_FOLDS, "fraction": 0.25, "resamples": 25}

_OPTIONS: dict[Method, tuple[str, ...]] = {
    "auto": ("folds", "group", "time"),
    "cross_validation": ("folds", "group", "time"),
    "leave_one_out": ("group",),
    "holdout": ("fraction", "group", "time"),
    "out_of_bag": ("group",),
    "bootstrap": ("resamples", "group"),
    "dataset": ("dataset", "group"),
    "none": ("group",),
}


class Evaluation(BaseModel):
    """How to get predictions for rows that the model was not fitted on."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    method: Method = Field(
        default="auto",
        description="`auto` is `out_of_bag` for forests and bagging, else `cross_validation`.",
    )
    folds: int | None = Field(
        default=None, ge=2, le=1000, description="Default: 5, or fewer when a class is small."
    )
    fraction: float | None = Field(
        default=None, gt=0, lt=1, description="The share that `holdout` holds out. Default: 0.25."
    )
    resamples: int | None = Field(
        default=None, ge=2, le=1000, description="The fits that `bootstrap` makes. Default: 25."
    )
    group: str | None = Field(
        default=None, description="A column whose equal values stay on one side of every split."
    )
    time: str | None = Field(
        default=None, description="A date or number column: fit on earlier rows, test on later."
    )
    dataset: str | None = Field(default=None, description="The id of the test set.")
    duplicates: Literal["auto", "together", "apart"] = Field(
        default="auto",
        description="Whether rows with equal features stay on one side of a split. `auto` keeps "
        "copies together, and splits rows that repeat by chance.",
    )

    def with_defaults(self, has_bag: bool) -> Self:
        """With `has_bag`, out-of-bag predictions are at hand, and `auto` takes them if it can."""
        method = self.method
        if method == "auto":
            by_bag = has_bag and self.folds is None and self.time is None
            method = "out_of_bag" if by_bag else "cross_validation"
        unset = {name for name in _OPTIONS[method] if getattr(self, name) is None}
        defaults = {name: value for name, value in _DEFAULTS.items() if name in unset}
        return self.model_copy(update={"method": method, **defaults})

    @property
    def suits_own_folds(self) -> bool:
        """Whether the folds that a family makes to tune itself are the ones asked for."""
        return self.folds == DEFAULT_FOLDS and self.time is None

    def refits(self, units: int) -> int:
        """The fits made only to be measured, given the defaults and the most `units` to test on."""
        if self.method == "leave_one_out":
            return units
        return self.resamples or min(self.folds or 0, units)

    @model_validator(mode="after")
    def _options_suit_method(self) -> Self:
        given = {name for name, value in self if value is not None} - {"method", "duplicates"}
        for option in sorted(given.difference(_OPTIONS[self.method])):
            methods = [m for m, options in _OPTIONS.items() if option in options and m != "auto"]
            raise ValueError(
                f"`{option}` does not apply to the method `{self.method}`. "
                f"Leave it out, or set `method` to one of {methods}"
            )
        if self.method == "dataset" and self.dataset is None:
            raise ValueError("The method `dataset` needs `dataset`, the id of a test set")
        if self.group is not None and self.time is not None:
            raise ValueError("Expected `group` or `time`, got both. Leave one out")
        return self
