"""Latent semantic analysis: word vectors from a truncated SVD of weighted counts."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

from raywe.config.embed import EmbedSettings
from raywe.embedding.model import NOISE_POWER
from raywe.errors import InputError
from raywe.text.corpus import Corpus


def train_lsa(corpus: Corpus, settings: EmbedSettings) -> np.ndarray:
    """A (words, dim) matrix: U times the root of the singular values (Levy et al. 2015)."""
    weighted = ppmi(corpus, settings.window) if settings.lsa_matrix == "ppmi" else tfidf(corpus)
    if settings.dim >= min(weighted.shape) or not weighted.count_nonzero():
        rows, columns = weighted.shape
        raise InputError(
            f"counts of {rows} words by {columns} contexts are too few for --dim {settings.dim}"
        )
    u, values, _ = svds(weighted, settings.dim, return_singular_vectors="u", rng=settings.seed)
    return np.ascontiguousarray((u * np.sqrt(values))[:, ::-1], np.float32)


def ppmi(corpus: Corpus, window: int) -> sparse.csr_array:
    """Positive pointwise mutual information of words and their neighbours.

    Near neighbours weigh more and context counts are smoothed, both as in skip-gram.
    """
    shape = (len(corpus.vocab),) * 2
    counts = sparse.csr_array(shape, dtype=np.float32)
    for ids, offsets in corpus:
        following = np.repeat(offsets[1:], np.diff(offsets)) - np.arange(len(ids)) - 1
        shard = sparse.csr_array(shape, dtype=np.float32)
        for distance in range(1, window + 1):
            (at,) = np.nonzero(following >= distance)
            weights = np.full(len(at), 1 - (distance - 1) / window, np.float32)
            shard += sparse.csr_array((weights, (ids[at], ids[at + distance])), shape)
        counts += shard
    pairs = (counts + counts.T).tocoo()
    totals = pairs.sum(axis=1)
    contexts = totals**NOISE_POWER / (totals**NOISE_POWER).sum()
    pairs.data = np.log(pairs.data / (totals[pairs.row] * contexts[pairs.col])).clip(0)
    pairs.eliminate_zeros()
    return pairs.tocsr()


def tfidf(corpus: Corpus) -> sparse.csr_array:
    """Words by documents, each line or row being a document and scaled to length 1."""
    shards = [
        sparse.csr_array(
            (np.ones(len(ids), np.float32), ids.copy(), offsets),
            (len(offsets) - 1, len(corpus.vocab)),
        )
        for ids, offsets in corpus
    ]
    counts = sparse.vstack(shards, format="csr")
    counts.sum_duplicates()
    documents = np.bincount(counts.indices, minlength=len(corpus.vocab))
    counts.data *= np.log(counts.shape[0] / documents[counts.indices])
    lengths = np.sqrt((counts * counts).sum(axis=1))
    counts.data /= np.repeat(np.maximum(lengths, 1e-12), np.diff(counts.indptr))
    return counts.T.tocsr()
