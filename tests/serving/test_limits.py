"""What a replica refuses: too much, too many, or too slow."""

import asyncio

from raywe.serving.admission import Admission
from raywe.serving.schema import Refusal

EN_FR = {"source": "en", "target": "fr"}


def test_a_large_body_is_refused_while_it_streams(connect, models):
    client, sent = connect(models, max_bytes=1000), []

    async def chunks():
        for count in range(100):
            sent.append(count)
            yield b"a" * 400

    client.post("/translate", 413, content=chunks())
    assert len(sent) == 3
    client.post("/translate", 413, content=chunks(), headers={"content-length": "40000"})
    assert len(sent) == 3


def test_overload_is_refused_and_then_passes(connect, run, models):
    client = connect(models, max_pending=4)

    async def burst():
        fields = {"q": "cat " * 200, **EN_FR}
        return await asyncio.gather(
            *(client.http.post("/translate", json=fields) for _ in range(20))
        )

    responses = run(burst())
    assert [response.status_code for response in responses] == [200] * 4 + [503] * 16
    assert responses[-1].headers["retry-after"] == "1"
    assert client.translate("cat")["translatedText"] == "chat"


def test_a_stalled_body_gives_its_place_up(connect, models):
    async def stalled():
        yield b"q="
        await asyncio.Event().wait()

    client = connect(models, max_pending=1, timeout=0.2)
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

    outcomes = [type(one) for one in asyncio.run(main())]
    assert outcomes == [Refusal, type(None), Refusal, asyncio.CancelledError]


def test_scrapes_do_not_queue_without_bound(run, client):
    async def burst():
        return await asyncio.gather(*(client.http.get("/metrics") for _ in range(10)))

    assert [response.status_code for response in run(burst())] == [200] * 8 + [503] * 2


def test_waiting_sentences_leave_room_for_words(connect, run, models, translator):
    async def main():
        is_free = asyncio.Event()

        async def decode(pair, texts, top):
            await is_free.wait()
            return [texts]

        http = connect([models[0], translator], decode, max_pending=4).http
        asked = [{"q": "hund", "source": "de", "target": "fr"}] * 4 + [{"q": "cat", **EN_FR}]
        calls = []
        for fields in asked:
            calls.append(asyncio.create_task(http.post("/translate", json=fields)))
            await asyncio.sleep(0.01)
        is_free.set()
        return [response.status_code for response in await asyncio.gather(*calls)]

    assert run(main()) == [200, 200, 200, 503, 200]
