"""The endpoint's speed beside an empty Serve deployment, and its conduct under overload.

    python benchmarks/serving.py [--seq2seq DIR --sentences FILE] [--soak SECONDS]

It starts its own endpoint on loopback and calls nothing else. The clients write prepared bytes to
sockets, since a full HTTP library would cost more than the server and hide any difference.
"""

import argparse
import asyncio
import itertools
import json
import math
import random
import re
import statistics
import string
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from starlette.responses import Response

import raywe
from raywe.alignment.retrieval import TABLE_WIDTH, Retriever, Side
from raywe.config.serve import ServeJob
from raywe.pipelines.serve import serving
from raywe.serving.memory import tend_memory
from raywe.text.subwords import NgramHasher
from raywe.vectors.neighbours import unit
from raywe.vectors.subword_table import SubwordTable

CLIENTS = 16
TURN_SECONDS = 0.1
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


async def closed_loop(port, supply, clients, seconds=math.inf):
    """Each client sends its next request when it has a reply. Gives requests/s and latencies."""

    async def client(connection):
        for request in supply:
            sent = time.perf_counter()
            status, body = await exchange(connection, request)
            if status != 200:
                raise RuntimeError(f"{status}: {body}")
            latencies.append((now := time.perf_counter()) - sent)
            if now > started + seconds:
                break
        connection[1].close()

    connections = [await asyncio.open_connection("127.0.0.1", port) for _ in range(clients)]
    latencies, started = [], time.perf_counter()
    await asyncio.gather(*map(client, connections))
    return len(latencies) / (time.perf_counter() - started), latencies


def take_turns(port, loads, rounds, seconds, turns=1):
    """Each load's result for each round, in which it gets `seconds` in so many `turns`.

    Short turns in a random order let drift touch all alike. A round counts all of its turns, so a
    pause that comes only now and then is not lost in a median.
    """
    # Each turn goes on where the last stopped, so that no word is warm in a cache.
    loads = {name: (itertools.cycle(first), clients) for name, (first, clients) in loads.items()}
    for load in loads.values():
        asyncio.run(closed_loop(port, *load, 0.3))
    results, rng = {name: [] for name in loads}, random.Random(1)
    for _ in range(rounds):
        parts = defaultdict(list)
        for name in (name for _ in range(turns) for name in rng.sample([*loads], len(loads))):
            parts[name].append(asyncio.run(closed_loop(port, *loads[name], seconds / turns)))
        for name, own in parts.items():
            latencies = np.concatenate([times for _, times in own])
            took = sum(len(times) / rate for rate, times in own)
            results[name].append((len(latencies) / took, latencies))
    return results


def report(name, results, items=1):
    """Print a line for several results of `closed_loop`, with their median items/s."""
    rates, latencies = zip(*results, strict=True)
    rate = items * statistics.median(rates)
    p50, p99 = 1000 * np.percentile(np.concatenate(latencies), [50, 99])
    print(f"{name:36}{rate:10,.0f}/s   p50 {p50:7.1f} ms   p99 {p99:7.1f} ms", flush=True)


def report_share(name, results, baseline, rates):
    """Print the median and the range of each round's rate over the baseline's in that round."""
    shares = [own / rate for (own, _), rate in zip(results, rates, strict=True)]
    low, middle, high = np.percentile(shares, [0, 50, 100])
    print(f"{name}: {middle:.0%} of {baseline} ({low:.0%} to {high:.0%})", flush=True)


def time_words(port, alignment, rounds, seconds):
    from ray import serve

    from raywe.distributed.serve_app import QUIET

    @serve.deployment(
        max_ongoing_requests=8192,
        ray_actor_options={"num_cpus": 0},
        logging_config=QUIET,
    )
    class Empty:
        def __init__(self):
            tend_memory()  # So that the endpoint's settings for garbage collection are no edge.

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
    paired = {
        "empty deployment": (single("/empty"), CLIENTS),
        "/words, 1 word": (batches(drawn, 1), CLIENTS),
        "/translate, 1 word": (texts, CLIENTS),
    }
    results = take_turns(port, paired, rounds, seconds, turns=math.ceil(seconds / TURN_SECONDS))
    for name, own in results.items():
        report(name, own)
    rates = [rate for rate, _ in results.pop("empty deployment")]
    for name, own in results.items():
        report_share(name, own, "the empty deployment", rates)
    for name, load, items in (
        ("/translate, 1 word, 1 client", (texts, 1), 1),
        ("/words, 1,000 words, 2 clients", (batches(drawn, 1000), 2), 1000),
        ("/words, 1 unseen word", (batches(unseen, 1), CLIENTS), 1),
    ):
        report(name, take_turns(port, {name: load}, rounds, seconds)[name], items)
    serve.delete("empty")


def time_sentences(port, location, sentences, rounds, seconds, precision):
    """In each round, offline decoding on every core and the endpoint translate all `sentences`."""
    translator = raywe.load(location)
    pair = {"source": translator.source_lang, "target": translator.target_lang}
    requests = [post("/translate", q=sentence, **pair) for sentence in sentences]
    translator.translate(sentences, precision=precision)
    asyncio.run(closed_loop(port, iter(requests), CLIENTS, 0.5))
    offline, served = [], []
    for _ in range(rounds):
        started = time.perf_counter()
        translator.translate(sentences, precision=precision)
        offline.append(len(sentences) / (time.perf_counter() - started))
        served.append(asyncio.run(closed_loop(port, iter(requests), CLIENTS)))
    print(f"{'offline batch decoding':36}{statistics.median(offline):10,.0f}/s")
    report("/translate, 1 sentence", served)
    report_share("/translate, 1 sentence", served, "offline decoding", offline)
    alone = asyncio.run(closed_loop(port, iter(requests), 1, 2 * seconds))
    report("/translate, 1 sentence, 1 client", [alone])


class Overload:
    """Each kind of request at twice its capacity, whether or not earlier ones were answered."""

    def __init__(self, port, kinds):
        """`kinds` has, by name, requests with their right translations."""
        self.port, self.idle = port, []
        self.loads = {
            name: (kind, 2 * asyncio.run(closed_loop(port, itertools.cycle(kind), CLIENTS, 3))[0])
            for name, kind in kinds.items()
        }
        self.latencies = defaultdict(list)  # By kind and outcome.
        self.slots = asyncio.Semaphore(MOST_CONNECTIONS)

    async def run(self, seconds, steps=10):
        """Print a line for each step. Halfway, one replica of each deployment is killed."""
        async with asyncio.TaskGroup() as calls:
            for name, (_, rate) in self.loads.items():
                print(f"{name}: {rate:.0f} requests/s", flush=True)
                calls.create_task(self.send(calls, name, seconds))
            started = time.perf_counter()
            for step in range(1, steps + 1):
                await asyncio.sleep(started + step * seconds / steps - time.perf_counter())
                self.report(f"{step * seconds / steps:4.0f} s")
                if step == steps // 2:
                    for name, replica in replicas().items():
                        replica.kill()
                        print(f"killed {name}")
        self.report("   end")

    async def send(self, calls, name, seconds):
        expected, rate = self.loads[name]
        started, requests = time.perf_counter(), list(expected)
        for count in range(int(rate * seconds)):
            await asyncio.sleep(max(0, started + count / rate - time.perf_counter()))
            request = random.choice(requests)
            calls.create_task(self.call(name, request, expected[request]))

    async def call(self, name, request, expected):
        """Count the outcome: a status, `wrong`, `hung` or `dropped`."""
        sent = time.perf_counter()
        try:
            async with asyncio.timeout(HANG_SECONDS), self.slots:
                link = await self.connection()
                status, body = await exchange(link, request)
        except (OSError, EOFError) as error:
            outcome = "hung" if isinstance(error, TimeoutError) else "dropped"
        else:
            is_wrong = status == 200 and json.loads(body)["translatedText"] != expected
            outcome = "wrong" if is_wrong else str(status)
            # Only the endpoint's own replies are sure to leave the connection open.
            if body.startswith(b"{") and b"No replica" not in body:
                self.idle.append(link)
            else:
                link[1].close()
        self.latencies[f"{name} {outcome}"].append(time.perf_counter() - sent)

    async def connection(self):
        while self.idle:
            reader, writer = self.idle.pop()
            if not reader.at_eof():
                return reader, writer
            writer.close()
        return await asyncio.open_connection("127.0.0.1", self.port)

    def report(self, when):
        sizes = {"all": megabytes(psutil.Process().children(recursive=True))}
        sizes |= {name: megabytes([replica]) for name, replica in sorted(replicas().items())}
        outcomes = (
            f"{name}: {len(times)} in up to {max(times):.1f} s"
            for name, times in sorted(self.latencies.items())
        )
        print(f"{when}  {'; '.join(outcomes)}; MB {sizes}", flush=True)
        self.latencies.clear()


def replicas():
    """The process of a replica of each deployment."""
    found = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if name := re.match(r"ray::ServeReplica:[^:]+:(\w+)", " ".join(process.cmdline())):
                found[name[1]] = process
    return found


def megabytes(processes):
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return round(total / 1e6)


def right_answers(model, texts):
    pair = {"source": model.source_lang, "target": model.target_lang}
    requests = (post("/translate", q=text, **pair) for text in texts)
    return dict(zip(requests, model.translate(texts), strict=True))


def soak(port, alignment, seq2seq, sentences, seconds):
    rng = random.Random(1)
    texts = [" ".join(rng.choices(alignment.source.words, k=1000)) for _ in range(200)]
    kinds = {"texts": right_answers(alignment, texts)}
    if seq2seq:
        kinds["sentences"] = right_answers(raywe.load(seq2seq), sentences)
    asyncio.run(Overload(port, kinds).run(seconds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alignment", help="by default, 200,000 random words of 100 dimensions")
    parser.add_argument("--seq2seq", help="a model to time on --sentences")
    parser.add_argument("--sentences", type=Path)
    parser.add_argument("--precision", default="auto", help="of both sides, in timing sentences")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="for each load in each round")
    parser.add_argument("--soak", type=float, help="overload for this many seconds instead")
    args = parser.parse_args()
    if bool(args.seq2seq) != bool(args.sentences):
        parser.error("--seq2seq and --sentences go together")
    sentences = args.sentences.read_text().splitlines() if args.sentences else []
    with tempfile.TemporaryDirectory() as folder:
        if not args.alignment:
            generate_alignment(folder, 200_000, 100)
        models = [args.alignment or folder, *([args.seq2seq] if args.seq2seq else [])]
        alignment = raywe.load(models[0])
        precision = "auto" if args.soak else args.precision
        with serving(ServeJob(models=models, port=0, max_replicas=1, precision=precision)) as url:
            port = int(url.rpartition(":")[2])
            if args.soak:
                return soak(port, alignment, args.seq2seq, sentences, args.soak)
            time_words(port, alignment, args.rounds, args.seconds)
            if args.seq2seq:
                time_sentences(port, args.seq2seq, sentences, args.rounds, args.seconds, precision)
    return None


if __name__ == "__main__":
    main()
