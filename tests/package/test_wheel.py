"""The package as users get it."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from tests.support import DOG, ROOT, yolotrt

FOLDERS = {"yolotrt": "yolotrt", "configs": "yolotrt/configs"}


def run(*command, **options):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the source, so that no earlier build's leftovers can hide a missing file."""
    copy = tmp_path_factory.mktemp("source")
    for path in filter(os.path.isfile, ROOT.iterdir()):
        shutil.copy(path, copy)
    for name in FOLDERS:
        shutil.copytree(
            ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
    return copy


@pytest.fixture(scope="module")
def wheel(source):
    """Built by way of the source distribution, so that it tests that too."""
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    (built,) = (source / "dist").glob("*.whl")
    return built


def test_the_wheel_holds_every_file_of_the_package_and_no_other(source, wheel):
    expected = {
        f"{inside}/{path.relative_to(source / name).as_posix()}"
        for name, inside in FOLDERS.items()
        for path in (source / name).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert {"yolotrt/py.typed", "yolotrt/configs/yolov3.cfg"} < expected
    assert held == expected, "list each kind of data file in setup.cfg"


def test_an_installed_package_looks_in_no_checkout(wheel, tmp_path):
    shutil.unpack_archive(wheel, tmp_path, "zip")
    script = "from yolotrt.darknet.catalog import *; print(CONFIGS, *weights_folders(), sep='\\n')"
    configs, *folders = run(sys.executable, "-c", script, cwd=tmp_path).splitlines()
    assert configs == str(tmp_path / "yolotrt" / "configs")
    assert str(tmp_path / "weights") not in folders


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_fresh_install_detects(origin, wheel, tiny_weights, tmp_path, monkeypatch):
    if origin == "git" and not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    monkeypatch.setenv("YOLOTRT_WEIGHTS", str(tiny_weights))
    venv.create(tmp_path / "venv", with_pip=True)
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    run(scripts / "pip", "install", wheel if origin == "wheel" else f"git+{ROOT.as_uri()}")

    arguments = ("detect", DOG, "--model", "yolov3-tiny", "--runtime", "cpu")
    expected = yolotrt(*arguments).stdout
    assert "dog: " in expected
    assert run(scripts / "yolotrt", *arguments, cwd=tmp_path) == expected
    assert run(scripts / "python", "-m", "yolotrt", *arguments, cwd=tmp_path) == expected
    assert "opencv" not in run(scripts / "pip", "list")
    run(scripts / "yolotrt", "verify", "--runtime", "cpu", cwd=tmp_path)
