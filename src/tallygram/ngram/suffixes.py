"""Finds each n-gram's suffix in the order below, with its probability.

Those look-ups are scattered. Where that order is stored, and too large for one task, the questions
are dealt into ranges of it, each range is answered by one task, and the answers are dealt back.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices, Singles, index_type, offsets_of
from tallygram.base.workers import Workers
from tallygram.ngram.trie import Trie
from tallygram.storage.spill import Folder, Rope, discard, part_of, pieces_of

Group = TypeVar("Group")
LookUp = Callable[[Array, Ids], tuple[Array, Singles]]  # of some parents, and a word after each
Finder = Callable[[], LookUp]  # travels to the task, which calls it

_NODE_BYTES = 14  # of a trie's top order, with its share of the children of the order below
_SHARE = 0.75  # of the tasks' memory, that an order which they all read may take
_USUAL_RANGE, _MOST_RANGES = 1 << 22, 64


@contextmanager
def finders(
    trie: Trie,
    folder: Folder | None,
    groups: Sequence[Group],
    questions: Callable[[Group], tuple[Array, Ids]],
    workers: Workers,
) -> Iterator[list[Finder]]:
    """One for each group of n-grams. It must be asked the group's `questions`, in their order."""
    size = trie.sizes[-1]
    if folder and not workers.remote and _top_bytes(trie) <= _SHARE * folder.room * workers.width:
        trie, folder = trie.mapped(), None  # once, for all the threads
    nodes = folder and min(
        folder.room // (2 * _NODE_BYTES), max(_USUAL_RANGE, size // _MOST_RANGES)
    )
    if not folder or not nodes or trie.order == 1 or size <= 2 * nodes:
        yield [partial(_directly, trie, bool(folder))] * len(groups)
        return
    (cuts,) = workers.map(partial(_cuts, nodes), [trie])
    asked = list(workers.map(partial(_ask, folder, cuts, questions), groups))
    bounds = np.array([each.bounds for each in asked])  # group x range
    ranges = [
        [_linked(folder, [a[i] for a in asked], bounds[:, r], bounds[:, r + 1]) for i in range(2)]
        for r in range(len(cuts) + 1)
    ]
    answers = list(workers.map(partial(_answer, folder, trie), ranges))
    discard(*(array for each in asked for array in each[:2]))
    places = np.cumsum(np.vstack((0 * bounds[:1, 1:], np.diff(bounds))), axis=0)  # in the answers
    yield [
        partial(
            _replaying,
            each.ranges,
            *(_linked(folder, column, *places[g : g + 2]) for column in zip(*answers, strict=True)),
        )
        for g, each in enumerate(asked)
    ]
    discard(*(each.ranges for each in asked), *(array for pair in answers for array in pair))


def _top_bytes(trie: Trie) -> int:
    """At most: the top order's words and probabilities, and the children of the order below."""
    return 8 * trie.sizes[-1] + 5 * sum(trie.sizes[-2:-1])


def _directly(trie: Trie, stored: bool) -> LookUp:
    return partial(_look_up, trie.mapped() if stored else trie)


def _look_up(trie: Trie, parents: Array, words: Ids) -> tuple[Array, Singles]:
    suffixes = trie.extend(trie.order, parents.astype(np.int64), words.astype(np.int64))
    return suffixes, trie.levels[-1].probabilities[suffixes]


class _Asked(NamedTuple):
    """A group's questions, sorted by range."""

    parents: Array
    words: Ids
    ranges: Array  # of each, as they came
    bounds: Indices


def _cuts(nodes: int, trie: Trie) -> Indices:
    """The parents at which ranges of about so many nodes start, less the first."""
    return trie.mapped().parents(trie.order, np.arange(nodes, trie.sizes[-1], nodes))


def _ask(
    folder: Folder, cuts: Indices, questions: Callable[[Group], tuple[Array, Ids]], group: Group
) -> _Asked:
    parents, words = questions(group)
    ranges = np.searchsorted(cuts.astype(parents.dtype), parents, "right")
    bounds = offsets_of(np.bincount(ranges, minlength=len(cuts) + 1))
    order = np.argsort(ranges := ranges.astype(np.min_scalar_type(len(cuts))), kind="stable")
    return _Asked(
        folder.keep(parents[order]), folder.keep(words[order]), folder.keep(ranges), bounds
    )


def _answer(folder: Folder, trie: Trie, questions: list[Array]) -> tuple[Array, Singles]:
    trie = trie.mapped()
    suffixes, scores = Rope(folder, index_type(trie.sizes[-1])), Rope(folder, np.float32)
    for parents, words in zip(*map(pieces_of, questions), strict=True):
        found, lower = _look_up(trie, parents, words)
        suffixes.append(found)
        scores.append(lower)
    return suffixes.array, scores.array


def _replaying(ranges: Array, suffixes: Array, scores: Singles) -> LookUp:
    order, given = np.argsort(ranges[:], kind="stable"), 0
    found, lower = np.empty(len(order), suffixes.dtype), np.empty(len(order), np.float32)
    found[order], lower[order] = suffixes[:], scores[:]

    def look_up(parents: Array, _: Ids) -> tuple[Array, Singles]:
        nonlocal given
        part, given = slice(given, given + len(parents)), given + len(parents)
        return found[part], lower[part]

    return look_up


def _linked(folder: Folder, arrays: Sequence[Array], starts: Indices, stops: Indices) -> Array:
    """A slice of each, end to end."""
    rope = Rope(folder, arrays[0].dtype)
    for array, start, stop in zip(arrays, starts.tolist(), stops.tolist(), strict=True):
        rope.append(part_of(array, slice(start, stop)))
    return rope.array
