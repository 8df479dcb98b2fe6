"""Who may call, and what the endpoint gives away."""

import traceback

import pytest
from prometheus_client.parser import text_string_to_metric_families

from raywe.config.serve import ServeSettings
from raywe.errors import InputError

EN_FR = {"source": "en", "target": "fr"}


def test_other_sites_may_call_only_a_server_that_has_a_key_or_is_public(connect, run, models):
    for settings, is_open in (({}, False), ({"api_key": "k"}, True), ({"public": True}, True)):
        http = connect(models, **settings).http
        preflight, reply = (run(ask("/translate")) for ask in (http.options, http.post))
        assert preflight.status_code == (204 if is_open else 405)
        assert ("access-control-allow-origin" in reply.headers) == is_open


def test_the_api_key_guards_work_and_metrics(connect, models, monkeypatch):
    monkeypatch.setenv("RAYWE_API_KEY", "sésame")
    client = connect(models)
    for path in ("/translate", "/words", "/detect"):
        for key in (None, "", "wrong", ["sésame"]):
            client.post(path, 403, json={"q": "cat", "api_key": key, **EN_FR})
    client.translate("cat", api_key="sésame")
    assert client.get("/metrics").status_code == 403
    assert client.get("/metrics", headers={"authorization": "Bearer sésame".encode()}).is_success
    assert client.get("/health").status_code == client.get("/languages").status_code == 200
    bearer = {"authorization": "Bearer k"}
    assert connect(models, api_key="k").get("/metrics", headers=bearer).status_code == 200


def test_only_loopback_may_go_without_a_key(monkeypatch):
    monkeypatch.delenv("RAYWE_API_KEY", raising=False)
    for host in ("127.0.0.1", "::1", "localhost"):
        ServeSettings().check_exposure(host)
    for host in ("0.0.0.0", "::", "192.0.2.1", "localhost.example"):
        with pytest.raises(InputError, match="RAYWE_API_KEY"):
            ServeSettings().check_exposure(host)
        ServeSettings(api_key="k").check_exposure(host)
        ServeSettings(public=True).check_exposure(host)


def test_metrics_add_up_over_replicas_and_hold_no_user_text(connect, models):
    client = connect(models)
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


def test_what_serve_logs_of_a_failed_search_holds_no_user_text(run):
    from raywe.distributed.serve_app import Sentences

    async def decoder(pair, texts, top):
        raise ValueError(texts[0])

    replica, texts = Sentences.__new__(Sentences), ["private"]
    replica._decoder = decoder
    with pytest.raises(RuntimeError, match="ValueError") as failure:
        run(replica(("en", "fr"), texts, 1))
    logged = "".join(traceback.format_exception(failure.value))
    assert "in decoder" in logged and "private" not in logged


def test_pages_load_nothing_from_elsewhere(client):
    for path in ("/", "/docs"):
        page = client.get(path)
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert "http:" not in page.text and "https:" not in page.text
    assert "glossary" in client.get("/docs").text
