"""Reading and writing users' files: local or remote, compressed or not."""

import codecs
import lzma
import os
import posixpath
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import BinaryIO

import fsspec
import pyarrow as pa
import xxhash
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression

from raywe.errors import InputError

CHUNK_BYTES = 1 << 22

# Arrow's zstd needs no further package.
fsspec.compression.register_compression(
    "zstd",
    lambda file, mode: (pa.CompressedInputStream if "r" in mode else pa.CompressedOutputStream)(
        file, "zstd"
    ),
    "zst",
    force=True,
)


def locate(location: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system that holds a path or address, and the path within it."""
    try:
        return fsspec.url_to_fs(location)
    except (ImportError, ValueError) as error:
        raise InputError(f"{location}: {error}") from None


def is_local(location: str) -> bool:
    return isinstance(locate(location)[0], LocalFileSystem)


def absolute(location: str) -> str:
    """A form of `location` that means the same in another working directory."""
    fs, path = locate(location)
    return path if isinstance(fs, LocalFileSystem) else fs.unstrip_protocol(path)


def expand(locations: Iterable[str]) -> list[str]:
    """The files that files, folders and globs name, sorted within each and made absolute.

    Folders are read to any depth, without names that start with `.` or `_` (.DS_Store, _SUCCESS).
    """
    files = []
    for location in locations:
        fs, pattern = locate(location)
        found: list[str] = []
        for path in [pattern] if fs.exists(pattern) else sorted(fs.glob(pattern)):
            if fs.isdir(path):
                found += _files_below(fs, path)
            else:
                found.append(path)
        if not found:
            cause = "the folder holds no files" if fs.isdir(pattern) else "no such file"
            raise InputError(f"{location}: {cause}")
        files += [absolute(fs.unstrip_protocol(path)) for path in found]
    return files


def _files_below(fs: fsspec.AbstractFileSystem, folder: str) -> Iterator[str]:
    for path in sorted(fs.find(folder)):
        if not any(part[0] in "._" for part in posixpath.relpath(path, folder).split("/")):
            is_linked_folder = isinstance(fs, LocalFileSystem) and os.path.isdir(path)
            yield from _files_below(fs, f"{path}/") if is_linked_folder else [path]


def suffix(location: str) -> str:
    """The lower-cased ending that tells a file's format: `.vec` for `a.vec.gz`."""
    if infer_compression(location):
        location = posixpath.splitext(location)[0]
    return posixpath.splitext(location)[1].lower()


@contextmanager
def open_bytes(location: str) -> Iterator[BinaryIO]:
    """Open a file for reading, decompressing it as its ending says."""
    fs, path = locate(location)
    try:
        if infer_compression(path) == "zip":
            with fs.open(path, "rb") as archive:
                if (members := len(zipfile.ZipFile(archive).namelist())) != 1:
                    raise InputError(f"{location}: holds {members} files; unpack it first")
        with fs.open(path, "rb", compression=infer_compression(path)) as file:
            yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else error
        raise InputError(f"{location}: {getattr(cause, 'strerror', None) or cause}") from None


def read_text(location: str, encoding: str = "utf-8") -> Iterator[str]:
    """A text file in chunks that may end anywhere, without its byte-order mark."""
    with open_bytes(location) as file:
        yield from decode(iter(lambda: file.read(CHUNK_BYTES), b""), encoding, location)


def read_lines(location: str, encoding: str = "utf-8") -> Iterator[str]:
    """A text file's lines, without their endings."""
    return chain.from_iterable(whole_lines(read_text(location, encoding)))


def decode(chunks: Iterable[bytes], encoding: str, origin: str) -> Iterator[str]:
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    line = 1
    try:
        for text in codecs.iterdecode(chunks, "utf-8-sig" if is_utf8 else encoding):
            line += text.count("\n")
            yield text
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        raise InputError(
            f"{origin}, line {line}: not valid {encoding.upper()}; "
            "name its encoding with --encoding"
        ) from None


def whole_lines(texts: Iterable[str]) -> Iterator[list[str]]:
    """The lines that each chunk completes. Only LF (or CRLF) ends a line."""
    rest = ""
    for text in texts:
        *lines, rest = (rest + text).split("\n")
        if lines:
            yield [line.removesuffix("\r") for line in lines]
    if rest:
        yield [rest.removesuffix("\r")]


@contextmanager
def replace_file(location: str) -> Iterator[BinaryIO]:
    """Write a file, compressed as its ending says. An earlier one stays until this one is whole."""
    fs, path = locate(location)
    if fs.isdir(path):
        raise InputError(f"{location}: is a folder; name a file to write")
    compress = fsspec.compression.compr[infer_compression(path)]
    with _draft_of(fs, path) as draft, fs.open(draft, "wb") as raw, compress(raw, mode="w") as file:
        yield file


@contextmanager
def _draft_of(fs: fsspec.AbstractFileSystem, path: str) -> Iterator[str]:
    """A path to write, which takes the place of `path` if the block ends without an error."""
    local = isinstance(fs, LocalFileSystem)
    if local and os.path.exists(path) and not os.path.isfile(path):
        yield path  # A pipe or a device, such as /dev/stdout.
        return
    if local:
        path = os.path.realpath(path)
        fs.makedirs(os.path.dirname(path), exist_ok=True)
    folder, name = posixpath.split(path)
    draft = f"{folder}/.{name}.{uuid.uuid4().hex[:8]}.partial"
    try:
        if local and os.path.exists(path):
            fs.touch(draft)
            shutil.copymode(path, draft)
        yield draft
        flush_to_disk(fs, draft)
        fs.mv(draft, path)
    finally:
        if fs.exists(draft):
            fs.rm(draft)


def remove(location: str) -> None:
    """Remove a file, or a folder with all in it, if it is there."""
    fs, path = locate(location)
    fs.invalidate_cache()
    with suppress(FileNotFoundError):
        fs.rm(path, recursive=True)


def flush_to_disk(fs: fsspec.AbstractFileSystem, path: str) -> None:
    """Make a local file survive a power cut. Object stores do so when a file is closed."""
    if isinstance(fs, LocalFileSystem):
        with open(path, "rb+") as file:
            os.fsync(file.fileno())


def content_hash(location: str) -> str:
    fs, path = locate(location)
    digest = xxhash.xxh3_128()
    with fs.open(path, "rb") as file:
        while data := file.read(1 << 20):
            digest.update(data)
    return digest.hexdigest()


def refuse_overwriting_inputs(out: str, inputs: Iterable[str]) -> None:
    """Raise if writing `out` would replace one of `inputs`."""
    for location in inputs:
        if _canonical(location) == _canonical(out):
            raise InputError(f"{out}: is also an input; choose another --out")


def _canonical(location: str) -> str:
    return os.path.realpath(absolute(location)) if is_local(location) else absolute(location)
