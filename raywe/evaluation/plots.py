"""Pictures: vectors in the plane of their first two principal directions, and BLEU by length."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from raywe.evaluation.bleu import Band
from raywe.vectors.neighbours import unit

log = logging.getLogger(__name__)

_STYLES = (("#0072b2", "o"), ("#d55e00", "^"))  # Colour and marker.


class Group(NamedTuple):
    """Words of one language, and their vectors."""

    name: str
    words: Sequence[str]
    matrix: np.ndarray


def principal_plane(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (rows, 2) coordinates of the unit rows, and each axis's share of their variance."""
    centred = unit(matrix).astype(np.float64)
    centred -= centred.mean(axis=0)
    with threadpool_limits(1, "blas"):  # On a busy machine, its threads would wait for each other.
        left, spread, _ = np.linalg.svd(centred, full_matrices=False)
    missing = max(0, 2 - len(spread))
    points = np.pad((left * spread)[:, :2], ((0, 0), (0, missing)))
    return points, np.pad(spread[:2] ** 2, (0, missing)) / ((spread**2).sum() or 1)


def join_pairs(axes: Axes, points: np.ndarray, colour: str, width: float) -> None:
    """Draw a line behind each pair of `points`, which is (2, pairs, 2)."""
    lines = LineCollection(list(points.swapaxes(0, 1)), colors=colour, linewidths=width, zorder=0)
    axes.add_collection(lines)


def draw_words(file: BinaryIO, image_format: str, groups: Sequence[Group]) -> None:
    """Draw one group, or two whose words are joined in pairs."""
    points, shares = principal_plane(np.concatenate([group.matrix for group in groups]))
    parts = np.split(points, len(groups))
    figure = Figure(figsize=(11, 8) if len(points) > 40 else (8, 5), layout="constrained")
    axes, size = figure.subplots(), 8 if len(points) > 40 else 10
    axes.margins(0.1)  # Room for the labels.
    if len(parts) == 2:
        join_pairs(axes, np.stack(parts), "0.8", 0.7)
    tops = np.argmax([part[:, 1] for part in parts], axis=0)  # A pair's labels point apart.
    for k, (group, part, (colour, marker)) in enumerate(zip(groups, parts, _STYLES, strict=False)):
        axes.scatter(part[:, 0], part[:, 1], s=14, color=colour, marker=marker, label=group.name)
        for word, point, top in zip(group.words, part, tops, strict=True):
            # Without parse_math=False, a word between dollar signs would be read as TeX.
            label = "".join(c if c.isprintable() else " " for c in word[:40])
            style: dict[str, Any] = {"color": colour, "fontsize": size, "parse_math": False}
            offset = 3, size * (0.4 if top == k else -1.2)
            axes.annotate(label, point, offset, textcoords="offset points", **style)
    axes.set_xlabel(f"first principal direction ({shares[0]:.0%} of the variance)")
    axes.set_ylabel(f"second principal direction ({shares[1]:.0%})")
    if len(groups) > 1:
        axes.legend()
    _save(figure, file, image_format)


def draw_bleu_by_length(file: BinaryIO, image_format: str, bands: Sequence[Band]) -> None:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    labels = [f"{band.words}\n({band.sentences:,})" for band in bands]
    axes.plot(labels, [band.bleu for band in bands], color=_STYLES[0][0], marker="o")
    axes.set(xlabel="words in the source (sentences)", ylabel="BLEU")
    axes.set_ylim(0, 1 + 1.1 * max(band.bleu for band in bands))
    axes.grid(axis="y", color="0.9")
    _save(figure, file, image_format)


def _save(figure: Figure, file: BinaryIO, image_format: str) -> None:
    # SVG keeps words as text, which the viewer draws in any script that it has a font for.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings(record=True) as w:
        warnings.simplefilter("always")
        figure.savefig(file, format=image_format, dpi=150)
    if image_format != "svg" and any("missing from font" in str(one.message) for one in w):
        log.warning("the font lacks some of these letters, which show as boxes; write .svg instead")
