"""A language model's perplexity on held-out text."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from raywe.errors import InputError
from raywe.evaluation.score import Score, percent
from raywe.progress import progress_bar
from raywe.text.batching import Sequences
from raywe.text.sentence_codes import UNKNOWN

if TYPE_CHECKING:
    from raywe.lm.model import LanguageModel

_LINES_AT_ONCE = 2000


def score_perplexity(model: "LanguageModel", text: Iterable[pa.Array], name: str = "text") -> Score:
    """Per token, over every line that is not empty. Line ends and <unk> count as tokens."""
    sums: dict[str, float] = defaultdict(float)
    lines = words = unknown = 0
    with progress_bar("scoring", None, "tokens") as bar:
        for batch in text:
            for start in range(0, len(batch), _LINES_AT_ONCE):
                draft = model.tokens.splitter(batch[start : start + _LINES_AT_ONCE])
                ids, offsets = model.tokens.number(draft)
                encoded = Sequences(ids, np.unique(offsets))
                for part, scores in model.log_probabilities(encoded).items():
                    sums[part] += float(scores.sum())
                lines, words = lines + len(encoded.lengths), words + len(ids)
                unknown += int(np.count_nonzero(ids == UNKNOWN))
                bar.update(len(ids))
    if unknown == words:
        cause = "coverage is zero: the model knows none of its tokens" if words else "has no tokens"
        raise InputError(f"{name}: {cause}")
    parts = {part: math.exp(-total / (words + lines)) for part, total in sums.items()}
    perplexity, rate = parts.pop("model"), percent(unknown, words)
    details = {
        **parts,
        "unknown_rate": rate,
        "bits_per_token": math.log2(perplexity),
        "tokens": words + lines,
        "lines": lines,
    }
    line = f"perplexity {perplexity:,.2f} over {words + lines:,} tokens, line ends included"
    line += "".join(f"; the {part} alone {value:,.2f}" for part, value in parts.items())
    line += f"; {rate:.2f}% unknown, scored as <unk>"
    return Score("perplexity", perplexity, 100 - rate, line, details)
