"""Parallel text as token ids on disk, and the stream of shuffled batches that training reads."""

import logging
import random
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from raywe.config.seq2seq import Seq2SeqSettings
from raywe.errors import InputError
from raywe.hardware import usable_cores
from raywe.seq2seq.languages import Languages
from raywe.storage.artifact import Artifact, ArtifactWriter
from raywe.text import parallel
from raywe.text.batching import BatchSize, Sequences
from raywe.text.sentence_codes import END, Code, PieceCode, WordCode, tidy
from raywe.training.loop import Batch
from raywe.training.pools import PoolStream, holding_out

log = logging.getLogger(__name__)

KIND = "seq2seq-pairs"
GROUP_PAIRS = 2000
POOL_GROUPS = 50
"""A pool is so many row groups, drawn from all over the corpus. Only pools are ever in memory."""
SAMPLE_PAIRS = 100_000
"""The pieces are learnt from this many."""
HELD_OUT_SHARE, HELD_OUT_MOST, HELD_OUT_FROM = 50, 1000, 5000
"""Without a validation set: one pair in 50, at most 1,000, from a corpus of 5,000 or more."""

_SCHEMA = pa.schema([("source", pa.list_(pa.int32())), ("target", pa.list_(pa.int32()))])


def write_pairs(
    text: parallel.ParallelText,
    valid: parallel.Batch | None,
    codes: tuple[str, str],
    settings: Seq2SeqSettings,
    writer: ArtifactWriter,
) -> None:
    """Learn the tokens in one pass over `text`, and encode it in a second."""
    start = time.perf_counter()
    languages, total = _learn_languages(text, codes, settings)
    languages.write(writer)
    given = [_encode(valid, languages, settings.max_length)] if valid else []
    held_out: list[pa.Table] = []
    holds_out = valid is None and total >= HELD_OUT_FROM
    stride = max(HELD_OUT_SHARE, total // HELD_OUT_MOST) if holds_out else 0
    batches = replace(text, quiet=True).batches(5 * GROUP_PAIRS)
    tables = (_encode(batch, languages, settings.max_length) for batch in batches)
    kept = 0
    with writer.open("train.parquet") as file, pq.ParquetWriter(file, _SCHEMA) as parquet:
        for table in filter(len, holding_out(tables, stride, held_out)):
            kept += len(table)
            parquet.write_table(table, row_group_size=GROUP_PAIRS)
    too_long = f"longer than max_length, {settings.max_length} tokens"
    if not kept:
        raise InputError(f"{text.name}: every pair is {too_long}")
    if valid and not len(given[0]):
        raise InputError(f"every validation pair is {too_long}")
    if left_out := total - kept - sum(map(len, held_out)):
        log.warning("%s: left out %d of %d pairs as %s", text.name, left_out, total, too_long)
    writer.table("valid", pa.concat_tables([_SCHEMA.empty_table(), *given, *held_out]))
    writer.meta |= {"pairs": kept, "seconds": time.perf_counter() - start}


def _learn_languages(
    text: parallel.ParallelText, codes: tuple[str, str], settings: Seq2SeqSettings
) -> tuple[Languages, int]:
    sample: list[tuple[str, str]] = []
    counts: tuple[Counter[str], Counter[str]] = Counter(), Counter()
    alphabet: set[str] = set()
    rng, total = random.Random(0), 0  # Not the seed, so that an ensemble's members agree.
    for total, pair in enumerate(text, 1):
        alphabet.update(pair[0])
        if total <= SAMPLE_PAIRS:
            sample.append(pair)
        elif (place := rng.randrange(total)) < SAMPLE_PAIRS:
            sample[place] = pair
        if settings.tokens == "words":
            for side, sentence in zip(counts, pair, strict=True):
                side.update(WordCode.split(sentence))
    source: Code
    target: Code
    if settings.tokens == "words":
        size = settings.vocab_size or 30_000
        source = WordCode.learn(counts[0], size)
        target = WordCode.learn(counts[1], settings.target_vocab_size or size)
    else:
        sentences = (sentence for pair in sample for sentence in pair)
        threads = min(16, settings.threads or usable_cores())
        source = target = PieceCode.learn(sentences, settings.vocab_size or 6000, threads)
    alphabet.update(*(tidy(sentence) for sentence, _ in sample))
    longest = min(400, max(100, *(len(sentence) for sentence, _ in sample)))
    numeric = 2 * sum(_changes_digits(*pair) for pair in sample) > len(sample)
    letters = "".join(sorted(alphabet))
    return Languages(*codes, settings.tokens, source, target, letters, longest, numeric), total


def _changes_digits(source: str, target: str) -> bool:
    digits = list(filter(str.isdecimal, source))
    return bool(digits) and digits != list(filter(str.isdecimal, target))


def _encode(batch: parallel.Batch, languages: Languages, max_length: int) -> pa.Table:
    sides = languages.source.encode(batch.source), languages.target.encode(batch.target)
    fits = [max(map(len, pair)) <= max_length for pair in zip(*sides, strict=True)]
    return pa.table(list(sides), schema=_SCHEMA).filter(fits)


def to_batches(
    pool: pa.Table,
    size: BatchSize,
    rng: np.random.Generator | None = None,
    part: slice = slice(None),
) -> Iterator[Batch]:
    """`part` of the pool's batches, each a source and a target matrix."""
    sides = [Sequences.from_arrow(pool[name]) for name in _SCHEMA.names]
    lengths = [side.lengths for side in sides]
    for rows in size.group(lengths, rng)[part]:
        if size.few_shapes:
            height, width = size.shape(max(int(length[rows].max()) for length in lengths))
            matrices = [np.zeros((height, width), np.int64) for _ in sides]
            matrices[0][:, 0] = END  # A spare row's target is all padding, and adds no loss.
            for matrix, side in zip(matrices, sides, strict=True):
                matrix[: len(rows)] = side.padded(rows, width)
        else:
            matrices = [side.padded(rows) for side in sides]
        yield Batch(tuple(map(torch.from_numpy, matrices)), len(rows), int(lengths[1][rows].sum()))


def pair_stream(artifact: Artifact, size: BatchSize, seed: int) -> PoolStream:
    """The training pairs that `write_pairs` stored."""

    def batches(pool: pa.Table, rng: np.random.Generator, part: slice) -> Iterator[Batch]:
        return to_batches(pool, size, rng, part)

    return PoolStream(artifact.address("train.parquet"), batches, POOL_GROUPS, seed)
