"""The README's examples, run as they are written, on generated text."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from raywe.cli import COMMANDS
from raywe.text.generated import generate_sentences

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def example(language, containing):
    blocks = re.findall(rf"```{language}\n(.*?)```", PAGES[0].read_text("utf-8"), re.DOTALL)
    return next(block for block in blocks if containing in block)


@pytest.fixture
def user(tmp_path):
    """Options for a process in a folder that holds what the examples name."""
    for seed, (lang, name) in enumerate({"en": "english.txt", "fr": "french.txt"}.items()):
        (tmp_path / name).write_text("\n".join(generate_sentences(lang, 40_000, seed)), "utf-8")
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "text": True}


@pytest.mark.ray
def test_the_shell_example(user):
    _activate, *steps, serve = example("sh", "raywe run").splitlines()
    done = subprocess.run(["bash", "-ec", "\n".join(steps)], capture_output=True, **user)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-1] == "père et enfant"

    command = [*serve.partition("#")[0].split(), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, **user) as server:
        try:
            url = next(
                m[1] for line in server.stderr if (m := re.search(r"serving at (\S+)", line))
            )
            reply = httpx.post(
                f"{url}/translate", json={"q": "dog", "source": "en", "target": "fr"}
            )
        finally:
            server.terminate()
    assert reply.json() == {"translatedText": "chien"}


@pytest.mark.ray
def test_the_python_example(user):
    command = [sys.executable, "-c", example("python", "raywe.embed")]
    done = subprocess.run(command, capture_output=True, **user)
    assert done.stdout == "chien\n", done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_reference_lists_every_command():
    listed = re.findall(r"(?m)^\| `(\w+)", (ROOT / "docs/reference.md").read_text("utf-8"))
    assert set(COMMANDS) <= set(listed)
