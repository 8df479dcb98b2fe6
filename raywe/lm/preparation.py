"""Text to what training reads: token ids on disk, validation lines and a trigram."""

import tempfile
import time
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raywe.config.lm import MOST_WORDS, LmJob
from raywe.errors import InputError
from raywe.lm.tokens import RESERVED, Splitter, Tokens, closed
from raywe.lm.trigram import Trigram
from raywe.progress import progress_bar
from raywe.storage import files
from raywe.storage.artifact import ArtifactWriter
from raywe.text.batching import Sequences
from raywe.text.draft import Draft
from raywe.text.sentence_codes import END, UNKNOWN
from raywe.text.vocab import Vocab, sum_counts
from raywe.training.pools import holding_out

GROUP_TOKENS = 20_000
LONGEST_LINE = 2000
"""Tokens. A longer line is divided, so that its parts can be shuffled and held out."""
VALID_TOKENS = 20_000
"""More would only slow the run down. Without validation text: at most one line in 20."""
TRIGRAM_TOKENS = 50_000_000
"""Of a larger text the trigram counts an evenly spread part, so that it fits in memory."""

_SCHEMA = pa.schema([("ids", pa.list_(pa.int32()))])


def write_text(
    text: Iterable[Draft],
    valid: Iterable[Draft] | None,
    splitter: Splitter,
    job: LmJob,
    writer: ArtifactWriter,
) -> None:
    """Count the tokens in one pass over `text`, and number them in a second over its drafts."""
    start = time.perf_counter()
    listed = _read_vocabulary(job.vocabulary, job.encoding) if job.vocabulary else None
    with tempfile.TemporaryDirectory(prefix="raywe-") as folder:
        drafts: list[str] = []
        line_counts: list[int] = []

        def count(draft: Draft) -> pa.Table:
            drafts.append(f"{folder}/{len(drafts)}")
            line_counts.append(len(_line_starts(draft.offsets)))
            draft.save(drafts[-1])
            return draft.count_words()

        counts = sum_counts(map(count, _shown(text)))
        if counts is None or not len(counts):
            raise InputError(f"{job.text[0]}: the corpus has no tokens")
        tokens = _choose_tokens(counts, sum(line_counts), listed, splitter, job)
        total = int(tokens.counts.sum())
        held = [] if valid is None else [_sample(valid, tokens, job)]
        stride = max(20, total // VALID_TOKENS) if valid is None else 0
        tables = (_as_table(tokens.number(Draft.load(draft))) for draft in drafts)
        kept = _write_lines(holding_out(tables, stride, held), writer)
    tokens.write(writer)
    writer.table("valid", held_out := pa.concat_tables([_SCHEMA.empty_table(), *held]))
    if job.trigram and splitter.rule != "characters":
        streams = _read_streams(f"{writer.folder}/train.parquet", -(-total // TRIGRAM_TOKENS))
        trigram = Trigram.count(streams, tokens.frequencies)
        trigram.fitted(closed(Sequences.from_arrow(held_out["ids"]))).write(writer)
    writer.meta |= {"tokens": kept, "seconds": time.perf_counter() - start}


def _shown(drafts: Iterable[Draft]) -> Iterator[Draft]:
    with progress_bar("reading", None, "tokens") as bar:
        for draft in drafts:
            bar.update(len(draft.ids))
            yield draft


def _read_vocabulary(location: str, encoding: str) -> pa.Array:
    words = {}
    for number, line in enumerate(files.read_lines(location, encoding), 1):
        if len(fields := line.split()) > 1:
            raise InputError(f"{location}, line {number}: expected one token, not {len(fields)}")
        words.update(dict.fromkeys(fields))
    return pa.array(words, pa.string())


def _choose_tokens(
    counts: pa.Table, lines: int, listed: pa.Array | None, splitter: Splitter, job: LmJob
) -> Tokens:
    total, reserved = pc.sum(counts["count"]).as_py(), pa.array(RESERVED)
    if listed is not None:
        found = counts["count"].take(pc.index_in(listed, counts["key"])).fill_null(0)
        counts = pa.table({"key": listed, "count": found})
    counts = counts.filter(pc.invert(pc.is_in(counts["key"], reserved)))
    limits = (job.min_count, job.max_words) if listed is None else (0, MOST_WORDS)
    vocab = Vocab.choose(counts, *limits)
    known = int(vocab.counts.sum())
    if listed is not None and not known:
        raise InputError(f"{job.vocabulary}: none of its tokens occurs in the text")
    if listed is None and (len(vocab) < 2 or 2 * known < total):
        raise InputError(
            f"{job.text[0]}: only {known:,} of its {total:,} tokens would be in the vocabulary; "
            "add text, lower --min-count or raise --max-words, or for a script without spaces "
            "use --tokenizer characters"
        )
    reserved_counts = np.zeros(len(RESERVED), np.int64)
    reserved_counts[[UNKNOWN, END]] = total - known, lines
    words = pa.concat_arrays([reserved, vocab.words.cast(pa.string())])
    return Tokens(splitter, words, np.concatenate([reserved_counts, vocab.counts]))


def _line_starts(offsets: np.ndarray) -> np.ndarray:
    """Without empty lines, and with long ones divided."""
    long = np.flatnonzero(np.diff(offsets) > LONGEST_LINE)
    cuts = [np.arange(offsets[line], offsets[line + 1], LONGEST_LINE) for line in long]
    return np.unique(np.concatenate([offsets, *cuts]))[:-1]


def _as_table(lines: Sequences) -> pa.Table:
    offsets = np.append(_line_starts(lines.offsets), len(lines.ids)).astype(np.int32)
    return pa.table([pa.ListArray.from_arrays(offsets, lines.ids)], schema=_SCHEMA)


def _sample(valid: Iterable[Draft], tokens: Tokens, job: LmJob) -> pa.Table:
    """About `VALID_TOKENS` tokens, in lines that are evenly spread over the first batch."""
    draft = next((draft for draft in valid if len(draft.ids)), None)
    if draft is None:
        raise InputError(f"{job.valid}: the validation text has no tokens")
    table = _as_table(tokens.number(draft))
    return table.take(np.arange(0, len(table), max(1, len(draft.ids) // VALID_TOKENS)))


def _write_lines(tables: Iterable[pa.Table], writer: ArtifactWriter) -> int:
    """Returns how many tokens were written, the lines' ends included."""
    total = 0
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with (
        writer.open("train.parquet") as file,
        pq.ParquetWriter(file, _SCHEMA, **options) as parquet,
    ):
        for table in filter(len, tables):
            tokens = int(Sequences.from_arrow(table["ids"]).lengths.sum())
            parquet.write_table(table, row_group_size=max(1, GROUP_TOKENS * len(table) // tokens))
            total += tokens
    return total


def _read_streams(location: str, stride: int) -> Iterator[np.ndarray]:
    with files.open_bytes(location) as file:
        parquet = pq.ParquetFile(file)
        groups = range(0, parquet.num_row_groups, stride)
        for start in range(0, len(groups), 500):
            table = parquet.read_row_groups(groups[start : start + 500], use_threads=False)
            yield closed(Sequences.from_arrow(table["ids"]))
