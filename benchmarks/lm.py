"""Language models: perplexity on Brown, training speed, and the gain in translation.

python benchmarks/lm.py brown --brown data/brown --work runs/lm-benchmark
python benchmarks/lm.py speed --brown data/brown --work runs/lm-benchmark
python benchmarks/lm.py bleu --alignment DIR --lm DIR --pairs europarl.en-fr.parquet

`lm_brown.py` writes the Brown files. Each result is one line of JSON.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

import raywe
from raywe.config.job_file import read_job_file
from raywe.text.sentence_codes import END, PAD

JOB = Path(__file__).parents[1] / "jobs/bengio2003.yaml"
PLAIN_LINES = 32


def train(args, arch, **settings):
    job = read_job_file(JOB)
    names = {"text": "train", "valid": "valid", "vocabulary": "vocabulary"}
    job |= {key: args.brown / f"{name}.txt" for key, name in names.items()}
    return raywe.run(job, arch=arch, threads=args.threads, device="cpu", **settings)


def brown(args):
    for arch in args.arch:
        model = train(args, arch, out=args.work / arch)
        score = raywe.evaluate("perplexity", model, args.brown / "test.txt")
        figures = {name: model.summary[name] for name in ("epochs", "train_seconds", "parameters")}
        yield {"arch": arch, **figures, **score.to_json()}


class Plain(nn.Module):
    """The same sizes as `model`, written the usual way: float32 and a full softmax."""

    def __init__(self, model):
        super().__init__()
        shape, size = model.shape, len(model.tokens)
        self.order = shape.order if shape.arch == "nplm" else None
        self.embedding = nn.Embedding(size, shape.dim)
        if self.order:
            self.hidden = nn.Linear((self.order - 1) * shape.dim, shape.hidden)
            self.output = nn.Linear(shape.hidden, size)
        else:
            self.lstm = nn.LSTM(shape.dim, shape.dim, shape.layers, batch_first=True)
            self.output = nn.Linear(shape.dim, size)
            self.output.weight = self.embedding.weight

    def forward(self, targets):
        if self.order:
            inputs = nn.functional.pad(targets[:, :-1], (self.order - 1, 0), value=END)
            joined = self.embedding(inputs.unfold(1, self.order - 1, 1)).flatten(2)
            return self.output(self.hidden(joined).tanh())
        inputs = nn.functional.pad(targets[:, :-1], (1, 0), value=END)
        return self.output(self.lstm(self.embedding(inputs))[0])


def plain_speed(model, lines, seconds):
    """Tokens a second, in padded batches of lines of like length, which waste almost nothing."""
    network, encoded = Plain(model), model.tokens.encode(lines)
    optimizer = torch.optim.AdamW(network.parameters())
    batches = np.array_split(np.argsort(encoded.lengths), len(lines) // PLAIN_LINES)
    tokens, start = 0, None
    for number in np.random.default_rng(1).permutation(len(batches)):
        targets = torch.from_numpy(encoded.padded(batches[number]))
        logits = network(targets).flatten(0, 1)
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, targets.flatten(), ignore_index=PAD).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        if start is None:  # The first update has warmed up.
            start = time.perf_counter()
            continue
        tokens += int((targets != PAD).sum())
        if time.perf_counter() - start > seconds:
            break
    return tokens / (time.perf_counter() - start)


def speed(args):
    """raywe's figure is that of a whole short run, its first updates included."""
    torch.set_num_threads(args.threads)
    lines = (args.brown / "train.txt").read_text(encoding="utf-8").splitlines()
    for arch in args.arch:
        speeds = {}
        for precision in ("auto", "fp32"):
            run = {"epochs": args.epochs, "validations": 1, "dropout_epochs": 0}
            model = train(args, arch, out=args.work / "speed", precision=precision, **run)
            summary = model.summary
            speeds[summary["precision"]] = summary["tokens"] / summary["train_seconds"]
        plain = plain_speed(model, lines, args.seconds)
        ratios = {f"{name}_ratio": value / plain for name, value in speeds.items()}
        yield {"arch": arch, "plain": plain, **speeds, **ratios}


def bleu(args):
    torch.set_num_threads(args.threads)
    for lm in (None, args.lm):
        start = time.perf_counter()
        score = raywe.evaluate("bleu", args.alignment, args.pairs, lm=lm, split=args.split)
        figures = {"bleu": score.score, "chrf": score.details["chrf"]}
        yield {"lm": bool(lm), **figures, "seconds": time.perf_counter() - start}


def main():
    tasks = {task.__name__: task for task in (brown, speed, bleu)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=tasks)
    for name in ("brown", "work", "alignment", "lm", "pairs"):
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--arch", nargs="+", default=["nplm", "lstm"])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--split", default="test")
    parser.add_argument("--epochs", type=float, default=0.4, help="speed: for raywe")
    parser.add_argument("--seconds", type=float, default=10, help="speed: for the plain loop")
    args = parser.parse_args()
    for result in tasks[args.task](args):
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
