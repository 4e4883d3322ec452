"""Checks that a request's options suit each other and the target."""

from collections.abc import Callable

from app.datasets.targets import Positive, choose_positive, refuse_guess
from app.datasets.weights import check_weights_are
from app.training.columns import Profile
from app.training.schemas import TrainingRequest
from models import catalog
from models.base.calibration import Calibration
from models.core.errors import BadInput
from models.core.labels import label_of, sort_labels
from models.family import BootstrapFamily, Family
from models.reports.thresholds import DEFAULT_THRESHOLD
from models.training.recipe import Recipe

#: The profile cuts long values short.
NEVER_SHORTENED = 30


def recipe_of(request: TrainingRequest) -> Recipe:
    threshold = DEFAULT_THRESHOLD if request.threshold is None else request.threshold
    return Recipe(
        catalog.build(request.algorithm), request.calibration, threshold, request.monotone
    )


def settle_calibration(request: TrainingRequest, family: Family) -> Calibration:
    if request.calibration != "auto":
        return request.calibration
    # An unrequested calibration must not undo a shift that was asked for.
    shifts = any(option.shifts for option in family.class_options().values())
    return "none" if shifts or request.task == "regression" else family.default_calibration


def check_options(request: TrainingRequest, family: Family, target: Profile) -> None:
    check_weights_are(request.weights_are, request.weights)
    if request.evaluation.method == "out_of_bag" and not isinstance(family, BootstrapFamily):
        able = names_of(lambda other: isinstance(other, BootstrapFamily))
        raise invalid_option(
            f"`out_of_bag` needs {able}, got `{family.name}`. "
            "Use the method `cross_validation` or `bootstrap`."
        )
    if request.task == "regression":
        _check_regression(request, family)
        refuse_two_class_options(request, "this is a regression")
    elif target["distinct"] > 2:
        refuse_two_class_options(request, f"`{target['name']}` has {target['distinct']}")
    elif classes := _two_classes(target, request):
        settle_positive(request, classes, [0, 0])


def settle_positive(
    request: TrainingRequest, classes: tuple[str, ...], counts: list[float]
) -> Positive:
    positive = choose_positive(classes, counts, request.positive_class)
    if positive.guessed:
        refuse_guess(request.threshold, classes)
    return positive


def _two_classes(target: Profile, request: TrainingRequest) -> tuple[str, ...] | None:
    """The labels, where the profile shows them."""
    if target["type"] == "number":
        # The profile has the values, but not how the file spells them: `+1`, or `10%`.
        asked = request.positive_class
        if isinstance(asked, str) and any(map(str.isdigit, asked)):
            return None
        return sort_labels(label_of(target[end]) for end in ("min", "max"))
    labels = [label_of(common["value"]) for common in target.get("commonest") or ()]
    are_whole = len(labels) == 2 and max(map(len, labels)) <= NEVER_SHORTENED
    return sort_labels(labels) if are_whole else None


def _check_regression(request: TrainingRequest, family: Family) -> None:
    if not family.regresses():
        able = names_of(lambda other: other.regresses())
        raise invalid_option(f"This `{family.name}` cannot do a regression. Use {able}.")
    if request.calibration not in ("auto", "none"):
        raise invalid_option(
            "A regression has no probabilities to calibrate. Leave out `calibration`."
        )
    for name, option in family.class_options().items():
        raise invalid_option(f"{option.refusal} Leave out `{name}`.")
    for inner in family.nested():
        _check_regression(request, inner)


def refuse_two_class_options(request: TrainingRequest, but: str) -> None:
    if request.positive_class is not None:
        raise invalid_option(f"`positive_class` needs two classes, but {but}. Leave it out.")
    if request.threshold not in (None, DEFAULT_THRESHOLD):
        raise invalid_option(f"`threshold` needs two classes, but {but}. Leave it out.")


def names_of(is_able: Callable[[Family], bool]) -> str:
    return " or ".join(f"`{name}`" for name, kind in catalog.FAMILIES.items() if is_able(kind()))


def invalid_option(detail: str) -> BadInput:
    return BadInput("invalid_option", detail)
