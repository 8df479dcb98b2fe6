"""Reading and writing users' files: local or remote, compressed or not."""

import codecs
import io
import lzma
import os
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, BinaryIO, cast

import fsspec
import pyarrow as pa
import xxhash
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression

from raywe.errors import InputError
from raywe.storage.drafts import draft_of

CHUNK_BYTES = 1 << 22
BOM = "\ufeff"
DATA_FOLDER = r"^data-[0-9a-f]{16}$"
"""Where an artifact keeps its files."""

_SYSTEM_FILES = ("Thumbs.db", "desktop.ini")
_DOCUMENTS = (".xlsx", ".xls", ".ods", ".numbers", ".docx", ".odt", ".rtf", ".pdf")


def _open_zstd(file: BinaryIO, mode: str) -> Any:
    """Arrow's zstd needs no further package. Its own `read` leaks its buffer if it fails."""
    if "r" in mode:
        return io.BufferedReader(pa.CompressedInputStream(file, "zstd"))
    return pa.CompressedOutputStream(file, "zstd")


fsspec.compression.register_compression("zstd", _open_zstd, "zst", force=True)


def locate(location: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system that holds a path or address, and the path within it."""
    try:
        return fsspec.url_to_fs(location)
    except (ImportError, ValueError) as error:
        raise InputError(f"{location}: {error}") from None


def is_local(location: str) -> bool:
    return isinstance(locate(location)[0], LocalFileSystem)


def is_web(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def absolute(location: str) -> str:
    """A form of `location` that means the same in another working directory."""
    fs, path = locate(location)
    return path if isinstance(fs, LocalFileSystem) else fs.unstrip_protocol(path)


def expand(locations: Iterable[str]) -> list[str]:
    """The files that files, folders and globs name, sorted within each and made absolute.

    Folders are read to any depth, without what systems leave there (.DS_Store, _SUCCESS).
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
        if not _is_litter(posixpath.relpath(path, folder)):
            is_linked_folder = isinstance(fs, LocalFileSystem) and os.path.isdir(path)
            yield from _files_below(fs, f"{path}/") if is_linked_folder else [path]


def _is_litter(path: str) -> bool:
    return any(part.startswith((".", "_")) or part in _SYSTEM_FILES for part in path.split("/"))


def suffix(location: str) -> str:
    """The lower-cased ending that tells a file's format: `.vec` for `a.vec.gz`."""
    name = _without_query(location)
    if infer_compression(name):
        name = posixpath.splitext(name)[0]
    return posixpath.splitext(name)[1].lower()


def _without_query(location: str) -> str:
    return location.partition("?")[0] if is_web(location) else location


@contextmanager
def open_bytes(location: str) -> Iterator[BinaryIO]:
    """Open a file for reading, decompressing it as its ending says."""
    fs, path = locate(location)
    compression = infer_compression(_without_query(path))
    try:
        if compression == "zip":
            with fs.open(path, "rb") as archive, _only_member(location, archive) as file:
                yield file
        else:
            with fs.open(path, "rb", compression=compression) as file:
                yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else error
        raise InputError(f"{location}: {getattr(cause, 'strerror', None) or cause}") from None


def _only_member(location: str, file: BinaryIO) -> BinaryIO:
    """The one file in a zip archive, beside folders and what macOS adds."""
    try:
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not name.endswith("/")]
        names = [name for name in names if not _is_litter(name)] or names
        if len(names) == 1:
            return cast(BinaryIO, archive.open(names[0]))
    except (RuntimeError, ValueError) as error:  # A password, an unknown method or a bad name.
        raise InputError(f"{location}: {error}; unpack it first") from None
    raise InputError(f"{location}: holds {len(names)} files; unpack it first")


def read_text(location: str, encoding: str = "utf-8") -> Iterator[str]:
    """A text file in chunks that may end anywhere, without its byte-order mark."""
    if (ending := suffix(location)) in _DOCUMENTS:
        raise InputError(f"{location}: {ending} is not plain text; save it as text or CSV")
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
    """The lines that each chunk completes. Only LF (or CRLF) ends a line.

    Files that were joined with `cat` have byte-order marks at the starts of lines; those go too.
    """
    rest = ""
    for text in texts:
        *lines, rest = (rest + text).split("\n")
        if lines:
            yield [line.removesuffix("\r").removeprefix(BOM) for line in lines]
    if rest:
        yield [rest.removesuffix("\r").removeprefix(BOM)]


@contextmanager
def replace_file(location: str) -> Iterator[BinaryIO]:
    """Write a file, compressed as its ending says. An earlier one stays until this one is whole."""
    fs, path = locate(location)
    if fs.isdir(path):
        raise InputError(f"{location}: is a folder; name a file to write")
    compress = fsspec.compression.compr[infer_compression(path)]
    with draft_of(fs, path) as draft, fs.open(draft, "wb") as raw, compress(raw, mode="w") as file:
        yield file


def remove(location: str) -> None:
    """Remove a file, or a folder with all in it, if it is there."""
    fs, path = locate(location)
    fs.invalidate_cache()
    with suppress(FileNotFoundError):
        fs.rm(path, recursive=True)


def content_hash(location: str) -> str:
    fs, path = locate(location)
    digest = xxhash.xxh3_128()
    with fs.open(path, "rb") as file:
        while data := file.read(1 << 20):
            digest.update(data)
    return digest.hexdigest()


def has_hash(location: str, xxh3: str) -> bool:
    """Whether there is a file at `location` with this `content_hash`."""
    try:
        return content_hash(location) == xxh3
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return False


def refuse_overwriting_inputs(out: str, inputs: Iterable[str]) -> None:
    """Raise if writing `out` would replace one of `inputs`, or a data file of an input artifact."""
    data_folder = posixpath.dirname(absolute(out))
    is_data = re.match(DATA_FOLDER, posixpath.basename(data_folder))
    for location in inputs:
        if _are_same(location, out):
            raise InputError(f"{out}: is also an input; choose another --out")
        if is_data and _are_same(location, posixpath.dirname(data_folder)):
            raise InputError(f"{out}: is part of the input {location}; choose another --out")


def _are_same(first: str, second: str) -> bool:
    paths = absolute(first), absolute(second)
    # The system knows about links, and about names that differ only in case.
    return paths[0] == paths[1] or (all(map(os.path.exists, paths)) and os.path.samefile(*paths))
