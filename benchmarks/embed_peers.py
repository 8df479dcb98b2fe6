"""The peers' whole jobs, text file to saved result, as programs for embed.py to time.

Each prints one JSON object, as `raywe embed --json` does.
"""

import json
import sys
import time
from importlib import import_module
from typing import Any


def gensim(text: str, out: str, settings: dict) -> dict:
    from gensim.models import FastText, Word2Vec

    hierarchical = settings["loss"] == "hs"
    model = (FastText if settings["subwords"] else Word2Vec)(
        vector_size=settings["dim"],
        sg=int(settings["model"] == "skipgram"),
        hs=int(hierarchical),
        negative=0 if hierarchical else settings["negative"],
        alpha=settings["lr"],
        workers=settings["threads"],
        **{name: settings[name] for name in ("window", "sample", "min_count", "seed")},
    )
    model.build_vocab(corpus_file=text)
    start = time.perf_counter()
    model.train(corpus_file=text, total_words=model.corpus_total_words, epochs=settings["epochs"])
    seconds = time.perf_counter() - start
    model.wv.save_word2vec_format(out, binary=True)
    return {"train_seconds": seconds}


def train_fasttext(text: str, settings: dict) -> Any:
    import fasttext

    return fasttext.train_unsupervised(
        text,
        epoch=settings["epochs"],
        ws=settings["window"],
        neg=settings["negative"],
        t=settings["sample"],
        minCount=settings["min_count"],
        thread=settings["threads"],
        verbose=0,
        **{name: settings[name] for name in ("model", "loss", "dim", "lr")},
    )


def fasttext(text: str, out: str, settings: dict) -> dict:
    import_module("fasttext")  # Before the clock starts.

    def train(epochs: int) -> tuple[Any, float]:
        start = time.perf_counter()
        return train_fasttext(text, settings | {"epochs": epochs}), time.perf_counter() - start

    model, seconds = train(settings["epochs"])
    model.save_model(out)
    setup = train(0)[1]  # It counts words and trains in one call.
    return {"train_seconds": seconds - setup, "extra_seconds": setup}


def phrases(text: str, out: str, settings: dict) -> dict:
    from gensim.models.phrases import Phrases
    from gensim.models.word2vec import LineSentence

    frozen = Phrases(LineSentence(text), min_count=settings["min_count"]).freeze()
    with open(out, "w", encoding="utf-8") as file:
        file.writelines(" ".join(frozen[sentence]) + "\n" for sentence in LineSentence(text))
    return {}


if __name__ == "__main__":
    name, text, out, settings = sys.argv[1:]
    peer = {"gensim": gensim, "fasttext": fasttext, "phrases": phrases}[name]
    print(json.dumps(peer(text, out, json.loads(settings))))
