import csv
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raywe import InputError
from raywe.text.conllu import MAX_WORDS, read_conllu
from raywe.text.tagged import read_tagged

CONLLU = """\
# sent_id = 1
# text = Don't, Zoë
1-2|Don't|_|_|_|_|_|_|_|_
1|Do|do|AUX|VB|_|0|root|_|_
2|n't|not|PART|RB|_|1|advmod|_|_
2.1|go|go|VERB|VB|_|_|_|1:conj|_
3|,|,|PUNCT|,|_|1|punct|_|_
4|Zoë|Zoë|PROPN|NNP|_|1|vocative|_|SpaceAfter=No

1|"|"|PUNCT|``|_|3|punct|_|_
2|#|#|SYM|NN|_|3|dep|_|_
3|10 000|10 000|NUM|CD|_|0|root|_|_

""".replace("|", "\t")
WORDS = [["Do", "n't", ",", "Zoë"], ['"', "#", "10 000"]]
UPOS = [["AUX", "PART", "PUNCT", "PROPN"], ["PUNCT", "SYM", "NUM"]]
BIO = "New|B-LOC\nYork|I-LOC\nnull|O\n\n#|O\n#raywe|B-ORG\n"
SPANS = [(["New", "York", "null"], ["B-LOC", "I-LOC", "O"]), (["#", "#raywe"], ["O", "B-ORG"])]


@pytest.fixture
def read(tmp_path):
    def run(text, name="t.txt", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return [(one.words, one.tags) for one in read_tagged(str(tmp_path / name), **options)]

    return run


def through_a_spreadsheet(text):
    rows = [(line.split("\t") + [""] * 10)[:10] for line in text.splitlines()]
    quoted = [['"' + c.replace('"', '""') + '"' if c else c for c in row] for row in rows]
    return "".join("\t".join(row) + "\r\n" for row in quoted)


@pytest.mark.parametrize(
    "save",
    [
        str,
        str.rstrip,
        through_a_spreadsheet,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\r\r\n"),
        lambda text: text.replace("\n\n", "\n"),
        lambda text: text.replace("\n\n", "\n \n\n\ufeff"),
    ],
)
def test_conllu_however_it_is_saved(read, save):
    assert read(save(CONLLU)) == list(zip(WORDS, UPOS, strict=True))


def test_compression_encodings_and_the_other_column(read):
    assert read(gzip.compress(CONLLU.encode()), "t.conllu.gz", column="xpos")[1][1][0] == "``"
    assert read(CONLLU.encode("utf-16"), encoding="utf-16")[0][0] == WORDS[0]


def test_only_the_chosen_column_of_words_is_rewritten():
    blocks = list(read_conllu(CONLLU.splitlines(), "t"))
    assert "".join(block.text_with("upos", block.values("upos")) for block in blocks) == CONLLU
    changed = blocks[0].text_with("upos", list("abcd")).splitlines()
    assert [line.split("\t")[3] for line in changed[2:-1]] == ["_", "a", "b", "VERB", "c", "d"]


@pytest.mark.parametrize("separator", [" ", "\t", "\t\t", "  ", ",", ", ", ";"])
@pytest.mark.parametrize(
    "top", ["", "\ufeffword|tag\n", "My data\n\nToken|NER_tag\n", "-DOCSTART-|O\n\n", "# id = 7\n"]
)
def test_two_columns_however_they_are_saved(read, separator, top):
    assert read((top + BIO).replace("|", separator).replace("\n", "\r\n")) == SPANS


@pytest.mark.parametrize(
    "text",
    [
        "-DOCSTART- -X- -X- O\n\n" + BIO.replace("|", " NNP I-NP "),
        "".join(f"{line}|seen\n" if line else "\n" for line in BIO.splitlines()).replace("|", "\t"),
        BIO.replace("null|", "null ").replace("|", "\t"),
        ",Tag,Word,Notes\n0,B-LOC,New,\n1,I-LOC,York,ok\n2,O,null,\n3,,,\n4,O,#\n5,B-ORG,#raywe",
    ],
)
def test_further_columns_and_mixed_separators(read, text):
    assert read(text) == SPANS


def test_a_lemma_is_no_bio_tag(read):
    assert read("I-95 I-95 PROPN\nends end VERB\n") == [(["I-95", "ends"], ["PROPN", "VERB"])]


def test_a_sentence_with_a_missing_tag_is_skipped_and_named(read, caplog):
    assert read(CONLLU.replace("SYM", "_")) == [(WORDS[0], UPOS[0])]
    assert "line 10: the sentence that starts here has a word without a tag" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no sentences"),
        (CONLLU[:-12], "line 12: CoNLL-U has 10 columns .* has 7"),
        (CONLLU.replace("\t", " "), "line 3: CoNLL-U needs tabs"),
        (CONLLU.replace("1-2", "02-Jan"), "line 3: expected the ID 1, .* not '02-Jan'"),
        (CONLLU.replace("4\tZoë", "5\tZoë"), "line 8: expected the ID 4"),
        (CONLLU.replace("\tDo\t", "\t\t"), "line 4: the word .* is empty"),
        (CONLLU.replace("PUNCT", "_"), "every sentence has a word without a tag in its UPOS"),
        (CONLLU.encode("cp1252"), "line 2: not valid UTF-8.*--encoding"),
        (BIO.replace("|", "\t").encode("utf-16-le"), "line 1: holds NUL"),
        ("a O\nb\nc O\n", "line 2: expected a word and its tag, found 'b'"),
        ("a O\nNew York B-LOC\nc O\n", "line 2: expected a word and its tag"),
        ("My notes\n\na\tO\nb\tO\n", "line 1: expected a word and its tag"),
        ("".join(f"O w{n}\n" for n in range(9)), "9 tags for 1 words; put the word first"),
        ("1 a O\n2 b O\n3 c O\n", "first column holds numbers"),
        ("a O\n\n" * 20, "a blank line follows every word"),
        ("a O\n" * (MAX_WORDS + 1), "line 10001: .*limit of 10,000 words"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_errors_name_the_line_and_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


PAIRS = st.tuples(st.text("aé橋#,;\"'=1", min_size=1, max_size=4), st.sampled_from(["O", "B-X"]))


@given(st.lists(st.lists(PAIRS, max_size=4), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_what_a_spreadsheet_writes_is_read_back(tmp_path_factory, sentences, separator):
    path = tmp_path_factory.mktemp("sheet") / "t.csv"
    sentences = [[*pairs, ("end", "O")] for pairs in sentences]
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        for pairs in sentences:
            csv.writer(file, delimiter=separator).writerows([*pairs, ("", "")])
    assert [list(zip(*one[:2], strict=True)) for one in read_tagged(str(path))] == sentences


def test_the_english_web_treebank(shared):
    sentences = read_tagged(str(shared / "data/tagging/en_ewt-ud-dev.conllu"))
    assert (len(sentences), sum(len(one.words) for one in sentences)) == (2001, 25147)
