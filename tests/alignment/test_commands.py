"""`raywe align` and `raywe lexicon`, as a user types them."""

import csv
import json
import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

import raywe
from raywe.alignment import search
from raywe.alignment.trial import Plan
from raywe.config.align import AlignJob
from raywe.pipelines.align import _languages, run_align
from raywe.text.dictionary import read_dictionary

HERE = {"method": "self-learning", "workers": 1}
AWKWARD = ["=1+1", "<script>x</script>", 'a"b', "$x^$", "-3", "é,e"]


@pytest.fixture(scope="module")
def awkward(planted):
    words = [f"{AWKWARD[n % 6]}{n // 6 or ''}" for n in range(600)]
    return replace(planted.source, words=words)


def test_align_prints_its_result_and_writes_a_report(cli, planted, tmp_path):
    sides, out = planted.save(tmp_path), tmp_path / "out"
    flags = ["--workers", 1, "--test-dictionary", tmp_path / "test.txt", "--json"]
    result = json.loads(cli("align", *sides, "--out", out, *flags).stdout)
    assert (result["verdict"], result["source_lang"], result["target_lang"]) == (
        "aligned",
        "en",
        "fr",
    )
    assert result["criterion"] > 0.9
    assert result["test"]["score"] > 95
    page = (out / "report.html").read_text()
    assert "en to fr: aligned" in page
    assert "P@1 on frequent test words" in page
    assert not (out / ".search").exists()
    cli("lexicon", out, "--out", tmp_path / "pairs.tsv", "--top", 2, "--words", 50)
    pairs = read_dictionary(tmp_path / "pairs.tsv")
    assert (len(pairs), pairs[0], pairs[98]) == (100, ("s0", "t0"), ("s49", "t49"))


def test_a_failed_run_exits_3_and_keeps_the_earlier_alignment(cli, planted, unrelated, tmp_path):
    out = tmp_path / "out"
    raywe.align(planted.source, planted.target, out, **HERE)
    before = [(out / name).read_bytes() for name in ("manifest.json", "report.html")]
    flags = ["--out", out, "--workers", 1, "--trials", 2, "--json"]
    done = cli("align", *unrelated.save(tmp_path), *flags, status=3)
    assert json.loads(done.stdout)["verdict"] == "failed"
    assert "--method supervised" in done.stderr
    assert [(out / name).read_bytes() for name in ("manifest.json", "report.html")] == before
    assert "failed" in (out / "report-failed.html").read_text()


def test_reuse_keeps_a_result_and_still_raises_for_a_failed_one(unrelated, tmp_path):
    source, target = unrelated.save(tmp_path)
    job = AlignJob.parse(
        {"source": source, "target": target, "out": tmp_path / "out", "trials": 1} | HERE
    )
    manifests = []
    for _ in range(2):
        with pytest.raises(raywe.AlignmentFailedError):
            run_align(job, reuse=True)
        manifests.append((tmp_path / "out/manifest.json").read_text())
    assert manifests[0] == manifests[1]


def test_a_test_dictionary_changes_nothing(planted, tmp_path):
    sides = planted.save(tmp_path)
    plain = raywe.align(*sides, **HERE)
    scored = raywe.align(*sides, test_dictionary=tmp_path / "test.txt", **HERE)
    np.testing.assert_array_equal(plain.source.matrix, scored.source.matrix)


def test_words_stay_text_in_the_report(awkward, planted, tmp_path):
    raywe.align(awkward, planted.target, tmp_path, **HERE)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert not re.search(r'<script|src=|href="(?!#)', page)


def test_words_stay_text_in_spreadsheets_and_exact_in_other_files(awkward, planted, tmp_path):
    alignment = raywe.align(awkward, planted.target, **HERE)
    for ending in "csv", "tsv", "txt", "parquet":
        table = raywe.lexicon(alignment, tmp_path / f"a.{ending}", words=6)
    assert table["source"].to_pylist() == AWKWARD
    assert pq.read_table(tmp_path / "a.parquet") == table
    assert [
        line.split("\t")[0] for line in (tmp_path / "a.txt").read_text().splitlines()
    ] == AWKWARD
    for ending, dialect in ("csv", "excel"), ("tsv", "excel-tab"):
        with open(tmp_path / f"a.{ending}", encoding="utf-8-sig", newline="") as file:
            assert [row[0] for row in csv.reader(file, dialect)][-6:] == ["'=1+1", *AWKWARD[1:]]


def test_bad_input_is_refused_and_leaves_nothing(planted, tmp_path):
    source, target = planted.save(tmp_path)
    (tmp_path / "turned.txt").write_text("t1 s1\nt2 s2\n")
    diverged = replace(planted.source, matrix=planted.source.matrix * np.float32("nan"))
    for first, settings, message in [
        (tmp_path / "missing.vec", {}, "no such file"),
        (planted.source.head(3), {}, "at least 12 words"),
        (diverged, {}, "not finite"),
        (replace(planted.source, matrix=np.ones((600, 4), "f4")), {}, "same vector"),
        (source, {"method": "supervised", "dictionary": tmp_path / "turned.txt"}, "order of the"),
        (source, {"source_lang": "en", "target_lang": "en"}, "two codes"),
        (source, {"out": source}, "choose another --out"),
    ]:
        with pytest.raises(raywe.InputError, match=message):
            raywe.align(first, target, **{"out": tmp_path / "out", **settings})
        assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("wiki.en.vec", "cc.fr.300.vec.gz", ("en", "fr")),
        ("runs/en.vectors", "de/vectors/", ("en", "de")),
        ("old/en.vec", "new/en.vec", ("source", "target")),
        ("my_model.vec", "glove.6B.50d.txt", ("source", "target")),
        ("news_en.txt.zst", "my_vectors.fr.vec", ("en", "fr")),
        ("ft-en.vec", "train.zh-cn", ("en", "zh-cn")),
        ("muse.en-fr.en.vec", "muse.en-fr.fr.vec", ("en", "fr")),
        ("wiki.pt-BR.vec", "en.vectors/vectors.npy", ("pt-BR", "en")),
    ],
)
def test_languages_are_named_after_the_files(source, target, expected):
    assert _languages(AlignJob(source=source, target=target)) == expected


@pytest.mark.ray
def test_tune_gives_the_same_answer_after_a_kill_and_stays_quiet(cli, unrelated, tmp_path):
    source, target = unrelated.save(tmp_path)
    flags = ["--method", "self-learning", "--trials", "7", "--out", tmp_path / "out"]
    command = [sys.executable, "-m", "raywe", "align", source, target, *flags, "--workers", "1"]
    with subprocess.Popen(command) as first:
        while first.poll() is None and not list(tmp_path.glob("out/.search/*/0.json")):
            time.sleep(0.005)
        first.send_signal(signal.SIGKILL)
    home = tmp_path / "home"
    home.mkdir()
    environment = os.environ | {"HOME": str(home), "MPLCONFIGDIR": str(tmp_path / "mpl")}
    done = cli("align", source, target, *flags, "--workers", 3, "--json", status=3, env=environment)
    assert json.loads(done.stdout)["trials"] == 7
    own = ("resuming the search", "starting a private Ray", "aligning", "fitting", "error: the")
    assert done.stderr.startswith(own[0])
    assert all(line.startswith(own) for line in done.stderr.splitlines() if line.strip())
    assert not (home / "ray_results").exists()
    with pytest.raises(raywe.AlignmentFailedError) as failure:
        raywe.align(source, target, trials=7, **HERE)
    tuned, here = raywe.load(tmp_path / "out"), failure.value.alignment
    gains = [[trial["gain"] for trial in one.summary["trials"]] for one in (tuned, here)]
    assert gains[0] == pytest.approx(gains[1], abs=1e-4)


@pytest.mark.ray
@pytest.mark.slow
@pytest.mark.parametrize("cpus", [1, 64])
def test_tune_finishes_on_any_number_of_cpus(planted, tmp_path, monkeypatch, cpus):
    from raywe.distributed import runtime

    monkeypatch.setattr(runtime, "usable_cores", lambda: cpus)
    alignment = raywe.align(*planted.save(tmp_path), trials=3, workers=2)
    assert planted.precision(alignment) > 0.95


@pytest.mark.ray
@pytest.mark.slow
def test_a_trial_that_keeps_failing_ends_the_search(planted, tmp_path, monkeypatch):
    from raywe.distributed import tune

    monkeypatch.setattr(tune, "RETRIES", 0)
    monkeypatch.setattr(search, "plan_trial", lambda _, number: Plan(number, "seeded", 0))
    with pytest.raises(raywe.RayweError, match="a trial failed"):  # It has no seeds.
        raywe.align(*planted.save(tmp_path), trials=5000, workers=2)


@pytest.mark.ray
@pytest.mark.slow
def test_ctrl_c_ends_a_search_and_keeps_its_journal(unrelated, tmp_path):
    flags = ["--out", tmp_path / "out", "--method", "self-learning", "--trials", "5000"]
    flags += ["--workers", "2"]
    command = [sys.executable, "-m", "raywe", "align", *unrelated.save(tmp_path), *flags]
    default_handler = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=default_handler
    ) as run:
        while run.poll() is None and not list(tmp_path.glob("out/.search/*/0.json")):
            time.sleep(0.1)
        children = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(signal.SIGINT)
        errors = run.communicate()[1]
    assert (run.returncode, "Traceback" in errors) == (130, False)
    assert not psutil.wait_procs(children, timeout=20)[1]
    assert list(tmp_path.glob("out/.search/*/0.json"))
    assert not (tmp_path / "out/manifest.json").exists()
