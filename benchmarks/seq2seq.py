"""Quality and speed of the sentence translators. Each result is printed as a line of JSON.

    python benchmarks/seq2seq.py DATA WORK PART... [--minutes M | --epochs N] [--set NAME=VALUE]

DATA holds multi30k/ and europarl.en-fr.parquet. Models are kept in WORK, and reused.

transformer, attention   Multi30k en-de, cased BLEU on val and test 2016
lstm                     the plain LSTM forwards and reversed, and an ensemble of three
europarl                 en-fr, on the file's own splits
memory                   the peak memory of preparing and streaming 1 and 10 times Europarl
training                 beside JoeyNMT; needs --joeynmt, the Python of an environment that has it
decoding                 --model beside --joeynmt and --ctranslate2, all with the same weights
precision                how far --model's scores in integers are from those in float32
"""

import argparse
import json
import os
import resource
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import sacrebleu
import torch
from seq2seq_peers import RUNS, median_speed

from raywe.config.job_file import apply_overrides
from raywe.config.seq2seq import Seq2SeqJob, Seq2SeqSettings
from raywe.evaluation.bleu import score_bleu
from raywe.hardware import usable_cores
from raywe.pipelines.seq2seq import run_seq2seq
from raywe.seq2seq.languages import Languages
from raywe.seq2seq.learning import Plan
from raywe.seq2seq.pairs import KIND, pair_stream, write_pairs
from raywe.seq2seq.translator import Translator
from raywe.storage.artifact import Artifact, write_artifact
from raywe.text.batching import BatchSize
from raywe.text.parallel import ParallelText
from raywe.training.worker import Worker

TEST = "test_2016_flickr"
PRECISIONS = "fp32", "int16", "int8"
SUMMARY = ("epochs", "train_seconds", "valid_loss", "parameters", "device", "precision", "batch")


def multi30k(args, split):
    return ParallelText([f"{args.data}/multi30k/{split}.{side}.gz" for side in ("en", "de")])


def train(args, name, **settings):
    values = {"out": args.work / name, "epochs": args.epochs, **settings}
    values["max_minutes"] = args.minutes or (None if args.epochs else 12)
    apply_overrides(values, args.set)
    return run_seq2seq(Seq2SeqJob.parse(values), reuse=True)


def scored(name, model, valid, test):
    score = score_bleu(model, test.read())
    return {
        "model": name,
        "bleu": score.score,
        "chrf": score.details["chrf"],
        "valid_bleu": score_bleu(model, valid.read()).score,
        "signature": score.details["signature"],
        **{key: model.summary.get(key) for key in SUMMARY},
    }


def on_multi30k(args, runs):
    """Score a model for each of `runs`, and the ensemble of those that have a seed."""
    names = "source", "target", "valid_source", "valid_target"
    paths = [*multi30k(args, "train").locations, *multi30k(args, "val").locations]
    texts, members = (multi30k(args, "val"), multi30k(args, TEST)), []
    for name, settings in runs.items():
        model = train(args, name, **dict(zip(names, paths, strict=True)), **settings)
        members += [model] if "seed" in settings else []
        yield scored(name, model, *texts)
    if members:
        yield scored("ensemble", Translator.ensemble(members), *texts)


def transformer(args):
    return on_multi30k(args, {"transformer": {}})


def attention(args):
    return on_multi30k(args, {"attention": {"arch": "attention"}})


def lstm(args):
    runs = {f"lstm-{seed}": {"arch": "lstm", "seed": seed} for seed in (1, 2, 3)}
    return on_multi30k(args, {"lstm-forward": {"arch": "lstm", "reverse_source": False}} | runs)


def europarl(args):
    path = str(args.data / "europarl.en-fr.parquet")
    texts = (ParallelText([path], split=split) for split in ("valid", "test"))
    yield scored("europarl", train(args, "europarl", source=path), *texts)


def prepare(text, valid, folder):
    with write_artifact(folder, KIND) as writer:
        write_pairs(text, valid, ("source", "target"), Seq2SeqSettings(), writer)
    return Artifact(folder)


def _prepare_file(path, folder):
    prepare(ParallelText([str(path)], split="train"), None, folder)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _stream(folder):
    pairs = sum(batch.examples for batch in pair_stream(Artifact(folder), BatchSize(4096), 1)(0))
    return pairs, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def memory(args):
    for times in (1, 10):
        source = pq.ParquetFile(args.data / "europarl.en-fr.parquet")
        path, folder = args.work / "repeated.parquet", args.work / "repeated"
        with pq.ParquetWriter(path, source.schema_arrow) as writer:
            for _ in range(times):
                for batch in source.iter_batches(20_000):
                    writer.write_batch(batch)
        # A fork server, because a child of this process would start from its peak.
        with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
            preparing = pool.submit(_prepare_file, path, folder).result()
            pairs, streaming = pool.submit(_stream, folder).result()
        yield {"pairs": pairs, "preparing_peak_mb": preparing, "streaming_peak_mb": streaming}


def hand_over(args, shape, languages, texts):
    """Write what the peers read: the same pieces, sizes and threads."""
    folder, tokens = args.work / "peers", languages.source.tokens
    folder.mkdir(exist_ok=True)
    for name, sentences in texts.items():
        lines = (" ".join(tokens[n] for n in ids) for ids in languages.source.encode(sentences))
        (folder / name).write_text("\n".join(lines) + "\n", "utf-8")
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n", "utf-8")
    setup = {"threads": args.threads, "updates": args.updates, "dropout": 0.1, "tokens": tokens}
    (folder / "setup.json").write_text(json.dumps(shape.resolved().model_dump() | setup))
    return folder


def run_peer(python, part, *arguments):
    command = [python, Path(__file__).with_name("seq2seq_peers.py"), part, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{part} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def training(args):
    """JoeyNMT makes --updates updates. raywe gets a quarter of that time, in each precision."""
    text, valid = multi30k(args, "train"), multi30k(args, "val").read()
    pairs = prepare(text, valid, args.work / "pairs")
    # Without label smoothing, both report the same loss.
    settings = Seq2SeqSettings(dropout=0.1, dropout_epochs=0, label_smoothing=0, validations=1)
    names = "train.en", "train.de", "val.en", "val.de"
    texts = dict(zip(names, [*text.read(), *valid], strict=True))
    folder = hand_over(args, settings, Languages.read(pairs), texts)
    peer = run_peer(args.joeynmt, "joeynmt_training", folder)
    yield {"system": "JoeyNMT", **peer}
    minutes = (peer["seconds"] / 4 + pairs.meta["seconds"]) / 60
    for name in ("auto", "fp32"):
        run = settings.replace(max_minutes=minutes, precision=name, batch_tokens=1024)
        summary = Plan(run, pairs.location)(Worker(torch.device("cpu"), args.threads)).summary
        speed = summary["tokens"] / summary["train_seconds"]
        yield {
            "system": f"raywe {summary['precision']}",
            "seconds": summary["train_seconds"],
            "tokens_per_second": speed,
            "valid_loss": summary["valid_loss"],
            "ratio": speed / peer["tokens_per_second"],
        }


def decoded(args):
    """The model, and the pairs to decode, longest first."""
    model = Translator.read(Artifact(args.model or args.work / "transformer"), "cpu")
    pairs = multi30k(args, args.split).read(args.sentences)
    order = np.argsort([len(ids) for ids in model.languages.source.encode(pairs.source)])[::-1]
    os.environ["OMP_NUM_THREADS"] = str(args.threads)
    return model, *([side[row] for row in order] for side in pairs)


def decoding(args):
    """Beam 5, in batches of sentences of like length. Only raywe also tokenises."""
    model, sources, targets = decoded(args)
    folder = hand_over(args, model.shapes[0], model.languages, {"test.en": sources})
    np.savez(folder / "weights.npz", **model.members[0].weights)
    results, code = {}, model.languages.target
    for name in PRECISIONS:
        speed, found = median_speed(partial(model.search, precision=name), sources, RUNS)
        results[f"raywe {name}"] = {"sentences_per_second": speed}, [f[0].text for f in found]
    numbers = {token: number for number, token in enumerate(code.tokens)}
    for name, *more in (["ctranslate2", "int8"], ["ctranslate2", "float32"], ["joeynmt"]):
        if python := getattr(args, name):
            peer = run_peer(python, f"{name}_decoding", folder, *more)
            texts = [code.decode([numbers[piece] for piece in row]) for row in peer.pop("pieces")]
            results[" ".join([name, *more])] = peer, texts
    for system, (figures, texts) in results.items():
        yield {
            "system": system,
            **figures,
            "bleu": sacrebleu.corpus_bleu(texts, [targets]).score,
            "same_as_fp32": float(np.mean(list(map(str.__eq__, results["raywe fp32"][1], texts)))),
            "ratio": results["raywe int8"][0]["sentences_per_second"]
            / figures["sentences_per_second"],
        }


def precision(args):
    """Errors in the references' log-probabilities, of whole sentences and for each token."""
    model, *sides = decoded(args)
    exact, lengths = np.transpose(model.score(*sides, "fp32"))
    for name in PRECISIONS[1:]:
        errors = abs(np.transpose(model.score(*sides, name))[0] - exact)
        for unit, each in {"sentence": errors, "token": errors / lengths}.items():
            yield {"precision": name, "error_per": unit, "mean": each.mean(), "most": each.max()}


def main():
    parts = {
        f.__name__: f
        for f in (transformer, attention, lstm, europarl, memory, training, decoding, precision)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--minutes", type=float, help="for each model; 12 without --epochs")
    parser.add_argument("--epochs", type=float)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--joeynmt", metavar="PYTHON")
    parser.add_argument("--ctranslate2", metavar="PYTHON")
    parser.add_argument("--model", help="a Transformer; otherwise that of the transformer part")
    parser.add_argument("--updates", type=int, default=2000, help="for JoeyNMT")
    parser.add_argument("--split", default=TEST, help="to decode, such as val")
    parser.add_argument("--sentences", type=int, default=1000)
    parser.add_argument("--threads", type=int, default=usable_cores(), help="beside the peers")
    args = parser.parse_args()
    if "training" in args.parts and not args.joeynmt:
        parser.error("training needs --joeynmt")
    args.work.mkdir(parents=True, exist_ok=True)
    for part in args.parts:
        for result in parts[part](args):
            print(json.dumps({"part": part, **result}), flush=True)


if __name__ == "__main__":
    main()
