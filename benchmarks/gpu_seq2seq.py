"""The translators' figures on one GPU. `python benchmarks/gpu_seq2seq.py DATA [PART...]`.

DATA/multi30k holds Multi30k's {train,val,test_2016_flickr}.{en,de}.gz. Ray is not needed.
"""

import functools
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

from raywe.config.job_file import read_job_file
from raywe.config.seq2seq import Seq2SeqSettings
from raywe.evaluation.bleu import score_bleu
from raywe.pipelines.seq2seq import train_seq2seq
from raywe.seq2seq.architectures import build_network
from raywe.seq2seq.learning import translation_loss
from raywe.seq2seq.pairs import to_batches
from raywe.storage.files import read_lines
from raywe.text.batching import BatchSize
from raywe.text.parallel import Batch
from raywe.text.sentence_codes import END
from raywe.training.loop import Task, Trainer

JOBS = Path(__file__).parent.parent / "jobs"
SPLITS = ("train", "val", "test_2016_flickr")


def settings_of(job: str) -> dict[str, Any]:
    """A job file's settings, without its inputs and output."""
    values = read_job_file(JOBS / job)
    return {name: values[name] for name in values if name in Seq2SeqSettings.model_fields}


def lower_and_tokenise(data: Path, folder: Path) -> dict[str, Batch]:
    """Write each split to `folder`, lower-cased and split by the rules of mteval-v13a."""
    tokenise, splits = Tokenizer13a(), {}
    for split in SPLITS:
        sides = []
        for side in ("en", "de"):
            lines = read_lines(str(data / "multi30k" / f"{split}.{side}.gz"))
            sides.append([tokenise(line.lower()) for line in lines])
            (folder / f"{split}.{side}").write_text("\n".join(sides[-1]), encoding="utf-8")
        splits[split] = Batch(*sides)
    return splits


def multi30k(data: Path) -> dict[str, Any]:
    """Train jobs/multi30k.yaml on English to German, and score test 2016."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        splits = lower_and_tokenise(data, folder)
        start = time.perf_counter()
        model = train_seq2seq(
            folder / "train.en",
            folder / "train.de",
            valid_source=folder / "val.en",
            valid_target=folder / "val.de",
            **settings_of("multi30k.yaml") | {"device": "cuda"},
        )
        seconds = time.perf_counter() - start
    valid, test = (score_bleu(model, splits[split], tokenizer="none") for split in SPLITS[1:])
    start = time.perf_counter()
    sentences = len(model.translate(splits[SPLITS[2]].source))
    summary = model.summary
    return {
        "card": torch.cuda.get_device_name(),
        "bleu": test.score,
        "valid_bleu": valid.score,
        "signature": test.details["signature"],
        "seconds": seconds,
        "target_tokens_per_second": summary["tokens"] / summary["train_seconds"],
        "beam_5_fp32_sentences_per_second": sentences / (time.perf_counter() - start),
        **{name: summary[name] for name in ("precision", "batch", "parameters", "epochs")},
    }


def large_lstm(data: Path) -> dict[str, Any]:
    """Training speed of jobs/sutskever2014.yaml, on made-up sentences; `data` is not read.

    As in the paper, source and target words both count. Padding and end tokens do not.
    """
    settings = Seq2SeqSettings.parse(settings_of("sutskever2014.yaml"))
    sizes = settings.vocab_size or 0, settings.target_vocab_size or 0
    with torch.device("cuda"):
        network = build_network(settings, *sizes, shared=False)
    pool = made_up_pairs(25_600, sizes)
    loss = functools.partial(translation_loss, network, settings)
    trainer = Trainer(Task(network, loss, lambda epoch: (), 12_000_000), settings)
    speeds = [words_per_second(trainer, pool, pairs) for pairs in (128, 512)]
    if not trainer.weights.masters[0].isfinite().all():
        raise RuntimeError("the weights are not finite")
    return {
        "card": torch.cuda.get_device_name(),
        "words_per_second": speeds[0],
        "batch": "128 pairs",
        "words_per_second_with_512_pairs": speeds[1],
        "precision": "bf16" if network.output_weight.dtype == torch.bfloat16 else "fp32",
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "words": "source and target, without padding and end tokens; made up, 28 a sentence",
    }


def made_up_pairs(count: int, sizes: tuple[int, int]) -> pa.Table:
    """Words by Zipf's law, in sentences of 28 words on average and at most 80."""
    rng, columns = np.random.default_rng(0), {}
    typical = rng.gamma(3.5, 8.2, count)
    for name, size in zip(("source", "target"), sizes, strict=True):
        lengths = (typical * rng.lognormal(0, 0.12, count)).clip(1, 80).astype(np.int32)
        ids = END + ((size - END) ** rng.random(lengths.sum())).astype(np.int32)
        columns[name] = pa.ListArray.from_arrays(np.cumsum([0, *lengths]), ids)
    return pa.table(columns)


def words_per_second(trainer: Trainer, pool: pa.Table, pairs: int) -> float:
    """Over one pass of whole updates, batching included, after each shape has been recorded."""
    size = BatchSize(0, pairs, few_shapes=True)
    for batch in 2 * list({b.tensors[0].shape: b for b in to_batches(pool, size)}.values()):
        trainer.step([batch])
    torch.cuda.synchronize()
    start = time.perf_counter()
    for batch in to_batches(pool, size, np.random.default_rng(0)):
        trainer.step([batch])
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    return sum(len(column.combine_chunks().values) for column in pool.columns) / seconds


if __name__ == "__main__":
    parts = {"multi30k": multi30k, "large_lstm": large_lstm}
    for part in sys.argv[2:] or parts:
        print(json.dumps({part: parts[part](Path(sys.argv[1]))}), flush=True)
