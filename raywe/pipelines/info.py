"""What an artifact or a vector file holds."""

import os
from typing import Any

from raywe.config.info import InfoJob
from raywe.pipelines.load import is_folder, load_vectors
from raywe.storage.artifact import Artifact


def info(model: str | os.PathLike[str], **settings: Any) -> dict[str, Any]:
    """What `raywe info --json` prints. A damaged artifact raises `InputError`."""
    return run_info(InfoJob.parse({"model": model, **settings}))


def run_info(job: InfoJob) -> dict[str, Any]:
    """An artifact's manifest, once each file has matched its hash; or a vector file's size."""
    if is_folder(job.model):
        artifact = Artifact(job.model)
        for name in artifact.manifest.files:
            artifact.verify(name)
        return artifact.manifest.model_dump(mode="json")
    vectors = load_vectors(job.model, job.encoding)
    subwords = vars(vectors.subwords.hasher) if vectors.subwords else None
    meta = {"words": len(vectors), "dim": vectors.dim, "subwords": subwords}
    return {"kind": "vector file", "meta": {"vectors": meta}}
