"""Text to a prepared corpus, in passes that run alike on threads and on Ray Data.

The text is read and tokenised once, into drafts. Later passes work on those.
"""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from raywe.config.text import TextSettings
from raywe.errors import InputError
from raywe.progress import progress_bar
from raywe.storage import files
from raywe.storage.artifact import ArtifactWriter
from raywe.text.corpus import write_shard
from raywe.text.corpus_files import group_files, read_sentences
from raywe.text.draft import Draft, as_one_row, split_pair_keys
from raywe.text.tokenize import Pairs, Tokenizer
from raywe.text.vocab import Vocab, sum_counts
from raywe.threads import map_ahead

log = logging.getLogger(__name__)

Step = Callable[[pa.Table], pa.Table]
Reader = Callable[[pa.Table], Iterator[pa.Table]]

_UNSPACED_RUN = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー]{8,}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{20,}"
)


class Mapper(Protocol):
    def __call__(
        self, step: Step, tasks: pa.Table, read: Reader | None = None
    ) -> Iterator[pa.Table]:
        """Apply `step` to each row of `tasks`, or to each row that `read` yields for those.

        A row is passed as a table of one row. Results come in any order and grouping.
        """


@dataclass(frozen=True)
class ThreadMapper:
    threads: int

    def __call__(
        self, step: Step, tasks: pa.Table, read: Reader | None = None
    ) -> Iterator[pa.Table]:
        rows = (tasks[i : i + 1] for i in range(len(tasks)))
        return map_ahead(
            step, (b for row in rows for b in read(row)) if read else rows, self.threads
        )


class Known(NamedTuple):
    """From an earlier model: words to keep however rare, and the phrases to join."""

    words: pa.Array
    tokenizer: Tokenizer


def prepare_corpus(
    locations: Sequence[str],
    settings: TextSettings,
    writer: ArtifactWriter,
    mapper: Mapper,
    known: Known | None = None,
) -> None:
    """Write the corpus in the files at `locations` as an artifact of kind "corpus"."""
    folder, groups = writer.folder, group_files(locations)
    fs, drafts = files.locate(f"{folder}/drafts")
    fs.makedirs(drafts, exist_ok=True)
    origin = locations[0] + (f" and {len(locations) - 1} more" if len(locations) > 1 else "")
    choose_vocab = partial(_choose_vocab, settings, origin, known.words if known else None)
    sources = pa.table(
        {"number": range(len(groups)), "files": [list(map(os.fsencode, group)) for group in groups]}
    )
    tokenize = partial(_tokenize, folder, settings)
    counts = sum_counts(_shown(mapper(tokenize, sources, partial(_read, settings))))
    vocab = choose_vocab(counts)

    fs.invalidate_cache()
    names = sorted(path.rpartition("/")[2][:-2] for path in fs.ls(drafts, detail=False))
    tasks, phrases = pa.table({"name": names}), []
    for done in range(settings.phrases):
        if known:
            phrases.append(known.tokenizer.phrases[done])
        else:
            pair_counts = sum_counts(
                mapper(partial(_count_pairs, folder, done, vocab.words), tasks)
            )
            threshold = settings.phrase_threshold * 2 ** (settings.phrases - 1 - done)
            phrases.append(_best_pairs(pair_counts, vocab, settings.min_count, threshold))
        log.info("phrase pass %d joins %d pairs", done + 1, len(phrases[-1]))
        vocab = choose_vocab(
            sum_counts(mapper(partial(_join_pairs, folder, done, phrases[-1]), tasks))
        )

    encode = partial(_encode, folder, settings.phrases, vocab.words)
    shards = pa.concat_tables(mapper(encode, tasks)).sort_by("file").to_pylist()
    fs.rm(drafts, recursive=True)
    writer.table("vocab", pa.table({"word": vocab.words, "count": vocab.counts}))
    writer.meta.update(
        tokens=sum(shard["tokens"] for shard in shards),
        words=len(vocab),
        tokenizer=Tokenizer(settings.tokenizer, tuple(phrases)).to_json(),
        shards={shard["file"]: shard["kept"] for shard in shards if shard["kept"]},
    )


def _read(settings: TextSettings, source: pa.Table) -> Iterator[pa.Table]:
    (row,) = source.to_pylist()
    for part, batch in enumerate(
        read_sentences(map(os.fsdecode, row["files"]), settings.encoding, settings.column)
    ):
        yield pa.table({"name": [f"{row['number']:06}-{part:06}"], "text": as_one_row(batch)})


def _draft_path(folder: str, task: pa.Table, passes: int) -> str:
    # Each pass writes new files, so a task that Ray repeats does no harm.
    return f"{folder}/drafts/{task['name'][0]}.{passes}"


def _tokenize(folder: str, settings: TextSettings, task: pa.Table) -> pa.Table:
    draft = Draft.tokenize(
        task["text"][0].values, Tokenizer(settings.tokenizer), settings.phrases > 0
    )
    draft.save(_draft_path(folder, task, 0))
    return draft.count_words()


def _count_pairs(folder: str, passes: int, words: pa.Array, task: pa.Table) -> pa.Table:
    return Draft.load(_draft_path(folder, task, passes)).count_pairs(words)


def _join_pairs(folder: str, passes: int, pairs: Pairs, task: pa.Table) -> pa.Table:
    draft = Draft.load(_draft_path(folder, task, passes)).join_pairs(pairs)
    draft.save(_draft_path(folder, task, passes + 1))
    return draft.count_words()


def _encode(folder: str, passes: int, words: pa.Array, task: pa.Table) -> pa.Table:
    draft = Draft.load(_draft_path(folder, task, passes))
    name, sentences = f"shard-{task['name'][0]}.parquet", draft.encode(words)
    tokens = draft.count_words()["count"].to_numpy().sum()
    if len(sentences):
        write_shard(f"{folder}/{name}", sentences)
    return pa.table({"file": [name], "tokens": [tokens], "kept": [len(sentences.values)]})


def _best_pairs(counts: pa.Table | None, vocab: Vocab, discount: int, threshold: float) -> Pairs:
    """Mikolov et al. (2013b), equation 6, times the corpus's length as in their own tool."""
    if counts is None:
        return frozenset()
    keys = counts["key"].to_numpy()
    left, right = (vocab.counts[side].astype(float) for side in split_pair_keys(keys))
    scores = (counts["count"].to_numpy() - discount) / (left * right) * vocab.counts.sum()
    sides = (
        vocab.words.take(side).to_pylist() for side in split_pair_keys(keys[scores > threshold])
    )
    return frozenset(zip(*sides, strict=True))


def _choose_vocab(
    settings: TextSettings, origin: str, exempt: pa.Array | None, counts: pa.Table | None
) -> Vocab:
    if counts is None or not len(counts):
        raise InputError(f"{origin}: the corpus has no tokens")
    _refuse_unspaced(counts, origin)
    vocab = Vocab.choose(counts, settings.min_count, settings.max_words, exempt)
    if len(vocab) < 2:
        raise InputError(
            f"{origin}: fewer than two words occur {settings.min_count} times or more in its "
            f"{pc.sum(counts['count']).as_py():,} tokens; add text or lower --min-count"
        )
    return vocab


def _refuse_unspaced(counts: pa.Table, origin: str) -> None:
    """Whole clauses would pass for words, each too rare to learn from."""
    weights = np.cumsum(pc.utf8_length(counts["key"]).to_numpy() * counts["count"].to_numpy())
    sample = counts["key"].take(np.searchsorted(weights, np.linspace(1, weights[-1], 1000)))
    runs = [word for word in sample.to_pylist() if _UNSPACED_RUN.search(word)]
    if len(runs) > 300:
        raise InputError(
            f"{origin}: the text has no spaces between its words, as in {runs[0][:20]!r}; "
            "split it with a word segmenter for its language first"
        )


def _shown(counts: Iterator[pa.Table]) -> Iterator[pa.Table]:
    with progress_bar("reading", None, "words") as bar:
        for part in counts:
            bar.update(pc.sum(part["count"], min_count=0).as_py())
            yield part
