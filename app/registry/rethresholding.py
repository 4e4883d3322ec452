"""A new version that differs from an existing one only in its threshold."""

from dataclasses import replace

from app.core.runtime import Runtime
from app.datasets.targets import GUESSED, was_guessed
from app.registry import service
from app.registry.contents import load_held_out, require_recountable, require_two_classes
from app.registry.publishing import StagedVersion, copy_of, stage_report, without_alias
from app.registry.tables import VersionRow
from models.core.errors import BadInput
from models.core.labels import label_of
from models.reports.thresholds import Rule, Threshold, apply_rule


def check_from_version(
    source: VersionRow, threshold: Threshold, positive_class: str | float | None = None
) -> None:
    """Refuse what cannot work, without reading any blob. `positive_class` confirms a guess."""
    require_two_classes(source)
    require_recountable(source)
    if positive_class is not None and label_of(positive_class) != source.positive_class:
        raise BadInput(
            "invalid_option",
            f"The positive class of version {source.number} is {source.positive_class!r}, not "
            f"{positive_class!r}. To change it, train again.",
        )
    if not isinstance(threshold, Rule):
        return
    if source.held_out_blob is None:
        raise BadInput(
            "not_evaluated",
            f"The rule {threshold.rule!r} needs held-out predictions, and version {source.number} "
            "was not evaluated. Give the threshold as a number, or train again.",
        )
    if threshold.needs_stated_positive and was_guessed(source.notices) and positive_class is None:
        raise BadInput(
            "positive_class_required",
            f"The rule {threshold.rule!r} depends on which class is positive, and version "
            f"{source.number} guessed {source.positive_class!r}. Confirm it with `positive_class`.",
        )


def stage_from_version(
    runtime: Runtime,
    name: str,
    from_version: int | str,
    threshold: Threshold,
    *,
    alias: str | None,
    created_by: str,
    positive_class: str | float | None = None,
) -> StagedVersion:
    """Like `stage`: call it outside any write transaction, and pass its result to `publish`."""
    with runtime.transaction() as db:
        source = service.resolve(db, name, from_version)
    check_from_version(source, threshold, positive_class)
    row = copy_of(source)
    row.from_version, row.created_by = source.number, created_by
    if positive_class is not None:
        row.notices = [notice for notice in source.notices if notice["code"] != GUESSED]
    held_out = load_held_out(runtime, source)
    if held_out is None:
        assert not isinstance(threshold, Rule)
        row.threshold = threshold
    else:
        row.threshold, held_out = apply_rule(threshold, held_out)
        if isinstance(threshold, Rule):
            extras = held_out.extras | {"threshold_rule": threshold.model_dump()}
            held_out = replace(held_out, extras=extras)
    asked = threshold.model_dump() if isinstance(threshold, Rule) else threshold
    row.request = without_alias(source.request) | {"threshold": asked}
    return StagedVersion(row, [stage_report(runtime, row, held_out)], alias)
