"""`lexicon`: an alignment's dictionary, as a table and as a file."""

import csv
import io
import logging
import posixpath
import re
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raywe.alignment.alignment import Alignment
from raywe.config.lexicon import LexiconJob, LexiconSettings
from raywe.errors import InputError
from raywe.storage import files
from raywe.storage.artifact import MANIFEST, Artifact

log = logging.getLogger(__name__)

BATCH = 1 << 14
_FORMULA = re.compile(r"[=+\-@\t\r](?![\d.,]*\Z)")


def lexicon(alignment: Any, out: Any = None, **settings: Any) -> pa.Table:
    """The dictionary of an `Alignment` or its folder, also written to `out` if given."""
    is_loaded = isinstance(alignment, Alignment)
    job = LexiconJob.parse({"alignment": "-" if is_loaded else alignment, "out": out, **settings})
    return _export(job, alignment if is_loaded else _read(job))


def run_lexicon(job: LexiconJob) -> pa.Table:
    if not job.out:
        raise InputError("out: name a file for the dictionary, as in --out en-fr.tsv")
    return _export(job, _read(job))


def _read(job: LexiconJob) -> Alignment:
    artifact = Artifact(job.alignment, "alignment")
    if job.out:
        own = [f"{job.alignment}/{MANIFEST}", *map(artifact.address, artifact.manifest.files)]
        files.refuse_overwriting_inputs(job.out, own)
    return Alignment.read(artifact)


def _export(job: LexiconJob, alignment: Alignment) -> pa.Table:
    if alignment.verdict != "aligned":
        log.warning("this alignment's verdict is %r: do not trust its pairs", alignment.verdict)
    if job.out and posixpath.basename(job.out) == MANIFEST:
        raise InputError(f"{job.out}: is the name of an artifact's own file; choose another --out")
    table = _tabulate(alignment, job)
    if job.out:
        with files.replace_file(job.out) as file:
            _write(table, file, files.suffix(job.out))
    return table


def _tabulate(alignment: Alignment, settings: LexiconSettings) -> pa.Table:
    source = alignment.source.head(settings.words)
    words, targets = pa.array(source.words), pa.array(alignment.target.words)
    parts = []
    for start in range(0, len(source), BATCH):
        rows = np.arange(start, min(start + BATCH, len(source)))
        ranking = alignment.rank_rows(rows, settings.top)
        columns = {
            "source": words.take(rows.repeat(ranking.rows.shape[1])),
            "target": targets.take(ranking.rows.ravel()),
            "score": ranking.scores.ravel(),
            "confidence": ranking.confidence.ravel(),
        }
        parts.append(pa.table(columns))
    return pa.concat_tables(parts)


def _write(table: pa.Table, file: BinaryIO, ending: str) -> None:
    if ending == ".parquet":
        pq.write_table(table, file)
        return
    spell = _as_text if ending in (".csv", ".tsv") else str
    if ending == ".csv":  # Without the byte-order mark, Excel garbles accents.
        file.write(f"\ufeff{','.join(table.column_names)}\n".encode())
    for batch in table.to_batches():
        rows = (
            (spell(source), spell(target), f"{score:.4f}", f"{chance:.3f}")
            for source, target, score, chance in zip(*batch.to_pydict().values(), strict=True)
        )
        text = io.StringIO()
        if spell is str:
            text.writelines("\t".join(row) + "\n" for row in rows)
        else:
            dialect = "excel" if ending == ".csv" else "excel-tab"
            csv.writer(text, dialect, lineterminator="\n").writerows(rows)
        file.write(text.getvalue().encode())


def _as_text(word: str) -> str:
    """`word` with a mark that stops a spreadsheet from running it as a formula."""
    return f"'{word}" if _FORMULA.match(word) else word
