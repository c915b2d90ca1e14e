"""Limits on a pruned model: a number of n-grams, or the size of its file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar

from tallygram.base.errors import TallygramError, require
from tallygram.storage.allowance import byte_count

Model = TypeVar("Model")

_CLOSE_ENOUGH = 0.99
_USUAL_BYTES = 10  # an n-gram, for a first guess


@dataclass(frozen=True)
class Budget:
    ngrams: int | None
    size: int | None

    @classmethod
    def of(cls, ngrams: int | None, size: int | str | None) -> Self | None:
        require(ngrams is None or size is None, "give ngrams or size, not both")
        sound = ngrams is None or (not isinstance(ngrams, str) and 1 <= ngrams < 1e300)
        require(sound, f"ngrams must be a number, at least 1; got {ngrams!r}")
        if size is not None:
            return cls(None, byte_count("size", size))
        return None if ngrams is None else cls(int(ngrams), None)

    def spend(
        self, build: Callable[[int], Model], measure: Callable[[Model], int], words: int, total: int
    ) -> Model:
        """The largest model that fits, of those from just the `words` to all `total` n-grams."""
        if self.size is None:
            assert self.ngrams is not None
            if self.ngrams < words:
                raise _too_small(f"{self.ngrams:,} n-grams", f"{words:,}")
            return build(min(self.ngrams, total))
        model, fits, fails = build(words), words, total + 1
        if (used := measure(model)) > self.size:
            raise _too_small(f"{self.size:,} bytes", f"{used:,}")
        cost = float(_USUAL_BYTES)
        while fails - fits > 1 and used < _CLOSE_ENOUGH * self.size:
            ngrams = fits + max(int(((1 + _CLOSE_ENOUGH) / 2 * self.size - used) / cost), 1)
            if ngrams >= fails:
                ngrams = total if fails > total else (fits + fails) // 2
            size = measure(trial := build(ngrams))
            cost = max((size - used) / (ngrams - fits), 1)
            if size <= self.size:
                model, fits, used = trial, ngrams, size
            else:
                fails = ngrams
        return model


def _too_small(limit: str, needed: str) -> TallygramError:
    return TallygramError(
        f"{limit} is too few: the vocabulary alone takes {needed}; cut it with --vocab"
    )
