"""Sums over the runs of a ragged array."""

import numpy as np

from tallygram.base.arrays import Array, Doubles, Indices, Singles
from tallygram.base.intrinsics import raw
from tallygram.base.jit import kernel


def run_sums(values: Singles, offsets: Array) -> Doubles:
    """The sum of each `values[offsets[i]:offsets[i + 1]]`, in double precision."""
    sums = np.empty(len(offsets) - 1)
    _sum(values, offsets.astype(np.int64, copy=False), sums)
    return sums


@kernel
def _sum(values: Singles, offsets: Indices, sums: Doubles) -> None:
    for run in range(len(sums)):
        total = 0.0
        for i in range(offsets[run], offsets[run + 1]):
            total += raw(values)[i]
        sums[run] = total
