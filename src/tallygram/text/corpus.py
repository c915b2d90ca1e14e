"""Where text comes from: files, globs, pipes, or any iterable of strings."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import cast

from tallygram.base.errors import TallygramError, require
from tallygram.storage.atomic import FilePath
from tallygram.storage.container import MAGIC
from tallygram.text.blocks import Block, blocks_of
from tallygram.text.files import (
    BLOCK_BYTES,
    Lines,
    as_utf8,
    expand,
    line_blocks,
    lines_within,
    open_input,
    wrong_encoding,
)
from tallygram.text.parquet import is_parquet, parquet_blocks
from tallygram.text.records import default_field, texts_of_records

Source = FilePath | Iterable[str] | Iterable[os.PathLike[str]]

_ARPA_HEADER = re.compile(rb"\\data\\\s+ngram\s+1\s*=")
_WIDE_LETTERS = re.compile(rb"(?:[ -~]\0+){6}|\A(?:[^\0]\0)*\n\0|\A(?:\0[^\0])*\0\n")
_SNIFF_BYTES = 1 << 12
_SECTION_BYTES = 1 << 28


@dataclass(frozen=True)
class Corpus:
    """Files of text. Iterating gives their lines, or for JSONL the text of each record."""

    paths: tuple[FilePath, ...]
    encoding: str | None = None
    field: str | None = None

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self.blocks())

    def blocks(self) -> Iterator[Block]:
        return chain.from_iterable(map(self._blocks_of_file, self.paths))

    def sections(self, tasks: int) -> list["Section"] | None:
        """Parts that other machines can read for themselves. None if a file is a pipe."""
        paths, sections = [Path(path).resolve() for path in self.paths], []
        if "-" in self.paths or not all(path.is_file() for path in paths):
            return None
        step = min(
            max(sum(path.stat().st_size for path in paths) // tasks + 1, BLOCK_BYTES),
            _SECTION_BYTES,
        )
        for path in paths:
            with open_input(path) as file:
                cuttable, size = file.mappable and self.encoding is None, path.stat().st_size
            cuttable = cuttable and not is_parquet(path)
            starts = range(0, size, step) if cuttable and size > step else ()
            alone = replace(self, paths=(path,))
            sections += [Section(alone, range(at, at + step)) for at in starts] or [Section(alone)]
        return sections

    def _blocks_of_file(self, path: FilePath, span: range | None = None) -> Iterator[Block]:
        """With a `span` of bytes, only the lines that start in it."""
        field = self.field
        if is_parquet(path):
            yield from parquet_blocks(path, field)
            return
        with open_input(path) as file:
            chunks = file.chunks(eager=True)
            head = next(chunks, b"")
            _refuse_what_is_not_text(head[:_SNIFF_BYTES], file.name, self.encoding)
            text = as_utf8(chain([head] * bool(head), chunks), self.encoding, file.name)
            for lines in line_blocks(text, file.name):
                if field is None:
                    field = default_field(path, lines.data)
                for part in [lines] if span is None else lines_within(file, span):
                    _check_utf8(part)
                    block = Block(part.data, file.name, part.first)
                    yield texts_of_records(block, field) if field else block
                if span is not None:
                    break


@dataclass(frozen=True)
class Section:
    corpus: Corpus  # of one file
    span: range | None = None
    counts: bool = False

    def __call__(self) -> Iterator[Block]:
        try:
            blocks = self.corpus._blocks_of_file(self.corpus.paths[0], self.span)
            yield from map(Block.with_counts, blocks) if self.counts else blocks
        except TallygramError:
            if self.span:  # reading from the start finds the fault again, with its line's number
                deque(replace(self, span=None)(), maxlen=0)
            raise


def read(*paths: FilePath, encoding: str | None = None, field: str | None = None) -> Corpus:
    """Text in files, read when it is needed. A path may be a glob, or `-` for standard input.

    Files may be compressed. JSONL is recognised, and its text taken from `field`, by default
    "text"; `field=""` reads any file as plain lines.
    """
    require(paths, "name at least one file to read")
    return Corpus(tuple(chain.from_iterable(map(expand, paths))), encoding, field)


def blocks_from(
    source: Source, encoding: str | None = None, field: str | None = None, counts: bool = False
) -> Iterator[Block]:
    """A string or a path names files, and so does a list of paths; other iterables hold texts."""
    corpus = corpus_in(source, encoding, field)
    blocks = corpus.blocks() if corpus else blocks_of(cast(Iterable[str], source))
    return map(Block.with_counts, blocks) if counts else blocks


def corpus_in(source: Source, encoding: str | None, field: str | None) -> Corpus | None:
    """None if the source is texts, not files."""
    if isinstance(source, Corpus):
        field = source.field if field is None else field
        return Corpus(source.paths, encoding or source.encoding, field)
    paths = _paths_in(source)
    return read(*paths, encoding=encoding, field=field) if paths else None


def is_foreign_model(path: FilePath) -> bool:
    """ARPA or a KenLM binary. By content, and only of a file that can be read twice."""
    if not Path(path).is_file():
        return False
    with open_input(path) as file:
        head = file.read(BLOCK_BYTES)
    return head.startswith(b"mmap lm ") or bool(_ARPA_HEADER.search(head))


def no_text_in(source: Source) -> TallygramError:
    paths = source.paths if isinstance(source, Corpus) else _paths_in(source)
    names = ", ".join("standard input" if path == "-" else os.fspath(path) for path in paths[:3])
    return TallygramError(f"{names or 'the corpus'} is empty: no text; give at least one line")


def _paths_in(source: Source) -> list[FilePath]:
    if isinstance(source, str) and ("\n" in source or " " in source):
        try:
            return expand(source)
        except OSError as error:
            hint = "No such file; a string names a file, so put text in a list"
            raise FileNotFoundError(error.errno, hint, source[:200]) from error
    if isinstance(source, str | os.PathLike):
        return [source]
    if not isinstance(source, list | tuple) or not source:
        return []
    if all(isinstance(item, os.PathLike) for item in source):
        return list(source)
    if all(isinstance(item, str) and os.path.isfile(item) for item in source):  # noqa: PTH113
        raise TallygramError(
            "a list of strings holds texts, but these all name files; "
            "write tallygram.read(*names) to read them, or iter(texts) if they are the text"
        )
    return []


def _refuse_what_is_not_text(head: bytes, name: str, encoding: str | None) -> None:
    if head.startswith((MAGIC, b"mmap lm ")) or _ARPA_HEADER.search(head):
        raise TallygramError(
            f"{name} is a language model, not text; give it as the MODEL of score, info or convert"
        )
    if encoding is None and _WIDE_LETTERS.search(head) and head.count(0) > len(head) // 3:
        raise wrong_encoding(name, 1, "UTF-8", None)  # UTF-16 with no mark can pass for UTF-8


def _check_utf8(lines: Lines) -> None:
    try:
        if not lines.data.isascii():
            lines.data.decode()
    except UnicodeDecodeError as error:
        raise wrong_encoding(lines.source, lines.first, "UTF-8", error) from error
