"""Parquet: a column of words, and either a column of lists or a column for each dimension."""

import json
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raywe.errors import InputError
from raywe.text.tables import is_text, open_parquet
from raywe.text.tokenize import Tokenizer
from raywe.vectors.formats.records import Records
from raywe.vectors.vectors import Vectors

MAGIC = b"PAR1"
_TOKENIZER_KEY = b"raywe.tokenizer"
_BATCH_ROWS = 8192
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def read_parquet(location: str, limit: int | None = None) -> Vectors:
    with open_parquet(location) as file:
        schema = file.schema_arrow
        word_column, value_columns = _choose_columns(location, schema)
        has_counts = "count" in schema.names and pa.types.is_integer(schema.field("count").type)
        records: Records | None = None
        counts = []
        columns = [word_column, *value_columns] + ["count"] * has_counts
        for batch in file.iter_batches(_BATCH_ROWS, columns=columns):
            first = records.rows_read + 1 if records else 1
            words = batch[word_column].to_pylist()
            if None in words:
                raise InputError(f"{location}, row {first + words.index(None)}: the word is null")
            dim = records.dim if records else None
            matrix = _values(location, batch.select(value_columns), first, dim)
            if not records:
                records = Records(location, "row", matrix.shape[1], limit)
                records.expect(file.metadata.num_rows)
            kept = records.add(words, matrix, range(first, first + len(words)))
            if has_counts:
                counts.append(batch["count"].fill_null(0).to_numpy()[kept])
            if records.is_full:
                break
    if not records:
        raise InputError(f"{location}: holds no vectors")
    return Vectors(
        *records.finish(),
        counts=np.concatenate(counts).astype(np.int64) if has_counts else None,
        tokenizer=_stored_tokenizer(location, schema),
    )


def _choose_columns(location: str, schema: pa.Schema) -> tuple[str, list[str]]:
    texts = [field.name for field in schema if is_text(field.type)]
    lists = [f.name for f in schema if isinstance(f.type, _LISTS) and _is_number(f.type.value_type)]
    floats = [field.name for field in schema if pa.types.is_floating(field.type)]
    texts = ["word"] if "word" in texts else texts
    lists = ["vector"] if "vector" in lists else lists
    repeated = len(set(schema.names)) < len(schema)
    if len(texts) != 1 or len(lists) > 1 or not (lists or floats) or repeated:
        raise InputError(
            f"{location}: expected one column of text and one of lists of numbers, or else "
            f"columns named word and vector; it has {', '.join(schema.names[:20])}"
        )
    return texts[0], lists or floats


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _values(location: str, batch: pa.RecordBatch, first: int, dim: int | None) -> np.ndarray:
    """A batch's float32 matrix, with NaN for null. The file's first row sets the dimension."""
    columns = batch.columns
    if isinstance(columns[0].type, _LISTS):
        lengths = pc.list_value_length(columns[0]).fill_null(0).to_numpy()
        dim = dim or int(lengths[0])
        if len(odd := np.flatnonzero((lengths != dim) | (lengths == 0))):
            raise InputError(
                f"{location}, row {first + odd[0]}: {lengths[odd[0]]} values, "
                f"where {dim or 'some'} are expected"
            )
        return _floats(columns[0].flatten()).reshape(-1, dim)
    return np.column_stack([_floats(column) for column in columns])


def _floats(values: pa.Array) -> np.ndarray:
    return values.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)


def _stored_tokenizer(location: str, schema: pa.Schema) -> Tokenizer:
    stored = (schema.metadata or {}).get(_TOKENIZER_KEY)
    try:
        return Tokenizer.from_json(json.loads(stored)) if stored else Tokenizer()
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{location}: the tokenizer in its metadata is damaged") from None


def write_parquet(file: BinaryIO, vectors: Vectors, matrix: np.ndarray) -> None:
    """Columns `word`, `vector` and, if known, `count`. The tokenizer goes into the metadata."""
    columns = {
        "word": pa.array(vectors.words, pa.string()),
        "vector": pa.FixedSizeListArray.from_arrays(matrix.ravel(), vectors.dim),
    }
    if vectors.counts is not None:
        columns["count"] = pa.array(vectors.counts, pa.int64())
    table = pa.table(columns, metadata={_TOKENIZER_KEY: json.dumps(vectors.tokenizer.to_json())})
    pq.write_table(table, file, row_group_size=8 * _BATCH_ROWS, use_dictionary=False)
