"""The endpoint's speed beside an empty Serve deployment, and its conduct under overload.

    python benchmarks/serving.py [--seq2seq DIR --sentences FILE] [--soak SECONDS]

It starts its own endpoint on loopback and calls nothing else. The clients write prepared bytes to
sockets, since a full HTTP library would cost more than the server and hide any difference.
"""

import argparse
import asyncio
import itertools
import json
import random
import statistics
import string
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
from starlette.responses import Response

import raywe
from raywe.alignment.retrieval import TABLE_WIDTH, Retriever, Side
from raywe.config.serve import ServeJob
from raywe.pipelines.serve import serving
from raywe.storage.artifact import Artifact
from raywe.text.subwords import NgramHasher
from raywe.vectors.neighbours import unit
from raywe.vectors.subword_table import SubwordTable

CLIENTS = 16
HANG_SECONDS = 60
MOST_CONNECTIONS = 3000


def generate_alignment(folder, size, dim):
    """Random words, vectors and tables: a lookup costs the same whatever the tables hold."""
    rng = np.random.default_rng(1)
    matrix = unit(rng.normal(size=(size, dim)))
    subwords = SubwordTable(NgramHasher(3, 6, size), np.arange(size), matrix)
    sides = [raywe.Vectors(random_words(size, n), matrix, subwords=subwords) for n in (1, 2)]
    scores = -np.sort(-rng.random((size, TABLE_WIDTH), np.float32))
    rows = rng.integers(size, size=scores.shape, dtype=np.int32)
    radii = np.full(size, 0.4, np.float32)
    side = Side(matrix, radii, radii / 2, scores, rows)
    raywe.Alignment(*sides, "xa", "xb", stored=Retriever(side, side, "csls")).save(folder)


def random_words(count, seed):
    rng = random.Random(seed)
    return ["".join(rng.choices(string.ascii_lowercase, k=9)) for _ in range(count)]


def post(path, **fields):
    body = json.dumps(fields).encode()
    head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
    return f"{head}content-length: {len(body)}\r\n\r\n".encode() + body


async def exchange(connection, request):
    reader, writer = connection
    writer.write(request)
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    if b"chunked" in head:  # Only Serve's own error messages are.
        return int(head[9:12]), await reader.readuntil(b"0\r\n\r\n")
    length = head.partition(b"content-length:")[2].partition(b"\r")[0]
    return int(head[9:12]), await reader.readexactly(int(length or 0))


async def closed_loop(port, supply, clients, seconds):
    """Each client sends its next request when it has a reply. Gives requests/s and latencies."""
    latencies, started = [], time.perf_counter()

    async def client():
        connection = await asyncio.open_connection("127.0.0.1", port)
        while (sent := time.perf_counter()) < started + seconds:
            status, body = await exchange(connection, next(supply))
            if status != 200:
                raise RuntimeError(f"{status}: {body}")
            latencies.append(time.perf_counter() - sent)
        connection[1].close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return len(latencies) / (time.perf_counter() - started), latencies


def compare(port, loads, rounds, seconds):
    """Median items/s of each load. They take turns, so that drift touches all alike."""
    # Each turn goes on where the last stopped, so that no word is warm in a cache.
    loads = {name: (itertools.cycle(first), *rest) for name, (first, *rest) in loads.items()}
    results = {name: [] for name in loads}
    for length in [0.3] + [seconds] * rounds:  # The first turn warms up.
        for name, (supply, clients, _) in loads.items():
            results[name].append(asyncio.run(closed_loop(port, supply, clients, length)))
    return {name: report(name, results[name][1:], items) for name, (*_, items) in loads.items()}


def report(name, results, items=1):
    """Print a line for several results of `closed_loop`, and return their median items/s."""
    rates, latencies = zip(*results, strict=True)
    rate = items * statistics.median(rates)
    p50, p99 = 1000 * np.percentile(np.concatenate(latencies), [50, 99])
    print(f"{name:36}{rate:10,.0f}/s   p50 {p50:7.1f} ms   p99 {p99:7.1f} ms", flush=True)
    return rate


def time_words(port, alignment, rounds, seconds):
    from ray import serve

    from raywe.distributed.serve_app import QUIET

    @serve.deployment(
        max_ongoing_requests=8192,
        ray_actor_options={"num_cpus": 0},
        logging_config=QUIET,
    )
    class Empty:
        async def __call__(self):
            return Response(b"ok")

    serve.run(Empty.bind(), name="empty", route_prefix="/empty")
    pair = {"source": alignment.source_lang, "target": alignment.target_lang}
    drawn = random.Random(1).choices(alignment.source.words, k=100_000)
    unseen = random_words(10_000, 3)

    def batches(words, size):
        starts = range(0, len(words), size)
        return [post("/words", words=words[at : at + size], **pair) for at in starts]

    def single(path):
        return [post(path, q=word, **pair) for word in drawn]

    texts = single("/translate")
    loads = {
        "empty deployment": (single("/empty"), CLIENTS, 1),
        "/words, 1 word": (batches(drawn, 1), CLIENTS, 1),
        "/translate, 1 word": (texts, CLIENTS, 1),
        "/translate, 1 word, 1 client": (texts, 1, 1),
        "/words, 1,000 words, 2 clients": (batches(drawn, 1000), 2, 1000),
        "/words, 1 unseen word": (batches(unseen, 1), CLIENTS, 1),
    }
    rates = compare(port, loads, rounds, seconds)
    for name in ("/words, 1 word", "/translate, 1 word"):
        print(f"{name}: {rates[name] / rates['empty deployment']:.0%} of the empty deployment")
    serve.delete("empty")


def time_sentences(port, location, sentences, rounds, seconds):
    """Offline decoding on every core and the endpoint take turns on the same sentences."""
    from raywe.seq2seq.translator import Translator

    translator = Translator.read(Artifact(location))
    pair = {"source": translator.source_lang, "target": translator.target_lang}
    supply = itertools.cycle([post("/translate", q=sentence, **pair) for sentence in sentences])
    translator.translate(sentences[:64])
    asyncio.run(closed_loop(port, supply, CLIENTS, 0.5))
    offline, served = [], []
    for _ in range(rounds):
        started = time.perf_counter()
        translator.translate(sentences)
        offline.append(len(sentences) / (time.perf_counter() - started))
        served.append(asyncio.run(closed_loop(port, supply, CLIENTS, 2 * seconds)))
    print(f"{'offline batch decoding':36}{statistics.median(offline):10,.0f}/s")
    rate = report("/translate, 1 sentence", served)
    report("/translate, 1 sentence, 1 client", [asyncio.run(closed_loop(port, supply, 1, seconds))])
    print(f"sentences: {rate / statistics.median(offline):.0%} of offline")


class Overload:
    """Requests at twice the measured capacity, whether or not earlier ones have been answered."""

    def __init__(self, port, alignment):
        rng = random.Random(1)
        pair = {"source": alignment.source_lang, "target": alignment.target_lang}
        self.port, self.expected = port, {}
        for _ in range(50):
            text = " ".join(rng.choices(alignment.source.words, k=1000))
            self.expected[post("/translate", q=text, **pair)] = alignment.translate(text)
        supply = itertools.cycle(self.expected)
        self.rate = 2 * asyncio.run(closed_loop(port, supply, CLIENTS, 3))[0]

    async def run(self, seconds):
        """Count outcomes: a status, `wrong`, `hung` or `dropped`. Also gives the slowest reply."""
        outcomes, latencies, idle = Counter(), [], []
        slots = asyncio.Semaphore(MOST_CONNECTIONS)

        async def call(request):
            sent = time.perf_counter()
            try:
                async with asyncio.timeout(HANG_SECONDS), slots:
                    while idle and idle[-1][0].at_eof():
                        idle.pop()[1].close()
                    link = (
                        idle.pop()
                        if idle
                        else await asyncio.open_connection("127.0.0.1", self.port)
                    )
                    status, body = await exchange(link, request)
            except (OSError, EOFError) as error:
                outcomes["hung" if isinstance(error, TimeoutError) else "dropped"] += 1
                return
            is_wrong = (
                status == 200 and json.loads(body)["translatedText"] != self.expected[request]
            )
            outcomes["wrong" if is_wrong else status] += 1
            latencies.append(time.perf_counter() - sent)
            idle.append(link) if status in (200, 503) else link[1].close()

        started = time.perf_counter()
        async with asyncio.TaskGroup() as calls:
            for count in range(int(self.rate * seconds)):
                await asyncio.sleep(max(0, started + count / self.rate - time.perf_counter()))
                calls.create_task(call(random.choice(list(self.expected))))
        for _, writer in idle:
            writer.close()
        return dict(outcomes), max(latencies)


def soak(overload, seconds, steps=10):
    """Print a line for each step. A replica is killed just after the halfway mark."""
    print(f"{overload.rate:.0f} requests/s for {seconds:g} s", flush=True)
    for step in range(steps):
        soak_step(overload, seconds / steps, kill=step == steps // 2)


def soak_step(overload, seconds, kill):
    def family():
        return psutil.Process().children(recursive=True)

    async def run():
        if kill:
            replica = next(one for one in family() if one.name().startswith("ray::ServeRepl"))
            asyncio.get_running_loop().call_later(1, replica.kill)
        return await overload.run(seconds)

    outcomes, slowest = asyncio.run(run())
    living = [one for one in family() if one.status() != psutil.STATUS_ZOMBIE]
    megabytes = sum(one.memory_info().rss for one in living) / 1e6
    note = ", replica killed" if kill else ""
    print(f"{outcomes}, slowest {slowest:.1f} s, {megabytes:,.0f} MB{note}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alignment", help="by default, 200,000 random words of 100 dimensions")
    parser.add_argument("--seq2seq", help="a model to time on --sentences")
    parser.add_argument("--sentences", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="for each load in each round")
    parser.add_argument("--soak", type=float, help="overload for this many seconds instead")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not args.alignment:
            generate_alignment(folder, 200_000, 100)
        models = [args.alignment or folder, *([args.seq2seq] if args.seq2seq else [])]
        alignment = raywe.load(models[0])
        with serving(ServeJob(models=models, port=0, max_replicas=1)) as url:
            port = int(url.rpartition(":")[2])
            if args.soak:
                return soak(Overload(port, alignment), args.soak)
            time_words(port, alignment, args.rounds, args.seconds)
            if args.seq2seq:
                sentences = args.sentences.read_text().splitlines()
                time_sentences(port, args.seq2seq, sentences, args.rounds, args.seconds)
    return None


if __name__ == "__main__":
    main()
