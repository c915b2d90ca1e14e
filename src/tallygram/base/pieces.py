"""Puts a long text together from short strings that recur, with no Python work for each use."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from tallygram.base.arrays import Array, Indices, Octets, offsets_of
from tallygram.base.intrinsics import address_of, copy_bytes
from tallygram.base.jit import kernel

_STRIDE = 16


class Pieces(NamedTuple):
    text: bytes
    offsets: Indices

    @classmethod
    def of(cls, strings: Iterable[str]) -> Self:
        return cls.of_bytes(list(map(str.encode, strings)))

    @classmethod
    def of_bytes(cls, data: Sequence[bytes]) -> Self:
        return cls(b"".join(data), offsets_of(np.fromiter(map(len, data), np.int64, len(data))))

    def chosen(self, ids: Array) -> "Pieces":
        offsets = offsets_of(np.diff(self.offsets).take(ids))
        text = np.empty(offsets[-1] + _STRIDE, np.uint8)
        _gather(self.text + bytes(_STRIDE), self.offsets.take(ids), offsets, text)
        return Pieces(text[:-_STRIDE].tobytes(), offsets)


def rows_of(*columns: tuple[Pieces, Array]) -> Pieces:
    """A column is some pieces, and the id of one for each row. A row is those, end to end."""
    tables = [table for table, _ in columns]
    sizes = np.concatenate([np.diff(table.offsets) for table in tables])
    whole, first = Pieces(b"".join(table.text for table in tables), offsets_of(sizes)), 0
    cells = np.empty((len(columns[0][1]), len(columns)), np.int64)
    for column, (table, ids) in zip(cells.T, columns, strict=True):
        np.add(ids, first, out=column, dtype=np.int64)
        first += len(table.offsets) - 1
    text, offsets = whole.chosen(cells.reshape(-1))
    return Pieces(text, offsets[:: len(columns)])


def formatted(values: Array, form: str) -> tuple[Pieces, Array]:
    """A column of numbers, few of which are distinct."""
    distinct = np.unique(values)
    return Pieces.of(map(form.format, distinct.tolist())), np.searchsorted(distinct, values)


@kernel
def _gather(text: bytes, starts: Indices, offsets: Indices, gathered: Octets) -> None:
    for i in range(len(starts)):
        source, target = address_of(text) + starts[i], address_of(gathered) + offsets[i]
        if offsets[i + 1] - offsets[i] <= _STRIDE:
            copy_bytes(source, target, _STRIDE)
        else:
            copy_bytes(source, target, offsets[i + 1] - offsets[i])
