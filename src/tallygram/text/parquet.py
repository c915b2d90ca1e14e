"""Parquet: one document a row, its text in one column. Rows travel in Arrow's batches."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import orjson

from tallygram.base.arrays import Array
from tallygram.base.errors import TallygramError, excerpt
from tallygram.base.extras import optional
from tallygram.storage.atomic import FilePath, plain_suffix
from tallygram.text.blocks import Block
from tallygram.text.files import BLOCK_BYTES, open_input

_MAGIC = b"PAR1\x15"  # with the first byte of a page or a footer, which no text has there
_MOST_ROWS = 1024
_GROUP_BYTES = 1 << 26
_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}


@dataclass(frozen=True)
class Table:
    """An open Parquet file, and the way to its text: a column, then fields inside that."""

    file: Any
    name: str
    keys: list[str]
    whole: bool  # whether the other columns are read too

    @property
    def schema(self) -> Any:
        """With all the file's metadata, of which Arrow's own schema may hold only a part."""
        metadata = dict(self.file.metadata.metadata or {})
        metadata.pop(b"ARROW:schema", None)
        schema = self.file.schema_arrow
        if index := self._index:
            name, pandas = index["name"], schema.pandas_metadata
            column = {"name": name, "field_name": name, "pandas_type": "int64"}
            pandas["columns"].append(column | {"numpy_type": "int64", "metadata": None})
            metadata[b"pandas"] = orjson.dumps(pandas | {"index_columns": [name]})
            schema = schema.append(optional("pyarrow", "data").field(name, "int64"))
        return schema.with_metadata(metadata)

    @cached_property
    def _index(self) -> dict[str, Any] | None:
        """pandas keeps evenly spaced ids only as a range, which fewer rows would not match."""
        schema = self.file.schema_arrow
        with suppress(ValueError, LookupError, TypeError):  # no such range
            (index,) = schema.pandas_metadata["index_columns"]
            rows = len(range(index["start"], index["stop"], index["step"]))
            named = isinstance(index["name"], str) and index["name"] not in schema.names
            if self.whole and named and rows == self.file.metadata.num_rows:
                return dict(index)
        return None

    def batches(self) -> Iterator[Any]:
        done = 0
        for batch in self._stored():
            if index := self._index:
                ids = index["start"] + index["step"] * np.arange(done, done + len(batch))
                batch = batch.append_column(index["name"], optional("pyarrow", "data").array(ids))
            done += len(batch)
            yield batch

    def _stored(self) -> Iterator[Any]:
        facts, columns = self.file.metadata, None if self.whole else self.keys[:1]
        with _damage_to(self.name):
            for group in range(facts.num_row_groups):
                sizes = facts.row_group(group)
                rows = BLOCK_BYTES * sizes.num_rows // (sizes.total_byte_size + 1)
                rows = min(rows + 1, _MOST_ROWS)
                yield from self.file.iter_batches(rows, [group], columns, use_threads=False)

    def texts(self, batch: Any, first: int) -> list[str]:
        """Of a batch whose first row has that number. A null is an empty text."""
        column = batch.column(self.keys[0])
        if self.keys[1:]:
            column = optional("pyarrow.compute", "data").struct_field(column, self.keys[1:])
        texts = []
        for row, value in enumerate(column, first):
            try:
                text = value.as_py()
                texts.append(text.decode() if isinstance(text, bytes) else text or "")
            except UnicodeDecodeError as error:
                raise TallygramError(f"{self.name}, row {row}: the text is not UTF-8") from error
        return texts


def is_parquet(path: FilePath) -> bool:
    """By content or by name, and only of a file that can be read twice."""
    if path == "-" or not Path(path).is_file():
        return False
    with open_input(path) as file:
        return file.read(len(_MAGIC)) == _MAGIC or plain_suffix(path) == ".parquet"


@contextmanager
def open_table(path: FilePath, field: str | None, whole: bool) -> Iterator[Table]:
    name, parquet = os.fspath(path), optional("pyarrow.parquet", "data")
    with open_input(path) as file, ExitStack() as stack:
        content: BinaryIO = file.raw
        if not file.mappable:  # compressed as a whole, and Parquet is read from its end
            content = stack.enter_context(tempfile.TemporaryFile())
            content.writelines(file.chunks())
        with _damage_to(name):
            opener = partial(
                parquet.ParquetFile,
                content,
                buffer_size=BLOCK_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            opened = _with_exact_times(opener, name) if whole else opener()
        yield Table(opened, name, _keys_of(field or "text", opened.schema_arrow, name), whole)


def parquet_blocks(path: FilePath, field: str | None) -> Iterator[Block]:
    with open_table(path, field, whole=False) as table:
        first = 1
        for batch in table.batches():
            yield replace(Block.of(table.texts(batch, first), table.name, first), records=True)
            first += len(batch)


class TableWriter:
    """Gathers batches into row groups, which are stored as those of the file `like` are."""

    def __init__(self, file: BinaryIO, schema: Any, like: Table) -> None:
        facts, self.schema = like.file.metadata, schema
        codec = facts.row_group(0).column(0).compression if facts.num_row_groups else "SNAPPY"
        self._batches, self._size = list[Any](), 0
        self._writer = optional("pyarrow.parquet", "data").ParquetWriter(
            file,
            schema,
            compression=_CODECS.get(codec, codec),
            use_compliant_nested_type=False,  # which would rename the items of lists
            use_deprecated_int96_timestamps=bool(_old_times(like.file)),
        )

    def write(self, rows: Any, kept: Array, added: list[list[Any]]) -> None:
        """Some rows and their new columns. Arrow can slice every type, but not filter every one."""
        runs = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2).tolist()
        if not runs:
            return
        arrow = optional("pyarrow", "data")
        columns = [arrow.concat_arrays([c.slice(a, b - a) for a, b in runs]) for c in rows.columns]
        batch = arrow.record_batch([*columns, *added], schema=self.schema)
        self._batches.append(batch)
        self._size += batch.get_total_buffer_size() + 4096 * len(columns)
        if self._size > _GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        with self._writer:
            self._flush()

    def _flush(self) -> None:
        table = optional("pyarrow", "data").Table.from_batches(self._batches, self.schema)
        self._batches, self._size = [], 0
        if len(table):
            self._writer.write_table(table)


def _old_times(file: Any) -> list[str]:
    return [column.path for column in file.metadata.schema if column.physical_type == "INT96"]


def _with_exact_times(opener: Callable[..., Any], name: str) -> Any:
    """Arrow reads INT96 times as microseconds, or as nanoseconds that wrap after the year 2262."""
    coarse, fine = (opener(coerce_int96_timestamp_unit=unit) for unit in ("us", "ns"))
    if not (columns := _old_times(fine)):
        return fine
    readings = (file.iter_batches(columns=columns, use_threads=False) for file in (coarse, fine))
    far = precise = False
    for micro, nano in zip(*readings, strict=True):
        wrapped = micro.cast(nano.schema, safe=False)
        far |= not wrapped.cast(micro.schema, safe=False).equals(micro)
        precise |= not wrapped.equals(nano)
    if far and precise:
        raise TallygramError(
            f"{name}: its INT96 times have both nanoseconds and far dates, which Arrow cannot "
            "copy exactly; store them as microseconds"
        )
    return fine if precise else coarse


def _keys_of(field: str, schema: Any, name: str) -> list[str]:
    """The field may be a path such as `meta.title`."""
    arrow = optional("pyarrow", "data")
    keys, kind = [field] if field in schema.names else field.split("."), arrow.struct(schema)
    for key in keys:
        if not arrow.types.is_struct(kind) or kind.get_field_index(key) < 0:
            columns = ", ".join(map(excerpt, schema.names[:10]))
            raise TallygramError(
                f"{name} has no single column {field!r}; choose among {columns} with --field"
            )
        kind = kind.field(key).type
    kind = kind.value_type if arrow.types.is_dictionary(kind) else kind
    if str(kind).removeprefix("large_").removesuffix("_view") not in ("string", "binary", "null"):
        raise TallygramError(
            f"{name}: column {field!r} holds {excerpt(str(kind))}, not text; "
            "choose another with --field"
        )
    return keys


@contextmanager
def _damage_to(name: str) -> Iterator[None]:
    try:
        yield
    except (optional("pyarrow", "data").ArrowException, OSError) as error:
        cause = excerpt(str(error), 200)
        raise TallygramError(
            f"{name}: the file is damaged or cut short ({cause}); get a whole copy"
        ) from error
