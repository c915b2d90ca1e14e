"""Text, JSONL and Parquet as batches of documents, and those batches written back with more fields.

A record is never built again from what was parsed: the new fields are spliced into its bytes.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import compress
from typing import Any, BinaryIO, NamedTuple

import orjson

from tallygram.base.errors import TallygramError
from tallygram.base.extras import optional
from tallygram.recipes.filtering.rules import BUCKET, Rule, Verdict
from tallygram.storage.atomic import plain_suffix
from tallygram.text.blocks import Block
from tallygram.text.corpus import Corpus
from tallygram.text.parquet import Table, TableWriter, is_parquet, open_table
from tallygram.text.places import Place
from tallygram.text.records import (
    JSONL_SUFFIXES,
    bare_lines,
    default_field,
    may_have,
    records_of,
    renamed,
)


class Batch(NamedTuple):
    kind: str  # "text", "JSONL" or "Parquet"
    rows: Any  # the lines, or an Arrow batch
    texts: Block | None = None  # if there are any, and they are wanted
    table: Table | None = None


class Reader(NamedTuple):
    encoding: str | None
    field: str | None
    added: tuple[str, ...]  # the names of the new fields
    scoring: bool = True  # if not, the files have been read once and found good

    def batches(self, place: Place, path: str) -> Iterator[Callable[[], Batch]]:
        """The calls that parse each batch, so that any thread may make them."""
        try:
            yield from self._tables(path) if is_parquet(path) else self._lines(path)
        except OSError as error:  # or it would be blamed on the output
            raise TallygramError(f"{place.name}: {error.strerror or error}") from error

    def _lines(self, path: str) -> Iterator[Callable[[], Batch]]:
        field = self.field
        for block in Corpus((path,), self.encoding, "").blocks():
            field = default_field(path, block.data) if field is None else field
            yield partial(self._records, block, field) if field else partial(_plain, block)

    def _records(self, block: Block, field: str) -> Batch:
        if not self.scoring and not may_have(block, self.added):
            return Batch("JSONL", list(filter(None, bare_lines(block))))
        lines, texts, added = [], [], set(self.added)
        for line, record, text in records_of(block, field):
            clear = added.isdisjoint(record)
            lines.append(line if clear else renamed(line, _set_aside(self.added, record)))
            texts.append(text)
        documents = Block.of(texts, block.source, block.first)
        if not all(lines):  # a blank line is no record
            lines, texts = list(filter(None, lines)), list(compress(texts, lines))
            documents = Block.of(texts, block.source, block.first)
        return Batch("JSONL", lines, documents if lines else None)

    def _tables(self, path: str) -> Iterator[Callable[[], Batch]]:
        with open_table(path, self.field, whole=True) as table:
            yield partial(Batch, "Parquet", (), table=table)  # even no rows have a schema
            first = 1
            for rows in table.batches():
                yield partial(self._rows, table, rows, first)
                first += len(rows)

    def _rows(self, table: Table, rows: Any, first: int) -> Batch:
        texts = Block.of(table.texts(rows, first), table.name, first) if self.scoring else None
        return Batch("Parquet", rows, texts, table)


class Writer(ExitStack):
    """Writes batches of one kind. Plain text becomes JSONL if the output's name says so."""

    def __init__(self, file: BinaryIO, output: Place, rule: Rule) -> None:
        super().__init__()
        self._file, self._output, self._rule = file, output, rule
        self._suffix, self._kind = plain_suffix(output.name), ""
        self._table: TableWriter | None = None

    def write(self, batch: Batch, verdict: Verdict, source: Place) -> None:
        kind = batch.kind
        if kind == "text" and self._suffix in JSONL_SUFFIXES:
            kind, rows = "JSONL", [orjson.dumps({"text": line.decode()}) for line in batch.rows]
            batch = batch._replace(rows=rows)
        if kind != self._kind:
            self._begin(kind, source)
        if batch.table:
            self._write_rows(batch.table, batch.rows, verdict, source)
            return
        lines = compress(batch.rows, verdict.kept.tolist())
        values = zip(*verdict.fields, strict=True)
        if kind == "JSONL":
            fields = (orjson.dumps(dict(zip(self._rule.added, v, strict=True))) for v in values)
            lines_out = [b"%s,%s\n" % (a[:-1], b[1:]) for a, b in zip(lines, fields, strict=True)]
        elif self._rule.selects and not self._rule.cutoffs:
            lines_out = [line + b"\n" for line in lines]
        else:
            lines_out = [_columns(v) + line + b"\n" for line, v in zip(lines, values, strict=True)]
        self._file.write(b"".join(lines_out))

    def _begin(self, kind: str, source: Place) -> None:
        named = {".parquet": "Parquet"} | dict.fromkeys(JSONL_SUFFIXES, "JSONL")
        named |= (
            dict.fromkeys((".txt", ".tsv", ".csv", ".json"), "text") if kind == "Parquet" else {}
        )
        if (wanted := self._kind or named.get(self._suffix, kind)) != kind:
            raise TallygramError(
                f"{source.name} is {kind}, but {self._output.name} is {wanted}; "
                "give -o a folder, or a name of the same format"
            )
        self._kind = kind

    def _write_rows(self, table: Table, rows: Any, verdict: Verdict, source: Place) -> None:
        if len(rows) and self._table:
            self._table.write(rows, verdict.kept, verdict.fields)
            return
        arrow, schema = optional("pyarrow", "data"), table.schema
        aside = _set_aside(self._rule.added, schema.names)
        old = [column.with_name(aside.get(column.name, column.name)) for column in schema]
        new = [(name, "string" if name == BUCKET else "double") for name in self._rule.added]
        schema = arrow.schema([*old, *new], schema.metadata)
        if self._table is None:
            self._table = TableWriter(self._file, schema, table)
            self.callback(self._table.close)
        elif not schema.equals(self._table.schema):
            raise TallygramError(
                f"{source.name} has other columns than the files before it; give -o a folder"
            )


def _plain(block: Block) -> Batch:
    return Batch("text", [line.removesuffix(b"\r") for line in block.data.split(b"\n")[:-1]], block)


def _columns(values: tuple[object, ...]) -> bytes:
    return "".join(f"{'null' if value is None else value}\t" for value in values).encode()


def _set_aside(added: tuple[str, ...], names: Collection[str]) -> dict[str, str]:
    """New names for the fields that ours would hide: `perplexity` gives `previous_perplexity`."""
    aside = {name: name for name in added if name in names}
    for name in aside:
        while aside[name] in names:
            aside[name] = f"previous_{aside[name]}"
    return aside
