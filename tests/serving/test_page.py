"""The page in a real browser: `pytest -m slow`, with Chromium on PATH."""

import shutil
import socket
import threading

import pytest
import uvicorn
from starlette.routing import request_response

from raywe.config.serve import ServeSettings
from raywe.serving.catalog import Catalog
from raywe.serving.endpoint import Endpoint
from raywe.serving.metrics import Metrics
from raywe.serving.models import Latest
from raywe.serving.translation import Translation

pytestmark = pytest.mark.slow
playwright = pytest.importorskip("playwright.sync_api")


@pytest.fixture
def url(models):
    translation = Translation(ServeSettings(api_key="k"), Metrics(), None)
    app = request_response(Endpoint(Latest(models, Catalog.open), translation, None).answer)
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=offline)
        yield browser.new_page(viewport={"width": 1000, "height": 640})
        browser.close()


def test_type_translate_and_swap(url, page, tmp_path):
    requested, faults = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", faults.append)
    page.goto(url)
    text, translation = page.locator("#text"), page.locator("#translation")
    playwright.expect(page.locator("#target")).to_have_value("fr")

    text.fill("The red cat sees a dog.")
    playwright.expect(page.locator("#status")).to_contain_text("needs an api_key")
    page.fill("#key", "k")
    playwright.expect(translation).to_have_text("Le rouge chat voit un chien.")
    playwright.expect(page.locator("#alternatives li")).to_have_count(3)
    page.screenshot(path=tmp_path / "page.png")

    page.click("#swap")
    playwright.expect(translation).to_have_text("The red cat sees a dog.")
    playwright.expect(page.locator("#source")).to_have_value("fr")

    page.select_option("#source", "auto")
    text.fill("der Hund <img src=x onerror=alert(1)> <em>rot</em>")
    playwright.expect(translation).to_have_text("the Dog <img src=x onerror=alert(1)> <em>red</em>")
    playwright.expect(page.locator("#status")).to_have_text("Detected: German")
    assert page.locator("img, em").count() == 0

    page.click("text=API >> nth=0")
    playwright.expect(page.locator("h2").first).to_have_text("POST /translate")
    page.screenshot(path=tmp_path / "docs.png")
    assert not faults and all(address.startswith(url) for address in requested)
