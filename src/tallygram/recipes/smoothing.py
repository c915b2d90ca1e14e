"""From counts to an n-gram predictor: the smoother's constants, tuned or not, and any budget."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tallygram.base import options
from tallygram.base.arrays import Ids
from tallygram.base.errors import require, require_one_of
from tallygram.base.workers import Workers
from tallygram.ngram.counting import Counts
from tallygram.ngram.estimation import estimate, keep_only_sentence_starts
from tallygram.ngram.links import Links, links_of
from tallygram.ngram.smoothers import Rule, rule_for
from tallygram.ngram.trie import Trie
from tallygram.ngram.tuning import default_shares, fitted_shares
from tallygram.predictors.ngram import NgramPredictor
from tallygram.storage.container import Tree

TUNABLE = ("kneser-ney", "jelinek-mercer")


class _Draft(NamedTuple):
    """A first model, with no n-gram left out, to judge the counts by."""

    trie: Trie
    links: list[Links]


@dataclass(frozen=True)
class Smoothing:
    name: str
    thresholds: list[int]
    add_k: float | None
    fitted: Tree | None = None  # the record of a tuned model, whose constants to take

    def __post_init__(self) -> None:
        require_one_of("smoothing", self.name, options.SMOOTHINGS)
        if self.add_k is not None:
            require(self.name == "add-k", "add_k is for add-k smoothing")
            require(1e-12 <= self.add_k <= 1e12, "add_k must be from 1e-12 to 1e12")

    @property
    def adjusts(self) -> bool:
        """Whether its lower orders count the different words before an n-gram."""
        return self.name == "kneser-ney"

    def smooth(
        self,
        orders: list[Counts],
        held_out: Ids | None,
        workers: Workers,
        draft: _Draft | None = None,
    ) -> NgramPredictor:
        """Uses up `orders`. Given a draft, what is not `kept` is only tuned for, and stays."""
        record: Tree = {"smoothing": self.name, "prune": self.thresholds}
        pseudo, shares = 0.0, [1.0] * len(orders)
        if self.name in ("add-one", "add-k"):
            keep_only_sentence_starts(orders)
            record["add_k"] = self.add_k or (options.ADD_K if self.name == "add-k" else 1)
            kept = orders[0].kept
            words = len(orders[0].words) if kept is None else int(kept.sum())
            pseudo = float(record["add_k"] * (words - 1))
        elif self.name == "jelinek-mercer" and held_out is not None:
            record["weights"] = shares = fitted_shares(orders, held_out)
        elif self.name == "jelinek-mercer" and self.fitted:
            record["weights"] = shares = self.fitted["weights"]
        elif self.name == "jelinek-mercer":
            record["weights"] = shares = default_shares(orders)
        rules = [
            rule_for(self.name, level.counts_of_counts, pseudo, share)
            for level, share in zip(orders, shares, strict=True)
        ]
        if self.adjusts and (self.fitted or held_out is not None):
            from tallygram.ngram.discounting import fitted_rules, sort_into_kinds

            sort_into_kinds(orders, *(draft or self._draft(orders, workers)), workers)
            if self.fitted:
                rules = [Rule(tuple(discounts)) for discounts in self.fitted["discounts"]]
            elif held_out is not None:
                rules = fitted_rules(orders, rules, held_out)
        if any(any(rule.discounts) for rule in rules):
            record["discounts"] = [list(rule.discounts) for rule in rules]
        if draft:
            orders[:] = [replace(level, kept=None) for level in orders]
        return NgramPredictor(estimate(orders, rules, workers), record)

    def within_budget(
        self, orders: list[Counts], held_out: Ids | None, workers: Workers
    ) -> Callable[[int], NgramPredictor]:
        """A function from a number of n-grams to the best model of that many, given raw counts."""
        from tallygram.ngram.pruning import best, raise_supports, restricted
        from tallygram.ngram.revising import gains_from_counts, revised

        draft = self._draft(orders, workers)
        gains = gains_from_counts(orders, *draft, workers)
        raise_supports(gains, draft.links)
        words = np.ones(draft.trie.sizes[0], bool)

        def build(ngrams: int) -> NgramPredictor:
            kept = [words, *best(gains, ngrams - len(words))]
            counts = revised(orders, draft.links, kept) if self.adjusts else _copies(orders)
            whole = self.smooth(counts, held_out, workers, draft)
            trie = restricted(whole.trie, draft.links, kept, workers)
            return NgramPredictor(trie, whole.estimation)

        return build

    def _draft(self, orders: list[Counts], workers: Workers) -> _Draft:
        trie = replace(self, fitted=None).smooth(_copies(orders), None, workers).trie
        return _Draft(trie, list(links_of(trie, workers)))


def _copies(orders: list[Counts]) -> list[Counts]:
    """With nothing pruned. Estimation then overwrites only the counts."""
    return [replace(level, counts=level.counts.copy(), kept=None) for level in orders]
