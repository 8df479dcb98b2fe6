"""The container for all that raywe stores: a manifest, and a folder of data that it names.

A write fills a fresh data folder and then replaces the manifest. That one step is the commit, on
disks and object stores alike, so an interrupted write leaves the earlier artifact whole.
"""

import json
import logging
import os
import posixpath
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from pydantic import BaseModel, Field, ValidationError

from raywe.config.base import Job, describe_invalid
from raywe.errors import InputError
from raywe.storage import files
from raywe.storage.cache import local_copy
from raywe.storage.drafts import flush_to_disk
from raywe.storage.files import DATA_FOLDER

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
LOCK = ".raywe.lock"
JOB_MARK = ".raywe-job"


class StoredFile(BaseModel):
    size: int
    xxh3: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


class Manifest(BaseModel):
    """`manifest.json`. The patterns keep it from pointing outside its own folder."""

    format: Literal["raywe"]
    version: int
    kind: str
    meta: dict[str, Any]
    """What the kind needs besides its files."""
    meta_xxh3: str | None = None
    """The hash of `meta`. Early artifacts of format 1 have none."""
    recipe: dict[str, Any] | None
    """The settings and input fingerprints that made it: see `recipe_of`."""
    data: Annotated[str, Field(pattern=DATA_FOLDER)]
    files: dict[Annotated[str, Field(pattern=r"^\w[\w.-]*$")], StoredFile]

    def hash_meta(self) -> str:
        """A hash of `meta` as it reads back from JSON, however that is laid out."""
        meta = json.loads(self.model_dump_json(include={"meta"}))["meta"]
        return xxhash.xxh3_128_hexdigest(json.dumps(meta, sort_keys=True).encode())

    @property
    def is_intact(self) -> bool:
        return self.meta_xxh3 in (None, self.hash_meta())


class Artifact:
    """A committed artifact, for reading. Each file is checked against its hash when opened."""

    def __init__(self, location: str | os.PathLike[str], kind: str | None = None) -> None:
        self.location = os.fspath(location).rstrip("/")
        self.manifest = _read_manifest(self.location)
        self.meta = self.manifest.meta
        if not self.manifest.is_intact:
            raise InputError(f"{self.location}: damaged artifact: {MANIFEST}: meta has changed")
        if kind not in (None, self.manifest.kind):
            raise InputError(f"{location}: is of kind {self.manifest.kind!r}; expected {kind!r}")

    def address(self, name: str) -> str:
        """Where a file lies, for readers that stream it from there."""
        if name not in self.manifest.files:  # A name in `meta` could be a path to anywhere.
            raise self._damaged(name)
        return files.absolute(f"{self.location}/{self.manifest.data}/{name}")

    def verify(self, name: str) -> None:
        """Raise unless the file is as it was committed."""
        if not files.has_hash(self.address(name), self.manifest.files[name].xxh3):
            raise self._damaged(name)

    def local_path(self, name: str) -> str:
        """The verified file on this machine; a remote one is copied to the user's cache first."""
        if files.is_local(address := self.address(name)):
            self.verify(name)
            return address
        if not (copy := local_copy(address, self.manifest.files[name].xxh3)):
            raise self._damaged(name)
        return copy

    def array(self, name: str) -> np.ndarray:
        """`name`.npy, memory-mapped and read-only."""
        path = self.local_path(f"{name}.npy")
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))

    def table(self, name: str) -> pa.Table:
        return pq.ParquetFile(self.local_path(f"{name}.parquet")).read()

    def _damaged(self, name: str) -> InputError:
        return InputError(f"{self.location}: damaged artifact: {name} is missing or changed")


class ArtifactWriter:
    """The data folder of an artifact that is being written."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.meta: dict[str, Any] = {}

    def open(self, name: str) -> Any:
        """A new binary file in the artifact."""
        fs, path = files.locate(f"{self.folder}/{name}")
        return fs.open(path, "wb")

    def array(self, name: str, values: np.ndarray) -> None:
        with self.open(f"{name}.npy") as file:
            np.save(file, np.ascontiguousarray(values), allow_pickle=False)

    def table(self, name: str, table: pa.Table) -> None:
        with self.open(f"{name}.parquet") as file:
            pq.write_table(table, file, use_dictionary=False)


@contextmanager
def write_artifact(
    location: str | os.PathLike[str], kind: str, recipe: dict[str, Any] | None = None
) -> Iterator[ArtifactWriter]:
    """Yield a writer, and commit what it wrote if the block ends without an error."""
    location = os.fspath(location).rstrip("/")
    check_writable(location, kind)
    fs, root = files.locate(location)
    data = f"data-{uuid.uuid4().hex[:16]}"
    is_new = not fs.exists(root)
    with _only_writer(location), _removed_if_empty(location) if is_new else nullcontext():
        fs.makedirs(f"{root}/{data}", exist_ok=True)
        writer = ArtifactWriter(files.absolute(f"{location}/{data}"))
        try:
            yield writer
            manifest = Manifest(
                format="raywe",
                version=FORMAT_VERSION,
                kind=kind,
                meta=writer.meta,
                recipe=recipe,
                data=data,
                files=_seal(writer.folder),
            )
            manifest.meta_xxh3 = manifest.hash_meta()
        except BaseException:
            if fs.exists(f"{root}/{data}"):
                fs.rm(f"{root}/{data}", recursive=True)
            raise
        outdated = _outdated_folders(location)
        with files.replace_file(f"{location}/{MANIFEST}") as file:
            file.write(manifest.model_dump_json(indent=1).encode())
        for folder in outdated - {data}:
            with suppress(OSError):  # NFS keeps files that are mapped. A later save tries too.
                fs.rm(f"{root}/{folder}", recursive=True)


def check_writable(location: str, kind: str) -> None:
    """Raise unless `location` is new, empty or holds an artifact of this kind. Call it early."""
    fs, root = files.locate(location)
    if fs.isfile(root):
        raise InputError(f"{location}: is a file; --out needs a folder")
    if is_artifact(location):
        if (found := _read_manifest(location).kind) != kind:
            raise InputError(f"{location}: holds a model of kind {found!r}; choose another --out")
    elif any(name[0] != "." and not re.match(DATA_FOLDER, name) for name in _entries(location)):
        raise InputError(f"{location}: holds files that raywe did not write; choose another --out")
    if files.is_local(location):
        existing = next(path for path in (Path(root), *Path(root).parents) if path.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise InputError(f"{location}: cannot write there")


def claim_folder(location: str) -> None:
    """Mark a new or empty folder as a job's, which may then replace its own files in it."""
    fs, root = files.locate(location)
    if fs.exists(f"{root}/{JOB_MARK}"):
        return
    if fs.isfile(root) or any(name[0] != "." for name in _entries(location)):
        raise InputError(
            f"{location}: holds files that this job did not write; choose another --out"
        )
    with files.replace_file(f"{location}/{JOB_MARK}"):
        pass


def is_artifact(location: str) -> bool:
    if files.is_web(location) and "?" in location:  # The manifest's name would join the query.
        return False
    fs, root = files.locate(location)
    return bool(fs.isfile(f"{root}/{MANIFEST}"))


def recipe_of(job: Job, inputs: Iterable[str]) -> dict[str, Any]:
    """All that decides a job's result: its settings, and the content of the files it reads."""
    settings = job.model_dump(mode="json", exclude=set(job.PLACEMENT))
    return {
        "settings": settings,
        "inputs": [_fingerprint(location) for location in inputs],
        "locations": [name for name in job.locations() if name in settings],
    }


def is_current(location: str, recipe: dict[str, Any]) -> bool:
    """Whether `location` already holds the result of `recipe`."""
    if not is_artifact(location):
        return False
    manifest, locations = _read_manifest(location), recipe.get("locations", [])
    if _without_folders(manifest.recipe, locations) != _without_folders(recipe, locations):
        return False
    stored = _entries(f"{location}/{manifest.data}")
    return manifest.is_intact and set(manifest.files) <= set(stored)


def _without_folders(recipe: dict[str, Any] | None, locations: list[str]) -> dict[str, Any] | None:
    """An input's name tells its format and language. The way to it may be spelt in many ways."""

    def names(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(names, value))
        is_path = isinstance(value, str) and "://" not in value  # A store's tag is no hash.
        return Path(value).name if is_path else value

    if recipe is None:
        return None
    settings = recipe.get("settings", {})
    shortened = {name: names(settings.get(name)) for name in locations}
    return recipe | {"settings": settings | shortened, "locations": locations}


def checkpoint_to_resume(location: str, recipe: dict[str, Any]) -> Artifact | None:
    """The checkpoint at `location`, if a run of the same recipe has left one."""
    if is_current(location, recipe):
        return Artifact(location)
    if is_artifact(location):
        log.warning("the last run's checkpoint is for other settings or data; starting afresh")
    return None


def _fingerprint(location: str) -> str:
    if is_artifact(location):
        content = _read_manifest(location).model_dump_json(include={"meta", "files"})
        return xxhash.xxh3_128_hexdigest(content.encode())
    fs, path = files.locate(location)
    if not fs.isfile(path):
        raise InputError(f"{location}: no such file or artifact")
    if files.is_web(location):  # There, fsspec's key is of the URL alone.
        return fs.info(path).get("ETag") or files.content_hash(location)
    # A store's own checksum spares a download.
    return files.content_hash(location) if files.is_local(location) else str(fs.ukey(path))


def _read_manifest(location: str) -> Manifest:
    fs, root = files.locate(location)
    if not is_artifact(location):
        cause = f"not a raywe artifact (no {MANIFEST})" if fs.exists(root) else "no such folder"
        raise InputError(f"{location}: {cause}")
    try:
        values = json.loads(fs.cat_file(f"{root}/{MANIFEST}"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{location}: damaged artifact: {MANIFEST}: {error}") from None
    if not isinstance(values, dict) or values.get("format") != "raywe":
        raise InputError(f"{location}: its {MANIFEST} was not written by raywe")
    if isinstance(version := values.get("version"), int) and version > FORMAT_VERSION:
        raise InputError(
            f"{location}: has format version {version}, and this raywe reads up to "
            f"{FORMAT_VERSION}; upgrade raywe"
        )
    try:
        return Manifest.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{location}: damaged artifact: {describe_invalid(error)}") from None


def _entries(location: str) -> list[str]:
    fs, root = files.locate(location)
    paths = fs.ls(root, detail=False) if fs.exists(root) else []
    return [posixpath.basename(path.rstrip("/")) for path in paths]


def _seal(folder: str) -> dict[str, StoredFile]:
    fs, root = files.locate(folder)
    fs.invalidate_cache()  # Other processes may have written into the folder.
    stored = {}
    for name in sorted(_entries(folder)):
        flush_to_disk(fs, f"{root}/{name}")
        size = fs.size(f"{root}/{name}")
        stored[name] = StoredFile(size=size, xxh3=files.content_hash(f"{folder}/{name}"))
    return stored


def _outdated_folders(location: str) -> set[str]:
    if files.is_local(location):  # Under the lock, any other folder is old or a killed run's.
        return {name for name in _entries(location) if re.match(DATA_FOLDER, name)}
    return {_read_manifest(location).data} if is_artifact(location) else set()


@contextmanager
def _removed_if_empty(location: str) -> Iterator[None]:
    """Leave no folder behind that a failed write has made."""
    fs, root = files.locate(location)
    try:
        yield
    finally:
        if fs.exists(root) and set(_entries(location)) <= {LOCK}:
            fs.rm(root, recursive=True)


def _only_writer(location: str) -> AbstractContextManager[Any]:
    if not files.is_local(location):
        return nullcontext()
    from filelock import FileLock, Timeout

    try:
        return FileLock(Path(files.absolute(location), LOCK)).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{location}: another raywe run is writing there") from None
