"""What a logistic fit tells the user about terms that it dropped or shrank."""

from collections.abc import Iterator

import numpy as np

from models.core.arrays import Mask
from models.core.notice import Notice, listing
from models.linear.estimate import Estimate
from models.linear.formula import Formula
from models.linear.hessian import MAX_EXACT


def notices_of(formula: Formula, estimate: Estimate, kind: str) -> Iterator[Notice]:
    def about(code: str, columns: Mask, message: str) -> Notice:
        terms = np.flatnonzero(columns[estimate.likelihood.design.places]).tolist()
        owners = {formula.owner(term) for term in terms}
        names = listing([formula.terms.names[term] for term in terms])
        return Notice(code, f"{message}: {names}.", owners.pop() if len(owners) == 1 else None)

    for name, level in formula.unfound.items():
        used = formula.references().get(name)
        message = f"`{name}` has no level {level!r} of its own, so its reference is {used!r}."
        yield Notice("reference_not_found", message, name)
    if estimate.constant.any():
        yield about("constant_terms", estimate.constant, "Left out, because they never vary")
    if estimate.collinear.any():
        message = "Left out, because they are collinear: the terms before them determine them"
        yield about("collinear_terms", estimate.collinear, message)
    if "separation" in estimate.concerned:
        remedy = (
            "have large values that were cut short"
            if kind == "none"
            else "have a weak ridge penalty"
        )
        message = (
            "Separation: some rows are told apart perfectly, so maximum likelihood has no finite "
            f"answer. These terms {remedy}, and no standard errors or p-values"
        )
        yield about("separation", estimate.concerned["separation"], message)
    if "wide" in estimate.concerned:
        message = (
            "There are more terms than rows, in all or in one of many classes, so all have a ridge "
            "penalty and no p-values"
        )
        yield about("more_terms_than_rows", estimate.concerned["wide"], message)
    if "large" in estimate.concerned:
        message = (
            f"There are more than {MAX_EXACT:,} coefficients, too many to check for separation, "
            "so all have a ridge penalty and no p-values"
        )
        yield about("many_coefficients", estimate.concerned["large"], message)
    if "text" in estimate.concerned:
        texts = [text.name for text in formula.sample.features.texts]
        yield Notice(
            "text_penalized",
            f"The words of {listing(texts)} have a ridge penalty, since a rare word would separate "
            "the classes. A model with text has no standard errors or p-values.",
            texts[0] if len(texts) == 1 else None,
        )
    if not estimate.solution.converged:
        yield Notice(
            "not_converged",
            "The fit did not converge, so it has no standard errors or p-values. "
            "Try `penalty: l2`, a greater `strength`, or fewer features.",
        )
