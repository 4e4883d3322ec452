"""An export is untrusted: whatever it holds, it is refused or it is safe to serve."""

import io
import json
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import TypeAdapter

from app.core.errors import TooLarge
from app.core.json_values import encode_json
from app.registry.exports import archive, reading
from app.registry.exports.archive import Parts, pack
from app.registry.exports.reading import open_export
from models import catalog
from models.artifact import dump_model, probe_rows
from models.core import stored
from models.core.errors import BadInput, DamagedArtifact
from models.data.table import Column
from models.derived.derivation import Derivation
from models.linear.cleaning import CleanedScorer, Cleaning
from models.reports.drift import Baseline
from models.reports.report import blank_report
from tests.support.exported import VARIANTS, customers, repacked
from tests.support.frames import fit, table_of

MUTATIONS = 40
LIMITS = SimpleNamespace(max_columns=100, max_classes=10)
ROWS = customers(200)
TABLE = table_of(ROWS.drop(columns="y"))
DESCRIBED = {
    **dict.fromkeys(("dataset", "dataset_sha256", "target"), ""),
    **{name: {} for name in ("request", "reading")},
    "example": {"rows": [{}]},
    "threshold": 0.5,
    "algorithm": {"name": "tree"},
    "notices": [],
}
ODD_VALUES = [None, True, -1, 0, 1, 7, 2**31, 2**70, 0.5, 1e308, "", "category", "\ud800", [], [0]]


def model_of(algorithm, frame=ROWS):
    return fit(
        catalog.build(TypeAdapter(catalog.Algorithm).validate_python(algorithm)), frame
    ).model


def export_of(model):
    baseline = replace(Baseline.learn(TABLE, None, model), fingerprints=np.empty(0, np.uint64))
    report = encode_json(blank_report(model.classes, model.positive, 0.5))
    parts = encode_json(DESCRIBED), report, b"{}", dump_model(model), stored.dump(baseline)
    return pack(Parts(*parts))


@pytest.fixture(scope="module")
def file():
    return export_of(model_of({"name": "tree"}))


def assert_refused(file, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        open_export(file, LIMITS)
    assert refusal.value.code == "invalid_model"


def edit_npz(edit, save=np.savez):
    def edited(content):
        arrays = dict(np.load(io.BytesIO(content)))
        manifest = json.loads(arrays.pop("manifest").tobytes())
        edit(manifest, arrays)
        buffer = io.BytesIO()
        save(buffer, manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8), **arrays)
        return buffer.getvalue()

    return edited


def places_in(node):
    """Each (container, key) at any depth."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places_in(node[key])


def mutate(random, manifest, arrays):
    if random.random() < 0.4:
        places = list(places_in(manifest["root"]))
        node, key = places[random.integers(len(places))]
        node[key] = ODD_VALUES[random.integers(len(ODD_VALUES))]
        return
    name = random.choice(list(arrays))
    array = arrays[name]
    if array.size and random.random() < 0.6:
        odd = [np.nan, np.inf, -1e300, 1e9, -1] if array.dtype.kind == "f" else [-2, 0, 3, 2**30]
        array.flat[random.integers(array.size)] = np.array(random.choice(odd)).astype(array.dtype)
    else:
        shapes = [array[1:], array[..., :0], array[None], array.T, np.tile(array, 2)]
        arrays[name] = [*shapes, array.astype(bool)][random.integers(6)]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("variant", ["splines", "qda", "spikes", "booster", "boosted lda"])
def test_a_mutated_export_is_refused_or_serves(variant, monkeypatch):
    file, random = export_of(model_of(VARIANTS[variant] | _few(variant))), np.random.default_rng(0)
    # A forger would store the answers that the mutated model gives.
    monkeypatch.setattr("models.artifact.np.allclose", lambda *_: True)
    refused = 0
    for _ in range(MUTATIONS):
        part = random.choice(["model", "drift"], p=[0.8, 0.2])
        forged = repacked(file, **{part: edit_npz(lambda *npz: mutate(random, *npz))})
        try:
            export = open_export(forged, LIMITS)
        except BadInput:
            refused += 1
            continue
        model = export.model
        predictions = model.predict(TABLE)
        assert predictions.shape == (len(TABLE), 2)
        model.scorer.explain(model.encoder.encode(TABLE), np.ones(len(TABLE), int), model.classes)
        export.baseline.drift(TABLE, predictions, model.encoder)
    assert MUTATIONS / 3 < refused < MUTATIONS


def _few(variant):
    return {"n_estimators": 2} if "n_estimators" in VARIANTS[variant] else {}


def test_any_changed_byte_is_refused_or_changes_no_part(file):
    random, parts = np.random.default_rng(0), archive.unpack(file)
    for place in [*range(0, 60, 3), *range(-400, 0, 3), *random.integers(len(file), size=50)]:
        damaged = bytearray(file)
        damaged[place] ^= 1 << random.integers(8)
        try:
            opened = open_export(bytes(damaged), LIMITS)
        except BadInput:
            continue
        assert opened.parts == parts


def test_a_part_that_was_swapped_does_not_match_its_hash(file):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(file)) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            new.writestr(name, b'{"a":1}' if name == "summary.json" else old.read(name))
    assert_refused(buffer.getvalue(), "hashes")


def test_a_later_format_is_refused(file, monkeypatch):
    monkeypatch.setattr(archive, "FORMAT", 2)
    later = repacked(file)
    monkeypatch.undo()
    assert_refused(later, "later release")


def test_nothing_inflates_or_is_unpickled(file):
    def edited(edit, **how):
        return repacked(file, model=edit_npz(edit, **how))

    def claim_a_huge_array(content):
        return content.replace(b"(4, 2), }" + b" " * 11, b"(4, 200000000000), }")

    def repeat_an_array(manifest, _):
        manifest["root"]["fields"]["more"] = [{"array": "a0"}] * 1000

    assert_refused(edited(lambda *_: None, save=np.savez_compressed), "compressed")
    assert_refused(edited(lambda _, arrays: arrays.update(a0=np.array([print]))), "plain numbers")
    assert_refused(edited(lambda _, arrays: arrays.update(a0=np.empty((0, 2**40)))), "cut short")
    assert_refused(edited(repeat_an_array), "cannot be read")
    assert_refused(repacked(file, model=claim_a_huge_array), "cannot be")


@pytest.mark.parametrize("depth", [150, 100_000])
def test_deep_nesting_is_refused(file, depth):
    nested = b'{"a":' + b"[" * depth + b"]" * depth + b"}"
    assert_refused(repacked(file, summary=lambda _: nested), "nested|damaged")


@pytest.mark.parametrize(
    ("part", "fields"),
    [
        ("version", {"threshold": None}),
        ("version", {"dataset": "\0"}),
        ("version", {"algorithm": {}}),
        ("version", {"reading": {"columns": {"age": {"colour": "red"}}}}),
        ("version", {"reading": {"missing": [1]}}),
        ("version", {"created_by": "someone else"}),
        ("version", {"request": {"evaluation": "holdout"}}),
        ("version", {"request": {"evaluation": {"group": ["a"]}}}),
        ("version", {"request": {"weights": {}}}),
        ("version", {"request": {"seed": []}}),
        ("version", {"example": {}}),
        ("version", {"example": {"rows": []}}),
        ("report", {"method": "guessing"}),
        ("report", {"rows": 5}),
        ("report", {"time_order": {"leads": True}}),
        ("report", {"gains": {"share": [0.5, 1.0], "gain": [1.0], "lift": [1.0]}}),
        ("report", {"classes": ["a", "b"]}),
        ("report", {"metrics": {"auc": "0.9"}}),
        ("summary", {"members": 3}),
    ],
)
def test_documents_must_have_their_shape(file, part, fields):
    assert open_export(file, LIMITS).described == DESCRIBED
    edit = {part: lambda content: encode_json(json.loads(content) | fields)}
    assert_refused(repacked(file, **edit), "cannot be imported")


def test_the_servers_limits_hold(file, monkeypatch):
    for limits, cause in (((4, 10), "MAX_COLUMNS"), ((10, 1), "MAX_CLASSES")):
        with pytest.raises(BadInput, match=cause):
            open_export(file, SimpleNamespace(max_columns=limits[0], max_classes=limits[1]))
    monkeypatch.setitem(reading._MAX_JSON_BYTES, "report", 10)
    with pytest.raises(TooLarge, match="report"):
        open_export(file, LIMITS)


def test_no_step_can_pass_a_number_off_as_a_level():
    """A linear kernel indexes its table by a category's code."""
    model = model_of({"name": "logistic"}, ROWS[["region", "y"]])
    levels = probe_rows(model.encoder)
    numbers = replace(levels, columns=(Column("region"),))
    capped = Cleaning(levels.columns, np.array([1e9]), np.array([np.inf]), np.empty(0, np.int64))
    tabled = Derivation(levels.columns, levels=((0, np.array([[0.0], [1e9]])),))
    for scorer, features in (
        (CleanedScorer(capped, model.scorer), levels),
        (Derivation(levels.columns, kept=(0,)).wrap(model.scorer), numbers),
        (tabled.wrap(model.scorer), levels),
    ):
        with pytest.raises(DamagedArtifact, match=r"caps a category|other levels"):
            scorer.check(features, 2)
