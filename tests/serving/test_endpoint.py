"""The HTTP behaviour, in this process. test_on_ray.py covers what Serve adds."""

import asyncio
import gc
import json
import shutil
import weakref

import httpx
import jsonschema
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from starlette.routing import request_response

import raywe
from raywe.config.serve import ServeJob, ServeSettings
from raywe.errors import InputError
from raywe.serving.admission import Admission
from raywe.serving.catalog import Catalog
from raywe.serving.decoding import Decoder
from raywe.serving.endpoint import Endpoint
from raywe.serving.metrics import Metrics
from raywe.serving.models import Latest
from raywe.serving.schema import Refusal
from raywe.serving.translation import Translation

EN_FR = {"source": "en", "target": "fr"}

_RUNNER = asyncio.Runner(loop_factory=asyncio.new_event_loop)
run = _RUNNER.run  # An endpoint lives on one event loop.


def teardown_module():
    _RUNNER.close()


class Client:
    def __init__(self, models, decode=None, **settings):
        self.catalog, metrics = Latest(models, Catalog.open), Metrics()

        async def two_replicas():
            await asyncio.sleep(0.01)
            return [metrics.snapshot()] * 2

        translation = Translation(ServeSettings(**settings), metrics, decode)
        app = request_response(Endpoint(self.catalog, translation, two_replicas).answer)
        self.http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test")

    def get(self, path, **options):
        return run(self.http.get(path, **options))

    def post(self, path, status=200, **options):
        response = run(self.http.post(path, **options))
        assert response.status_code == status, response.text
        assert status == 200 or list(response.json()) == ["error"]
        return response.json()

    def translate(self, q, status=200, **fields):
        return self.post("/translate", status, json={"q": q, **EN_FR, **fields})


@pytest.fixture(scope="module")
def client(models):
    return Client(models)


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


def test_what_libretranslate_tolerates_is_taken(client, planted, tmp_path):
    assert client.translate("a cat", alternatives=-1) == {"translatedText": "un chat"}
    for route in ("/suggest", "/translate_file"):
        client.post(route, 403, data={"q": "cat", **EN_FR})
    planted("pt-BR", "zh-Hant", (["gato", "cão"], ["貓", "狗"])).save(tmp_path)
    regional = Client([str(tmp_path)])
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


def test_words_are_the_alignments_candidates(client, planted):
    reply = client.post("/words", json={"words": ["Cat", "zz"], "top": 3, **EN_FR})
    known, unknown = reply["results"]
    expected = planted().candidates(["cat"], 3)[0]
    assert [one["word"] for one in known["translations"]] == [one.word for one in expected]
    figures = [[one["score"], one["confidence"]] for one in known["translations"]]
    np.testing.assert_allclose(figures, [one[1:] for one in expected], atol=1e-3)
    assert unknown == {"word": "zz", "known": False, "translations": []}


def test_the_shortcut_for_one_word_changes_no_reply(models, monkeypatch):
    client = Client(models, max_chars=5)
    changes = [{"words": words} for words in (["Cat"], ["zz"], ["summer"], [7], [], "c", ["a"] * 2)]
    changes += [{"top": top} for top in (0, 1, 10, 11, "2", 2.5, True, None)]
    changes += [{"source": code} for code in ("EN", "auto", "fr", None, ["en"])]

    def replies():
        asked = ({"words": ["cat"], **EN_FR, **change} for change in changes)
        return [run(client.http.post("/words", json=fields)).text for fields in asked]

    short = replies()
    monkeypatch.setattr(Translation, "_look_up_word", lambda *_: None)
    assert short == replies()


def test_words_beyond_the_table_are_searched_for(planted, tmp_path, monkeypatch):
    monkeypatch.setattr("raywe.alignment.retrieval.TABLE_WORDS", 12)
    monkeypatch.setattr("raywe.serving.lookup.BLOCK_WORDS", 5)
    alignment = planted()
    alignment.save(tmp_path)
    words = alignment.source.words
    assert len(alignment.retriever.source.table_rows) == 12 < len(words)
    client = Client([str(tmp_path)])
    for text in (*words[10:14], " ".join(words)):
        best, *others = raywe.translate(alignment, text, top=4)
        assert client.translate(text) == {"translatedText": best}
        assert client.translate(text, alternatives=3)["alternatives"] == others
    reply = client.post("/words", json={"words": words * 2, "top": 10})
    for result, expected in zip(reply["results"], alignment.candidates(words * 2, 10), strict=True):
        given = [tuple(one.values()) for one in result["translations"]]
        assert given == [pytest.approx(tuple(one), abs=6e-5) for one in expected]
        assert all(round(score, 4) == score for _, score, _ in given)


def test_words_need_languages_only_when_there_is_a_choice(client, models):
    assert "en to fr" in client.post("/words", 400, json={"words": ["cat"]})["error"]
    assert client.post("/words", data={"words": "hund", "source": "auto"})["source"] == "de"
    assert Client(models[:1]).post("/words", json={"words": ["cat"]})["target"] == "fr"


def test_unseen_words_go_through_subwords(subword_model):
    client = Client([subword_model])
    (result,) = client.post("/words", json={"words": ["summers"]})["results"]
    assert not result["known"] and result["translations"][0]["word"] == "été"
    assert client.translate("summers")["translatedText"] == "summers"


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
def test_any_json_gets_a_reply_that_the_openapi_describes(client, changes):
    description = client.get("/openapi.json").json()
    for path in ("/translate", "/words", "/detect"):
        fields = {"q": "cat", "words": ["cat"], **EN_FR, **changes}
        response = run(client.http.post(path, json=fields))
        reply = description["paths"][path]["post"]["responses"][str(response.status_code)]
        shape = reply["content"]["application/json"]["schema"]
        jsonschema.Draft202012Validator(shape | description).validate(response.json())


def test_a_large_body_is_refused_while_it_streams(models):
    client, sent = Client(models, max_bytes=1000), []

    async def chunks():
        for count in range(100):
            sent.append(count)
            yield b"a" * 400

    client.post("/translate", 413, content=chunks())
    assert len(sent) == 3
    client.post("/translate", 413, content=chunks(), headers={"content-length": "40000"})
    assert len(sent) == 3


def test_overload_is_refused_and_then_passes(models):
    client = Client(models, max_pending=4)

    async def burst():
        fields = {"q": "cat " * 200, **EN_FR}
        return await asyncio.gather(
            *(client.http.post("/translate", json=fields) for _ in range(20))
        )

    responses = run(burst())
    assert [response.status_code for response in responses] == [200] * 4 + [503] * 16
    assert responses[-1].headers["retry-after"] == "1"
    assert client.translate("cat")["translatedText"] == "chat"


def test_a_stalled_body_gives_its_place_up(models):
    async def stalled():
        yield b"q="
        await asyncio.Event().wait()

    client = Client(models, max_pending=1, timeout=0.2)
    client.post("/translate", 503, content=stalled())
    client.translate("cat")


def test_each_request_has_its_own_deadline():
    admission = Admission(9, seconds=0.3)

    async def hold(delay, seconds):
        await asyncio.sleep(delay)
        task = admission.enter()
        try:
            await asyncio.sleep(seconds)
        finally:
            admission.leave(task)

    async def main():
        tasks = [asyncio.create_task(hold(*one)) for one in ((0, 9), (0.25, 0.1), (0.1, 9), (0, 9))]
        asyncio.get_running_loop().call_later(0.05, tasks[3].cancel)  # As when a caller leaves.
        return await asyncio.gather(*tasks, return_exceptions=True)

    outcomes = [type(one) for one in run(main())]
    assert outcomes == [Refusal, type(None), Refusal, asyncio.CancelledError]


def test_other_sites_may_call_only_a_server_that_has_a_key_or_is_public(models):
    for settings, is_open in (({}, False), ({"api_key": "k"}, True), ({"public": True}, True)):
        http = Client(models, **settings).http
        preflight, reply = (run(ask("/translate")) for ask in (http.options, http.post))
        assert preflight.status_code == (204 if is_open else 405)
        assert ("access-control-allow-origin" in reply.headers) == is_open


def test_the_api_key_guards_work_and_metrics(models, monkeypatch):
    monkeypatch.setenv("RAYWE_API_KEY", "sésame")
    client = Client(models)
    for path in ("/translate", "/words", "/detect"):
        for key in (None, "", "wrong", ["sésame"]):
            client.post(path, 403, json={"q": "cat", "api_key": key, **EN_FR})
    client.translate("cat", api_key="sésame")
    assert client.get("/metrics").status_code == 403
    assert client.get("/metrics", headers={"authorization": "Bearer sésame".encode()}).is_success
    assert client.get("/health").status_code == client.get("/languages").status_code == 200
    bearer = {"authorization": "Bearer k"}
    assert Client(models, api_key="k").get("/metrics", headers=bearer).status_code == 200


def test_only_loopback_may_go_without_a_key(monkeypatch):
    monkeypatch.delenv("RAYWE_API_KEY", raising=False)
    for host in ("127.0.0.1", "::1", "localhost"):
        ServeSettings().check_exposure(host)
    for host in ("0.0.0.0", "::", "192.0.2.1", "localhost.example"):
        with pytest.raises(InputError, match="RAYWE_API_KEY"):
            ServeSettings().check_exposure(host)
        ServeSettings(api_key="k").check_exposure(host)
        ServeSettings(public=True).check_exposure(host)


def test_metrics_add_up_over_replicas_and_hold_no_user_text(models):
    client = Client(models)
    client.translate("the cat")
    client.translate("cat", 400, source="private")
    assert client.get("/private").status_code == 404
    scrape = client.get("/metrics").text
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(scrape)
        for sample in family.samples
    }
    assert samples["raywe_requests_total", "/translate", "400"] == 2
    assert samples["raywe_request_seconds_bucket", "/translate", "+Inf"] == 4
    assert samples["raywe_characters_total", "en", "fr"] == 14
    assert "private" not in scrape


def test_scrapes_do_not_queue_without_bound(client):
    async def burst():
        return await asyncio.gather(*(client.http.get("/metrics") for _ in range(10)))

    assert [response.status_code for response in run(burst())] == [200] * 8 + [503] * 2


def test_pages_load_nothing_from_elsewhere(client):
    for path in ("/", "/docs"):
        page = client.get(path)
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert "http:" not in page.text and "https:" not in page.text
    assert "glossary" in client.get("/docs").text


def test_only_a_good_new_version_replaces_the_old(planted, tmp_path):
    folder = tmp_path / "model"
    planted().save(folder)
    client = Client([str(folder)])
    assert client.catalog.refresh() is None
    newer = {"words": (["cat", "dog"], ["minou", "toutou"])}
    planted(**newer, verdict="failed").save(folder)
    assert client.catalog.refresh() == "refused"
    planted(**newer).save(folder)
    next(folder.glob("data-*/target.npy")).write_bytes(b"cut short")
    assert client.catalog.refresh() == "refused"
    shutil.rmtree(folder)
    assert client.catalog.refresh() is None
    assert client.translate("cat")["translatedText"] == "chat"
    planted(**newer).save(folder)
    assert client.catalog.refresh() == "loaded"
    assert client.translate("cat")["translatedText"] == "minou"


def test_old_versions_are_freed_without_the_collector(planted, translator, tmp_path):
    """A replica's first models are frozen, so a cycle among them would never be collected."""
    planted().save(tmp_path / "words")
    raywe.load(translator).save(tmp_path / "sentences")
    decoder = Decoder(ServeJob(models=[tmp_path / "sentences"], device="cpu"), threads=1)
    client = Client([str(tmp_path / "words"), str(tmp_path / "sentences")], decoder)
    gc.disable()
    try:
        client.translate("the cat", alternatives=1)
        client.translate("der hund", source="de")
        alignment = client.catalog.current.dictionaries["en", "fr"].alignment
        model = decoder.models.current["de", "fr"]
        old = [*map(weakref.ref, (alignment.source, alignment.retriever, *model.networks))]
        model.save(tmp_path / "sentences")
        del alignment, model
        assert client.catalog.refresh() == decoder.models.refresh() == "loaded"
        assert [one() for one in old] == [None] * 3
    finally:
        gc.enable()


def test_two_alignments_for_one_direction_are_refused(models):
    with pytest.raises(InputError, match="second alignment for en-fr"):
        Catalog.open([models[0]] * 2)


def test_a_seq2seq_model_is_preferred_in_its_own_direction(planted, translator, tmp_path):
    async def decode(pair, texts, top):
        return [[f"{pair[1]}:{text}"] for text in texts]

    planted("de", "fr").save(tmp_path)
    client = Client([str(tmp_path), translator], decode)
    assert client.translate("hund", source="de")["translatedText"] == "fr:hund"
    assert client.translate("chien", source="fr", target="de")["translatedText"] == "hund"
    alone = Client([translator], decode)
    assert alone.translate("der hund", source="auto")["translatedText"] == "fr:der hund"
    assert "alignment" in alone.post("/words", 400, json={"words": ["hund"]})["error"]


def test_waiting_sentences_leave_room_for_words(models, translator):
    async def main():
        is_free = asyncio.Event()

        async def decode(pair, texts, top):
            await is_free.wait()
            return [texts]

        http = Client([models[0], translator], decode, max_pending=4).http
        asked = [{"q": "hund", "source": "de", "target": "fr"}] * 4 + [{"q": "cat", **EN_FR}]
        calls = []
        for fields in asked:
            calls.append(asyncio.create_task(http.post("/translate", json=fields)))
            await asyncio.sleep(0.01)
        is_free.set()
        return [response.status_code for response in await asyncio.gather(*calls)]

    assert run(main()) == [200, 200, 200, 503, 200]
