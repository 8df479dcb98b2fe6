"""The Huffman tree of hierarchical softmax: frequent words get short paths."""

import numba
import numpy as np


@numba.njit(cache=True)
def huffman_paths(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For falling `counts`: all words' inner nodes from the root (0) down, turns, and offsets."""
    words = len(counts)
    weights = np.zeros(2 * words - 1, np.int64)
    weights[:words] = counts
    parents, turns = np.zeros(len(weights), np.int64), np.zeros(len(weights), np.float32)
    leaf, inner = words - 1, words  # Two queues, each in rising order of weight.
    for node in range(words, len(weights)):
        for turn in (1.0, -1.0):
            if leaf >= 0 and (inner == node or weights[leaf] <= weights[inner]):
                child, leaf = leaf, leaf - 1
            else:
                child, inner = inner, inner + 1
            weights[node] += weights[child]
            parents[child], turns[child] = node, turn

    root = len(weights) - 1
    depths = np.zeros(len(weights), np.int64)
    for node in range(root - 1, -1, -1):
        depths[node] = depths[parents[node]] + 1
    offsets = np.zeros(words + 1, np.int64)
    for word in range(words):
        offsets[word + 1] = offsets[word] + depths[word]
    paths, signs = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    for word in range(words):
        node = word
        for at in range(offsets[word + 1] - 1, offsets[word] - 1, -1):
            paths[at], signs[at] = root - parents[node], turns[node]
            node = parents[node]
    return paths, signs, offsets
