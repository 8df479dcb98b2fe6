import errno
import gzip
import json
import os
import shutil
import threading
import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

import raywe
from raywe import InputError
from raywe.config.convert import ConvertJob
from raywe.config.lm import LmJob
from raywe.storage import files
from raywe.storage.artifact import Artifact, is_current, recipe_of, write_artifact


def save(location, value, recipe=None):
    with write_artifact(location, "sample", recipe) as writer:
        writer.array("values", np.full(4, value))


def stored(location):
    return Artifact(location, "sample").array("values")[0]


def test_a_second_save_replaces_the_first_and_spares_its_readers(tmp_path):
    save(tmp_path, 1)
    mapped = Artifact(tmp_path).array("values")
    save(tmp_path, 2)
    assert (stored(tmp_path), mapped[0], mapped.flags.writeable) == (2, 1, False)
    assert len(list(tmp_path.glob("data-*"))) == 1


def test_object_stores(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    location = f"memory://{uuid.uuid4().hex}/model"
    for value in (1, 2):
        save(location, value)
        assert stored(location) == value


def test_a_bad_copy_in_the_cache_does_not_outlast_its_cause(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    save(location := f"memory://{uuid.uuid4().hex}/model", 1)
    fs, path = files.locate(Artifact(location).address("values.npy"))
    whole = fs.cat_file(path)
    fs.pipe_file(path, whole[:-1])
    with pytest.raises(InputError, match="damaged"):
        stored(location)
    fs.pipe_file(path, whole)
    assert stored(location) == 1


def test_a_download_clears_the_cache_of_copies_that_lie_unused(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    models = [f"memory://{uuid.uuid4().hex}/model" for _ in range(3)]
    for value, location in enumerate(models):
        save(location, value)
    mapped, _ = (Artifact(location).array("values") for location in models[:2])
    (notes := tmp_path / "raywe/notes.txt").touch()
    for path in notes.parent.iterdir():
        os.utime(path, (0, 0))
    used = {Path(Artifact(location).local_path("values.npy")) for location in models[1:]}
    assert set(notes.parent.iterdir()) == {notes, *used}
    assert mapped[0] == stored(models[0]) == 0


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failed_save_leaves_the_earlier_artifact_and_no_litter(tmp_path, fault):
    save(tmp_path, 1)
    before = set(tmp_path.rglob("*"))
    with pytest.raises(type(fault)), write_artifact(tmp_path, "sample") as writer:
        writer.array("values", np.full(4, 2))
        raise fault
    assert (stored(tmp_path), set(tmp_path.rglob("*"))) == (1, before)


def test_a_second_writer_is_refused(tmp_path):
    with write_artifact(tmp_path, "sample") as writer:
        writer.array("values", np.full(4, 1))
        with pytest.raises(InputError, match="another raywe run"):
            save(tmp_path, 2)
    assert stored(tmp_path) == 1


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_other_peoples_files_are_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for location in (tmp_path, tmp_path / name, tmp_path / name / "below"):
        with pytest.raises(InputError):
            save(location, 1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]


def test_another_kind_is_neither_read_nor_replaced(tmp_path):
    save(tmp_path, 1)
    with pytest.raises(InputError, match="of kind 'sample'; expected 'vectors'"):
        Artifact(tmp_path, "vectors")
    with pytest.raises(InputError, match="of kind 'sample'"), write_artifact(tmp_path, "vectors"):
        pass


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "format version 2.*upgrade"),
        ({"data": "../elsewhere"}, "damaged artifact: data"),
        ({"files": {"../../secret": {"size": 1, "xxh3": "0" * 32}}}, "damaged artifact: files"),
        ({"meta": {"dim": 4}}, "damaged artifact: manifest.json: meta has changed"),
        ({"files": {}}, "values.npy is missing or changed"),
    ],
)
def test_altered_manifests(tmp_path, change, message):
    save(tmp_path, 1)
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(InputError, match=message):
        stored(tmp_path)


@pytest.mark.parametrize("pattern", ["manifest.json", "data-*/values.npy"])
@pytest.mark.parametrize("damage", [lambda data: data[:-5], lambda data: data[:-1] + b"\x01"])
def test_damaged_files_are_named(tmp_path, pattern, damage):
    save(tmp_path, 1)
    path = next(tmp_path.glob(pattern))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"damaged artifact: {path.name}"):
        stored(tmp_path)


def test_changed_meta_is_not_reused_and_can_be_replaced(tmp_path):
    with write_artifact(tmp_path, "sample", {}) as writer:
        writer.meta = {"loss": float("nan"), "sizes": {1: (2, 1e-7)}, "lang": "né"}
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()), sort_keys=True))
    assert is_current(str(tmp_path), {}) and Artifact(tmp_path).meta["lang"] == "né"
    manifest.write_text(manifest.read_text().replace("[2,", "[3,"))
    assert not is_current(str(tmp_path), {})
    save(tmp_path, 2)
    assert stored(tmp_path) == 2


def test_only_listed_files_have_an_address(tmp_path):
    save(tmp_path, 1)
    with pytest.raises(InputError, match="damaged artifact"):
        Artifact(tmp_path).address("../../elsewhere.parquet")


def test_an_input_artifact_s_own_file_is_not_overwritten(tmp_path):
    shutil.copytree(Path(__file__).parent / "format1/vectors", tmp_path / "v")
    with pytest.raises(InputError, match="is part of the input"):
        raywe.convert(tmp_path / "v", next(tmp_path.glob("v/*/vectors.vocab.parquet")))


def test_a_result_is_current_only_for_the_same_settings_and_content(tmp_path):
    source, out = tmp_path / "in.vec", str(tmp_path / "out")
    source.write_text("a 1")
    job = ConvertJob.parse({"model": source, "out": out})
    save(out, 1, recipe_of(job, [job.model]))
    assert is_current(out, recipe_of(job.replace(out="elsewhere"), [job.model]))
    assert not is_current(out, recipe_of(job.replace(limit=5), [job.model]))
    source.write_text("a 2")
    assert not is_current(out, recipe_of(job, [job.model]))


def test_a_result_is_current_by_any_path_to_its_inputs_but_not_by_another_name(tmp_path):
    (tmp_path / "a.txt").write_text("a")
    out, inputs = str(tmp_path / "out"), [str(tmp_path / "a.txt")]
    job = LmJob(text="data/a", valid="a.txt", column="source/text", out=out)
    recipe = recipe_of(job, inputs)
    del recipe["locations"]  # As earlier versions stored it.
    save(out, 1, recipe)
    assert is_current(out, recipe_of(job.replace(text="../data/a/", valid="./a.txt"), inputs))
    for change in {"valid": "a.csv"}, {"valid": None}, {"column": "target/text"}:
        assert not is_current(out, recipe_of(job.replace(**change), inputs))


@pytest.fixture
def site(tmp_path):
    """The URL at which `tmp_path` is served."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_changed_file_behind_a_url_outdates_a_result(tmp_path, site):
    url, recipes = f"{site}/a.vec", []
    for content in ("a 1", "a 1", "a 2"):
        (tmp_path / "a.vec").write_text(content)
        recipes.append(recipe_of(ConvertJob(model=url, out="a"), [url]))
    assert recipes[0] == recipes[1] != recipes[2]


def test_a_download_link_with_a_query_is_read_by_its_file_s_ending(tmp_path, site):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(b'{"text": "a b"}\n' * 9))
    corpus = raywe.prepare(f"{site}/a.jsonl.gz?download=true", tmp_path / "out")
    assert corpus.vocab.words.to_pylist() == ["a", "b"]


def test_vectors_of_format_1_still_load(tmp_path):
    shutil.copytree(Path(__file__).parent / "format1/vectors", tmp_path / "moved")
    vectors = raywe.load(tmp_path / "moved")
    assert (vectors.words, vectors.counts.tolist()) == (["pont", "été"], [9, 5])
    assert vectors["Été"].tolist() == [-1, 0.25]
    assert vectors["unseen"].tolist() == [2, 3]
    manifest = tmp_path / "moved/manifest.json"
    manifest.write_text(manifest.read_text().replace('"tokenizer"', '"tokenizes"'))
    with pytest.raises(InputError, match=r"damaged artifact: .*tokenizer"):
        raywe.load(tmp_path / "moved")


def test_a_corpus_of_format_1_still_trains():
    vectors = raywe.embed(Path(__file__).parent / "format1/corpus", dim=2)
    assert (vectors.words, vectors.counts.tolist()) == (["le", "pont", "été"], [3, 2, 1])
    assert vectors.summary["tokens"] == 6
