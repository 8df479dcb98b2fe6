"""The tagger's accuracy with each part left out, and its speed against a plain PyTorch loop.

python benchmarks/tagging.py ablations TRAIN TEST [--vectors FILE] [--seeds 3]
python benchmarks/tagging.py speed TRAIN [--threads 2]
"""

import argparse
import random
import statistics
import time

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

import raywe
from raywe.text.tagged import read_tagged

ABLATIONS = {
    "default": {},
    "no CRF": {"crf": False},
    "forward only": {"direction": "forward"},
    "backward only": {"direction": "backward"},
    "forward only, no CRF": {"direction": "forward", "crf": False},
    "no spelling": {"spelling": False},
}


def ablations(options: argparse.Namespace) -> None:
    rows = ABLATIONS | ({"vectors": {"vectors": options.vectors}} if options.vectors else {})
    for name, settings in rows.items():
        scores = [
            raywe.evaluate(
                "tagging",
                raywe.train_tagger(options.train, seed=seed, threads=options.threads, **settings),
                options.test,
            )
            for seed in range(1, options.seeds + 1)
        ]
        each = [score.score for score in scores]
        unknown = statistics.fmean(score.details["unknown_accuracy"] for score in scores)
        print(
            f"{name}: {statistics.fmean(each):.2f} ({min(each):.2f} to {max(each):.2f}); "
            f"unknown words {unknown:.1f}; coverage {scores[0].coverage:.1f}",
            flush=True,
        )


class PlainTagger(nn.Module):
    """The same layers as they are usually written: a packed LSTM, and a CRF left to autograd."""

    def __init__(self, features: int, dim: int, tags: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(features, dim)
        self.lstm = nn.LSTM(dim, dim, batch_first=True, bidirectional=True)
        self.output, self.dropout = nn.Linear(3 * dim, tags), nn.Dropout(0.55)
        self.steps = nn.Parameter(torch.zeros(tags, tags))
        self.first, self.last = nn.Parameter(torch.zeros(tags)), nn.Parameter(torch.zeros(tags))

    def forward(self, features, tags, lengths):
        words = self.embedding(features).sum(2)
        packed = pack_padded_sequence(self.dropout(words), lengths, True, enforce_sorted=False)
        states, _ = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        scores = self.output(self.dropout(torch.cat([words, states], 2)))
        real = torch.arange(tags.shape[1]) < lengths[:, None]
        gold = (scores.gather(2, tags[..., None])[..., 0] * real).sum()
        gold += (self.steps[tags[:, :-1], tags[:, 1:]] * real[:, 1:]).sum()
        gold += (self.first[tags[:, 0]] + self.last[tags[range(len(tags)), lengths - 1]]).sum()
        totals = self.first + scores[:, 0]
        for own, is_word in zip(scores.unbind(1)[1:], real.unbind(1)[1:], strict=True):
            reached = (totals[:, :, None] + self.steps).logsumexp(1) + own
            totals = torch.where(is_word[:, None], reached, totals)
        return (totals + self.last).logsumexp(1).sum() - gold


def plain_speed(tagger, path: str, epochs: int, sort: bool) -> float:
    """With as many updates as `tagger` had, on shuffled batches or on batches of like length."""
    coding, summary = tagger.coding, tagger.summary
    data = [
        (torch.tensor(coding.features.encode(words)), torch.tensor([*map(coding.tags.index, tags)]))
        for words, tags, _ in read_tagged(path)
    ]
    size = round(len(data) * summary["epochs"] / summary["updates"])
    model = PlainTagger(len(coding.features), coding.shape.dim, len(coding.tags))
    assert sum(parameter.numel() for parameter in model.parameters()) == summary["parameters"]
    optimizer, start = torch.optim.AdamW(model.parameters()), time.perf_counter()
    for _ in range(epochs):
        random.shuffle(data)
        if sort:
            data.sort(key=lambda example: len(example[1]))
        for first in range(0, len(data), size):
            features, tags = zip(*data[first : first + size], strict=True)
            lengths = torch.tensor([len(one) for one in tags])
            loss = model(pad_sequence(features, True), pad_sequence(tags, True), lengths)
            optimizer.zero_grad()
            (loss / lengths.sum()).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
    return epochs * sum(len(tags) for _, tags in data) / (time.perf_counter() - start)


def speed(options: argparse.Namespace) -> None:
    torch.set_num_threads(options.threads)
    random.seed(1)
    rates = {}
    for precision in ("auto", "fp32"):
        tagger = raywe.train_tagger(
            options.train, precision=precision, epochs=options.epochs, threads=options.threads
        )
        summary = tagger.summary
        rates[f"raywe, {summary['precision']}"] = summary["tokens"] / summary["train_seconds"]
    plain_epochs = min(3, options.epochs)
    plain_speed(tagger, options.train, 1, sort=True)  # To warm up.
    rates["plain, sorted by length"] = plain_speed(tagger, options.train, plain_epochs, sort=True)
    rates["plain"] = plain_speed(tagger, options.train, plain_epochs, sort=False)
    print(f"{summary['parameters']:,} weights, {options.threads} threads")
    for name, rate in rates.items():
        print(f"{name}: {rate:,.0f} tokens/s, {rate / rates['plain']:.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["ablations", "speed"])
    parser.add_argument("train")
    parser.add_argument("test", nargs="?")
    parser.add_argument("--vectors")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=20, help="for speed")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    {"ablations": ablations, "speed": speed}[arguments.what](arguments)
