"""From documents' scores to which are kept, and the fields that they get.

Scores are an array with a row a document: its perplexity, then with a second model the difference
of cross-entropies. The last column ranks the documents, and NaN stands for an empty one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tallygram.base.arrays import Doubles
from tallygram.base.errors import OptionError, require

PERPLEXITY, DIFFERENCE, BUCKET = "perplexity", "cross_entropy_difference", "bucket"

Bound = float | Fraction  # a score, or a share of the documents

_BUCKETS = np.array(["head", "middle", "tail"], object)


class Verdict(NamedTuple):
    kept: NDArray[np.bool_]
    fields: list[list[Any]]  # of the kept documents, a list for each of `Rule.added`
    ties: int  # how many were kept at the very threshold


@dataclass(frozen=True)
class Rule:
    """Its shares become scores once every document has been seen."""

    measures: tuple[str, ...]
    max_perplexity: float | None
    keep: Bound | None
    cutoffs: tuple[Bound, ...]

    @classmethod
    def of(
        cls,
        against: bool,
        max_perplexity: float | None,
        keep: str | float | None,
        cutoffs: str | Sequence[str | float] | None,
    ) -> Self:
        require(keep is None or max_perplexity is None, "give keep or max_perplexity, not both")
        require(max_perplexity is None or max_perplexity > 0, "max_perplexity must be above 0")
        return cls(
            (PERPLEXITY, DIFFERENCE)[: 1 + against],
            max_perplexity,
            None if keep is None else _share("keep", keep),
            () if cutoffs is None else _cutoffs(cutoffs),
        )

    @property
    def added(self) -> tuple[str, ...]:
        return self.measures + (BUCKET,) * bool(self.cutoffs)

    @property
    def selects(self) -> bool:
        return self.keep is not None or self.max_perplexity is not None

    @property
    def has_shares(self) -> bool:
        return any(isinstance(bound, Fraction) for bound in (self.keep, *self.cutoffs))

    def judge(self, scores: Doubles, ties: int) -> Verdict:
        """Of the documents that score exactly `keep`, only the first `ties` are kept."""
        kept, tied = np.ones(len(scores), bool), np.zeros(0, np.int64)
        if self.max_perplexity is not None:
            kept = scores[:, 0] <= self.max_perplexity
        elif self.keep is not None:
            kept = scores[:, -1] < float(self.keep)
            tied = np.flatnonzero(scores[:, -1] == float(self.keep))[:ties]
            kept[tied] = True
        columns = [column.astype(object) for column in scores[kept].T]
        ranks = scores[kept, -1]
        if self.cutoffs:
            columns.append(_BUCKETS[np.searchsorted(np.array(self.cutoffs), ranks, "right")])
        for column in columns:
            column[np.isnan(ranks)] = None
        return Verdict(kept, [column.tolist() for column in columns], len(tied))


def _share(option: str, given: str | float) -> Fraction:
    text = str(given).strip()
    message = f"{option} takes a share from 0% to 100%, such as 30%; got {given!r}"
    try:
        share = Fraction(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except (ValueError, ZeroDivisionError) as error:
        raise OptionError(message) from error
    require(0 <= share <= 1, message)
    return share


def _cutoffs(given: str | Sequence[str | float]) -> tuple[Bound, ...]:
    texts = [str(part).strip() for part in (given.split(",") if isinstance(given, str) else given)]
    message = f"cutoffs takes two rising scores or shares, as in 300,600 or 30%,60%; got {given!r}"
    bounds: tuple[Bound, ...]
    try:
        shares = all(text.endswith("%") for text in texts)
        bounds = tuple(_share("cutoffs", text) if shares else float(text) for text in texts)
    except ValueError as error:
        raise OptionError(message) from error
    require(len(bounds) == 2 and -math.inf < bounds[0] <= bounds[1] < math.inf, message)
    return bounds
