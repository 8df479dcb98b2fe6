"""Each awkward file in RAYWE_SHARED/cases gives its expected result, by command and in Python."""

import json
import logging
import re
from collections import Counter
from itertools import chain, pairwise

import numpy as np
import pytest

import raywe
from raywe import Alignment, InputError, Vectors
from raywe.storage.artifact import Artifact
from raywe.text.corpus import Corpus
from raywe.text.dictionary import read_dictionary
from raywe.text.parallel import ParallelText

CAUSES = {
    "non-finite value": "non-finite value",
    "not valid UTF-8": "not valid UTF-8.*--encoding",
    "4 fields and no tab": "4 fields and no tab",
    "corpus has no tokens": "corpus has no tokens",
    "word holds a space": "word holds a space",
    "header promises 5 rows": "promises 5 rows.* 4 whole rows",
    "count mismatch": r"promises \d+ rows.* 5 whole rows",
    "invalid UTF-8 replaced": "invalid UTF-8 was replaced",
    "one field": "one field",
}
"""How raywe words each cause that expected.json names."""


class ByCommand:
    def __init__(self, command):
        self.command, self.warnings = command, ""

    def __call__(self, verb, *arguments, stdin="", fails=False, **settings):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        done = self.command(verb, *arguments, *flags, "--json", stdin=stdin, status=2 * fails)
        self.warnings = "\n".join(re.findall("^warning: .*", done.err, re.MULTILINE))
        return done.err.splitlines()[-1] if fails else json.loads(done.out)


class ByPython:
    def __init__(self, caplog):
        self.caplog, self.warnings = caplog, ""

    def __call__(self, verb, *arguments, fails=False, **settings):
        self.caplog.clear()
        if fails:
            with pytest.raises(InputError) as caught:
                getattr(raywe, verb)(*arguments, **settings)
            return str(caught.value)
        result = getattr(raywe, verb)(*arguments, **settings)
        warnings = (one for one in self.caplog.records if one.levelno >= logging.WARNING)
        self.warnings = "\n".join(one.getMessage() for one in warnings)
        return result.to_json() if verb == "evaluate" else result


@pytest.fixture(params=["command", "python"])
def run(request, command, caplog):
    return ByCommand(command) if request.param == "command" else ByPython(caplog)


@pytest.fixture
def cases(shared):
    every = json.loads((shared / "cases/expected.json").read_text())["cases"]
    assert {name.split("/")[0] for name in every} == {
        "vectors",
        "dictionaries",
        "corpora",
        "parallel",
    }
    return lambda kind: [
        ([shared / "cases" / file for file in case.get("files", [name])], case["expect"])
        for name, case in every.items()
        if name.startswith(kind)
    ]


def check_message(message, path, expected):
    """`message` names the file, the places and the cause; with nothing `expected`, it is empty."""
    if not expected:
        assert not message
        return
    assert path.name in message
    assert re.search(CAUSES[re.split("[;,]", expected["cause"])[0]], message)
    for unit in ("line", "record"):
        if places := expected.get(f"{unit}s") or [expected.get(unit)] * (unit in expected):
            assert re.search(f"{unit}s? {', '.join(map(str, places))}:", message)
    assert expected.get("word", "") in message


def test_vectors(run, cases, tmp_path):
    for (path,), expected in cases("vectors"):
        settings = {}
        if expected["result"] == "error":
            check_message(run("convert", path, tmp_path / "out", fails=True), path, expected)
            expected, settings = expected.get("with_encoding_latin_1"), {"encoding": "latin-1"}
        if expected:
            run("convert", path, tmp_path / "out", **settings)
            check_message(run.warnings, path, expected.get("warning"))
            check_vectors(raywe.load(tmp_path / "out"), expected)


def check_vectors(vectors, expected):
    assert len(vectors) == expected.get("rows", len(vectors))
    assert vectors.dim == expected.get("dim", vectors.dim)
    assert vectors.words == expected.get("words", vectors.words)
    assert vectors.matrix.tolist() == expected.get("vectors", vectors.matrix.tolist())
    lookups = expected.get("lookup", {}) | expected.get("lookup_out_of_vocabulary", {})
    for word, values in lookups.items():
        np.testing.assert_allclose(vectors[word], values, atol=expected["tolerance"])


def perfect_alignment(pairs, location):
    """It gives each source the last of its translations."""
    best = dict(pairs)
    matrix = np.eye(len(best), dtype=np.float32)
    Alignment(Vectors([*best], matrix), Vectors([*best.values()], matrix), "a", "b").save(location)
    return location


def test_dictionaries(run, cases, tmp_path):
    for (path,), expected in cases("dictionaries"):
        pairs = [tuple(pair) for pair in expected.get("pairs", [("bridge", "pont")])]
        task = "evaluate", "bli", perfect_alignment(pairs, tmp_path / "model"), path
        if expected["result"] == "error":
            check_message(run(*task, fails=True), path, expected)
            continue
        score = run(*task)
        check_message(run.warnings, path, expected.get("warning"))
        assert (score["score"], score["coverage"], score["total"]) == (100, 100, len(dict(pairs)))
        assert read_dictionary(path) == pairs


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.ray)])
def test_corpora(run, cases, tmp_path, workers, request):
    if workers > 1:
        request.getfixturevalue("private_ray")
    out = tmp_path / "out"
    settings = {"out": out, "tokenizer": "whitespace", "min_count": 1, "workers": workers}
    for (path,), expected in cases("corpora"):
        if expected["result"] == "error":
            check_message(run("prepare", path, fails=True, **settings), path, expected)
            continue
        run("prepare", path, **settings)
        corpus = Corpus.read(Artifact(out))
        words = corpus.vocab.words.to_pylist()
        lines = [[words[n] for n in ids[a:b]] for ids, ends in corpus for a, b in pairwise(ends)]
        counted = dict(zip(words, corpus.vocab.counts.tolist(), strict=True))
        assert counted == Counter(chain(*lines)) == expected["counts"]
        assert (corpus.tokens, len(lines)) == (expected["tokens"], expected["non_empty_lines"])


def test_parallel_text(run, cases, tmp_path):
    """Every word of a sentence is given the vector of its line, so only pairs in step match."""
    for paths, expected in cases("parallel"):
        pairs = [tuple(pair) for pair in expected["pairs"]]
        sides = (vectors_of_lines(side) for side in zip(*pairs, strict=True))
        Alignment(*sides, "en", "de").save(tmp_path / "model")
        files = paths if isinstance(run, ByCommand) else [paths]
        score = run("evaluate", "retrieval", tmp_path / "model", *files)
        assert (score["score"], score["coverage"], score["total"]) == (100, 100, len(pairs))
        skipped = ", ".join(map(str, expected.get("skipped_lines", [])))
        assert f"lines {skipped}:" in run.warnings if skipped else not run.warnings
        assert list(ParallelText(list(map(str, paths)))) == pairs


def vectors_of_lines(lines):
    words = [re.findall(r"\w+", line.lower()) for line in lines]
    vocabulary = sorted(set(chain(*words)))
    return Vectors(vocabulary, np.float32([[word in one for one in words] for word in vocabulary]))


def test_translating_gives_a_line_for_each_line(command, cases, tmp_path):
    model = perfect_alignment([("gate", "tor"), ("dog", "hund")], tmp_path / "model")
    checked = [one for one in cases("parallel") if "translating_the_source" in one[1]]
    assert checked
    for (source, _), expected in checked:
        wanted = expected["translating_the_source"]
        lines = command("translate", model, stdin=source.read_bytes()).out.split("\n")[:-1]
        empty = [number for number, line in enumerate(lines, 1) if not line.strip()]
        assert (len(lines), empty) == (wanted["output_lines"], wanted.get("empty_output_lines", []))
        assert raywe.translate(model, source.read_bytes().decode().split("\n")[:-1]) == lines
