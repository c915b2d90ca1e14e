"""The rules, arranged for the parser. All weights here are natural logs."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Array, Doubles, Indices
from tallygram.predictors.grammar.analysis import best_empty, empty_chances, solid
from tallygram.predictors.grammar.graphs import Closure, closure
from tallygram.predictors.grammar.rules import Rules

# Each nonterminal's rules share their beginnings in a trie, whose root has its number. A node's
# children lie together in order of symbol: tokens from `first`, nonterminals from `split`.
NODE = np.dtype(
    [
        ("symbol", np.int32),  # a token's id, or a nonterminal's number
        ("head", np.int32),
        ("first", np.int32),
        ("split", np.int32),
        ("last", np.int32),
        ("rule", np.int32),  # the one that gives `finish`, where that is a best
        ("mass", np.float64),  # of all the rules that begin so
        ("finish", np.float64),  # of those rules, each with the rest of it empty
    ]
)


class Tables(NamedTuple):
    best: bool  # whether alternatives give their maximum, and not their sum
    nodes: Array
    empty: Doubles  # by nonterminal, of yielding nothing
    corners: Closure  # from a nonterminal to those that it may begin with
    units: Closure  # from a nonterminal to those that may be it alone


class Layout:
    """The tables of one grammar, for sums or for best parses, and what they are made from."""

    def __init__(self, rules: Rules, best: bool) -> None:
        self.rules, self._best, solids = rules, best, solid(rules)
        with np.errstate(divide="ignore"):
            self._empty = best_empty(rules)[0] if best else np.log(empty_chances(rules, solids))
        self._solid = np.append(np.full(rules.tokens, False), solids)[rules.symbols]
        self._heads, self._logs = rules.heads[rules.owners], np.log(rules.weights)[rules.owners]

        self._levels: list[Indices] = []  # the positions at each depth of the tries
        longer = np.arange(len(rules.heads))
        while len(longer := longer[rules.sizes[longer] > len(self._levels)]):
            self._levels.append(rules.offsets[longer] + len(self._levels))

        # By position, the chance that all before it in its rule is empty, and all after it.
        empty = np.append(np.full(rules.tokens, -np.inf), self._empty)[rules.symbols]
        self._before, self._after = np.zeros((2, len(empty)))
        for at in self._levels[1:]:
            self._before[at] = self._before[at - 1] + empty[at - 1]
        for at in self._levels[:0:-1]:
            self._after[at - 1] = self._after[at] + empty[at]

    @cached_property
    def tables(self) -> Tables:
        count, inner = self.rules.count, self.rules.symbols - self.rules.tokens
        at, logs = self._links(self._before)
        corners = closure(count, self._heads[at], inner[at], logs, self._best)
        at, logs = self.units
        units = closure(count, inner[at], self._heads[at], logs, self._best)
        return Tables(self._best, self._nodes(), self._empty, corners, units)

    @cached_property
    def units(self) -> tuple[Indices, Doubles]:
        """The positions of the nonterminals that can be all of their rule, and how likely it is."""
        return self._links(self._before + self._after)

    def _links(self, rest: Doubles) -> tuple[Indices, Doubles]:
        at = np.flatnonzero(self._solid & (rest > -np.inf))
        return at, self._logs[at] + rest[at]

    def _nodes(self) -> Array:
        rules, width = self.rules, self.rules.tokens + self.rules.count
        node_at, levels, size = np.empty_like(rules.symbols), [], rules.count
        for depth, at in enumerate(self._levels):
            parents = node_at[at - 1] if depth else self._heads[at]
            level, which = np.unique(parents * width + rules.symbols[at], return_inverse=True)
            node_at[at], size = size + which, size + len(level)
            levels.append(level)

        keys, nodes = np.concatenate(levels), np.zeros(size, NODE)
        for field, symbol in (("first", 0), ("split", rules.tokens), ("last", width)):
            nodes[field] = rules.count + np.searchsorted(keys, np.arange(size) * width + symbol)
        nodes["symbol"][node_at] = rules.symbols - rules.tokens * (rules.symbols >= rules.tokens)
        nodes["head"][node_at] = self._heads
        (mass, finish), finishes = np.full((2, size), -np.inf), self._logs + self._after
        np.logaddexp.at(mass, node_at, self._logs)
        (np.maximum if self._best else np.logaddexp).at(finish, node_at, finishes)
        nodes["mass"], nodes["finish"] = mass, finish
        winners = np.flatnonzero(finishes == finish[node_at])[::-1]  # the first is kept
        nodes["rule"][node_at[winners]] = rules.owners[winners]
        return nodes
