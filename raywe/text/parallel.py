"""Parallel text: two line-aligned files, or two columns of a TSV or Parquet file."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from raywe.errors import InputError
from raywe.storage import files
from raywe.text.delimited import is_backwards, name_places, names_columns
from raywe.text.tables import is_text, open_parquet

log = logging.getLogger(__name__)

MAX_SENTENCE_CHARS = 1_000_000
_SPLIT_COLUMN = "split"

_Line = tuple[int, str, str]


class Batch(NamedTuple):
    """Sentences and their translations, in step."""

    source: list[str]
    target: list[str]


@dataclass(frozen=True)
class ParallelText:
    """Sentence pairs, streamed anew for each pass. A pair with a blank side is skipped."""

    locations: Sequence[str]
    """A source and a target file, or one TSV or Parquet file."""
    columns: Sequence[str] | None = None
    """In one file, the source and target columns, by name or by number from 1."""
    languages: Sequence[str | None] = ()
    """Without `columns`, the columns of these names are taken if the file has both."""
    split: str | None = None
    """Only the Parquet rows with this value in the column `split`; `all` for every row."""
    default_split: str | None = None
    """The `split` to use if none is given and the file has that column."""
    encoding: str = "utf-8"
    quiet: bool = False
    """For a second pass, which has nothing new to tell."""

    @property
    def name(self) -> str:
        return ", ".join(dict.fromkeys(self.locations))

    def __iter__(self) -> Iterator[tuple[str, str]]:
        blank, count = [], 0
        for number, source, target in self._lines():
            if max(len(source), len(target)) > MAX_SENTENCE_CHARS:
                raise InputError(
                    f"{self.name}, line {number}: longer than the limit of "
                    f"{MAX_SENTENCE_CHARS:,} characters for a sentence"
                )
            if source.strip() and target.strip():
                count += 1
                yield source, target
            else:
                blank.append(number)
        if not count:
            raise InputError(f"{self.name}: holds no sentence pairs")
        if number == 1 and "\r" in target.strip():
            raise InputError(f"{self.name}: its lines end in a lone CR; save it with LF or CRLF")
        if blank and not self.quiet:
            log.warning("%s, %s: a side is blank; skipped", self.name, name_places(blank))

    def batches(self, size: int = 10_000) -> Iterator[Batch]:
        pairs = iter(self)
        while batch := list(itertools.islice(pairs, size)):
            yield Batch([source for source, _ in batch], [target for _, target in batch])

    def read(self, limit: int | None = None) -> Batch:
        """The first `limit` pairs. The rest is still read, to find sides that are out of step."""
        kept = Batch([], [])
        for source, target in self:
            if len(kept.source) != limit:
                kept.source.append(source)
                kept.target.append(target)
        return kept

    def _lines(self) -> Iterator[_Line]:
        locations = list(dict.fromkeys(self.locations))
        parquet = [files.suffix(location) == ".parquet" for location in locations]
        if len(self.locations) not in (1, 2) or (len(locations) == 2 and any(parquet)):
            raise InputError(
                f"{self.name}: parallel text is two line-aligned text files, "
                "or one TSV or Parquet file"
            )
        if parquet[0]:
            return self._parquet_rows(locations[0])
        if self.split not in (None, "all"):
            raise InputError(f"{self.name}: only a Parquet file can have splits")
        if len(self.locations) == 1:
            return self._tsv_lines(locations[0])
        if self.columns:
            raise InputError(f"{self.name}: two line-aligned files have no columns to choose")
        return self._paired_lines(*self.locations)

    def _paired_lines(self, source: str, target: str) -> Iterator[_Line]:
        sides = (files.read_lines(location, self.encoding) for location in (source, target))
        counts, uneven = [0, 0], False
        for number, pair in enumerate(itertools.zip_longest(*sides), 1):
            if None not in pair:
                counts = [number, number]
                yield number, pair[0], pair[1]
            else:
                longer = int(pair[0] is None)
                counts[longer] = number
                uneven |= bool(pair[longer].strip())  # Blank lines at the end shift nothing.
        if uneven:
            raise InputError(
                f"{source} has {counts[0]} lines and {target} has {counts[1]}; "
                "parallel files need one line for each sentence, in step"
            )

    def _tsv_lines(self, location: str) -> Iterator[_Line]:
        if files.suffix(location) == ".csv":
            raise InputError(f"{location}: save parallel text with tabs between its columns")
        chosen = None
        for number, line in enumerate(files.read_lines(location, self.encoding), 1):
            fields = line.split("\t")
            is_title = chosen is None and len(fields) > 1 and sum(map(bool, fields)) == 1
            if not line.strip() or is_title:
                yield number, "", ""
                continue
            if chosen is None:
                chosen, is_header = self._tsv_columns(location, fields)
                if is_header:
                    continue
            if len(fields) <= max(chosen):
                raise InputError(
                    f"{location}, line {number}: expected {max(chosen) + 1} columns with tabs "
                    f"between them, found {len(fields)}; or else give two line-aligned files"
                )
            yield number, fields[chosen[0]], fields[chosen[1]]

    def _tsv_columns(self, location: str, first: list[str]) -> tuple[list[int], bool]:
        """The two columns, and whether the first row is a header."""
        names = [field.strip() for field in first]
        chosen = self._named_columns(location, names)
        if chosen is None and len(names) > 2 and (names[0].isdecimal() or names[0].lower() == "id"):
            raise InputError(
                f"{location}: its first column holds ids; choose two, as in --columns 2,3"
            )
        by_name = chosen is not None and not all(map(str.isdecimal, self.columns or ["names"]))
        chosen = chosen or [0, 1]
        heads = [names[column] for column in chosen if column < len(names)]
        is_header = len(heads) == 2 and names_columns(*heads)
        if (
            is_header
            and chosen == [0, 1]
            and not self.columns
            and is_backwards(heads[0], heads[1], self.languages)
        ):
            chosen.reverse()
        return chosen, by_name or is_header

    def _named_columns(self, location: str, names: list[str]) -> list[int] | None:
        """The columns that `columns` or `languages` name, if they do."""
        if not self.columns:
            found = [names.index(lang) for lang in self.languages if lang and lang in names]
            return found if len(set(found)) == 2 else None
        known = {str(n + 1): n for n in range(len(names))} | {w: n for n, w in enumerate(names)}
        found = [known[column.strip()] for column in self.columns if column.strip() in known]
        if len(self.columns) != 2 or len(set(found)) != 2:
            raise InputError(
                f"{location}: {', '.join(self.columns)} are not two of its columns, which are "
                + ", ".join(repr(name[:30]) for name in names[:20])
            )
        return found

    def _parquet_rows(self, location: str) -> Iterator[_Line]:
        with open_parquet(location) as file:
            # Hugging Face keeps both sides in a struct, as in translation.en and translation.fr.
            schema = file.schema_arrow.empty_table().flatten().schema
            texts = [f.name for f in schema if is_text(f.type) and f.name != _SPLIT_COLUMN]
            names = [name.removeprefix("translation.") for name in texts]
            chosen = self._named_columns(location, names)
            if chosen is None and len(texts) != 2:
                raise InputError(
                    f"{location}: choose a source and a target with --columns; "
                    f"its text columns are: {', '.join(names) or 'none'}"
                )
            columns = [texts[column] for column in chosen or (0, 1)]
            split = self._split_to_read(location, _SPLIT_COLUMN in schema.names)
            columns += [_SPLIT_COLUMN] * (split is not None)
            number = 0
            splits: set[str] = set()
            for batch in file.iter_batches(10_000, columns=columns):
                table = pa.Table.from_batches([batch]).flatten()
                values = (table[column].to_pylist() for column in columns)
                for source, target, *label in zip(*values, strict=True):
                    number += 1
                    splits.update(map(str, label))
                    if not label or str(label[0]) == split:
                        yield number, source or "", target or ""
        if split is not None and split not in splits:
            raise InputError(
                f"{location}: has no split {split!r}; choose --split from "
                + ", ".join([*sorted(splits)[:20], "all"])
            )

    def _split_to_read(self, location: str, has_splits: bool) -> str | None:
        if self.split is None and self.default_split and has_splits:
            if not self.quiet:
                log.info("%s: reading the rows of its %s split", location, self.default_split)
            return self.default_split
        if self.split not in (None, "all") and not has_splits:
            raise InputError(f"{location}: has no column {_SPLIT_COLUMN!r}")
        return None if self.split == "all" else self.split
