"""Opening whatever raywe stored, and vector files from elsewhere."""

import os
from importlib import import_module
from typing import Any

from raywe.errors import InputError
from raywe.storage import files
from raywe.storage.artifact import Artifact, is_artifact
from raywe.vectors.vectors import Vectors

# For each kind of artifact, the class whose `read(artifact)` opens it. Imported on first use.
_MODELS = {
    "vectors": "raywe.vectors.vectors:Vectors",
    "alignment": "raywe.alignment.alignment:Alignment",
    "seq2seq": "raywe.seq2seq.translator:Translator",
    "lm": "raywe.lm.model:LanguageModel",
    "tagger": "raywe.tagging.tagger:Tagger",
}


def load(location: str | os.PathLike[str], encoding: str = "utf-8") -> Any:
    """The model in an artifact of any kind, or the `Vectors` in a vector file."""
    location = os.fspath(location)
    if not is_folder(location):
        return load_vectors(location, encoding)
    artifact = Artifact(location)
    kind = artifact.manifest.kind
    if kind == "corpus":
        raise InputError(f"{location}: is a prepared corpus, not a model; `raywe embed` trains one")
    if kind not in _MODELS:
        raise InputError(f"{location}: is of kind {kind!r}, which is no model that raywe can load")
    return _read(artifact)


def load_artifact(location: str | os.PathLike[str], kind: str, **options: Any) -> Any:
    """The model in an artifact, which must be of this kind."""
    return _read(Artifact(location, kind), **options)


def load_vectors(
    location: str | os.PathLike[str], encoding: str = "utf-8", limit: int | None = None
) -> Vectors:
    """The vectors in an artifact or a vector file; with `limit`, only the first words."""
    location = os.fspath(location)
    if is_folder(location):
        if (artifact := Artifact(location)).manifest.kind == "lm":
            return _read(artifact).vectors.head(limit)
        return _read(Artifact(location, "vectors")).head(limit)
    from raywe.vectors.files import read_vectors

    return read_vectors(location, encoding, limit)


def _read(artifact: Artifact, **options: Any) -> Any:
    module, name = _MODELS[artifact.manifest.kind].split(":")
    model = getattr(import_module(module), name)
    try:
        return model.read(artifact, **options)
    except (KeyError, TypeError) as error:  # In early artifacts, `meta` has no hash.
        raise InputError(
            f"{artifact.location}: damaged artifact: its manifest lacks or garbles {error}"
        ) from error


def expect_spaces(location: str, model: Any) -> tuple[Vectors, Vectors]:
    """An alignment's source and target vectors; plain vectors are both, as are embeddings."""
    model = getattr(model, "vectors", model)
    source, target = getattr(model, "source", model), getattr(model, "target", model)
    if not (isinstance(source, Vectors) and isinstance(target, Vectors)):
        raise InputError(f"{location}: is neither word vectors nor an alignment")
    return source, target


def is_folder(location: str) -> bool:
    fs, path = files.locate(location)
    return is_artifact(location) or bool(fs.isdir(path))
