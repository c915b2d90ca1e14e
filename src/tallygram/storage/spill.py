"""Arrays on disk, which stand in for arrays in memory wherever code reads them in slices.

What is made from a `Stored` array is stored too, so a stage is written once for both. A stored
array is only the names of its files, and so travels to another machine that sees the same folder.
Every file is written once, by one task, so a task can be run again.
"""

import contextlib
import mmap
import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike

from tallygram.base.arrays import Array, Spool, slices

_USUAL_BATCH, _MOST_BATCHES = 1 << 21, 256
_SLICE = 1 << 18


@dataclass(frozen=True)
class Folder:
    path: str
    room: int  # the bytes that one task may hold

    def batch(self, total: int, cost: int) -> int:
        """How many of some items one task should take, at so many bytes each."""
        return max(min(self.room // cost, max(_USUAL_BATCH, total // _MOST_BATCHES)), 1)

    def keep(self, values: Array) -> Array:
        (rope := Rope(self, values.dtype)).append(values)
        return rope.array

    def empty(self, length: int, dtype: DTypeLike) -> Array:
        """Zeros, to be filled by assigning to slices, on this machine."""
        with Path(path := self.new_path()).open("wb") as file:
            file.truncate(length * np.dtype(dtype).itemsize)
        return cast(Array, Stored(self, np.dtype(dtype), (_Extent(path, 0, length),)))

    def new_path(self) -> str:
        return str(Path(self.path, os.urandom(12).hex()))


class _Extent(NamedTuple):
    path: str
    first: int  # both count items
    length: int


@dataclass(frozen=True, eq=False)
class Stored:
    folder: Folder
    dtype: np.dtype[Any]
    extents: tuple[_Extent, ...]

    __iter__ = None  # or NumPy, given one by mistake, would read it a value at a time

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((extent.length for extent in self.extents), initial=0))

    @property
    def size(self) -> int:
        return self._starts[-1]

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.size

    def part(self, where: slice) -> "Stored":
        start, stop, _ = where.indices(self.size)
        extents, at = [], bisect_right(self._starts, start) - 1
        while start < stop:
            path, first, _ = self.extents[at]
            end = min(stop, self._starts[at + 1])
            extents.append(_Extent(path, first + start - self._starts[at], end - start))
            start, at = end, at + 1
        return Stored(self.folder, self.dtype, tuple(extents))

    def __getitem__(self, where: slice | int) -> Any:
        if not isinstance(where, slice):
            return self[where : where + 1 or None][0]
        part = self.part(where)
        values = np.empty(part.size, self.dtype)
        for at, (path, first, length) in zip(part._starts, part.extents, strict=False):
            with Path(path).open("rb") as file:
                file.seek(first * self.dtype.itemsize)
                if file.readinto(values[at : at + length].data) < length * self.dtype.itemsize:
                    raise OSError(0, "a temporary file was cut short", self.folder.path)
        return values

    def __setitem__(self, where: slice, values: Array) -> None:
        for path, first, _ in self.part(where).extents:
            with _writing(self.folder, path, "r+b") as file:
                file.seek(first * self.dtype.itemsize)
                file.write(np.ascontiguousarray(values, self.dtype).data)

    def mapped(self) -> Array:
        """For one that was written as a whole. Its pages count as memory until it is dropped."""
        if not self.size:
            return np.empty(0, self.dtype)
        ((path, first, length),) = self.extents
        with Path(path).open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(content, self.dtype, length, first * self.dtype.itemsize)


class Rope:
    """A `Spool` on disk. Values go to a file of its own, and what is already stored is linked."""

    def __init__(self, folder: Folder, dtype: DTypeLike) -> None:
        self._folder, self._dtype, self._path = folder, np.dtype(dtype), folder.new_path()
        self._extents: list[_Extent] = []
        self.size = self._written = 0

    def append(self, values: Array) -> None:
        self.size += len(values)
        if isinstance(values, Stored):
            self._extents += values.extents
        elif len(values):
            with _writing(self._folder, self._path, "ab") as file:
                file.write(np.ascontiguousarray(values, self._dtype).data)
            first, self._written = self._written, self._written + len(values)
            if self._extents and self._extents[-1].path == self._path:
                first = self._extents.pop().first
            self._extents.append(_Extent(self._path, first, self._written - first))

    @property
    def array(self) -> Array:
        return cast(Array, Stored(self._folder, self._dtype, tuple(self._extents)))


def folder_of(values: Array) -> Folder | None:
    return values.folder if isinstance(values, Stored) else None


def spool_in(folder: Folder | None, most: int, dtype: DTypeLike) -> Spool:
    """For up to `most` values: in the folder, or with none in memory."""
    return cast(Spool, Rope(folder, dtype)) if folder else Spool(np.empty(most, dtype))


def spool_over(values: Array) -> Spool:
    """For values that replace these as they are read."""
    folder = folder_of(values)
    return spool_in(folder, 0, values.dtype) if folder else Spool(values)


def zeros_in(folder: Folder | None, length: int, dtype: DTypeLike) -> Array:
    return folder.empty(length, dtype) if folder else np.zeros(length, dtype)


def joined_in(folder: Folder | None, parts: Sequence[Array]) -> Array:
    whole = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return folder.keep(whole) if folder else whole


def part_of(values: Array, where: slice) -> Array:
    """A slice that is not yet read."""
    return cast(Array, values.part(where)) if isinstance(values, Stored) else values[where]


def pieces_of(values: Array, step: int = _SLICE) -> Iterator[Array]:
    return map(values.__getitem__, slices(len(values), step))


def running_sums(values: Array, dtype: DTypeLike) -> Array:
    """`np.cumsum`, which uses up the values."""
    same = values.dtype == dtype
    sums = spool_over(values) if same else spool_in(folder_of(values), len(values), dtype)
    total = np.zeros(1, dtype)
    for piece in pieces_of(values):
        sums.append(piece := np.cumsum(piece, dtype=dtype) + total)
        total = piece[-1:]
    return sums.array


def discard(*arrays: Array | None) -> None:
    """Delete the files of those that are stored."""
    for path in {extent.path for array in arrays for extent in getattr(array, "extents", ())}:
        Path(path).unlink(missing_ok=True)


def mapped(tree: Any) -> Any:
    """A tree for the model file, with its stored arrays mapped into memory."""
    if isinstance(tree, dict):
        return {key: mapped(value) for key, value in tree.items()}
    return tree.mapped() if isinstance(tree, Stored) else tree


@contextlib.contextmanager
def _writing(folder: Folder, path: str, mode: str) -> Iterator[Any]:
    try:
        with Path(path).open(mode) as file:
            yield file
    except OSError as error:
        cause = f"{error.strerror}; give --temp a folder with more room"
        raise OSError(error.errno, cause, str(Path(folder.path).parent)) from error
