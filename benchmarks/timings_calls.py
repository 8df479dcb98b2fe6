"""One call of raywe or of a peer, timed inside its process, for timings.py.

    python timings_calls.py NAME ARGUMENTS_AS_JSON [--repeat FOLDER_TO_EMPTY]

This runs in the peer's own environment. Each function imports, and returns the call to time.
"""

import importlib
import json
import runpy
import shutil
import statistics
import sys
import time
from pathlib import Path

SHORT = 1.0
"""Seconds. What takes less is run three times, and the median counts."""


def raywe_verb(verb, arguments, settings, stdin):
    import raywe

    function = getattr(raywe, verb)

    def call():
        lines = [Path(stdin).read_text("utf-8").splitlines()] if stdin else []
        function(*arguments, *lines, **settings)

    return call


def embed_peer(name, text, out, settings):
    import embed_peers

    importlib.import_module("gensim.models")
    return lambda: getattr(embed_peers, name)(text, out, settings)


def fasttext_training(text, out, settings):
    from embed_peers import train_fasttext

    importlib.import_module("fasttext")
    return lambda: train_fasttext(text, settings).save_model(out)


def gensim_vectors(model, method=None, arguments=(), options=None):
    """Load a vector file, or gensim's own format mapped into memory; then call `method`."""
    from gensim.models import KeyedVectors

    def call():
        if model.endswith(".kv"):
            vectors = KeyedVectors.load(model, mmap="r")
        else:
            vectors = KeyedVectors.load_word2vec_format(model, binary=model.endswith(".bin"))
        if method:
            getattr(vectors, method)(*arguments, **(options or {}))

    return call


def vecmap(folder, *commands):
    """VecMap's scripts, one after another in this process."""
    sys.path.insert(0, folder)
    importlib.import_module("embeddings")

    def call():
        for script, *arguments in commands:
            sys.argv = [script, *arguments]
            runpy.run_path(f"{folder}/{script}", run_name="__main__")

    return call


def joeynmt_epoch(folder):
    from joeynmt.training import train
    from seq2seq_peers import joey_config

    config = joey_config(Path(folder), json.loads(Path(folder, "setup.json").read_text()))
    config["training"] |= {"epochs": 1, "learning_rate_warmup": 10, "overwrite": True}
    return lambda: train(0, None, config, skip_test=True)


def ctranslate2_model(folder, threads, source, target=None):
    """Translate the pieces in `source`, or score those in `target` as their translations."""
    sys.modules["torch"] = None  # Its converters import torch if they can, and it needs none.
    import ctranslate2
    from seq2seq_peers import BATCH, BEAM

    def pieces(path):
        return [line.split(" ") for line in Path(path).read_text("utf-8").splitlines()]

    def call():
        sources = pieces(source)
        shares = "inter_threads" if len(sources) > BATCH else "intra_threads"
        options = {"inter_threads": 1, "intra_threads": 1, shares: threads}
        model = ctranslate2.Translator(folder, compute_type="float32", **options)
        if target:
            model.score_batch(sources, pieces(target), max_batch_size=BATCH)
        else:
            model.translate_batch(sources, beam_size=BEAM, max_batch_size=BATCH)

    return call


def ctranslate2_export(folder):
    from seq2seq_peers import ctranslate2_decoding

    setup = json.loads(Path(folder, "setup.json").read_text())
    return lambda: ctranslate2_decoding(Path(folder), setup)


def main():
    name, arguments, *repeat = sys.argv[1:]
    call, times = globals()[name](*json.loads(arguments)), []
    while not times or (repeat and times[0] < SHORT and len(times) < 3):
        for out in repeat[1:]:
            shutil.rmtree(out)
            Path(out).mkdir()
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    print("\n" + json.dumps({"call_seconds": statistics.median(times)}))


if __name__ == "__main__":
    main()
