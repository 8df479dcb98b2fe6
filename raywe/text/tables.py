"""Opening users' Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from raywe.errors import InputError
from raywe.storage import files


@contextmanager
def open_parquet(location: str) -> Iterator[pq.ParquetFile]:
    """A Parquet file. Damage found while reading it becomes an `InputError`."""
    with files.open_bytes(location) as file:
        try:
            yield pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, UnicodeDecodeError) as error:
            raise InputError(f"{location}: not readable as Parquet: {error}") from None


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())
