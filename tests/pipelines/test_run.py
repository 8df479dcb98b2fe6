import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import raywe
from raywe.pipelines.dictionary import _check_inputs
from raywe.pipelines.run import load_job

ROOT = Path(__file__).parents[2]
QUICKSTART = ROOT / "jobs/quickstart.yaml"
SMALLER = "--set", "source.generated=40000", "--set", "target.generated=40000"


@pytest.mark.parametrize("path", sorted(ROOT.glob("jobs/*.yaml")), ids=lambda path: path.name)
def test_every_job_file_is_valid(path):
    _, job = load_job(path)
    assert job.out


def test_job_files_are_yaml_1_2(tmp_path):
    (tmp_path / "job.yaml").write_bytes(
        b"\xef\xbb\xbfout: x\r\nsource: {lang: no, corpus: a}\r\ntarget: {lang: sv, corpus: b}\r\n"
        b"align:\r\nembed: {sample: 1e-4}\r\n"
    )
    _, job = load_job(tmp_path / "job.yaml", ["embed.dim=7"], workers=3)
    assert (job.source.lang, job.embed.sample, job.embed.dim, job.embed.workers) == (
        "no",
        1e-4,
        7,
        3,
    )


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("embed.epoch=3", "embed: unknown setting 'epoch'; did you mean 'epochs'?"),
        ("embed.dim=many", "embed.dim: Input should be a valid integer"),
        ("embed", "expected name=value"),
        ("kind=poem", "unknown kind 'poem'"),
        ("target.lang=en", "are the same"),
        ("target.corpus=missing.txt", "target.corpus: missing.txt: no such file"),
        (f"target.corpus={ROOT}/docs/dictionary.png", "with --set target.encoding=NAME"),
        ("corpus=a.txt", "did you mean 'source.corpus' or 'target.corpus'?"),
        ("source=a.txt", "as in source.corpus="),
        ("embed=fast", "embed: is a section"),
        ("evaluate.dictionary=missing.txt", "missing.txt: no such file"),
        ("align.method=supervised", "dictionary"),
        ("serve.host=0.0.0.0", "RAYWE_API_KEY"),
    ],
)
def test_a_bad_job_is_refused_before_any_work(tmp_path, override, message):
    with pytest.raises(raywe.InputError, match=re.escape(message)):
        raywe.run(QUICKSTART, [override], out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("embed a.txt vectors", "--out is missing. The folder to write."),
        ("similar vectors", "WORDS is missing."),
        ("align en fr en-fr", "Too many arguments: en-fr. See `raywe align --help`."),
        ("run quickstart --set out=a embed.dim=9", "embed.dim=9. Give each of a job's settings"),
        ("run quickstart --dim 9", "as --set NAME=VALUE"),
    ],
)
def test_a_slip_on_the_command_line_is_explained(command, line, message):
    assert message in command(*line.split(), status=2).err


def test_the_job_turns_a_dictionary_whose_header_says_so(tmp_path):
    (tmp_path / "gold.csv").write_text("fr,en\nchien,dog\n")
    _, job = load_job(QUICKSTART, {"evaluate.dictionary": tmp_path / "gold.csv"})
    assert _check_inputs(job) == [("dog", "chien")]


def test_a_folder_of_the_users_is_left_alone(tmp_path):
    (tmp_path / "lexicon.tsv").write_text("mine")
    with pytest.raises(raywe.InputError, match="choose another --out"):
        raywe.run(QUICKSTART, out=tmp_path)
    assert (tmp_path / "lexicon.tsv").read_text() == "mine"


def test_a_stage_is_reused_only_while_its_inputs_and_settings_stand(tmp_path):
    text, manifest = tmp_path / "a.txt", tmp_path / "v/manifest.json"
    job = {"kind": "embed", "corpus": text, "out": tmp_path / "v", "dim": 4}

    def stored_after(content, **settings):
        text.write_text(content * 50)
        raywe.run(job, **settings)
        return json.loads(manifest.read_text())["data"]

    first = stored_after("a b c\n")
    assert stored_after("a b c\n", threads=1) == first
    assert len({first, stored_after("a b d\n"), stored_after("a b d\n", window=2)}) == 3


@pytest.mark.ray
def test_the_quick_start_runs_outside_the_checkout_and_stays_on_loopback(tmp_path):
    shutil.copy(QUICKSTART, tmp_path)
    (home := tmp_path / "home").mkdir()
    (tmp_path / "regex.py").write_text("raise SystemExit('a worker has imported this')")
    tracer = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,execve", "-o", "calls"]
    tracer = tracer if shutil.which("strace") else []
    command = [sys.executable, "-Pm", "raywe", "run", "quickstart.yaml", *SMALLER, "--json"]
    options = {
        "cwd": tmp_path,
        "env": os.environ | {"HOME": str(home)},
        "capture_output": True,
        "text": True,
    }

    done = subprocess.run([*tracer, *command, "--method", "adversarial"], **options)

    assert done.returncode == 0, done.stderr
    result, out = json.loads(done.stdout), tmp_path / "runs/quickstart"
    assert result["verdict"] == "aligned"
    assert result["evaluation"]["score"] > 85
    assert "chien" in " ".join(result["translations"].values()).lower()
    assert "dog\tchien\t" in (out / "lexicon.tsv").read_text()
    assert not re.search(r"INFO|WARNING|pid=|Traceback", done.stderr)
    assert not list(home.glob("*ray*"))
    if tracer:
        calls = (tmp_path / "calls").read_text()
        # HAProxy checks its route to the resolver by connecting a UDP socket; it sends nothing.
        for pid in re.findall(r'^(\d+) +execve\("[^"]*/haproxy"', calls, re.MULTILINE):
            calls = re.sub(rf"(?m)^{pid} +connect\(.*htons\(53\).*", "", calls)
        addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', calls))
        assert {"127.0.0.1"} <= addresses <= {"127.0.0.1", "::1"}

    manifests = {path: path.read_text() for path in out.glob("*/manifest.json")}
    changes = "--set", "serve=null", "--out", f"{out}/"  # The same folder, spelt otherwise.
    again = subprocess.run([*command, "--method", "adversarial", *changes], **options)
    assert json.loads(again.stdout)["translations"] == result["translations"]
    assert len(manifests) == 5
    assert {path: path.read_text() for path in manifests} == manifests


@pytest.mark.ray
@pytest.mark.slow
@pytest.mark.parametrize("cores", [1, 64])
def test_no_stage_waits_for_cores(tmp_path, monkeypatch, cores):
    monkeypatch.setattr("raywe.distributed.runtime.usable_cores", lambda: cores)
    run = raywe.run(QUICKSTART, SMALLER[1::2], out=tmp_path / "out")
    assert run.translate("dog") == "chien"
    assert run.translations


def test_help_and_import_load_nothing_heavy():
    probe = (
        "import sys, raywe.cli\n"
        "for command in [[], *([name] for name in raywe.cli.COMMANDS)]:\n"
        "    raywe.cli.build_app()([*command, '--help'])\n"
        "print({'ray', 'torch', 'numba'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True)
    assert done.stdout.endswith("set()\n"), done.stderr


def test_one_worker_needs_no_ray(tmp_path):
    (tmp_path / "a.txt").write_text("a b c\n" * 50)
    probe = "import sys; sys.modules['ray'] = None; import raywe; print(raywe.embed('a.txt').words)"
    done = subprocess.run(
        [sys.executable, "-c", probe], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "['a', 'b', 'c']\n", done.stderr
