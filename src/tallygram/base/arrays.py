"""Names for the array types that pass between layers."""

import math
import threading
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Octets = NDArray[np.uint8]
Ids = NDArray[np.uint32]
Indices = NDArray[np.int64]
Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]


LOG10_E = math.log10(math.e)
NARROW = 1 << 32  # indices below this take four bytes


def index_type(largest: int) -> DTypeLike:
    return np.uint32 if largest < NARROW else np.int64


def offsets_of(sizes: Array) -> Indices:
    """Where each run starts, then where the last ends: [2, 0, 3] gives [0, 2, 2, 5]."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def ranges(starts: Indices, sizes: Indices) -> tuple[Indices, Indices]:
    """Some ranges end to end: which one each index is of, and the index."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, (starts - offsets_of(sizes)[:-1])[owners] + np.arange(len(owners))


def slices(length: int, step: int) -> list[slice]:
    """`range(length)` in pieces of `step`."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


class Spool:
    """An array filled from the left. Memory is only touched, and so only used, as it fills."""

    def __init__(self, storage: Array) -> None:
        self._storage = storage
        self.size = 0

    def append(self, values: Array) -> None:
        self._storage[self.size : self.size + len(values)] = values
        self.size += len(values)

    def reserve(self, needed: int, wished: int) -> None:
        """If there is no room for `needed` in all, move to where there is for `wished` too."""
        if needed > len(self._storage):
            self._storage, old = np.empty(max(needed, wished), self._storage.dtype), self.array
            self._storage[: self.size] = old

    @property
    def array(self) -> Array:
        return self._storage[: self.size]


class Slabs:
    """Cuts small arrays from a few large ones, which get huge pages and are truly freed."""

    def __init__(self) -> None:
        self._rest, self._lock = np.empty(0, np.uint8), threading.Lock()

    def take(self, length: int, dtype: DTypeLike) -> Array:
        size = length * np.dtype(dtype).itemsize
        with self._lock:
            if len(self._rest) < size:
                self._rest = np.empty(max(size, 36 << 20), np.uint8)
            taken, self._rest = self._rest[:size], self._rest[size:]
        return taken.view(dtype)


def log10(values: Array) -> Singles:
    """In single precision, and by the natural logarithm, which NumPy vectorises more widely."""
    logs = values.astype(np.float32)
    with np.errstate(divide="ignore"):
        np.log(logs, out=logs)
    logs *= np.float32(LOG10_E)
    return logs


def chance_of(score: float) -> float:
    """Another tool's back-offs can put a score far above 0, which must not overflow."""
    return 10.0 ** min(score, 300.0)


def score_of(chance: float) -> float:
    return math.log10(chance) if chance else -math.inf


def exp10(logs: Singles) -> Singles:
    return np.exp(logs * np.float32(np.log(10)))


def log10_of_sum(logs: Sequence[Singles], weights: Sequence[float]) -> Singles:
    """Of the weighted sum of some chances, which are given as log10 and may be far below 1e-38."""
    top = np.maximum(reduce(np.maximum, logs), np.float32(-1e30))
    terms = (np.float32(w) * exp10(part - top) for part, w in zip(logs, weights, strict=True))
    return log10(reduce(np.add, terms)) + top


def sums_by(labels: Array, values: Array) -> Doubles:
    """For each label from 0, the sum of its values."""
    return np.bincount(labels, values).astype(np.float64)
