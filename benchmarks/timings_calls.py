"""One call of raywe or of a peer, timed inside its process, for timings.py.

    python timings_calls.py NAME ARGUMENTS_AS_JSON [OUT]

With OUT, a short call is repeated, and that folder is emptied each time.
This runs in the peer's own environment. Each function imports, and returns the call to time.
"""

import importlib
import json
import runpy
import shutil
import sys
import time
from pathlib import Path

CALL_SECONDS = 2


def repeated(run, budget):
    """The lower median of up to three runs. Another starts only within `budget` seconds."""
    runs = [run()]
    while len(runs) < 3 and sum(one["seconds"] for one in runs) < budget:
        runs.append(run())
    return sorted(runs, key=lambda one: one["seconds"])[(len(runs) - 1) // 2]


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
    from seq2seq_peers import BATCH, BEAM, CTRANSLATE2_BATCH

    def pieces(path):
        return [line.split(" ") for line in Path(path).read_text("utf-8").splitlines()]

    def call():
        sources = pieces(source)
        # A batch for each thread is faster than sharing each operation, even for a few sentences.
        share = -(-len(sources) // threads)
        model = ctranslate2.Translator(
            folder, compute_type="int8", inter_threads=threads, intra_threads=1
        )
        if target:
            model.score_batch(sources, pieces(target), max_batch_size=min(share, BATCH))
        else:
            most = min(share, CTRANSLATE2_BATCH)
            model.translate_batch(sources, beam_size=BEAM, max_batch_size=most)

    return call


def ctranslate2_export(folder):
    from seq2seq_peers import ctranslate2_store

    setup = json.loads(Path(folder, "setup.json").read_text())
    return lambda: ctranslate2_store(Path(folder), setup, "int8")


def main():
    name, arguments, *out = sys.argv[1:]
    call = globals()[name](*json.loads(arguments))

    def run():
        for folder in out:
            shutil.rmtree(folder)
            Path(folder).mkdir()
        start = time.perf_counter()
        call()
        return {"seconds": time.perf_counter() - start}

    seconds = repeated(run, CALL_SECONDS if out else 0)["seconds"]
    print("\n" + json.dumps({"call_seconds": seconds}))


if __name__ == "__main__":
    main()
