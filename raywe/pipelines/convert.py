"""Converting word vectors between formats."""

import os
import re
from dataclasses import replace
from typing import Any

from raywe.config.convert import ConvertJob
from raywe.errors import InputError
from raywe.pipelines.load import load_vectors
from raywe.storage import files
from raywe.storage.artifact import check_writable, recipe_of
from raywe.vectors.vectors import FILE_ENDINGS, Vectors, is_vector_file

# A name with one of these asks for a file, so an artifact folder would be a surprise.
_OTHER_FORMATS = re.compile(r"\.(csv|tsv|jsonl?|np[yz]|kv|pkl|pt|ftz|w2v|gz|bz2|xz|zst|zip)$", re.I)


def convert(model: str | os.PathLike[str], out: str | os.PathLike[str], **settings: Any) -> Vectors:
    """Write the vectors in `model` to `out`, in the format that its ending names."""
    return run_convert(ConvertJob.parse({"model": model, "out": out, **settings}))


def run_convert(job: ConvertJob) -> Vectors:
    files.refuse_overwriting_inputs(job.out, [job.model])
    is_file = is_vector_file(job.out)
    if not is_file:
        if _OTHER_FORMATS.search(job.out):
            raise InputError(
                f"{job.out}: raywe writes {', '.join(FILE_ENDINGS)}, or an artifact for a name "
                "with no such ending"
            )
        check_writable(job.out, "vectors")
    vectors = load_vectors(job.model, job.encoding, job.limit)
    if job.underscores:
        vectors = replace(vectors, words=_with_underscores(job.model, vectors.words))
    vectors.save(job.out, None if is_file else recipe_of(job, [job.model]))
    return vectors


def _with_underscores(location: str, words: list[str]) -> list[str]:
    spelt: dict[str, str] = {}
    for word in words:
        joined = re.sub(r"[\s\0]|^$", "_", word, flags=re.ASCII)
        if spelt.setdefault(joined, word) != word:
            raise InputError(
                f"{location}: {spelt[joined]!r} and {word!r} would both be {joined!r}; "
                "write .parquet, which keeps them apart"
            )
    return list(spelt)
