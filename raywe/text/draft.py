"""Tokenised text before the vocabulary is known: ids into the batch's own list of words."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raywe.storage import files
from raywe.text.tokenize import BREAK, PHRASE_JOINER, Pairs, Tokenizer


@dataclass(frozen=True)
class Draft:
    """One batch of sentences. No step here makes a Python object for each token."""

    words: pa.Array
    ids: np.ndarray
    """int32 positions in `words`."""
    offsets: np.ndarray
    """Where each sentence starts in `ids`, and where the last ends."""

    @classmethod
    def tokenize(cls, sentences: pa.Array, tokenizer: Tokenizer, breaks: bool = False) -> "Draft":
        """Split at spaces in bulk, then apply the tokenizer's rule once to each distinct piece."""
        pieces = pc.ascii_split_whitespace(sentences)
        distinct = pieces.values.dictionary_encode()
        split = _remembering(tokenizer, breaks)
        tokens = pa.array(list(map(split, distinct.dictionary.to_pylist())), pa.list_(pa.string()))
        words = tokens.values.dictionary_encode()
        ids = pa.ListArray.from_arrays(tokens.offsets, words.indices).take(distinct.indices)
        offsets = ids.offsets.to_numpy()[pieces.offsets.to_numpy()]
        return cls(words.dictionary, ids.values.to_numpy(), offsets)

    def count_words(self) -> pa.Table:
        counts = np.bincount(self.ids, minlength=len(self.words))
        counts[pc.equal(self.words, BREAK).to_numpy(zero_copy_only=False)] = 0
        return pa.table({"key": self.words, "count": counts}).filter(counts > 0)

    def count_pairs(self, vocabulary: pa.Array) -> pa.Table:
        """How often each two words of `vocabulary` stand together, keyed by their two ids."""
        keys = self._pair_keys(vocabulary)
        keys, counts = np.unique(keys[keys >= 0], return_counts=True)
        return pa.table({"key": keys, "count": counts})

    def join_pairs(self, pairs: Pairs) -> "Draft":
        """Make one token of each of `pairs`, from left to right."""
        listed = sorted(pairs)
        members = pa.array(
            [word for pair in listed for word in pair], pa.string()
        ).dictionary_encode()
        left, right = members.indices.to_numpy().astype(np.int64).reshape(-1, 2).T
        keys = self._pair_keys(members.dictionary)
        (found,) = np.nonzero(keys >= 0)
        which = pc.index_in(keys[found], pa.array(left << 32 | right)).fill_null(-1).to_numpy()
        found, which = found[which >= 0], which[which >= 0]
        # In a run of overlapping pairs, every other one is joined.
        run_starts = np.maximum.accumulate(np.where(np.diff(found, prepend=-2) > 1, found, 0))
        chosen = (found - run_starts) % 2 == 0
        joined, ids = found[chosen], self.ids.copy()
        ids[joined] = len(self.words) + which[chosen]
        phrases = pa.array(list(map(PHRASE_JOINER.join, listed)), pa.string())
        offsets = self.offsets - np.searchsorted(joined, self.offsets)
        return Draft(pa.concat_arrays([self.words, phrases]), np.delete(ids, joined + 1), offsets)

    def encode(self, vocabulary: pa.Array) -> pa.ListArray:
        """Each sentence as int32 ids. Unknown words and empty sentences are dropped."""
        ids = self._ids_in(vocabulary)
        known = ids >= 0
        offsets = np.unique(self.offsets - np.searchsorted(np.flatnonzero(~known), self.offsets))
        return pa.ListArray.from_arrays(offsets.astype(np.int32), ids[known])

    def save(self, location: str) -> None:
        sentences = pa.ListArray.from_arrays(self.offsets.astype(np.int32), self.ids)
        row = pa.record_batch({"words": as_one_row(self.words), "ids": as_one_row(sentences)})
        fs, path = files.locate(location)
        with fs.open(path, "wb") as file, pa.ipc.new_stream(file, row.schema) as stream:
            stream.write(row)

    @classmethod
    def load(cls, location: str) -> "Draft":
        fs, path = files.locate(location)
        row = pa.ipc.open_stream(fs.cat_file(path)).read_next_batch()
        sentences = row["ids"].values
        return cls(row["words"].values, sentences.values.to_numpy(), sentences.offsets.to_numpy())

    def _ids_in(self, vocabulary: pa.Array) -> np.ndarray:
        # The batch's words are the hashed side, since the vocabulary may be far larger.
        distinct = self.words.dictionary_encode()
        places = pc.index_in(vocabulary, distinct.dictionary).fill_null(-1).to_numpy()
        ids = np.full(len(distinct.dictionary) + 1, -1, np.int32)
        ids[places] = np.arange(len(vocabulary))
        return ids[distinct.indices.to_numpy()].take(self.ids)

    def _pair_keys(self, vocabulary: pa.Array) -> np.ndarray:
        """For each token, it and the next as one int64; negative where they make no pair."""
        ids = self._ids_in(vocabulary).astype(np.int64)
        following = np.append(ids[1:], -1)[: len(ids)]
        following[self.offsets[self.offsets > 0] - 1] = -1
        return ids << 32 | following


def split_pair_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ids of each pair's first and second word."""
    return keys >> 32, keys & 0xFFFFFFFF


def as_one_row(values: pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays([0, len(values)], values)


@lru_cache(maxsize=1)
def _remembering(tokenizer: Tokenizer, breaks: bool) -> Callable[[str], list[str]]:
    return lru_cache(maxsize=1 << 18)(tokenizer.with_breaks if breaks else tokenizer)
