"""A vote among models of any families."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from models.core.arrays import Floats
from models.core.errors import BadInput
from models.core.notice import Notice
from models.data.table import Features
from models.ensembles.committee import Committee, Vote, require_vote_suits
from models.families.logistic import Logistic
from models.families.naive_bayes import NaiveBayes
from models.families.random_forest import RandomForest
from models.family import Context, Cost, Family, Fitted, Sample, Shape
from models.reports.contribution_shares import contribution_shares


@dataclass(kw_only=True, repr=False, eq=False)
class Voting(Family):
    """Fits several algorithms on the same rows, and averages them or counts their votes."""

    name: ClassVar[str] = "voting"
    complexity: ClassVar[int] = 90

    estimators: Annotated[
        Annotated[list[Family], Field(min_length=1, max_length=50)] | None,
        Field(description="The members. Default: logistic, naive_bayes and random_forest."),
    ] = None
    vote: Vote = "soft"
    weights: Annotated[
        list[Annotated[float, Field(ge=0, le=1e9)]] | None,
        Field(description="One for each member. Default: equal."),
    ] = None

    def reads_text(self) -> bool:
        return any(member.reads_text() for member in self._members())

    def reads_dates(self) -> bool:
        return all(member.reads_dates() for member in self._members())

    def regresses(self) -> bool:
        return all(member.regresses() for member in self._members())

    def with_defaults(self) -> Self:
        self._shares()
        return replace(self, estimators=[member.with_defaults() for member in self._members()])

    def learn(self, sample: Sample, context: Context) -> Fitted:
        require_vote_suits(self.vote, sample)
        members, shares = self._voters(sample.features)
        fits = []
        for index, member in enumerate(members):
            fits.append(member.learn(sample, context.branch(index)))
            context.progress(len(fits) / len(members))
        committee = Committee(tuple(fit.scorer for fit in fits), shares, self.vote == "hard")

        def summarize() -> dict[str, Any]:
            return {
                "vote": self.vote,
                "importances": contribution_shares(committee, sample),
                "members": [
                    {"name": member.name, "weight": share, "summary": fit.summarize()}
                    for member, share, fit in zip(members, shares.tolist(), fits, strict=True)
                ],
            }

        notices = [
            replace(notice, message=f"`{member.name}`: {notice.message}")
            for member, fit in zip(members, fits, strict=True)
            for notice in fit.notices
        ]
        return Fitted(committee, summarize, notices + self._text_notices(sample.features))

    def cost(self, shape: Shape) -> Cost:
        costs = [member.cost(shape) for member in self._members()]
        return Cost(sum(cost.seconds for cost in costs), sum(cost.memory for cost in costs))

    def _members(self) -> list[Family]:
        return self.estimators or [Logistic(), NaiveBayes(), RandomForest()]

    def _voters(self, features: Features) -> tuple[list[Family], Floats]:
        """A member that can read no column would vote for the commonest class in every row."""
        members = self._members()
        is_text_only = bool(features.texts) and not features.columns
        can_read = [member.reads_text() or not is_text_only for member in members]
        shares = self._shares()[can_read]
        if not shares.any():
            raise BadInput(
                "no_features",
                "Every column is text, and no member with a weight above 0 reads text. "
                "`naive_bayes`, `logistic` and the trees do.",
            )
        return list(compress(members, can_read)), shares / shares.sum()

    def _text_notices(self, features: Features) -> list[Notice]:
        names = {f"`{member.name}`": None for member in self._members() if not member.reads_text()}
        if not (names and features.texts):
            return []
        outcome = "vote on the other columns" if features.columns else "are left out of the vote"
        message = f"Members that do not read text ({', '.join(names)}) {outcome}."
        return [Notice("text_unused", message)]

    def _shares(self) -> Floats:
        count = len(self._members())
        weights = np.ones(count) if self.weights is None else np.array(self.weights, np.float64)
        if len(weights) != count or not weights.any():
            raise BadInput(
                "invalid_option",
                f"`weights` needs a number for each of the {count} estimators, and one above 0; "
                f"got {self.weights}.",
            )
        return weights / weights.sum()
