"""An alignment's report: one HTML page that needs no other file and runs no script."""

import io
import warnings
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from raywe.alignment.alignment import Alignment
from raywe.evaluation.plots import join_pairs, principal_plane
from raywe.vectors.neighbours import unit
from raywe.vectors.vectors import Vectors

SAMPLE_WORDS, PLOTTED_WORDS, LABELLED_WORDS = 40, 300, 12
_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#aaaaaa"
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto;
  padding: 0 1rem; color: #222; background: white }}
table {{ border-collapse: collapse; display: block; overflow-x: auto }}
th, td {{ padding: .2rem .8rem; text-align: left; border-bottom: 1px solid #ddd }}
svg {{ width: 100%; height: auto }}
.aligned {{ color: #00694a }} .doubtful {{ color: #8a5a00 }} .failed {{ color: #b3261e }}
</style>
<h1 class="{verdict}">{title}</h1>
{body}
</html>
"""


def render_report(alignment: Alignment, source: Vectors, target: Vectors) -> str:
    """The page. `source` and `target` are the vectors as they were before the alignment."""
    summary = alignment.summary
    facts = [
        ("Evidence", summary["reason"]),
        ("Method", f"{summary['method']}; {summary['mapping']} map; {alignment.retrieval}"),
        ("Criterion", f"{alignment.criterion:.3f}"),
        (alignment.source_lang, f"{len(source):,} words x {source.dim}"),
        (alignment.target_lang, f"{len(target):,} words x {target.dim}"),
    ]
    if test := summary.get("test"):
        facts.append(("Test P@1", f"{test['score']:.1f}, at a coverage of {test['coverage']:.1f}%"))
    parts = [_table((), facts)]
    if trials := summary["trials"]:
        parts += ["<h2>Trials</h2>", _trial_table(trials), _curves(trials, summary["null"])]
    parts += ["<h2>Sample translations</h2>", _samples(alignment)]
    parts += ["<h2>Before and after</h2>", _spaces(alignment, source, target)]
    title = f"{alignment.source_lang} to {alignment.target_lang}: {alignment.verdict}"
    return _PAGE.format(title=escape(title), verdict=alignment.verdict, body="\n".join(parts))


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    lines = ([line("th", heads)] if heads else []) + [line("td", row) for row in rows]
    return "\n".join(["<table>", *lines, "</table>"])


def _trial_table(trials: list[dict[str, Any]]) -> str:
    heads = ["Trial", "Method", "Criterion", "Gain", "Agreement", "Seconds", "Drawn settings"]
    rows = [
        [
            trial["number"] + 1,
            trial["method"],
            "stopped" if trial["criterion"] is None else f"{trial['criterion']:.3f}",
            f"{trial['gain']:.1%}",
            "chosen" if trial["chosen"] else f"{trial['agreement']:.0%}",
            f"{trial['seconds']:.1f}",
            ", ".join(f"{name} {_short(value)}" for name, value in trial["drawn"].items()),
            *([f"{trial['precision']:.1f}"] if "precision" in trial else []),
        ]
        for trial in trials
    ]
    return _table(heads + ["P@1, frequent test words"] * ("precision" in trials[0]), rows)


def _short(value: object) -> str:
    return f"{value:.2g}" if isinstance(value, float) else str(value)


def _curves(trials: list[dict[str, Any]], null: float) -> str:
    games = [trial for trial in trials if trial["game_curve"]]
    tested = [trial for trial in trials if "precision" in trial]
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    panels = iter(figure.subplots(1, 1 + bool(games) + bool(tested), squeeze=False)[0])
    if games:
        _draw_curves(next(panels), games, "game_curve", "epoch of the adversarial game")
    axes = next(panels)
    _draw_curves(axes, trials, "curve", "round of refinement, on more and more words")
    axes.axhline(null, color=_ORANGE, linestyle=":", label="a random start ends here")
    axes.legend()
    if tested:
        axes = next(panels)
        points = [(trial["curve"][-1], trial["precision"]) for trial in tested]
        axes.scatter(*zip(*points, strict=True), c=[_colour(trial) for trial in tested])
        axes.set(xlabel="criterion after refinement", ylabel="P@1 on frequent test words")
    return _svg(figure)


def _draw_curves(axes: Axes, trials: list[dict[str, Any]], key: str, label: str) -> None:
    for trial in sorted(trials, key=lambda trial: trial["chosen"]):
        name = "the chosen trial" if trial["chosen"] else None
        axes.plot(range(1, len(trial[key]) + 1), trial[key], ".-", c=_colour(trial), label=name)
    axes.set(xlabel=label, ylabel="criterion")
    axes.locator_params("x", integer=True)


def _colour(trial: dict[str, Any]) -> str:
    return _BLUE if trial["chosen"] else _GREY


def _samples(alignment: Alignment) -> str:
    ranks = np.unique(np.geomspace(10, len(alignment.source), SAMPLE_WORDS).astype(int))
    words = [alignment.source.words[rank - 1] for rank in ranks]
    rows = [
        (f"{rank:,}", word, *(f"{one.word} ({one.confidence:.0%})" for one in found))
        for rank, word, found in zip(ranks, words, alignment.candidates(words, 3), strict=True)
    ]
    return _table(("Rank", "Word", "Translation (confidence)", "Second", "Third"), rows)


def _spaces(alignment: Alignment, source: Vectors, target: Vectors) -> str:
    """Frequent words joined to their translations, in the plane of both languages' vectors."""
    count = min(len(source), 10 * PLOTTED_WORDS)
    rows = np.unique(np.linspace(0, count - 1, PLOTTED_WORDS).astype(int))
    partners = alignment.rank_rows(rows).rows[:, 0]
    labels = [source.words[row] for row in rows] + [target.words[row] for row in partners]
    figure = Figure(figsize=(11, 5.5))
    figure.subplots_adjust(0.04, 0.02, 0.96, 0.94, wspace=0.1)
    stages = {"before": (source, target), "after": (alignment.source, alignment.target)}
    for axes, (stage, (left, right)) in zip(figure.subplots(1, 2), stages.items(), strict=True):
        sides = unit(left.matrix[rows]), unit(right.matrix[partners])
        width = max(left.dim, right.dim)
        padded = [
            np.pad(side - side.mean(0), ((0, 0), (0, width - side.shape[1]))) for side in sides
        ]
        points = principal_plane(np.vstack(padded))[0].reshape(2, len(rows), 2)
        join_pairs(axes, points, "0.88", 0.5)
        axes.scatter(*points[0].T, s=8, color=_BLUE, label=alignment.source_lang)
        axes.scatter(*points[1].T, s=8, color=_ORANGE, marker="^", label=alignment.target_lang)
        for pair in range(0, len(rows), -(-len(rows) // LABELLED_WORDS)):
            for side, (colour, rise) in enumerate([(_BLUE, 3), (_ORANGE, -10)]):
                word = "".join(filter(str.isprintable, labels[side * len(rows) + pair][:30]))
                style: dict[str, Any] = {"color": colour, "fontsize": 9, "parse_math": False}
                axes.annotate(
                    word, points[side, pair], (3, rise), textcoords="offset points", **style
                )
        axes.set(title=stage, xticks=[], yticks=[])
        axes.legend()
    return _svg(figure)


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", message="Glyph|Matplotlib currently"
        )  # The browser draws.
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    return text.getvalue()[text.getvalue().index("<svg") :]
