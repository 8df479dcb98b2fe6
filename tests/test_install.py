"""The quick start from an installed package, outside the checkout, with the newest dependencies."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = [pytest.mark.slow, pytest.mark.ray, pytest.mark.timeout(3600)]

PROBE = """
import importlib.resources, importlib.util, raywe
print(raywe.__file__, importlib.resources.files("raywe").joinpath("py.typed").is_file())
if importlib.util.find_spec("faiss"):
    import numpy as np
    from raywe.vectors.neighbours import top_k
    print(top_k(np.eye(3, dtype="f4"), np.eye(3, dtype="f4"), 1, backend="faiss").rows.ravel())
"""


def run(*command, cwd):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=clean, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The last commit, as a git URL and as a wheel."""
    folder, url = tmp_path_factory.mktemp("wheel"), f"git+file://localhost{ROOT}"
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", url, cwd=folder)
    return {"git": url, "wheel": next(folder.glob("*.whl")).as_uri()}


@pytest.fixture(scope="module", params=["3.11", "3.12"])
def venv(request, tmp_path_factory):
    """One for each Python, because torch takes minutes and gigabytes to install."""
    python = shutil.which(f"python{request.param}") or pytest.skip("this Python is not on PATH")
    folder = tmp_path_factory.mktemp("venv")
    run(python, "-m", "venv", folder, cwd=folder)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("extra", ["", "[cpu]"], ids=["plain", "faiss"])
def test_the_quick_start_runs(venv, extra, source, sources, tmp_path):
    run(venv / "bin/pip", "uninstall", "--yes", "raywe", "faiss-cpu", cwd=tmp_path)
    run(venv / "bin/pip", "install", f"raywe{extra} @ {sources[source]}", cwd=tmp_path)

    package, *searched = run(venv / "bin/python", "-c", PROBE, cwd=tmp_path).splitlines()
    assert package.startswith(str(venv)) and package.endswith("True")
    assert searched == (["[0 1 2]"] if extra else [])

    assert "dog -> chien" in run(venv / "bin/raywe", "run", "quickstart", cwd=tmp_path)
