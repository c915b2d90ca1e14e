"""Files and pipes, compressed or not, as blocks of whole lines."""

import codecs
import errno
import glob
import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from xopen import xopen

from tallygram.base.errors import OptionError, TallygramError, excerpt
from tallygram.base.options import MAX_LINE_BYTES
from tallygram.base.progress import track
from tallygram.storage.atomic import FilePath

BLOCK_BYTES = 1 << 19
STANDARD_INPUT = "standard input"


@dataclass(frozen=True)
class Input:
    """An open file: its name for messages, the file itself, and its decompressed content."""

    name: str
    raw: io.BufferedReader
    content: BinaryIO

    @property
    def mappable(self) -> bool:
        return self.content is self.raw and self.raw.seekable() and self.raw is not sys.stdin.buffer

    def chunks(self, size: int = BLOCK_BYTES, eager: bool = False) -> Iterator[bytes]:
        """The content, in pieces cut anywhere. `eager` takes from a pipe whatever it has so far."""
        eager = eager and self.content is self.raw
        pieces = iter(lambda: self.raw.read1(size) if eager else self.read(size), b"")
        if not self.raw.seekable():
            return track(pieces, f"Reading {self.name}", None)
        total = os.fstat(self.raw.fileno()).st_size
        return track(pieces, f"Reading {Path(self.name).name}", total, self.raw.tell)

    def read(self, size: int) -> bytes:
        try:
            return self.content.read(size)
        except Exception as error:  # each decompressor has its own class for this
            raise TallygramError(
                f"{self.name}: the file is damaged or cut short ({error}); get a whole copy"
            ) from error


@dataclass(frozen=True)
class Lines:
    """`count` whole lines of a file, each with its LF, the first of them numbered `first`."""

    data: bytes
    source: str
    first: int
    count: int

    def error(self, position: int, cause: str) -> TallygramError:
        start = self.data.rfind(b"\n", 0, position) + 1
        line = self.data[start : start + 100].partition(b"\n")[0].strip()
        number = self.first + self.data.count(b"\n", 0, start)
        return TallygramError(f"{self.source}, line {number}: {cause}: {excerpt(line)}")

    def cut(self, size: int) -> tuple["Lines", "Lines"]:
        """The first `size` bytes, and the rest."""
        count = self.count if size == len(self.data) else count_lines(self.data[:size])
        rest = Lines(self.data[size:], self.source, self.first + count, self.count - count)
        return Lines(self.data[:size], self.source, self.first, count), rest


@contextmanager
def open_input(path: FilePath) -> Iterator[Input]:
    """Open a file, or standard input for `-`."""
    with ExitStack() as stack:
        if path == "-":
            name, raw = STANDARD_INPUT, cast(io.BufferedReader, sys.stdin.buffer)
        else:
            name, raw = os.fspath(path), stack.enter_context(Path(path).open("rb"))
        content = xopen(raw, "rb", threads=0)
        if content is not raw:
            stack.enter_context(content)
        yield Input(name, raw, content)


def expand(pattern: FilePath) -> list[FilePath]:
    """The file of that name, or failing that the files that match it as a glob, in order."""
    name = os.fspath(pattern)
    if Path(name).is_dir():
        raise TallygramError(f"{name} is a folder; name its files, as in '{Path(name, '*.txt')}'")
    if pattern == "-" or Path(name).exists():
        return [pattern]
    matches = sorted(glob.glob(name, recursive=True))  # noqa: PTH207 - it may be absolute
    if files := [Path(match) for match in matches if not Path(match).is_dir()]:
        return list(files)
    raise FileNotFoundError(errno.ENOENT, "No such file", name)


def as_utf8(chunks: Iterable[bytes], encoding: str | None, name: str) -> Iterator[bytes]:
    """Chunks in some encoding, as chunks of UTF-8. With no encoding they pass unchanged."""
    if encoding is None:
        yield from chunks
        return
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError as error:
        raise OptionError(f"encoding must name a text encoding; got {encoding!r}") from error
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    for chunk in chain(chunks, [b""]):
        try:
            text = decoder.decode(chunk, final=not chunk).encode()
        except UnicodeError as error:
            raise wrong_encoding(name, line, encoding, error) from error
        line += text.count(b"\n")
        yield text


def wrong_encoding(name: str, line: int, encoding: str, error: Exception | None) -> TallygramError:
    """The error for a block of text that starts at `line` and could not be decoded."""
    if isinstance(error, UnicodeDecodeError):
        line += error.object[: error.start].count(b"\n")
    return TallygramError(
        f"{name}, line {line}: the text is not {encoding}; "
        "give its encoding with --encoding, such as gb18030, utf-16 or latin-1"
    )


def line_blocks(chunks: Iterable[bytes], name: str, line: int = 1) -> Iterator[Lines]:
    """UTF-8 cut anew after line ends, without its byte-order mark."""
    waiting = 0
    pieces: list[bytes | memoryview] = []

    def release() -> bytes:
        block = b"".join(pieces)
        return block.removeprefix(codecs.BOM_UTF8) if line == 1 else block

    for chunk in chunks:
        if cut := chunk.rfind(b"\n") + 1:
            pieces.append(memoryview(chunk)[:cut])
            lines = Lines(release(), name, line, count_lines(chunk))
            line, pieces, waiting = line + lines.count, [], 0
            yield lines
        pieces.append(chunk[cut:])
        waiting += len(chunk) - cut
        if waiting > MAX_LINE_BYTES:
            raise TallygramError(
                f"{name}, line {line}: longer than the limit of 1 GiB; break it up"
            )
    if last := release():
        if line == 1 and b"\r" in last.rstrip():
            raise TallygramError(
                f"{name}, line 1: lines end in CR alone, and only LF ends a line; "
                "convert the file, as with tr '\\r' '\\n'"
            )
        yield Lines(last + b"\n", name, line, 1)


def lines_within(file: Input, span: range) -> Iterator[Lines]:
    """Those that start in a span of a plain file's bytes. Their numbers are not the file's."""
    file.raw.seek(max(span.start - 1, 0))
    if span.start:
        file.raw.readline(MAX_LINE_BYTES)

    def chunks() -> Iterator[bytes]:
        chunk = b"\n"
        while (left := span.stop - file.raw.tell()) > 0 and chunk:
            yield (chunk := file.raw.read(min(left, BLOCK_BYTES)))
        yield b"" if chunk.endswith(b"\n") else file.raw.readline(MAX_LINE_BYTES + 1)

    return line_blocks(chunks(), file.name, 2 if span.start else 1)


def count_lines(text: bytes) -> int:
    """`text.count(b"\\n")`, several times faster."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == 10))
