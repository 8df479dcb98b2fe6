"""Every feature through every interface, beside its peer, as one Markdown table.

    python benchmarks/timings.py DATA WORK [ROW...] [--size small|large] [options for the peers]

DATA holds mono/{de,en,ko}.parquet, dict/, eval/, parallel/multi30k/ and tagging/brown.zip. Inputs
are made from it and kept in WORK. docs/timings.md says what the columns mean.
"""

import argparse
import http.client
import json
import shutil
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path

import psutil
from measure import PeakMemory, flags, measure
from timings_calls import CALL_SECONDS, repeated
from timings_inputs import Inputs
from timings_rows import OUT, ROWS

import raywe
from raywe.pipelines.run import KINDS
from raywe.serving.ports import free_port
from raywe.storage.files import content_hash

CALLS = Path(__file__).with_name("timings_calls.py")
RAYWE = [sys.executable, "-m", "raywe"]
PROCESS_SECONDS = 1.2
HEADS = (
    *("Work", "Input", "Command", "Job file", "Python", "HTTP", "MB"),
    *("Peer", "Process", "Call", "MB", "Ratio, process", "Ratio, call"),
)
MODULES = {
    "gensim": "gensim",
    "fastText": "fasttext",
    "JoeyNMT": "joeynmt",
    "CTranslate2": "ctranslate2",
}


class Timer:
    def __init__(self, options):
        self.options, self.out, self._peer_times = options, options.work / "out", {}

    def _as_json(self, values):
        return json.dumps(values, default=str).replace(f'"{OUT}/', f'"{self.out}/')

    def _run(self, command, stdin=None, **variables):
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir(parents=True)
        compiled = _last_compiled()
        figures = measure(json.loads(self._as_json(command)), stdin, **variables)
        if _last_compiled() != compiled:  # First runs have rows of their own.
            return self._run(command, stdin, **variables)
        log = f"{figures['seconds']:6.2f} s  {' '.join(map(str, command[1:]))}"
        with (self.options.work / "commands.log").open("a") as file:
            print(log, file=file)
        return figures

    def _process(self, command, stdin=None, **variables):
        return repeated(partial(self._run, command, stdin, **variables), PROCESS_SECONDS)

    def _call(self, python, function, arguments):
        return [python, CALLS, function, self._as_json(arguments)]

    def command(self, row):
        values = (v if isinstance(v, list) else [v] for v in row.arguments.values())
        arguments = [one for value in values for one in value]
        settings = json.loads(self._as_json(row.settings))
        command = [*RAYWE, *row.verb.split(), *arguments, *flags(settings)]
        if row.verb == "serve":
            with _served(command) as (_, figures):
                return figures()
        fresh = {"NUMBA_CACHE_DIR": self.out / "numba"} if row.is_first_run else {}
        return None if row.verb == "run" else self._process(command, row.stdin, **fresh)

    def _job_file(self, row):
        kind = "dictionary" if row.verb == "run" else row.verb.removeprefix("train ")
        if kind not in KINDS:
            return None
        path = self.options.work / "job.yaml"
        path.write_text(self._as_json({"kind": kind} | row.arguments | row.settings))
        return path

    def job(self, row):
        path = self._job_file(row)
        return path and self._process([*RAYWE, "run", path])

    def python(self, row):
        if row.verb == "serve":  # The call does not return, and the command adds nothing to it.
            return None
        arguments = [list(row.arguments.values()), row.settings]
        if row.verb == "run":
            arguments = [[self._job_file(row)], {}]
        verb = row.verb.replace(" ", "_")
        call = self._call(sys.executable, "raywe_verb", [verb, *arguments, row.stdin])
        figures = self._run([*call, self.out])
        return figures | {"seconds": figures["call_seconds"]}

    def is_missing(self, peer):
        place = getattr(self.options, peer.lower())
        return not (_has_module(place, MODULES[peer]) if peer in MODULES else place)

    def peer(self, call):
        """A call that several rows share is timed once."""
        place, arguments = getattr(self.options, call.peer.lower()), call.arguments
        if call.peer == "VecMap":
            place, arguments = sys.executable, [place, *arguments]
        if call.peer == "CTranslate2" and not arguments[0].exists():
            self._run(self._call(place, "ctranslate2_export", [arguments[0].parent]))
        command = tuple(self._call(place, call.function, arguments))
        if command not in self._peer_times:
            figures = self._process(command)
            if figures["call_seconds"] < CALL_SECONDS / 2:
                figures["call_seconds"] = self._run([*command, self.out])["call_seconds"]
            self._peer_times[command] = figures
        return self._peer_times[command]

    def row(self, row):
        """The figures of each interface that the row's verb has, and of its peer."""
        _read_into_cache([*row.arguments.values(), row.stdin, row.peer])
        figures = {name: getattr(self, name)(row) for name in row.interfaces}
        row.missing = [call.peer for call in row.peer if self.is_missing(call.peer)]
        if row.peer and not row.missing:
            parts = [self.peer(call) for call in row.peer]
            figures["peer"] = {
                key: combine(part[key] for part in parts)
                for key, combine in {"seconds": sum, "call_seconds": sum, "peak_gb": max}.items()
            }
        return {name: values for name, values in figures.items() if values}


def _last_compiled():
    caches = Path(raywe.__file__).parent.glob("*/__pycache__/*.nbi")
    return max((path.stat().st_mtime for path in caches), default=0)


def _read_into_cache(inputs):
    """So that whoever comes first does not also wait for the disk."""
    for one in inputs:
        if isinstance(one, list | tuple):
            _read_into_cache(one)
        elif isinstance(one, Path):
            paths = one.rglob("*") if one.is_dir() else one.parent.glob(f"{one.name}*")
            for path in filter(Path.is_file, paths):
                content_hash(str(path))


@cache
def _has_module(python, name):
    probe = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({name!r}))"
    return subprocess.run([python, "-c", probe]).returncode == 0


@contextmanager
def _served(command):
    """Yield the port of a new server on loopback once it answers, and a way to its figures."""
    port, start = free_port("127.0.0.1", 0), time.perf_counter()
    process = psutil.Popen([*map(str, command), f"--port={port}"], stderr=subprocess.PIPE)
    peak = PeakMemory(process)
    try:
        if not any(b"serving at" in line for line in process.stderr):
            sys.exit(f"{command} did not start")
        seconds = time.perf_counter() - start
        yield port, lambda: {"seconds": seconds, "peak_gb": peak.gigabytes()}
    finally:
        peak.gigabytes()
        process.terminate()
        process.communicate()


def _post_all(port, requests):
    bodies = [json.dumps(body).encode() for body in requests.bodies]
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        start = time.perf_counter()
        for body in bodies:
            connection.request("POST", requests.route, body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            if (text := reply.read()) and reply.status != 200:
                sys.exit(f"{requests.route}: {text.decode()}")
        return {"seconds": time.perf_counter() - start}


def time_http(rows):
    """Each row's figures over HTTP. One server answers for all, and then leaves the cores."""
    figures = [{} for _ in rows]
    if models := dict.fromkeys(row.http.model for row in rows if row.http):
        _read_into_cache(list(models))
        with _served([*RAYWE, "serve", *models, "--max-chars=200000"]) as (port, stop_watching):
            stop_watching()
            for row, own in zip(rows, figures, strict=True):
                if row.http:
                    _post_all(port, row.http._replace(bodies=row.http.bodies[:1]))
                    own["http"] = repeated(partial(_post_all, port, row.http), PROCESS_SECONDS)
    return figures


def line(row, figures):
    def seconds(name, key="seconds"):
        if name not in figures:
            return ""
        value = figures[name][key]
        text = f"{value:.{1 if value >= 10 else 2 if value >= 0.1 else 3}f}"
        return "<0.001" if text == "0.000" else text

    def megabytes(*names):
        sizes = [1000 * figures[name]["peak_gb"] for name in names if name in figures]
        return f"{max(sizes):,.0f}" if sizes else ""

    def ratio(key, *names):
        ours = [figures[name]["seconds"] for name in names if name in figures]
        if not (ours and "peer" in figures):
            return ""
        value = figures["peer"][key] / max(ours)
        text = f"{value:.{0 if value >= 10 else 1 if value >= 1 else 2}f}"
        return text if value >= 2 else f"**{text}**"

    peer = " + ".join(dict.fromkeys(call.peer for call in row.peer))
    cells = [
        *(row.work, row.input, *map(seconds, ("command", "job", "python", "http"))),
        megabytes("command", "job"),
        f"{row.missing[0]} is missing" if row.missing else peer,
        *(seconds("peer"), seconds("peer", "call_seconds"), megabytes("peer")),
        *(ratio("seconds", "command", "job"), ratio("call_seconds", "python")),
    ]
    return f"| {' | '.join(cells)} |"


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=lambda name: Path(name).absolute())
    parser.add_argument("work", type=lambda name: Path(name).absolute())
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)}; by default all")
    parser.add_argument("--size", choices=["small", "large"], help="by default both")
    parser.add_argument("--inputs-only", action="store_true", help="make the inputs, and stop")
    parser.add_argument("--translator", type=Path, help="English to German; else one is trained")
    parser.add_argument("--vecmap", metavar="FOLDER", help="a copy of VecMap")
    for peer, module in MODULES.items():
        text = f"a Python that has {peer}; by default this one"
        parser.add_argument(f"--{module}", metavar="PYTHON", default=sys.executable, help=text)
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"no row is called {unknown[0]}")
    return options


def main():
    options = parse_options()
    inputs, rows = Inputs(options.data, options.work / "inputs", options.translator), []
    for name in options.rows or ROWS:
        sizes = [options.size] if options.size else ["small", "large"]
        by_size = filter(None, (list(ROWS[name](inputs, size)) for size in sizes))
        rows += [row for pair in zip(*by_size, strict=True) for row in pair]
    if options.inputs_only:
        return
    print(f"| {' | '.join(HEADS)} |\n{'|---' * len(HEADS)}|")
    timer, failures = Timer(options), []
    for row, figures in zip(rows, time_http(rows), strict=True):
        try:
            print(line(row, figures | timer.row(row)), flush=True)
        except SystemExit as failure:
            print(f"| {row.work} | {row.input} | failed |", flush=True)
            failures.append(f"{row.work}, {row.input}: {failure}")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
