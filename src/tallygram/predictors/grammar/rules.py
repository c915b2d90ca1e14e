"""A grammar's rules as flat arrays, which is all that the model file holds of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tallygram.base.arrays import Doubles, Indices, Octets, offsets_of, ranges
from tallygram.storage.container import Tree

Mask = NDArray[np.bool_]

TOP = 0  # the nonterminal of a whole sentence, whose rules end in </s>
MAX_RULE = 1000  # symbols in a row


@dataclass(frozen=True, eq=False)
class Rules:
    """A symbol is a token's id, or `tokens` plus a nonterminal's number."""

    tokens: int
    labels: list[str]  # by nonterminal; empty for one that trees leave out
    tags: list[str]  # by rule; the role that it gives its words, or empty
    heads: Indices  # by rule
    weights: Doubles  # by rule; those of one head sum to 1
    sizes: Indices  # by rule
    symbols: Indices  # by position: the right sides, end to end
    glued: Octets  # by position: whether it goes on with the terminal before

    @property
    def count(self) -> int:
        """How many nonterminals there are."""
        return len(self.labels)

    @cached_property
    def offsets(self) -> Indices:
        return offsets_of(self.sizes)

    @cached_property
    def owners(self) -> Indices:
        """The rule of each position."""
        return np.repeat(np.arange(len(self.heads)), self.sizes)

    @cached_property
    def calls(self) -> tuple[Indices, Indices]:
        """For each position that holds a nonterminal, its rule and that nonterminal."""
        inner = self.symbols >= self.tokens
        return self.owners[inner], self.symbols[inner] - self.tokens

    def positions(self, rule: int) -> range:
        return range(self.offsets[rule], self.offsets[rule + 1])

    def made_of(self, tokens: bool, nonterminals: Mask) -> Mask:
        """The rules that have no symbols but these."""
        allowed = np.append(np.full(self.tokens, tokens), nonterminals)
        return np.bincount(self.owners[~allowed[self.symbols]], minlength=len(self.heads)) == 0

    def weighted(self, weights: Doubles) -> Self:
        """With weights in proportion to these, and without the rules that get none."""
        kept = np.flatnonzero(weights > 0)
        heads, sizes, weights = self.heads[kept], self.sizes[kept], weights[kept]
        _, positions = ranges(self.offsets[kept], sizes)
        return replace(
            self,
            tags=[self.tags[rule] for rule in kept.tolist()],
            heads=heads,
            weights=weights / np.bincount(heads, weights)[heads],
            sizes=sizes,
            symbols=self.symbols[positions],
            glued=self.glued[positions],
        )

    def tree(self) -> Tree:
        names = {"tokens": self.tokens, "labels": self.labels, "tags": self.tags}
        by_rule = {"heads": self.heads, "weights": self.weights.view(np.int64), "sizes": self.sizes}
        return names | by_rule | {"symbols": self.symbols, "glued": self.glued}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        rules = cls(**tree | {"weights": tree["weights"].view(np.float64)})
        ranged = (
            (rules.heads, rules.count),
            (rules.sizes, MAX_RULE + 1),
            (rules.symbols, rules.tokens + rules.count),
        )
        if not (
            all(a.dtype == np.int64 and 0 <= a.min() <= a.max() < limit for a, limit in ranged)
            and rules.heads.shape == rules.weights.shape == (len(rules.sizes),)
            and rules.symbols.shape == rules.glued.shape == (rules.offsets[-1],)
            and len(rules.tags) == len(rules.heads)
            and ((rules.weights > 0) & (rules.weights <= 1)).all()
        ):
            raise ValueError("the grammar is inconsistent")
        return rules
