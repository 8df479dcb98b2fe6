"""Damaged and ambiguous vector files get a warning or an error that names the place."""

import gzip
import pickle
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import raywe
from raywe import InputError, Vectors

ROW = struct.pack("<2f", 1, 2)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.vec", b"", "holds no vectors"),
        ("v.vec", b"3 2\n", "holds no vectors"),
        ("v.vec", b"3 2\na 1 2\nb 1\nc 1 2\n", "line 3: a short row: 1 values, where 2"),
        ("v.txt", b"a 1\nb 1 2\nc 1 2\n", "line 1: a short row"),
        ("v.vec", b"2 2\na 1 2\nb  1\n", "line 3: a short row"),
        ("v.vec", b"2 2\na 1 2\nb 1 x\n", "line 3: expected 2 numbers after the word, found 'x'"),
        ("v.vec", b"2 2\na 1 2\nb 1 1_0\n", "line 3: expected 2 numbers"),
        ("v.vec", b"3 2\na 1 2\nb 1.5 2.5 c 1.5 2.5\nd 1 2\n", "line 3: more fields"),
        ("v.vec", b"2 2\na 1 2 3\nb 1 2 3\n", "line 1: the header gives 2 dim.* have 3"),
        ("v.vec", b"3 2\na 1 2\nb 1 0.2", "line 3: the file ends inside this row"),
        ("v.vec", b"2 2\na 1 2\nb 1 nan\n", "line 3: the vector of 'b' has a non-finite"),
        ("v.vec", b"2 2\na 1 2\nb 1 1e99\n", "line 3: .*non-finite"),
        ("v.vec", b"1 2\ncaf\xe9 1 2\n", "line 2: not valid UTF-8.*--encoding"),
        ("v.vec", "1 2\na 1 2\n".encode("utf-16"), "line 1: .*--encoding"),
        ("v.vec", b"2 2\ra 1 2\rb 1 2\r", "line 1: holds a lone CR"),
        ("v.tsv", b"0.5\t1.5\t2\n-0.25\t1\t2\n", "line 1: the rows start with values"),
        ("v.tsv", b"a\t0.5\t(1.5)\t2\n", "line 1: more fields"),
        ("v.txt", b"this is some prose\n", "line 1: not word vectors"),
        ("v.vec", b"1000000000000 300\na" + b" 1" * 300 + b"\n", "need about 1,350,000.0 GB"),
        ("v.bin", b"1000000000000 2\na " + ROW, "rows of 2 values need"),
        ("v.bin", b"1 999999999\na " + ROW, "the limits are 1 to 65,536"),
        ("v.bin", b"2 2\na " + ROW + b"b " + ROW[:5], "record 2: the file ends inside"),
        ("v.bin", b"2 2\na " + ROW + b"b", "record 2: the file ends inside"),
        ("v.bin", b"2 1\na " + ROW + b"b " + ROW, "record 2: no word starts here"),
        ("v.bin", b"1 2\na " + struct.pack("<2f", 1, np.nan), "record 1: .*non-finite"),
        ("v.bin", struct.pack("<2i", 793712314, 12), "fastText model ends inside its header"),
        ("v.bin", struct.pack("<9i", 100, 5, 5, 5, 5, 1, 2, 2, 2_000_000), "the early layout"),
        ("v.model", pickle.dumps({}), "pickle"),
        ("v.vec", gzip.compress(b"a 1 2\n"), "is compressed"),
        ("v.vec.gz", gzip.compress(b"a 1 2\n")[:-6], "v.vec.gz: "),
        ("v.parquet", b"a 1 2\n", "not readable as Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_place_and_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        raywe.load(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "words", "message"),
    [
        (b"5 2\na 1 2\nb 3 4\n", ["a", "b"], "promises 5 rows, and the file has 2"),
        (b"5 2\na 1 2 \nb 3 4 ", ["a", "b"], "promises 5 rows, and the file has 2"),
        (b"1 2\na 1 2\nb 3 4\n", ["a", "b"], "promises 1 rows, and the file has 2"),
        (b"3 2\na 1 2\na 9 9\nb 3 4\n", ["a", "b"], "line 3: duplicate words, such as 'a'"),
        (b"2 2\na 1 2\nroute 66 3 4\n", ["a", "route 66"], "line 3: the word holds a space"),
        (b"2 2\nroute 66 1 2\nb 3 4\n", ["route 66", "b"], "line 2: the word holds a space"),
        (b". . . 1 2\nb 3 4\n", [". . .", "b"], "line 1: the word holds a space"),
    ],
)
def test_doubtful_files_load_with_a_warning(tmp_path, caplog, content, words, message):
    (tmp_path / "v.vec").write_bytes(content)
    vectors = raywe.load(tmp_path / "v.vec")
    assert (vectors.words, vectors.matrix.tolist()) == (words, [[1, 2], [3, 4]])
    assert message in caplog.text
    assert len(caplog.records) == 1


@pytest.mark.parametrize("corner", ["word", ""])
def test_the_column_numbers_of_pandas_are_no_vector(tmp_path, corner):
    (tmp_path / "v.tsv").write_text(f"{corner}\t0\t1\t2\na\t0.5\t1\t2\n")
    assert raywe.load(tmp_path / "v.tsv").words == ["a"]


def test_words_that_would_pass_for_values_need_a_header(tmp_path):
    vectors = Vectors(["0.5", "1.5"], np.ones((2, 3), np.float32))
    with pytest.raises(InputError, match=r"write \.vec"):
        vectors.save(tmp_path / "v.txt")
    vectors.save(tmp_path / "v.vec")
    assert raywe.load(tmp_path / "v.vec").words == vectors.words


def test_line_numbers_hold_in_later_blocks(tmp_path):
    rows = [f"w{n} " + "0.125 " * 50 for n in range(9000)]
    rows[8000] = "short 1"
    (tmp_path / "v.txt").write_text("\n".join(rows))
    with pytest.raises(InputError, match="line 8001: a short row"):
        raywe.load(tmp_path / "v.txt")


def test_a_limit_reads_past_neither_a_huge_header_nor_a_cut(tmp_path):
    (tmp_path / "v.vec").write_bytes(b"1000000000000 2\na 1 2\nb 3 4\nc 5")
    assert raywe.convert(tmp_path / "v.vec", tmp_path / "out.vec", limit=2).words == ["a", "b"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"word": ["a", None], "vector": [[1.0], [2.0]]}, "row 2: the word is null"),
        ({"word": ["a", "b"], "vector": [[1.0, 2.0], [2.0]]}, "row 2: 1 values, where 2"),
        ({"word": ["a", "b"], "vector": [[1.0], [None]]}, "row 2: .*non-finite"),
        ({"en": ["a"], "fr": ["b"], "v": [[1.0]]}, "it has en, fr, v"),
    ],
)
def test_bad_parquet(tmp_path, columns, message):
    pq.write_table(pa.table(columns), tmp_path / "v.parquet")
    with pytest.raises(InputError, match=message):
        raywe.load(tmp_path / "v.parquet")


@pytest.mark.parametrize(
    ("words", "value", "message"),
    [
        (["a b"], 1, "cannot hold the word"),
        (["a"], np.nan, "non-finite"),
        (["a", "a"], 1, "repeats"),
    ],
)
@pytest.mark.parametrize("name", ["v.vec", "v.txt", "v.bin"])
def test_a_refused_write_keeps_the_earlier_file(tmp_path, name, words, value, message):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(InputError, match=message):
        Vectors(words, np.full((len(words), 2), value, np.float32)).save(tmp_path / name)
    assert (tmp_path / name).read_text() == "earlier"


def test_a_negative_row_count_in_a_parquet_footer_loses_no_row(tmp_path, caplog):
    path = tmp_path / "v.parquet"
    pq.write_table(pa.table({"word": [*"abc"], "vector": [[1.0], [2.0], [3.0]]}), path)
    path.write_bytes(path.read_bytes().replace(b"\x16\x06\x19", b"\x16\x05\x19"))  # In Thrift.
    assert raywe.load(path).matrix.tolist() == [[1], [2], [3]]
    assert "promises -3 rows" in caplog.text
