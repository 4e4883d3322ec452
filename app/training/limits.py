"""Refuses a request that the settings would stop anyway, before it takes a worker."""

from app.core.settings import MIB, Settings
from models.core.errors import BadInput
from models.family import Family
from models.training.cost import Work


def check_size(family: Family, settings: Settings) -> None:
    if (depth := _depth(family)) > settings.max_nesting:
        raise BadInput(
            "too_deeply_nested",
            f"The algorithms are nested {depth} deep; the limit is {settings.max_nesting} "
            "(ODDSMITH_MAX_NESTING).",
        )
    if (count := family.count_estimators()) > settings.max_estimators:
        raise BadInput(
            "too_many_estimators",
            f"The model would hold {count:,} estimators, counting nested ones; the limit is "
            f"{settings.max_estimators:,} (ODDSMITH_MAX_ESTIMATORS). Lower `n_estimators`.",
        )


def _depth(family: Family) -> int:
    return 1 + max(map(_depth, family.nested()), default=0)


def check_cost(work: Work, settings: Settings) -> None:
    needed, shape, fits = work.cost, work.shape, work.refits + 1
    outputs = f" and {shape.outputs:,} classes" if shape.outputs > 1 else ""
    what = (
        f"{fits:,} fit{'s' * (fits > 1)} of `{work.recipe.family.name}` on {shape.rows:,} rows, "
        f"{shape.columns:,} columns{outputs} would take an estimated"
    )
    mend = "Use fewer rows, features, folds or estimators, or raise the limit."
    if needed.memory > settings.job_memory_bytes:
        raise BadInput(
            "too_costly",
            f"{what} {needed.memory / MIB:,.0f} MiB of memory; the limit is "
            f"{settings.job_memory_bytes / MIB:,.0f} MiB (ODDSMITH_JOB_MEMORY_BYTES). {mend}",
        )
    if (seconds := needed.seconds / settings.job_threads) > settings.job_seconds:
        raise BadInput(
            "too_costly",
            f"{what} {seconds:,.0f} seconds; the limit is {settings.job_seconds:,g} "
            f"(ODDSMITH_JOB_SECONDS). {mend}",
        )
