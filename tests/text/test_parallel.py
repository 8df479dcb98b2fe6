import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raywe import InputError
from raywe.text.parallel import ParallelText

PAIRS = [('"Yes', "Oui"), ("None", "Aucun")]


def text_of(tmp_path, *contents, **options):
    paths = [tmp_path / f"side{n}" for n in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content.encode())
    return ParallelText(list(map(str, paths)), **options)


def parquet_of(tmp_path, table, **options):
    pq.write_table(pa.table(table), tmp_path / "p.parquet")
    return ParallelText([str(tmp_path / "p.parquet")], **options)


LINES = st.text('a" \r\x0b\x0c\x85\u2028', max_size=4).map(lambda line: line.rstrip("\r"))


@given(st.lists(st.tuples(LINES, LINES)), st.sampled_from(["\n", "\r\n"]))
def test_only_lf_ends_a_line_and_blanks_shift_nothing(tmp_path_factory, pairs, ending):
    pairs = [*pairs, ("last", "dernier")]
    sides = ending.join(s for s, _ in pairs), "".join(t + "\n" for _, t in pairs)
    expected = [pair for pair in pairs if all(map(str.strip, pair))]
    assert list(text_of(tmp_path_factory.mktemp("sides"), *sides)) == expected
    tsv = ending.join(map("\t".join, pairs))
    assert list(text_of(tmp_path_factory.mktemp("tsv"), tsv)) == expected


def test_unequal_lengths_are_refused_with_both_counts(tmp_path):
    with pytest.raises(InputError, match=r"side0 has 2 lines and .*side1 has 4"):
        text_of(tmp_path, "a\nb\n", "a\n\nb\nc\n").read(limit=1)
    assert len(list(text_of(tmp_path, "a\nb\n\n\n", "a\nb"))) == 2


def test_batches_can_be_read_again(tmp_path):
    text = text_of(tmp_path, "a\nb\nc", "x\ny\nz")
    assert (
        list(text.batches(2)) == list(text.batches(2)) == [(["a", "b"], ["x", "y"]), (["c"], ["z"])]
    )


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('"Yes\tOui\tCC0\nNone\tAucun\n', {}),
        ('source\ttarget\n"Yes\tOui\nNone\tAucun\n', {}),
        ('fr\ten\nOui\t"Yes\nAucun\tNone\n', {"languages": ["en", "fr"]}),
        ('French\tEnglish\nOui\t"Yes\nAucun\tNone\n', {"languages": ["en", "fr"]}),
        ('id\tb\ta\n1\tOui\t"Yes\n2\tAucun\tNone\n', {"columns": ["a", "b"]}),
        ('7\t"Yes\t8\tOui\n9\tNone\t10\tAucun\n', {"columns": ["2", "4"]}),
    ],
)
def test_tsv_layouts(tmp_path, content, options):
    assert list(text_of(tmp_path, content, **options)) == PAIRS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\tb\nc d\n", "line 2: expected 2 columns"),
        ("7\ta\tb\n", "ids"),
        ("\n", "no sentence"),
        ("a\tb\rc\td\r", "lone CR"),
    ],
)
def test_bad_tsv(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        list(text_of(tmp_path, content))


def test_parquet_columns_splits_and_nulls(tmp_path):
    columns = {
        "fr": ["Oui", None, "Aucun", "Non"],
        "en": ['"Yes', "Lost", "None", "No"],
        "split": ["test", "test", "test", "train"],
    }
    options = {"languages": ["en", "fr"], "default_split": "test"}
    assert list(parquet_of(tmp_path, columns, **options)) == PAIRS
    assert list(parquet_of(tmp_path, columns, split="all", **options)) == [*PAIRS, ("No", "Non")]
    assert list(parquet_of(tmp_path, columns, split="train")) == [("Non", "No")]
    with pytest.raises(InputError, match="choose --split from test, train, all"):
        list(parquet_of(tmp_path, columns, split="dev"))
    with pytest.raises(InputError, match="text columns are: fr, en, de"):
        list(parquet_of(tmp_path, columns | {"de": columns["en"]}))


def test_hugging_face_translation_structs(tmp_path):
    rows = [{"fr": french, "en": english} for english, french in PAIRS]
    assert list(parquet_of(tmp_path, {"translation": rows}, columns=["en", "fr"])) == PAIRS


def test_a_header_below_a_title_is_still_a_header(tmp_path):
    (tmp_path / "p.tsv").write_text("My pairs\t\n\t\nfr\ten\nOui.\tYes.\n")
    assert list(ParallelText([str(tmp_path / "p.tsv")], languages=("en", "fr"))) == [
        ("Yes.", "Oui.")
    ]
