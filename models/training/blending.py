"""A blend, and its weights, which are fitted to its members' scores on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from models.core.arrays import Array, Floats, Integers
from models.core.threads import map_in_threads
from models.ensembles.link import Link
from models.ensembles.tree_sum import Binned, Staged, TreeSum
from models.family import Context

#: The pull of the weights towards equal, in rows' worth of loss.
_PULL = 5.0
#: A member with less than this share of the weight is not worth serving.
_LEAST_SHARE = 0.08
#: More scores than this do not improve the weights.
_MOST_SCORES = 200_000


@dataclass(frozen=True, eq=False)
class Blend:
    """Its scores are `prior_weight` times the prior, plus each member's weighted move from it."""

    members: Integers
    weights: Floats
    prior_weight: float = 1.0

    def scores(self, scores: Floats, priors: Floats) -> Floats:
        """From every candidate's `scores`, of shape (n_candidates, n_rows, n_scores)."""
        moves = np.tensordot(self.weights, scores[self.members] - priors, 1)
        return self.prior_weight * priors + moves

    def grow(
        self, families: Sequence[Staged], binned: Binned, context: Context
    ) -> tuple[TreeSum, list[TreeSum]]:
        """The whole model and each member's own, given each member's settled family."""

        def grow(place: int) -> TreeSum:
            return families[place].grow(binned, context.branch(int(self.members[place])))

        models = list(map_in_threads(grow, range(len(families)), context.threads))
        return TreeSum.blend(models, self.weights, self.prior_weight * models[0].base), models


def fit_blend(
    members: Integers, scores: Floats, priors: Floats, target: Array, weights: Floats, link: Link
) -> Blend:
    """Weights that are never negative, so that a blend keeps its members' directions."""
    rows = slice(0, None, 1 + priors.size // _MOST_SCORES)
    priors, target, weights = priors[rows], target[rows], weights[rows] / weights.mean()
    moves = scores[members, rows] - priors
    # A regression's squared error becomes a log likelihood in units of its own variance.
    spread = 2 * link.losses(priors + moves.mean(axis=0), target).mean()
    weights = weights / max(spread, 1e-12) if link.name == "identity" else weights
    while True:
        found = _solve(moves, priors, target, weights, link)
        kept = found[:-1] >= min(_LEAST_SHARE * found[:-1].sum(), found[:-1].max())
        if kept.all():
            return Blend(members, found[:-1], 1 + float(found[-1]))
        members, moves = members[kept], moves[kept]


def _solve(moves: Floats, priors: Floats, target: Array, weights: Floats, link: Link) -> Floats:
    """Each member's weight, and then how much more than 1 the prior's is."""
    terms = np.concatenate([moves, [priors * (link.name != "identity")]]).reshape(
        len(moves) + 1, -1
    )
    equal = np.append(np.full(len(moves), 1 / len(moves)), 0)

    def loss_and_gradient(found: Floats) -> tuple[float, Floats]:
        losses, slopes = link.differentiate(priors + (found @ terms).reshape(priors.shape), target)
        gradient, pulled = terms @ (slopes * weights[:, None]).ravel(), _PULL * (found - equal)
        return losses @ weights + pulled @ (found - equal) / 2, gradient + pulled

    bounds = [*[(0, None)] * len(moves), (None, None)]
    return minimize(loss_and_gradient, equal, jac=True, bounds=bounds, options={"ftol": 1e-6}).x
