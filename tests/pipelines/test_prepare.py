import csv
import gzip
import json
import os
import re
import zipfile
from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import raywe
from raywe.storage import files
from raywe.text import corpus_files
from raywe.text.generated import generate_sentences

LINES = ['The boat, "Æsa", leaves', "the boat; returns", "", "the end"]
SENTENCES = [["the", "boat", "æsa", "leaves"], ["the", "boat", "returns"], ["the", "end"]]
WHERE = [1, pytest.param(2, marks=pytest.mark.ray)]


def sentences_of(corpus):
    words = corpus.vocab.words.to_pylist()
    return [[words[i] for i in ids[a:b]] for ids, offsets in corpus for a, b in pairwise(offsets)]


@pytest.fixture
def prepare(tmp_path, request):
    def run(text, workers=1, **settings):
        if workers > 1:
            request.getfixturevalue("private_ray")
        return raywe.prepare(
            text, tmp_path / "out", **{"min_count": 1, "workers": workers} | settings
        )

    return run


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(files, "CHUNK_BYTES", 500)
    monkeypatch.setattr(corpus_files, "BATCH_BYTES", 1000)


def write(path):
    name, text = path.name, "\n".join(LINES)
    if name.endswith(".parquet"):
        pq.write_table(pa.table({"id": ["x"] * 5, "text": [*LINES, None]}), path)
    elif name.endswith(".jsonl"):
        path.write_text(
            "".join(json.dumps({"n": 1, "body": line}) + "\n" for line in [*LINES, None])
        )
    elif name.endswith(".csv"):
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            rows = [["A title"], [], ["id", "Text"], *enumerate(LINES)]
            csv.writer(file, delimiter=";" if "semi" in name else ",").writerows(rows)
    elif name.endswith(".tsv"):
        path.write_text("id\ttext\n" + "".join(f'"\t{line}\n' for line in LINES))
    elif name.endswith(".gz"):
        path.write_bytes(b"".join(gzip.compress(line.encode() + b"\r\n") for line in LINES))
    else:
        with files.replace_file(str(path)) as file:
            file.write(text.encode("utf-8-sig"))
    return path


@pytest.mark.parametrize(
    "name",
    [
        "a.txt",
        "a.gz",
        "a.txt.zst",
        "a.bz2",
        "a.xz",
        "a.parquet",
        "a.jsonl",
        "a.csv",
        "semi.csv",
        "a.tsv",
    ],
)
def test_every_format_gives_the_same_corpus(prepare, tmp_path, name):
    assert sentences_of(prepare(write(tmp_path / name))) == SENTENCES


@pytest.mark.parametrize("workers", WHERE)
def test_counts_and_order_survive_sharding(prepare, tmp_path, workers, small_batches):
    lines = generate_sentences("fr", 400, seed=3)
    (tmp_path / "in/deep").mkdir(parents=True)
    (tmp_path / "in/.DS_Store").write_bytes(b"\xff")
    for k, name in enumerate(["a.txt", "b.txt", "deep/c.txt", "deep/d.txt"]):
        (tmp_path / "in" / name).write_text("\n".join(lines[100 * k : 100 * k + 100]))

    corpus = prepare(tmp_path / "in", workers, min_count=3)

    tokenised = [corpus.tokenizer(line) for line in lines]
    counts = Counter(word for sentence in tokenised for word in sentence)
    kept = sorted((-n, word) for word, n in counts.items() if n >= 3)
    assert list(zip(-corpus.vocab.counts, corpus.vocab.words.to_pylist(), strict=True)) == kept
    assert sentences_of(corpus) == [
        [w for w in sentence if counts[w] >= 3] for sentence in tokenised
    ]
    assert corpus.tokens == counts.total()
    assert len(corpus.shards) > 3


def test_any_ranges_stream_the_right_words(prepare, tmp_path, small_batches):
    (tmp_path / "a.txt").write_text("\n".join(generate_sentences("en", 300, seed=1)))
    corpus = prepare(tmp_path / "a.txt")
    ids = np.concatenate([shard.ids for shard in corpus])
    ends = set(np.cumsum([len(sentence) for sentence in sentences_of(corpus)]))
    ranges = np.sort(np.random.default_rng(0).integers(len(ids) + 1, size=(50, 2))).tolist()
    ranges += [[0, len(ids)], [7, 7], corpus.starts[1:3].tolist()]
    for (start, stop), block in zip(ranges, corpus.stream(ranges, 2), strict=True):
        assert block.ids.tolist() == ids[start:stop].tolist()
        assert (block.offsets + start).tolist() == sorted(
            {start, stop} | {e for e in ends if start < e < stop}
        )


def test_one_long_line_loses_no_word(prepare, tmp_path, small_batches):
    (tmp_path / "a.txt").write_text("één twee drie " * 2000)
    assert prepare(tmp_path / "a.txt").vocab.counts.tolist() == [2000] * 3


@pytest.mark.parametrize("workers", WHERE)
def test_phrases_grow_over_passes_and_travel_with_the_tokenizer(prepare, tmp_path, workers):
    rng = np.random.default_rng(0)
    lines = [[f"w{n}" for n in rng.integers(50, size=10)] for _ in range(2000)]
    for line in lines[::50]:
        line.insert(5, "New York Times")
    (tmp_path / "a.txt").write_text("\n".join(map(" ".join, lines)))

    corpus = prepare(tmp_path / "a.txt", workers, min_count=5, phrases=2)

    assert [w for w in corpus.vocab.words.to_pylist() if not w.startswith("w")] == [
        "new_york_times"
    ]
    assert corpus.tokenizer("the New York Times, new. York") == [
        "the",
        "new_york_times",
        "new",
        "york",
    ]


def test_phrases_agree_with_gensim(prepare, tmp_path):
    from gensim.models.phrases import Phrases

    (tmp_path / "a.txt").write_text(
        re.sub("[.,]", "", "\n".join(generate_sentences("en", 3000, seed=1)))
    )
    plain = sentences_of(prepare(tmp_path / "a.txt"))
    corpus = prepare(tmp_path / "a.txt", min_count=2, phrases=1, phrase_threshold=20)

    # gensim scales its score by the size of its vocabulary, where the paper's tool uses the text's.
    peer = Phrases(plain, min_count=2)
    counts = Counter(word for sentence in plain for word in sentence)
    peer.threshold = 20 * len(peer.vocab) / sum(n for n in counts.values() if n >= 2)
    assert {"_".join(pair) for pair in corpus.tokenizer.phrases[0]} == set(peer.export_phrases())
    assert len(corpus.tokenizer.phrases[0]) > 10


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"", "has no tokens"),
        ("a.txt", b"one one", "fewer than two words"),
        ("a.txt", b"fine\ncaf\xe9\n", r"line 2: not valid UTF-8.*--encoding"),
        (
            "a.txt",
            "今日はとても良い天気ですね。\n明日も晴れるといいですね。".encode(),
            "no spaces between",
        ),
        ("a.gz", gzip.compress(b"a b " * 1000)[:-12], r"a\.gz: .*ended"),
        ("a.parquet", b"a b c", "not readable as Parquet"),
        ("a.jsonl", b'{"text": "a"}\n{"text": \n', "line 2: not valid JSON"),
        ("a.jsonl", b'{"title": "a", "body": "b"}', "--column from: title, body"),
        ("a.tsv", b'id\ttext\n1\t"a\nb"\n', "line 3: 1 fields under a header of 2"),
        ("a.txt", "a b c".encode("utf-16-le"), "NUL bytes.*--encoding"),
        ("a.jsonl", b'{"id": "x", "text": ["a", "b"]}', "column 'text' does not hold strings"),
        ("a.json", b'[\n{"text": "a b"}]', "line 1: .*starts an array"),
        ("a.jsonl", b'{"text": ' + b"[" * 2000, "line 1: .*too deep"),
        ("a.xlsx", b"PK", "save it as text or CSV"),
        ("a.tar.gz", b"", "unpack it"),
        ("a.csv", b"id,text\n1,a, b\n", "line 2: 3 fields under a header of 2"),
    ],
)
def test_bad_text_is_refused_and_leaves_nothing(prepare, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(raywe.InputError, match=message):
        prepare(tmp_path / name)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("workers", WHERE)
def test_a_fault_deep_in_the_input_is_named(prepare, tmp_path, workers):
    for k in range(5):
        (tmp_path / f"{k}.txt").write_bytes(b"a b\n" * 9 + b"\xe9" * (k == 2))
    with pytest.raises(raywe.InputError, match=r"^\S*2\.txt, line 10: not valid UTF-8"):
        prepare(tmp_path / "*.txt", workers)


def test_another_encoding_can_be_named(prepare, tmp_path):
    (tmp_path / "a.txt").write_text("\r\n".join(LINES), "utf-16")
    assert sentences_of(prepare(tmp_path / "a.txt", encoding="utf-16")) == SENTENCES


def test_cr_line_ends_odd_names_and_linked_folders(prepare, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "far").mkdir()
    (tmp_path / "in/link").symlink_to(tmp_path / "far")
    (tmp_path / "in" / os.fsdecode(b"caf\xe9.csv")).write_bytes(b"id,text,n\r1,a b,2\r2,c,3")
    (tmp_path / "far/more.txt").write_bytes(b"d\re f")
    assert sentences_of(prepare(tmp_path / "in")) == [["a", "b"], ["c"], ["d"], ["e", "f"]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeffa b c\n\ufefftext\n"),
        ("a.csv", "a b c\ntext.\n"),
        ("a.csv", "1,a b c\n2,text\n"),
        ("a.csv", "sep=;\nid;body\n1;a b c\n2;text\n"),
        ("a.csv", "Report;;\n;;\nid;body;n\n1;a b c;2\n2;text;3\n"),
        ("a.csv", "My report\n\nid,body\n1,a b c\n2,text\n"),
        ("a.csv", ",0\n0,a b c\n1,text\n"),
        ("a.csv", "sentence\na, b, c\ntext.\n"),
        ("a.csv", "id,sentence,stars\n1,a b c,4.5\n   \n2,text,3\n"),
        ("a.csv", "id,text\n1,a b c" + " " * 200_000 + "\n2,text\n"),
        ("a.jsonl", '{"id": "x", "text": null}\n' * 30 + '{"text": "a b c"}\n{"text": "text"}'),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_no_row_is_lost_and_no_other_column_read(prepare, tmp_path, name, content):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / name).write_text(content)
    (tmp_path / "in/empty-part.csv").touch()
    (tmp_path / "in/Thumbs.db").write_bytes(b"\xd0\xcf")
    rule = "whitespace" if name == "a.txt" else "words"
    assert sentences_of(prepare(tmp_path / "in", tokenizer=rule)) == [["a", "b", "c"], ["text"]]


def test_skipped_records_and_further_archive_members_are_told(prepare, tmp_path, caplog):
    (tmp_path / "a.json").write_text('{"id": "x"}\n{"id": "y", "text": "a b"}\n')
    assert sentences_of(prepare(tmp_path / "a.json")) == [["a", "b"]]
    assert "skipped 1 records" in caplog.text
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("README", "a b")
        archive.writestr("corpus", "c d")
    with pytest.raises(raywe.InputError, match="holds 2 files"):
        prepare(tmp_path / "a.zip")
