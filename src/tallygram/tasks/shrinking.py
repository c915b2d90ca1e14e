"""Prunes a finished n-gram model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tallygram.base.arrays import Singles
from tallygram.base.errors import TallygramError, require
from tallygram.base.options import CASES, check_order
from tallygram.base.workers import Workers
from tallygram.ngram.compacting import compacted
from tallygram.ngram.links import links_of
from tallygram.ngram.pruning import (
    Mask,
    allowed_by,
    best,
    gains_of,
    marginalised,
    raise_supports,
    restricted,
)
from tallygram.ngram.stationary import context_frequencies
from tallygram.predictors.ngram import NgramPredictor
from tallygram.predictors.predictor import Predictor
from tallygram.tasks.budget import Budget, Model
from tallygram.tokenizers.listing import Listing, listed_tokens
from tallygram.tokenizers.lookup import END
from tallygram.tokenizers.tokenizer import Tokenizer


@dataclass(frozen=True)
class Limits:
    budget: Budget | None
    threshold: float | None
    order: int | None
    vocab: Listing | None
    encoding: str | None

    @classmethod
    def of(cls, ngrams: int | None, size: int | str | None, *others: Any) -> Self:
        return cls(Budget.of(ngrams, size), *others)

    def __post_init__(self) -> None:
        given = self.weighs or self.order is not None or self.vocab is not None
        require(given, "give ngrams, size, threshold, order or vocab to prune to")
        require(not self.budget or self.threshold is None, "give one of ngrams, size and threshold")
        require(self.threshold is None or self.threshold >= 0, "threshold must be 0 or more")
        if self.order is not None:
            check_order(self.order)

    @property
    def weighs(self) -> bool:
        return self.budget is not None or self.threshold is not None

    def words(self, tokenizer: Tokenizer) -> Mask:
        own = tokenizer.own
        if self.vocab is None:
            return np.ones(len(own), bool)
        listed = listed_tokens(self.vocab, tokenizer, self.encoding)
        words = listed.ids(own.text, own.spans) > 0
        matches = np.count_nonzero(words[END + 1 :])
        for case in CASES:
            recased = {getattr(word, case)().encode() for word in listed[END + 1 :]}
            if np.count_nonzero(own.ids_of(list(recased))) > 2 * matches:
                raise TallygramError(
                    f"vocab and the model differ in case; write vocab in {case} case, "
                    f"or for an ARPA file give --case {case}"
                )
        if not matches:
            raise TallygramError("vocab lists none of the model's words")
        words[: END + 1] = True
        return words


class Shrinker:
    def __init__(
        self,
        tokenizer: Tokenizer,
        predictor: Predictor,
        limits: Limits,
        compact: bool,
        workers: Workers,
    ) -> None:
        """With `compact`, a quantised model stays so."""
        predictor.require_probabilities("pruned")
        trie, words = predictor.as_trie("pruned", workers), limits.words(tokenizer)
        self._trie, self._record = trie, predictor.describe()
        self._limits, self._workers = limits, workers
        self._bits = self._record.get("quantize") if compact else None
        if not self._bits:
            self._record.pop("quantize", None)
        self.tokenizer = tokenizer.keeping(np.flatnonzero(words))

        longer = (limits.order or trie.order) - 1
        links = list(links_of(trie, workers))
        self._links, self._gains = links[:longer], list[Singles]()
        self._allowed = allowed_by(trie, self._links, words, workers)
        nested = isinstance(predictor, NgramPredictor) and predictor.nested
        refitted, weighs = longer < len(links) and not nested, limits.weighs and self._links
        frequencies = context_frequencies(trie, links, workers) if refitted or weighs else []
        if refitted:
            self._trie = trie = marginalised(trie, links, frequencies, longer + 1)
        if weighs:
            self._gains = gains_of(trie, self._links, frequencies, workers)
            for gains, allowed in zip(self._gains, self._allowed[1:], strict=True):
                gains[~allowed] = -np.inf
            raise_supports(self._gains, self._links)

    def shrink(self, model: Callable[[Predictor], Model], measure: Callable[[Model], int]) -> Model:
        """`model` makes a model of a predictor, and `measure` gives the size of its file."""

        def keeping(longer: list[Mask]) -> Model:
            trie = restricted(self._trie, self._links, [self._allowed[0], *longer], self._workers)
            trie = compacted(trie, self._bits, self._workers) if self._bits else trie
            return model(NgramPredictor(trie, self._record))

        budget, threshold = self._limits.budget, self._limits.threshold
        words = len(self.tokenizer.own)
        if budget:
            total = sum(map(np.count_nonzero, self._allowed))
            return budget.spend(
                lambda n: keeping(best(self._gains, n - words)), measure, words, total
            )
        if threshold is not None:
            return keeping([gains >= np.float32(np.log1p(threshold)) for gains in self._gains])
        return keeping(self._allowed[1:])
