"""The API, in this process. test_on_ray.py covers what Serve adds."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raywe.errors import InputError
from raywe.serving.catalog import Catalog

EN_FR = {"source": "en", "target": "fr"}


def test_every_way_to_send_fields_gives_the_same(client):
    fields = {"q": "Été & chat\n", "source": "fr", "target": "en"}
    for options in (
        {"json": fields | {"api_key": "", "format": None, "secret": "ignored"}},
        {"json": fields | {"format": "", "alternatives": ""}},
        {"data": fields | {"alternatives": ""}},
        {"files": {name: (None, value) for name, value in fields.items()}},
        {"params": fields},
        {"content": json.dumps(fields)},
    ):
        assert client.post("/translate", **options) == {"translatedText": "Summer & cat\n"}


def test_replies_take_the_shape_of_q(client):
    assert client.translate(["cat", "", "dog"]) == {"translatedText": ["chat", "", "chien"]}
    assert client.translate([]) == {"translatedText": []}
    one = client.translate("cat", alternatives=2)
    assert len(one["alternatives"]) == 2 and "chat" not in one["alternatives"]
    assert client.translate(["cat", "zz"], alternatives=2)["alternatives"] == [
        one["alternatives"],
        [],
    ]


def test_languages_hold_both_directions(client):
    assert client.get("/languages").json() == [
        {"code": "de", "name": "German", "targets": ["en"]},
        {"code": "en", "name": "English", "targets": ["de", "fr"]},
        {"code": "fr", "name": "French", "targets": ["en"]},
    ]
    assert client.translate("cat", source="en-GB", target="DE")["translatedText"] == "katze"


def test_what_libretranslate_tolerates_is_taken(connect, client, planted, tmp_path):
    assert client.translate("a cat", alternatives=-1) == {"translatedText": "un chat"}
    for route in ("/suggest", "/translate_file"):
        client.post(route, 403, data={"q": "cat", **EN_FR})
    planted("pt-BR", "zh-Hant", (["gato", "cão"], ["貓", "狗"])).save(tmp_path)
    regional = connect([str(tmp_path)])
    for source, target in (("pt", "zh"), ("pb", "zt"), ("PT-br", "zh_hant")):
        assert regional.translate("gato", source=source, target=target)["translatedText"] == "貓"
    regional.translate("gato", 400, source="pt-BR", target="zh-Hans")


def test_auto_detects_each_text(client):
    reply = client.translate(["le chat", "der Hund", "the water"], source="auto", target="en")
    assert reply["translatedText"] == ["the cat", "the Dog", "the water"]
    assert [one["language"] for one in reply["detectedLanguage"]] == ["fr", "de", "en"]
    assert client.post("/detect", data={"q": "ich und der Hund"})[0]["language"] == "de"
    assert client.post("/detect", json={"q": ["le", "chat"]})[0]["language"] == "fr"
    assert client.translate("Hund", source="AUTO", target="en")["translatedText"] == "Dog"
    assert client.post("/detect", data={"q": "zz"})[0]["confidence"] == 33.3


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (
            '<a title="cat > dog" href=cat>A <b>cat</b></a>',
            '<a title="cat > dog" href=cat>Un <b>chat</b></a>',
        ),
        ("&lt;b&gt; c&#97;t &amp; dog < a", "&lt;gras&gt; chat &amp; chien &lt; un"),
        (
            "<!-- cat --><script>a<b</script><code>cat</code>cat",
            "<!-- cat --><script>a<b</script><code>cat</code>chat",
        ),
        ('<i translate="no"><i>cat</i>cat</i>cat', '<i translate="no"><i>cat</i>cat</i>chat'),
        ("<img class=notranslate>cat <b title='cat", "<img class=notranslate>chat <b title='cat"),
    ],
)
def test_html_keeps_its_tags(client, html, expected):
    assert client.translate(html, format="html")["translatedText"] == expected


def test_glossary_terms_are_fixed(client):
    glossary = {"red": "vermeil", "red house": "Moulin <Rouge>", "c++": "C++", "at": "@"}
    reply = client.translate("The Red House, red cat, c++ www.red.fr", glossary=glossary)
    assert reply["translatedText"] == "Le Moulin <Rouge>, vermeil chat, C++ www.red.fr"
    form = {"q": "<p>red house", "format": "html", "glossary": json.dumps(glossary), **EN_FR}
    assert client.post("/translate", data=form)["translatedText"] == "<p>Moulin &lt;Rouge&gt;"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"json": EN_FR}, "missing q"),
        ({"json": {"q": 7, **EN_FR}}, "bad q"),
        ({"json": {"q": "a", "source": "xx", "target": "fr"}}, "xx is not supported"),
        ({"json": {"q": "a", "source": "de", "target": "fr"}}, "No model"),
        ({"json": {"q": "a", "format": "pdf", **EN_FR}}, "bad format"),
        ({"json": {"q": "a", "alternatives": 10, **EN_FR}}, "bad alternatives"),
        ({"json": {"q": "a", "glossary": {" ": "x"}, **EN_FR}}, "bad glossary"),
        ({"json": {"q": [""] * 1001, **EN_FR}}, "limit of 1000"),
        ({"json": {"q": ["a" * 10_001] * 2, **EN_FR}}, "limit of 20000"),
        ({"json": ["cat"]}, "JSON object"),
        ({"content": '{"q": "\\ud800", "source": "en", "target": "fr"}'}, "Invalid"),
        ({"content": '{"q":' + "[" * 100_000}, "Invalid"),
        ({"content": "q=%E9t%E9&source=fr&target=en"}, "UTF-8"),
        ({"files": {"q": ("cat.txt", b"cat")}}, "Invalid"),
        (
            {"content": "cat", "headers": {"content-type": "multipart/form-data; boundary=x"}},
            "Invalid",
        ),
    ],
)
def test_bad_requests_get_400_and_a_cause(client, options, cause):
    assert cause in client.post("/translate", 400, **options)["error"]


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.sampled_from(["en", "auto", "html"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)
_NAMES = ["q", "words", "source", "target", "format", "alternatives", "glossary", "top"]


@given(st.dictionaries(st.sampled_from(_NAMES), _VALUES, max_size=2))
def test_any_json_gets_a_reply_that_the_openapi_describes(run, client, changes):
    description = client.get("/openapi.json").json()
    for path in ("/translate", "/words", "/detect"):
        fields = {"q": "cat", "words": ["cat"], **EN_FR, **changes}
        response = run(client.http.post(path, json=fields))
        reply = description["paths"][path]["post"]["responses"][str(response.status_code)]
        shape = reply["content"]["application/json"]["schema"]
        jsonschema.Draft202012Validator(shape | description).validate(response.json())


def test_two_alignments_for_one_direction_are_refused(models):
    with pytest.raises(InputError, match="second alignment for en-fr"):
        Catalog.open([models[0]] * 2)


def test_a_seq2seq_model_is_preferred_in_its_own_direction(connect, planted, translator, tmp_path):
    async def decode(pair, texts, top):
        return [[f"{pair[1]}:{text}"] for text in texts]

    planted("de", "fr").save(tmp_path)
    client = connect([str(tmp_path), translator], decode)
    assert client.translate("hund", source="de")["translatedText"] == "fr:hund"
    assert client.translate("chien", source="fr", target="de")["translatedText"] == "hund"
    alone = connect([translator], decode)
    assert alone.translate("der hund", source="auto")["translatedText"] == "fr:der hund"
    assert "alignment" in alone.post("/words", 400, json={"words": ["hund"]})["error"]
