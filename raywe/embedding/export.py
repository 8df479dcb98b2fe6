"""From a trained table to `Vectors`, and from stored vectors back to a table to train further."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raywe.config.embed import EmbedSettings
from raywe.embedding.model import Model, ngram_hasher
from raywe.errors import InputError
from raywe.storage.artifact import Artifact
from raywe.text.corpus import Corpus
from raywe.text.preparation import Known
from raywe.text.vocab import Vocab, sum_counts
from raywe.vectors.subword_table import SubwordTable
from raywe.vectors.vectors import Vectors


def to_vectors(
    table: np.ndarray,
    model: Model,
    corpus: Corpus,
    settings: EmbedSettings,
    summary: dict[str, Any],
) -> Vectors:
    wiring, matrix, subwords = model.wiring, table[: model.words].copy(), None
    if settings.subwords:
        from scipy.sparse import csr_array

        sizes = np.diff(wiring.part_offsets)
        shares = np.repeat(1 / sizes, sizes).astype(np.float32)
        matrix = (
            csr_array((shares, wiring.parts, wiring.part_offsets), (model.words, model.rows))
            @ table
        )
        subwords = SubwordTable(
            ngram_hasher(settings), model.buckets, table[model.words : wiring.outputs]
        )
    if settings.output_weight:
        matrix += settings.output_weight * _matched(table[wiring.outputs :], matrix)
    words = corpus.vocab.words.to_pylist()
    return Vectors(words, matrix, corpus.vocab.counts, corpus.tokenizer, subwords, summary)


def _matched(outputs: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Output vectors without the direction that they all share, each as long as its input's."""
    outputs = outputs - outputs.mean(axis=0)
    lengths = np.linalg.norm(inputs - inputs.mean(axis=0), axis=1, keepdims=True)
    return outputs * (lengths / np.maximum(np.linalg.norm(outputs, axis=1, keepdims=True), 1e-12))


def training_rows(table: np.ndarray, model: Model) -> np.ndarray:
    """Each word's input and output row, for further training. Half precision is ample for that."""
    return np.stack([table[: model.words], table[-model.words :]], dtype=np.float16)


class EarlierModel:
    """Vectors that raywe trained, as the start of another run."""

    def __init__(self, location: str) -> None:
        self.artifact = Artifact(location, "vectors")
        if "training.npy" not in self.artifact.manifest.files:
            raise InputError(
                f"{location}: only skip-gram and CBOW vectors from raywe embed can be continued"
            )
        self.vectors = Vectors.read(self.artifact)
        self.known = Known(pa.array(self.vectors.words, pa.string()), self.vectors.tokenizer)

    def grow(self, corpus: Corpus) -> Corpus:
        """`corpus` with the earlier words after its own, each counted as if seen once."""
        earlier = self.known.words
        missing = earlier.filter(pc.invert(pc.is_in(earlier, corpus.vocab.words)))
        words = pa.concat_arrays([corpus.vocab.words, missing])
        return replace(
            corpus,
            vocab=Vocab(words, np.append(corpus.vocab.counts, np.ones(len(missing), np.int64))),
        )

    def fill(self, table: np.ndarray, model: Model, corpus: Corpus) -> None:
        """Put the earlier rows in a fresh table for the grown corpus."""
        places = pc.index_in(self.known.words, corpus.vocab.words).to_numpy()
        inputs, outputs = self.artifact.array("training")
        table[places] = inputs
        if not len(model.wiring.paths):  # A Huffman tree changes with the counts, and starts anew.
            table[model.wiring.outputs + places] = outputs
        if subwords := self.vectors.subwords:
            table[model.words + np.searchsorted(model.buckets, subwords.buckets)] = subwords.matrix

    def in_order(self, vectors: Vectors, new: Vocab) -> tuple[Vectors, np.ndarray]:
        """`vectors` with the counts of both texts and in their order; and that order."""
        earlier = pa.table({"key": self.known.words, "count": self.vectors.counts})
        vocab = Vocab.choose(
            sum_counts([pa.table({"key": new.words, "count": new.counts}), earlier]), 0
        )
        order = pc.index_in(vocab.words, pa.array(vectors.words, pa.string())).to_numpy()
        ordered = replace(
            vectors,
            words=vocab.words.to_pylist(),
            matrix=vectors.matrix[order],
            counts=vocab.counts,
        )
        return ordered, order
