"""`raywe serve` as a user runs it: one real process for the module, which the last test stops."""

import ipaddress
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import grpc
import httpx
import psutil
import pytest
from libretranslatepy import LibreTranslateAPI

import raywe

pytestmark = pytest.mark.ray

KEY = "open-sesame"


class Server(NamedTuple):
    url: str
    process: subprocess.Popen
    german: Path
    ray_folder: Path

    def post(self, path, **fields):
        return httpx.post(self.url + path, json={"api_key": KEY, **fields}, timeout=60)

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)


@pytest.fixture(scope="module")
def server(models, subword_model, translator, french_lm, tmp_path_factory):
    german = Path(shutil.copytree(models[1], tmp_path_factory.mktemp("served") / "de"))
    served = [subword_model, german, translator, "--lm", french_lm, "--lm-weight", "5"]
    command = [sys.executable, "-m", "raywe", "serve", *served, "--port", "0"]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # Short, for Ray's sockets.
        environment = os.environ | {"RAYWE_API_KEY": KEY, "RAY_TMPDIR": folder}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=environment, **pipes) as process:
            try:
                said = ""
                while not (url := re.search(r"serving at (\S+)", said)):
                    said += (line := process.stderr.readline())
                    assert line, said
                yield Server(url[1], process, german, Path(folder))
            finally:
                process.terminate()


def test_the_libretranslate_client_works_unchanged(server):
    client = LibreTranslateAPI(server.url, KEY)
    assert client.translate("Le chat voit un chien.", "fr", "en") == "The cat sees a dog."
    assert client.translate("l’été rouge", "auto", "en") == "l’summer red"
    assert client.detect("der Hund und ich")[0]["language"] == "de"
    assert [language["code"] for language in client.languages()] == ["de", "en", "fr"]
    with pytest.raises(OSError, match="403"):
        LibreTranslateAPI(server.url, "wrong").translate("cat", "en", "fr")


def test_batched_unseen_words_go_back_to_their_own_callers(server):
    expected = {"summers": "été", "houses": "maison", "waters": "eau"}

    def best(word):
        reply = server.post("/words", words=["cat", word], source="en", target="fr", top=2).json()
        assert [len(result["translations"]) for result in reply["results"]] == [2, 2]
        return reply["results"][1]["translations"][0]["word"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(best, [*expected] * 8)) == [*expected.values()] * 8


def test_concurrent_sentences_match_offline_decoding(server, translator):
    texts = ["der hund sieht katze", "katze frisst 12\n\nein haus 🙂", "wasser und sommer", ""] * 4
    expected = raywe.translate(translator, texts, top=2)

    def ask(text):
        reply = server.post("/translate", q=text, source="de", target="fr", alternatives=1).json()
        return [reply["translatedText"], *reply["alternatives"]]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, texts)) == expected
    assert expected[0][0] != texts[0]


def test_a_language_model_guides_its_own_direction(server, subword_model, french_lm):
    texts = ["The cat the dog house.", "water sees summer\n\n42 zz 🙂", "cat"]
    expected = raywe.translate(subword_model, texts, top=3, lm=french_lm, lm_weight=5)
    reply = server.post("/translate", q=texts, source="en", target="fr", alternatives=2).json()
    assert reply["translatedText"] == [best for best, *_ in expected]
    assert reply["alternatives"] == [others for _, *others in expected]
    assert expected != raywe.translate(subword_model, texts, top=3)


def test_a_large_body_gets_413(server):
    for content in (b"a" * (3 << 20), (b"a" * (1 << 16) for _ in range(48))):
        response = httpx.post(f"{server.url}/translate", content=content)
        assert response.status_code == 413 and "limit" in response.json()["error"]


def test_a_new_version_goes_live_without_a_failed_request(server, planted):
    answers, deadline = [], time.monotonic() + 60
    with httpx.Client(base_url=server.url) as client:
        while answers[-5:] != ["mieze"] * 5:
            if len(answers) == 5:
                planted("en", "de", (["cat", "dog"], ["mieze", "köter"])).save(server.german)
            fields = {"q": "cat", "source": "en", "target": "de", "api_key": KEY}
            answers.append(client.post("/translate", json=fields).json()["translatedText"])
            assert time.monotonic() < deadline
    assert answers == ["katze"] * (len(answers) - 5) + ["mieze"] * 5
    scrape = httpx.get(f"{server.url}/metrics", params={"api_key": KEY}).text
    assert 'raywe_model_reloads_total{outcome="loaded"} 1' in scrape


def test_every_port_beyond_loopback_wants_rays_token(server):
    for process in server.family():
        for listener in process.net_connections():
            if listener.status != psutil.CONN_LISTEN:
                continue
            address = ipaddress.ip_address(listener.laddr.ip.removeprefix("::ffff:"))
            own = f"127.0.0.1:{listener.laddr.port}"
            if address.is_loopback:
                continue
            if "HAProxy" in process.name():
                assert httpx.get(f"http://{own}/metrics").status_code == 401
                continue
            assert "ServeRepl" in process.name()
            with grpc.insecure_channel(own) as channel, pytest.raises(grpc.RpcError) as refusal:
                channel.unary_unary("/ray.serve.ASGIService/HandleRequest")(b"", timeout=30)
            assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_request_text_and_the_key_are_not_logged(server):
    fields = {"q": "confidential", "source": "en", "target": "fr", "api_key": KEY}
    assert httpx.post(f"{server.url}/translate", params=fields).status_code == 200
    assert server.post("/translate", q=["confidential", 1]).status_code == 400
    logs = [path for path in server.ray_folder.glob("*/session_2*/logs/**/*") if path.is_file()]
    assert any("replica" in path.name for path in logs)
    for path in logs:
        assert not re.search(f"confidential|{KEY}".encode(), path.read_bytes()), path


def test_mistakes_are_reported_before_ray_starts(cli, models, french_lm, tmp_path, monkeypatch):
    monkeypatch.delenv("RAYWE_API_KEY", raising=False)
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        for arguments, cause in (
            ([models[0], "--port", taken.getsockname()[1]], "is in use"),
            ([models[0], "--host", "0.0.0.0"], "RAYWE_API_KEY"),
            ([tmp_path / "none", "--port", 0], "no such folder"),
            ([models[1], "--lm", french_lm, "--port", 0], "no model of the target language"),
        ):
            said = cli("serve", *arguments, status=2).stderr
            assert cause in said and "Ray" not in said


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has HAProxy in front")
def test_without_a_replica_requests_are_refused_and_not_held(server):
    (replica,) = [
        one for one in server.family() if re.search("Replica:.*:Words", str(one.cmdline()))
    ]
    replica.kill()
    replica.wait(30)
    refusals = []
    while (reply := server.post("/translate", q="cat", source="en", target="fr")).is_error:
        refusals.append((reply.status_code, reply.headers["retry-after"], *reply.json()))
        assert len(refusals) < 600
        time.sleep(0.2)
    assert set(refusals) == {(503, "1", "error")}
    assert reply.json() == {"translatedText": "chat"}


def test_sigterm_stops_everything_quietly(server):
    family = server.family()
    server.process.send_signal(signal.SIGTERM)
    assert server.process.communicate(timeout=60) == ("", "")
    assert server.process.returncode == 0
    _, left = psutil.wait_procs(family, timeout=10)
    assert not [process for process in left if process.status() != psutil.STATUS_ZOMBIE]
    assert not list(server.ray_folder.iterdir())
