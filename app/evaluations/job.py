"""The evaluation job: score each candidate, report on it, and compare each pair."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
from sqlalchemy.orm import Session

from app.datasets import service as datasets
from app.evaluations import service
from app.evaluations.schemas import (
    ColumnCandidate,
    EvaluationIn,
    EvaluationResult,
    VersionCandidate,
)
from app.evaluations.scoring import CandidateScores, score_column, score_version
from app.evaluations.truth import Truth, read_truth
from app.jobs.handler import JobContext, Publish
from app.registry import service as registry
from models.base.model import decide
from models.core.errors import BadInput
from models.core.notice import Notice
from models.reports.delong import Placed, paired_test, place
from models.reports.held_out import HeldOut
from models.reports.report import Report, build_report
from models.reports.thresholds import Rule, apply_rule

_NO_LABELS = "No row has a value in the target column"


def run(job: JobContext) -> Publish:
    request = EvaluationIn.model_validate(job.payload)
    truth, scored = _score_candidates(job, request)
    job.progress(len(scored), len(scored) + 1, "reports")
    # In the schema's order: the verdict first, and the thousands of lines of the reports last.
    result: dict[str, Any] = {name: [] for name in EvaluationResult.model_fields}
    if truth is None:
        notices = [Notice("no_labels", f"{_NO_LABELS}, so only drift was measured.")]
    else:
        rules = [candidate.threshold for candidate in request.candidates]
        result["reports"] = [_report(truth, one, rules[index]) for index, one in scored.items()]
        result["comparisons"] = list(_compare(truth, scored)) if truth.classes else []
        notices = truth.notices + [_untested(c) for c in result["comparisons"] if c["z"] is None]
    notices += [notice for one in scored.values() for notice in one.notices]
    result["drift"] = [{"candidate": i, **one.drift} for i, one in scored.items() if one.drift]
    result["warnings"] = [notice.to_json() for notice in dict.fromkeys(notices)]

    def publish(db: Session) -> dict[str, Any]:
        service.store(db, job.job_id, request, result, job.caller)
        return result

    return publish


def _score_candidates(
    job: JobContext, request: EvaluationIn
) -> tuple[Truth | None, dict[int, CandidateScores]]:
    with job.runtime.transaction() as db:
        dataset = datasets.get(db, request.dataset)
        versions = {
            index: registry.resolve(db, candidate.model, candidate.version)
            for index, candidate in enumerate(request.candidates)
            if isinstance(candidate, VersionCandidate)
        }
    truth = read_truth(job.runtime, dataset, request, list(versions.values()))
    if truth is None and not versions:
        raise BadInput("no_labels", f"{_NO_LABELS}, so there is nothing to judge the scores by.")
    scored = {}
    for index, candidate in enumerate(request.candidates):
        job.progress(index, len(request.candidates) + 1, f"candidate {index + 1}")
        if not isinstance(candidate, ColumnCandidate):
            scored[index] = score_version(job.runtime, dataset, versions[index], truth)
        elif truth is not None:
            scored[index] = score_column(job.runtime, dataset, candidate, truth)
    return truth, scored


def _report(truth: Truth, scored: CandidateScores, rule: float | Rule | None) -> Report:
    held_out = truth.beside(scored.predictions, truth.usable & scored.rows)
    threshold = scored.threshold
    if scored.reversal and isinstance(rule, float):
        rule = scored.reversal.turn(rule)
    if rule is not None and len(held_out):
        threshold, held_out = apply_rule(rule, held_out)
    elif threshold is not None and scored.positive != truth.positive:
        # Seen from the other class, the version must still give the labels that it serves.
        served = decide(held_out.predictions, scored.positive, threshold)
        held_out = replace(held_out, thresholds=np.where(served == truth.positive, 0.0, np.inf))
        threshold = 1 - threshold
    report = build_report(held_out, threshold)
    if scored.reversal:
        scored.reversal.restore_thresholds(report)
    if "threshold_cross_fitted" in report:
        report["threshold_cross_fitted"] = isinstance(rule, Rule)
    known = [notice.to_json() for notice in scored.notices + truth.notices]
    return report | {"warnings": known + report["warnings"]}


def _compare(truth: Truth, scored: dict[int, CandidateScores]) -> Iterator[dict[str, Any]]:
    """Each pair is tested on the rows that both have a score for."""
    with_gaps = {index for index, one in scored.items() if not one.rows.all()}

    def beside(index: int, other: int) -> HeldOut:
        rows = truth.usable & scored[index].rows & scored[other].rows
        return truth.beside(scored[index].predictions, rows).testable()

    def place_beside(index: int, other: int) -> Placed | None:
        shared = beside(index, other)
        return place(shared.actual, shared.predictions, shared.positive, shared.weights)

    place_alone = cache(lambda index: place_beside(index, index))
    for a, b in combinations(scored, 2):
        shared = beside(a, b)
        first = place_beside(a, b) if b in with_gaps else place_alone(a)
        second = place_beside(b, a) if a in with_gaps else place_alone(b)
        test = paired_test(first, second, shared.actual, shared.units)
        yield {"a": a, "b": b, "rows": len(shared), **test}


def _untested(comparison: dict[str, Any]) -> Notice:
    return Notice(
        "undefined_metric",
        f"Candidates {comparison['a']} and {comparison['b']} have no paired test: a class has "
        "under two rows that both scored, or their difference is the same on every row.",
    )
