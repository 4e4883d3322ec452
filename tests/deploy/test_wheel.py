"""The wheel, installed away from the repository and run from a folder of the user's own."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from app.serving.call import INLINE_PYTHON_BYTES
from tests.support import server as support
from tests.support.loans import FEATURES, expected_risk, loans, risks
from tests.support.needs import ROOT

UV = Path(sys.executable).with_name("uv")
PACKAGES = ("app", "models", "migrations")
USERS_FILES = (
    "app.py",
    "models/__init__.py",
    "migrations/__init__.py",
    "migrations/env.py",
    "migrations/versions/0001_theirs.py",
)


def uv(*arguments):
    subprocess.run([UV, "--quiet", *arguments], check=True)


def sources(pattern):
    return [path.relative_to(ROOT) for name in PACKAGES for path in (ROOT / name).rglob(pattern)]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def command(wheel, tmp_path_factory):
    """Borrows this environment's dependencies and compiled kernels, but not its Oddsmith."""
    venv = tmp_path_factory.mktemp("venv")
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, "--no-deps", wheel)
    site = next(venv.glob("lib/*/site-packages"))
    # Python reads no .pth file in a folder added this way, so the editable install stays out.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    for kernel in sources("*.nb[ic]"):
        (site / kernel).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / kernel, site / kernel)
    return venv / "bin" / "oddsmith"


def test_the_wheel_holds_the_packages_whole_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        held = {Path(name) for name in archive.namelist() if ".dist-info/" not in name}
    files = {p for p in sources("*") if (ROOT / p).is_file() and "__pycache__" not in p.parts}
    client = {
        p.relative_to(ROOT / "client") for p in (ROOT / "client").glob("oddsmith_client/**/*.py")
    }
    assert held == files | client | {Path("oddsmith_client/py.typed")}
    assert Path("app/pages/templates/version.html") in held
    assert Path("migrations/versions/0001_storage.py") in held


def test_the_client_installs_alone_and_works_beside_the_users_own_modules(api, tmp_path):
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    pins = ("--constraints", ROOT / "requirements/base.txt")
    uv("pip", "install", "--python", tmp_path / "venv", *pins, ROOT / "client")
    installed = {path.name for path in tmp_path.glob("venv/lib/*/site-packages/*")}
    assert "oddsmith_client" in installed
    assert not installed & {*PACKAGES, "numpy", "pandas", "polars", "pydantic"}

    (tmp_path / "models.py").write_text("raise SystemExit('This file belongs to the user.')")
    program = f"""from oddsmith_client import Client
odds = Client("{api.url}")
odds.train("alone", "example-play-tennis", "PlayTennis", algorithm="naive_bayes")
print(list(odds.predict_proba("alone", odds.version("alone")["example"]["rows"])[0]))"""
    command = [tmp_path / "venv/bin/python", "-c", program]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "['No', 'Yes']\n"


def test_it_works_beside_the_users_own_modules(command, tmp_path, monkeypatch):
    monkeypatch.setattr(support, "ODDSMITH", command)
    for name in USERS_FILES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("raise SystemExit('This file belongs to the user.')")
    loans().to_csv(tmp_path / "loans.csv", index=False)
    many = loans(25_000, seed=1)[FEATURES]
    body = many.astype(str).to_json(orient="records")
    assert (
        len(body) > INLINE_PYTHON_BYTES
    )  # With its numbers in quotes, the helper process scores it.

    with support.Server(cwd=tmp_path, data_dir=tmp_path / "data") as server:
        api = server.api
        train = ["train", "loans.csv", "--target", "default", "--algorithm", "logistic"]
        with support.Process(*train, "--url", api.url, cwd=tmp_path) as training:
            assert training.process.wait() == 0, training.output()
        reply = support.checked(api.post("/models/loans/predict", content=f'{{"rows": {body}}}'))
        assert risks(reply) == pytest.approx(expected_risk(many), abs=1e-8)

        assert "<svg" in api.get(f"{api.url}/ui/models/loans/versions/1").text
        assert api.get(f"{api.url}/docs/swagger-ui-bundle.js").status_code == 200
        examples = {"breast-cancer": 569, "iris": 150, "play-tennis": 14}
        assert {
            name: api.read(f"/datasets/example-{name}")["rows"] for name in examples
        } == examples
        assert "belongs to the user" not in server.output()
