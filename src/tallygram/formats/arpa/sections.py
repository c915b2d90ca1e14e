"""Walks an ARPA file's outline: the counts of its header, then each order's lines."""

import re
from collections.abc import Iterable, Iterator

from tallygram.base.errors import TallygramError
from tallygram.base.options import MAX_ORDER, MAX_TOKENS
from tallygram.text.files import Lines, line_blocks

_DATA = re.compile(rb"^[ \t]*\\data\\\s*\n", re.MULTILINE)
_VARIANT = re.compile(rb"\s*([qi]ARPA)\b")
_HEADING = re.compile(rb"\n[ \t]*\\")
_COUNT = re.compile(rb"ngram\s+(\d{1,20})\s*=\s*(\d{1,20})")
_MAX_PROSE_BYTES = 1 << 20


class Sections:
    def __init__(self, chunks: Iterable[bytes], source: str) -> None:
        self._blocks = line_blocks(chunks, source)
        self._ahead = Lines(b"", source, 1, 0)  # what has been read from the file and not yet used
        self._find_header()
        self.counts: list[int] = []
        while not (line := self._line()).data.lstrip().startswith(b"\\"):
            match = _COUNT.fullmatch(line.data.strip())
            if not match or int(match[1]) != len(self.counts) + 1:
                raise line.error(0, f"expected 'ngram {len(self.counts) + 1}=COUNT'")
            if int(match[1]) > MAX_ORDER or int(match[2]) > MAX_TOKENS:
                raise line.error(0, f"the limits are order {MAX_ORDER}, {MAX_TOKENS:,} of an order")
            self.counts.append(int(match[2]))
        if not self.counts:
            raise line.error(0, "expected 'ngram 1=COUNT'")
        self._heading = line

    def lines(self, order: int) -> Iterator[Lines]:
        """The rows of the next section, which must be this order's. An empty one may be absent."""
        if self._heading.data.strip() != b"\\%d-grams:" % order:
            if self.counts[order - 1]:
                raise self._heading.error(0, f"expected \\{order}-grams:")
            return
        last = self._ahead.first + self.counts[order - 1]  # the heading cannot come before this
        while True:
            data = self._fill().data
            near = self._ahead.first + self._ahead.count > last
            if near and (heading := _HEADING.search(b"\n" + data)):
                yield self._take(heading.start())
                self._heading = self._line()
                return
            yield self._take(len(data))

    def check_count(self, order: int, rows: int) -> None:
        if rows != self.counts[order - 1]:
            cause = f"the header counts {self.counts[order - 1]} {order}-grams, but {rows} end here"
            raise self._heading.error(0, cause)

    def check_end(self) -> None:
        if self._heading.data.strip() != b"\\end\\":
            raise self._heading.error(0, "expected \\end\\, as the header counts no more orders")
        for _ in self._blocks:  # a compressed file's checksum is at its end
            pass

    def _find_header(self) -> None:
        source, skipped = self._ahead.source, 0
        for block in self._blocks:
            self._ahead = block
            if variant := _VARIANT.match(block.data):
                cause = (
                    f"this is IRSTLM's {variant[1].decode()}; its compile-lm --text=yes makes ARPA"
                )
                raise block.error(variant.start(1), cause)
            if header := _DATA.search(block.data):
                self._take(header.end())
                return
            if (skipped := skipped + len(block.data)) > _MAX_PROSE_BYTES:
                break
        raise TallygramError(
            f"{source} is neither a Tallygram model nor ARPA, which has a line \\data\\; "
            "if it is text, make a model of it with tallygram train"
        )

    def _fill(self) -> Lines:
        if not self._ahead.data:
            if (block := next(self._blocks, None)) is None:
                where = f"{self._ahead.source}, line {self._ahead.first - 1}"
                raise TallygramError(f"{where}: the file is cut short, with no \\end\\")
            self._ahead = block
        return self._ahead

    def _take(self, size: int) -> Lines:
        taken, self._ahead = self._ahead.cut(size)
        return taken

    def _line(self) -> Lines:
        """The next that is not blank."""
        while not (rest := self._fill().data.lstrip()):
            self._take(len(self._ahead.data))
        self._take(len(self._ahead.data) - len(rest))
        return self._take(rest.index(b"\n") + 1)
