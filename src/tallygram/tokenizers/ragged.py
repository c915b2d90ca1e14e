"""Many lists of ids in two arrays."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import overload

import numpy as np

from tallygram.base.arrays import Ids, Indices, Spool

_MOST_AHEAD = 1 << 28  # ids


class Ragged(Sequence[list[int]]):
    """Reads as a list of lists. Text i has `ids[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, parts: Iterable[tuple[Ids, Indices]], expected: int = 0) -> None:
        """Each part is some ids, and where each text's end. `expected` texts are likely."""
        ids, offsets, texts = Spool(np.zeros(0, np.uint32)), [np.zeros(1, np.int64)], 0
        for part, ends in parts:
            offsets.append(ends + ids.size)
            size, texts = ids.size + len(part), texts + len(ends)
            ids.reserve(size, min(2 * size * max(expected, texts) // texts, size + _MOST_AHEAD))
            ids.append(part)
        self.ids, self.offsets = ids.array, np.concatenate(offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> list[int]: ...
    @overload
    def __getitem__(self, index: slice) -> list[list[int]]: ...
    def __getitem__(self, index: int | slice) -> list[int] | list[list[int]]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[i] for i in chosen]
        return self.ids[self.offsets[chosen] : self.offsets[chosen + 1]].tolist()

    def __iter__(self) -> Iterator[list[int]]:
        return (self.ids[start:end].tolist() for start, end in pairwise(self.offsets.tolist()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<Ragged: {len(self.ids):,} ids of {len(self):,} texts>"

    def tolist(self) -> list[list[int]]:
        return list(self)


def flattened(rows: list[list[int]]) -> tuple[Ids, Indices]:
    """The ids end to end, and where each row's end."""
    ends = np.cumsum(np.fromiter(map(len, rows), np.int64, len(rows)))
    return np.fromiter(chain.from_iterable(rows), np.uint32), ends
