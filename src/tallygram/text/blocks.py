"""The unit in which text travels: a few thousand lines of valid UTF-8."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise
from typing import Self

import numpy as np

from tallygram.base.arrays import Indices, offsets_of
from tallygram.base.errors import TallygramError, excerpt
from tallygram.base.options import MAX_COUNT, MAX_LINE_BYTES
from tallygram.text.files import BLOCK_BYTES, STANDARD_INPUT, count_lines

_LONG_LIST, _FULL_PIPE = 1024, 1 << 15
_DECIMAL = re.compile(rb"\d+(\.0{1,2}|\.0{4,}|(\.\d+)?[eE]\+?\d+)?")  # 1.000 may be a thousand


@dataclass(frozen=True)
class Block:
    """Lines, each with its LF, from one source. A text is a line, unless `texts` groups them."""

    data: bytes
    source: str
    first: int  # the number in its source of the first text
    texts: Indices | None = None  # each text's first line, then the number of lines
    weights: Indices | None = None  # how many times each line counts
    count: int | None = None  # of the lines, if that is known
    records: bool = False  # whether each text is a document; if not, its whole source is

    @classmethod
    def of(cls, texts: list[str], source: str, first: int) -> Self:
        """Python strings, of any number of lines each."""
        from tallygram.text.strings import joined_lines  # reading files needs no Numba

        if isinstance(joined := joined_lines(texts), int):
            if isinstance(texts[joined], str):
                raise TallygramError(
                    f"{source}, line {first + joined}: a lone surrogate is not text; "
                    "decode its source properly"
                )
            raise TallygramError(
                f"{source}: texts must be strings, not {type(texts[joined]).__name__}; "
                "decode bytes, and join tokens with spaces for tokenizer='space'"
            )
        data, lines = joined
        if len(data) > 2 * MAX_LINE_BYTES:
            raise TallygramError(f"{source}: a text is longer than the limit of 1 GiB; break it up")
        if lines == len(texts):
            return cls(data, source, first, count=lines)
        return cls(data, source, first, offsets_of(np.array([t.count("\n") + 1 for t in texts])))

    def __iter__(self) -> Iterator[str]:
        """Its texts, as a reader of the file would see them."""
        return (text.removesuffix("\r") for text in self.exact_texts())

    def is_awaited(self) -> bool:
        """Whether it emptied a pipe, whose writer may now be waiting for the answer."""
        return self.source == STANDARD_INPUT and len(self.data) < _FULL_PIPE

    @property
    def text_bounds(self) -> Indices:
        """`texts`, also where each is one line."""
        if self.texts is not None:
            return self.texts
        return np.arange((self.count or count_lines(self.data)) + 1)

    def exact_texts(self) -> list[str]:
        lines = self.data.decode().split("\n")[:-1]
        if self.texts is None:
            return lines
        return ["\n".join(lines[first:last]) for first, last in pairwise(self.texts.tolist())]

    def with_counts(self) -> Self:
        """Read each line as `text<TAB>count`. A line that counts 0 times becomes blank."""
        lines, weights = [], []
        for number, line in enumerate(self.data.split(b"\n")[:-1]):
            text, tab, count = line.rstrip().rpartition(b"\t")
            weights.append(int(count) if count.isdigit() and len(count) < 16 else _whole(count))
            if weights[-1] < 0 or (count and not tab):
                raise TallygramError(
                    f"{self.source}, line {self._text_number(number)}: --counts needs text, a tab "
                    f"and a whole number within the limit of 2^53; got {excerpt(line)}"
                )
            lines.append(text if weights[-1] else b"")
        return replace(self, data=b"\n".join([*lines, b""]), weights=np.array(weights, np.int64))

    def _text_number(self, line: int) -> int:
        if self.texts is None:
            return self.first + line
        return self.first + int(np.searchsorted(self.texts, line, "right")) - 1


def _whole(count: bytes) -> int:
    """A count as programs also write them, such as 3.0 or 1.2e3; -1 if it is not one."""
    if not _DECIMAL.fullmatch(count := count.strip() or b"0"):
        return -1
    value = float(count)
    return int(value) if value.is_integer() and value <= MAX_COUNT else -1


def block_makers(texts: Iterable[str], size: int) -> Iterator[Callable[[], Block]]:
    """`blocks_of`, but a long list is only sliced here, and joined by the threads that use it."""
    if not isinstance(texts, list) or len(texts) < _LONG_LIST:
        return (partial(copy, block) for block in blocks_of(texts, size))
    sample = texts[:: len(texts) // 128]
    length = sum(len(text) + 1 for text in sample if isinstance(text, str))
    step = min(max(size * len(sample) // (2 * length + 1), 1), _LONG_LIST * 8)
    starts = range(0, len(texts), step)
    return (partial(Block.of, texts[at : at + step], "the texts", at + 1) for at in starts)


def blocks_of(texts: Iterable[str], size: int = BLOCK_BYTES) -> Iterator[Block]:
    """Any iterable of strings, in blocks of about `size` bytes."""
    if isinstance(texts, Mapping) or hasattr(type(texts), "columns"):  # it would give its keys
        raise TallygramError(f"give a column of texts, not a whole {type(texts).__name__}")
    texts = iter(texts)
    first, step = 1, 256
    while batch := list(islice(texts, step)):
        block = Block.of(batch, "the texts", first)
        yield block
        first += len(batch)
        step = max(1, min(8 * step, size * len(batch) // len(block.data)))
