"""/words, in this process."""

import numpy as np
import pytest

import raywe
from raywe.serving.translation import Translation

EN_FR = {"source": "en", "target": "fr"}


def test_words_are_the_alignments_candidates(client, planted):
    reply = client.post("/words", json={"words": ["Cat", "zz"], "top": 3, **EN_FR})
    known, unknown = reply["results"]
    expected = planted().candidates(["cat"], 3)[0]
    assert [one["word"] for one in known["translations"]] == [one.word for one in expected]
    figures = [[one["score"], one["confidence"]] for one in known["translations"]]
    np.testing.assert_allclose(figures, [one[1:] for one in expected], atol=1e-3)
    assert unknown == {"word": "zz", "known": False, "translations": []}


def test_the_shortcuts_for_one_word_change_no_reply(connect, run, models, monkeypatch):
    client = connect(models, max_chars=5)
    changes = [{"words": words} for words in (["Cat"], ["zz"], ["summer"], [7], [], "c", ["a"] * 2)]
    changes += [{"q": q} for q in ("Cat", "zz", "summer", "a cat", "", 7, ["cat"], None)]
    changes += [{"top": top} for top in (0, 1, 10, 11, "2", 2.5, True, None)]
    changes += [{"source": code} for code in ("EN", "auto", "fr", None, ["en"])]
    changes += [{"alternatives": count} for count in (0, 1, -1, "0", 0.0, False, [])]
    changes += [{"format": "html"}, {"format": "pdf"}, {"glossary": {"cat": "x"}}, {"glossary": 0}]

    def replies():
        asked = [{"words": ["cat"], "q": "cat", **EN_FR, **change} for change in changes]
        paths = "/words", "/translate"
        return [run(client.http.post(path, json=one)).text for one in asked for path in paths]

    short = replies()
    monkeypatch.setattr(Translation, "_plain_pair", lambda *_: None)
    assert short == replies()


def test_a_table_gives_back_any_spelling(connect, planted, tmp_path):
    targets = ["été", "a\nb", 'ÿ"\\', "貓🙂", "\0"]
    planted(words=([*"abcde"], targets)).save(tmp_path)
    reply = connect([str(tmp_path)]).post("/words", json={"words": [*"abcde"], "top": 10})
    given = [[one["word"] for one in result["translations"]] for result in reply["results"]]
    assert [best for best, *_ in given] == targets
    assert all(sorted(words) == sorted(targets) for words in given)


def test_words_beyond_the_table_are_searched_for(connect, planted, tmp_path, monkeypatch):
    monkeypatch.setattr("raywe.alignment.retrieval.TABLE_WORDS", 12)
    monkeypatch.setattr("raywe.serving.table.BLOCK_WORDS", 5)
    alignment = planted()
    alignment.save(tmp_path)
    words = alignment.source.words
    assert len(alignment.retriever.source.table_rows) == 12 < len(words)
    client = connect([str(tmp_path)])
    for text in (*words[10:14], " ".join(words)):
        best, *others = raywe.translate(alignment, text, top=4)
        assert client.translate(text) == {"translatedText": best}
        assert client.translate(text, alternatives=3)["alternatives"] == others
    reply = client.post("/words", json={"words": words * 2, "top": 10})
    for result, expected in zip(reply["results"], alignment.candidates(words * 2, 10), strict=True):
        given = [tuple(one.values()) for one in result["translations"]]
        assert given == [pytest.approx(tuple(one), abs=6e-5) for one in expected]
        assert all(round(score, 4) == score for _, score, _ in given)


def test_words_need_languages_only_when_there_is_a_choice(connect, client, models):
    assert "en to fr" in client.post("/words", 400, json={"words": ["cat"]})["error"]
    assert client.post("/words", data={"words": "hund", "source": "auto"})["source"] == "de"
    assert connect(models[:1]).post("/words", json={"words": ["cat"]})["target"] == "fr"


def test_unseen_words_go_through_subwords(connect, subword_model):
    client = connect([subword_model])
    (result,) = client.post("/words", json={"words": ["summers"]})["results"]
    assert not result["known"] and result["translations"][0]["word"] == "été"
    assert client.translate("summers")["translatedText"] == "summers"
