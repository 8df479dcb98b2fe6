"""What a kernel must know of a model: which rows of its one table each word reads and writes."""

from typing import NamedTuple

import numpy as np

_NO_ROWS, _NO_OFFSETS = np.empty(0, np.int32), np.empty(0, np.int64)


class Wiring(NamedTuple):
    """The table holds a row for each word, then any n-gram rows, then the output rows."""

    keep: np.ndarray
    """uint32: a word survives subsampling if 32 random bits do not exceed this."""
    outputs: int
    """The first output row."""
    window: int
    negative: int
    cbow: bool
    most_rows: int
    """No word has more parts or targets than this."""
    paces: np.ndarray
    """float32: the share of the learning rate that each row takes. A part of a mean takes all."""
    parts: np.ndarray = _NO_ROWS
    """With subwords: the rows whose mean is a word's vector, for all words in turn."""
    part_offsets: np.ndarray = _NO_OFFSETS
    paths: np.ndarray = _NO_ROWS
    """With hierarchical softmax: the tree nodes above each word, counted from `outputs`."""
    path_signs: np.ndarray = np.empty(0, np.float32)
    """+1 or -1: which way the path turns at each node."""
    path_offsets: np.ndarray = _NO_OFFSETS
