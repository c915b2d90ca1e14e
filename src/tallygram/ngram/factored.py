"""A model that predicts a word's class and then the word: p(c | h) p(w | c, h).

Its contexts grow by half a word: the last word's class, that word, the class before, and so on. So
a word that was never seen here still has the contexts of its class. Each factor interpolates as in
`smoothers.py`. They share one tree, in which a context has its longer contexts and the classes that
followed it, and each such class its words.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices, Singles
from tallygram.base.intrinsics import int64, raw, scratch
from tallygram.base.jit import inline, kernel
from tallygram.ngram.guide import band_scale, guide_for, guide_length
from tallygram.ngram.search import NOTHING, find_all, find_one
from tallygram.storage.columns import UNEVEN, Packed, read
from tallygram.storage.container import Tree
from tallygram.storage.floats import Floats, read_float, read_float_soon
from tallygram.tokenizers.lookup import START

MAX_DEPTH = 16

_WINDOW = 472
_FIELDS = "offsets labels size guide scale terms term_codes weights weight_codes"
_BRANCHES = np.dtype([(name, np.int64) for name in _FIELDS.split()])
_CONTEXTS, _CLASSES, _WORDS, _KINDS = range(4)


@dataclass(frozen=True, eq=False)
class Branches:
    """From each of some parents to its children, which are sorted by label."""

    offsets: Packed
    labels: Packed
    guide: Packed | None
    scale: int
    terms: Floats  # by child, and `weights` by parent; both are empty for contexts
    weights: Floats

    @classmethod
    def of(cls, offsets: Array, labels: Ids, terms: Singles, weights: Singles) -> Self:
        size = int(labels.max(initial=0)) + 1
        packed = Packed.of(offsets, len(labels)), Packed.of(labels, size - 1)
        guide = guide_for(offsets, labels, size)
        return cls(*packed, guide, band_scale(size), Floats.coded(terms), Floats.coded(weights))

    def tree(self) -> Tree:
        columns = {name: value for name, value in vars(self).items() if name != "scale"}
        trees = {
            name: None if column is None else column.tree() for name, column in columns.items()
        }
        return trees | {"scale": self.scale}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        packed = Packed(**tree["offsets"]), Packed(**tree["labels"])
        floats = Floats.from_tree(tree["terms"]), Floats.from_tree(tree["weights"])
        return cls(*packed, tree["guide"] and Packed(**tree["guide"]), int(tree["scale"]), *floats)

    def fit(self, parents: int, scored: bool) -> bool:
        size, guide = len(self.labels), self.guide
        sound = len(self.offsets) == parents + 1 and 0 <= self.scale <= band_scale(1)
        sound &= guide is None or (len(guide) == guide_length(size) and guide.bits != UNEVEN)
        return sound and (not scored or (len(self.terms), len(self.weights)) == (size, parents))


@dataclass(frozen=True, eq=False)
class Factors:
    branches: list[Branches]  # for each depth: to its contexts, their classes, and their words
    classes: Ids  # by word
    class_chances: Singles  # p(c), under the shortest contexts
    word_chances: Singles  # p(w | c)

    def __post_init__(self) -> None:
        """Kernels rely on these sizes."""
        sound = self.classes.dtype == np.uint32 and self.classes.shape == self.word_chances.shape
        sound &= self.word_chances.dtype == self.class_chances.dtype == np.float32
        sound &= self.classes.max() < len(self.class_chances) and self.depth <= MAX_DEPTH
        parents = 1
        for at in range(0, len(self.branches), _KINDS):
            contexts, classes, words = self.branches[at : at + _KINDS]
            sound &= contexts.fit(parents, False) and words.fit(len(classes.labels), True)
            parents = len(contexts.labels)
            sound &= classes.fit(parents, True)
        if not sound:
            raise ValueError("the columns of the class model do not fit together")

    @property
    def depth(self) -> int:
        return len(self.branches) // _KINDS

    def scores(self, ids: Ids, bos: bool, first: int = 0) -> Singles:
        """The probabilities of `ids[first:]`, among which sentences open with <s>."""
        chances = np.empty(len(ids) - first, np.float32)
        _score(*self._arrays, ids, first, bos, chances)
        return chances

    def distribution(self, history: Ids) -> Singles:
        chances = np.zeros(len(self.classes), np.float32)
        _fill(*self._arrays, history, np.empty((2, len(self.class_chances))), chances)
        return chances

    def likeliest_class(self, history: Ids) -> float:
        """Its probability."""
        room = np.empty((2, len(self.class_chances)))
        _fill(*self._arrays, history, room, np.empty(0, np.float32))
        return float(room[0].max())

    @cached_property
    def _arrays(self) -> tuple[Array, Ids, Singles, Singles]:
        """Read-only, as they are when they come from a file, so that kernels have one signature."""
        records = [
            (
                *(b.offsets.handle, b.labels.handle, len(b.labels)),
                *(0 if b.guide is None else b.guide.handle, b.scale),
                *(*b.terms.handles, *b.weights.handles),
            )
            for b in self.branches
        ]
        arrays = np.array(records, _BRANCHES), self.classes, self.class_chances, self.word_chances
        for array in arrays:
            array.flags.writeable = False
        return arrays


@kernel
def _score(
    tree: Array,
    classes: Ids,
    class_chances: Singles,
    word_chances: Singles,
    ids: Ids,
    first: int,
    bos: bool,
    chances: Singles,
) -> None:
    """A window of tokens goes down the tree together. `alive` lists those that go on."""
    alive, contexts = raw(scratch(_WINDOW, np.int64)), scratch(_WINDOW, np.int64)
    labels, nodes = scratch(_WINDOW, np.int64), scratch(_WINDOW, np.int64)
    leaves = scratch(_WINDOW, np.int64)
    of_class, of_word = scratch(_WINDOW, np.float64), scratch(_WINDOW, np.float64)
    for start in range(first, len(ids), _WINDOW):
        size = count = min(_WINDOW, len(ids) - start)
        for i in range(size):
            alive[i], contexts[i] = i, -int64(ids[start + i] == START)
            of_class[i] = class_chances[classes[ids[start + i]]]
            of_word[i] = word_chances[ids[start + i]]
        for depth in range(len(tree) // _KINDS):
            for j in range(count):
                at = start + alive[j] - 1 - (depth >> 1)
                word = raw(ids)[max(at, 0)]
                labels[j] = word if depth & 1 else raw(classes)[word]
                contexts[j] |= -int64((at < 0) | ((word == START) & (not bos)))
            _find(tree[_KINDS * depth + _CONTEXTS], contexts[:count], labels, nodes)
            waiting, count = count, 0
            for j in range(waiting):
                alive[count], raw(contexts)[count] = alive[j], nodes[j]
                raw(labels)[count] = raw(classes)[raw(ids)[start + alive[j]]]
                count += 1 + (nodes[j] >> 63)
            _interpolate(
                tree[_KINDS * depth + _CLASSES], contexts[:count], labels, nodes, alive, of_class
            )
            for j in range(count):
                labels[j] = raw(ids)[start + alive[j]]
            _interpolate(
                tree[_KINDS * depth + _WORDS], nodes[:count], labels, leaves, alive, of_word
            )
        for i in range(size):
            chances[start - first + i] = of_class[i] * of_word[i] if ids[start + i] != START else 1


@inline
def _find(branches: Any, parents: Indices, labels: Indices, nodes: Indices) -> None:
    columns = branches.offsets, branches.labels, branches.size, branches.guide, branches.scale
    find_all(*columns, parents, labels, nodes, NOTHING)


@inline
def _interpolate(
    b: Any, parents: Indices, labels: Indices, nodes: Indices, tokens: Indices, chances: Array
) -> None:
    """For each token that has a parent: its term if it has one, plus the weight of what it had."""
    _find(b, parents, labels, nodes)
    for j in range(len(parents)):
        read_float_soon(b.weights, b.weight_codes, parents[j])
        read_float_soon(b.terms, b.term_codes, nodes[j])
    for j in range(len(parents)):
        if parents[j] >= 0:
            term = read_float(b.terms, b.term_codes, nodes[j]) if nodes[j] >= 0 else 0.0
            weight = read_float(b.weights, b.weight_codes, parents[j])
            raw(chances)[tokens[j]] = term + weight * raw(chances)[tokens[j]]


@kernel
def _fill(
    tree: Array,
    classes: Ids,
    class_chances: Singles,
    word_chances: Singles,
    history: Ids,
    room: Array,
    chances: Singles,
) -> None:
    """From the longest context down. `left` is the weight that the longer ones leave.

    `room[0]` gets the classes' probabilities, which is all that is found if `chances` is empty.
    """
    contexts, context, found = scratch(MAX_DEPTH, np.int64), 0, 0
    for depth in range(min(len(tree) // _KINDS, 2 * len(history))):
        word, branches = int64(history[-1 - (depth >> 1)]), tree[_KINDS * depth + _CONTEXTS]
        low, high = _children(branches, context)
        context = find_one(branches.labels, low, high, word if depth & 1 else int64(classes[word]))
        if context < 0:
            break
        contexts[depth], found = context, depth + 1
    of_class, left_in_class, left = room[0], room[1], 1.0
    for c in range(len(of_class)):
        of_class[c], left_in_class[c] = 0, 1
    for depth in range(found - 1, -1, -1):
        upper, lower = tree[_KINDS * depth + _CLASSES], tree[_KINDS * depth + _WORDS]
        low, high = _children(upper, contexts[depth])
        for node in range(low, high):
            c = min(read(upper.labels, node), len(of_class) - 1)
            of_class[c] += left * read_float(upper.terms, upper.term_codes, node)
            first, last = _children(lower, node) if len(chances) else (0, 0)
            for leaf in range(first, last):
                word = min(read(lower.labels, leaf), len(chances) - 1)
                chances[word] += left_in_class[c] * read_float(lower.terms, lower.term_codes, leaf)
            left_in_class[c] *= read_float(lower.weights, lower.weight_codes, node)
        left *= read_float(upper.weights, upper.weight_codes, contexts[depth])
    for c in range(len(of_class)):
        of_class[c] += left * class_chances[c]
    for word in range(len(chances)):
        c = classes[word]
        chances[word] = (chances[word] + left_in_class[c] * word_chances[word]) * of_class[c]


@inline
def _children(branches: Any, parent: int) -> tuple[int, int]:
    high = min(read(branches.offsets, parent + 1), branches.size)
    return min(read(branches.offsets, parent), high), high
