import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raywe import InputError
from raywe.text.dictionary import read_dictionary

PAIRS = [("river", "rivière"), ("hill", "colline"), ("none", "null")]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "d.txt").write_bytes(text.encode(encoding))
    return read_dictionary(tmp_path / "d.txt", encoding)


@pytest.mark.parametrize("separator", [" ", "  ", "\t", "\t\t", " \t", ",", ", ", ";"])
@pytest.mark.parametrize(
    "top",
    [
        "",
        "\ufeff",
        "English|French\n",
        "source|target\n",
        "# my words\n",
        "My English and French words\n\nen|fr\n",
        "Glossary||\n||\n",
    ],
)
def test_separators_titles_and_headers(tmp_path, caplog, separator, top):
    text = top + "".join(f"{source}|{target}\n" for source, target in PAIRS)
    assert read(tmp_path, text.replace("|", separator).replace("\n", "\r\n")) == PAIRS
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize(
    "text",
    [
        "bank rive\nbank banque\nbank rive\nhill colline",
        "bank\trive, banque\nhill\tcolline",
        "bank,rive,banque\nhill,colline,",
        'bank,"rive; banque"\nhill,colline',
        'bank,"rive\nbanque"\r\nhill,colline',
        'bank\t"rive\nbanque"\nhill\tcolline',
        ",source,target\n0,bank,rive\n1,bank,banque\n2,hill,colline",
        "1;bank;rive\n2;bank;banque\n3;hill;colline",
        "Anglais;Nature;Français\nbank;n.f.;rive, banque\nhill;;colline",
        "\ufeffbank rive\nbank banque\n\ufeffhill colline",
        "bank rive 0.9\nbank banque 0,4\nhill colline 1",
        "source\ttarget\tscore\tkind\nbank\trive|banque\t0.9\tnoun\nhill\tcolline\t0.2",
    ],
)
def test_several_translations_and_further_columns(tmp_path, text):
    assert read(tmp_path, text) == [("bank", "rive"), ("bank", "banque"), ("hill", "colline")]


def test_entries_that_look_like_syntax(tmp_path):
    pairs = [("source", "source"), (",", ","), ('"', '"'), ("#", "#"), ("1.5", "1,5")]
    assert read(tmp_path, "\n".join(map(" ".join, pairs))) == pairs
    assert read(tmp_path, "ice cream;glace\ncafé;café", "cp1252")[0] == ("ice cream", "glace")


def test_numerals_are_no_row_numbers(tmp_path):
    assert read(tmp_path, "1\tun\tune\n2\tdeux\n3\ttrois")[1:3] == [("1", "une"), ("2", "deux")]


def test_a_stray_quote_joins_no_lines(tmp_path):
    pairs = [("quote", '"cite'), ("hill", "colline"), ("inch", 'pouce"')]
    assert read(tmp_path, "\n".join(map("\t".join, pairs))) == pairs


def test_mac_line_ends_short_titles_and_turned_columns(tmp_path):
    assert read(tmp_path, "My glossary\r\ra\tb\rc\td") == [("a", "b"), ("c", "d")]
    assert read(tmp_path, "Target word,Source word\npont,bridge") == [("bridge", "pont")]
    assert read(tmp_path, "French,English\npont,bridge") == [("pont", "bridge")]
    assert read_dictionary(tmp_path / "d.txt", languages=("en", "fr")) == [("bridge", "pont")]


def test_doubtful_rows_are_named(tmp_path, caplog):
    assert read(tmp_path, "a,b\nc,\n,d\ne,f") == [("a", "b"), ("e", "f")]
    assert "lines 2, 3: one field" in caplog.text
    assert read(tmp_path, "a\tb\tnoun\ne\tf\tverb") == [("a", "b"), ("e", "f")]
    assert "only the first two columns" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no word pairs"),
        ("one\ntwo\n", "no word pairs"),
        ("a b\npotato pomme de terre\n", "line 2: 4 fields and no tab"),
        ("a b\nc\0 d", "line 2: holds NUL"),
    ],
)
def test_errors(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


ENTRIES = st.from_regex(r"x[a-zé橋\"']{0,4}( [a-z]{1,3})?", fullmatch=True)


@given(st.lists(st.tuples(ENTRIES, ENTRIES), min_size=1, unique=True), st.sampled_from(",;\t"))
def test_what_a_spreadsheet_writes_is_read_back(tmp_path_factory, pairs, separator):
    path = tmp_path_factory.mktemp("sheet") / "d.csv"
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(pairs)
    assert read_dictionary(path) == pairs
