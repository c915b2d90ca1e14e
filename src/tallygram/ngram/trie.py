"""A back-off model as a forward trie of flat columns, one level for each order.

A node is an index into its level. A context's successors lie together in the next level, sorted by
word, and a unigram's node is its word. Every n-gram's prefix and suffix are in the trie too.

In a compact trie the levels from trigrams up are `ranked`: in place of a word they hold the rank
of the n-gram's suffix among its siblings, which is smaller and in the same order.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from tallygram.base.arrays import Array, Indices, Singles
from tallygram.base.jit import inline
from tallygram.base.options import MAX_ORDER
from tallygram.base.workers import Workers
from tallygram.ngram.guide import band_scale, guide_for, guide_length
from tallygram.ngram.search import find
from tallygram.storage.columns import UNEVEN, Packed, read
from tallygram.storage.container import Tree, leaves
from tallygram.storage.floats import Floats, read_float
from tallygram.storage.origin import let_go
from tallygram.storage.spill import folder_of, mapped, pieces_of, spool_in

PEAK_BITS = 6  # a peak is the best of 64 probabilities, a summit the best of 64 peaks

# A trie as kernels see it: one record a level, of its size and the handles of its columns.
LEVEL = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("nodes", "words", "children", "guide", "scale", "ranked", "peaks", "summits"),
            *("probabilities", "probability_codes", "backoffs", "backoff_codes"),
        )
    ]
)


@inline
def probability_of(trie: Array, level: int, node: int) -> float:
    return read_float(trie[level].probabilities, trie[level].probability_codes, node)


@inline
def backoff_of(trie: Array, level: int, node: int) -> float:
    return read_float(trie[level].backoffs, trie[level].backoff_codes, node)


@inline
def children_of(trie: Array, level: int, node: int) -> tuple[int, int]:
    """The range of a node's successors in the next level, which it never leaves."""
    high = min(read(trie[level].children, node + 1), trie[level + 1].nodes)
    return min(read(trie[level].children, node), high), high


@dataclass(frozen=True, eq=False)
class Level:
    """The n-grams of one order. Scores are log10."""

    words: Packed  # the last of each n-gram; empty for unigrams
    probabilities: Floats
    peaks: Singles  # the peaks, then the summits
    guide: Packed | None = None
    backoffs: Floats | None = None  # the top order has neither of these
    children: Packed | None = None  # each node's first, then the end of the last's
    ranked: bool = False

    @classmethod
    def of(cls, words: Array, probabilities: Singles, vocabulary: int) -> Self:
        return cls(
            Packed.of(words, vocabulary - 1), Floats.plain(probabilities), peaks_of(probabilities)
        )

    def __len__(self) -> int:
        return len(self.probabilities)

    def tree(self) -> Tree:
        return {
            "words": self.words.tree(),
            "probabilities": self.probabilities.tree(),
            "peaks": self.peaks,
            "guide": None if self.guide is None else self.guide.tree(),
            "backoffs": None if self.backoffs is None else self.backoffs.tree(),
            "children": None if self.children is None else self.children.tree(),
            "ranked": self.ranked,
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(
            Packed(**tree["words"]),
            Floats.from_tree(tree["probabilities"]),
            tree["peaks"],
            tree["guide"] and Packed(**tree["guide"]),
            tree["backoffs"] and Floats.from_tree(tree["backoffs"]),
            tree["children"] and Packed(**tree["children"]),
            bool(tree.get("ranked")),
        )


@dataclass(frozen=True, eq=False)
class Trie:
    levels: tuple[Level, ...]

    def __post_init__(self) -> None:
        """Kernels rely on these sizes."""
        sound = 1 <= self.order <= MAX_ORDER
        for n, level in enumerate(self.levels, 1):
            peaks = _blocks(len(level))
            sound &= level.peaks.dtype == np.float32 and level.peaks.size == peaks + _blocks(peaks)
            sound &= n == 1 or len(level.words) == len(level)
            sound &= level.ranked == (n > 2 and self.levels[-1].ranked)
            if level.guide is not None:
                sound &= len(level.guide) == guide_length(len(level)) and level.guide.bits != UNEVEN
            if n < self.order:
                sound &= level.backoffs is not None and len(level.backoffs) == len(level)
                sound &= level.children is not None and len(level.children) == len(level) + 1
        if not sound:
            raise ValueError("the columns of the trie do not fit together")

    @classmethod
    def of_unigrams(cls, probabilities: Singles) -> Self:
        return cls((Level.of(np.zeros(0, np.uint32), probabilities, 1),))

    def deepened(
        self, backoffs: Singles, children: Array, words: Array, scores: Singles, workers: Workers
    ) -> "Trie":
        """With one more order: its words and scores, and the other two for today's top order."""
        *levels, top = self.levels
        jobs: list[Callable[[], Any]] = [
            partial(Floats.coded, backoffs),
            partial(Level.of, words, scores, len(self.levels[0])),
            partial(Packed.of, children, len(words)),
            partial(guide_for, children, words, len(self.levels[0])),
        ]
        coded, level, packed, guide = workers.map(operator.call, jobs)
        return Trie(
            (*levels, replace(top, backoffs=coded, children=packed), replace(level, guide=guide))
        )

    def mapped(self) -> "Trie":
        """With its stored columns mapped, as kernels need them."""
        return Trie(tuple(Level.from_tree(mapped(level.tree())) for level in self.levels))

    def let_go(self) -> None:
        """Give back the pages of the columns that are mapped."""
        for level in self.levels:
            let_go(*leaves(level.tree()))

    @property
    def order(self) -> int:
        return len(self.levels)

    @property
    def sizes(self) -> list[int]:
        return [len(level) for level in self.levels]

    @cached_property
    def table(self) -> Array:
        """What kernels are given. Its addresses hold for as long as this trie lives."""
        records = [
            (
                len(level),
                level.words.handle,
                0 if level.children is None else level.children.handle,
                *self._guide(level),
                level.ranked,
                level.peaks.ctypes.data,
                level.peaks[_blocks(len(level)) :].ctypes.data,
                *level.probabilities.handles,
                *((0, 0) if level.backoffs is None else level.backoffs.handles),
            )
            for level in self.levels
        ]
        return np.array(records, LEVEL)

    def children(self, order: int) -> Packed:
        children = self.levels[order - 1].children
        assert children is not None, "the top order has no children"
        return children

    def backoffs(self, order: int) -> Floats:
        backoffs = self.levels[order - 1].backoffs
        assert backoffs is not None, "the top order has no back-offs"
        return backoffs

    def extend(self, order: int, parents: Indices, words: Indices) -> Indices:
        """The nodes of this order that are each parent followed by its word or rank, or -1."""
        if order == 1:
            return words
        level = self.levels[order - 1]
        return find(self.children(order - 1), level.words, parents, words, self._guide(level))

    def locate(self, grams: Array) -> Indices:
        """The node of each row of word ids, or -1."""
        nodes = grams[:, 0].astype(np.int64)
        for order in range(2, grams.shape[1] + 1 if len(grams) else 0):
            nodes = self.extend(order, nodes, grams[:, order - 1].astype(np.int64))
        return nodes

    def parents(self, order: int, nodes: Indices) -> Indices:
        """The prefix of each of a few nodes."""
        children, parents = self.children(order - 1), np.zeros(len(nodes), np.int64)
        for bit in reversed(range(len(children).bit_length())):
            further = np.minimum(parents + (1 << bit), len(children) - 2)
            parents = np.where(children[further] <= nodes, further, parents)
            let_go(children.data)
        return parents

    def words_of(self, order: int, node: int) -> list[int]:
        if order == 1:
            return [node]
        parent = int(self.parents(order, nodes := np.array([node]))[0])
        return [*self.words_of(order - 1, parent), int(self.levels[order - 1].words[nodes][0])]

    def _guide(self, level: Level) -> tuple[int, int]:
        return 0 if level.guide is None else level.guide.handle, band_scale(len(self.levels[0]))


def _blocks(length: int) -> int:
    return -(-length >> PEAK_BITS)


def peaks_of(probabilities: Singles) -> Singles:
    size = _blocks(len(probabilities))
    peaks = spool_in(folder_of(probabilities), size + _blocks(size), np.float32)
    for piece in pieces_of(probabilities):
        peaks.append(_peaks(piece))
    for piece in pieces_of(peaks.array):
        peaks.append(_peaks(piece))
    return peaks.array


def _peaks(values: Singles) -> Singles:
    return np.maximum.reduceat(values, np.arange(0, len(values), 1 << PEAK_BITS))
