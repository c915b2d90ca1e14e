"""Relations between nonterminals: what reaches what, their cycles, and their closures."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Array, Doubles, Indices, offsets_of
from tallygram.base.errors import TallygramError

Graph = dict[int, list[int]]

MAX_CYCLE = 4000  # nonterminals that all lead to each other; each cycle takes a dense matrix
LINK = np.dtype([("target", np.int64), ("weight", np.float64)])


class Closure(NamedTuple):
    """The paths of a weighted relation, as a graph whose links all lead to higher vertices.

    A nonterminal has two vertices: one takes what comes from outside its cycle, the other its
    total. So memory is square only in the size of a cycle.
    """

    entries: Indices  # by nonterminal, its first vertex
    totals: Indices  # by vertex, the nonterminal whose total it is, or -1
    starts: Indices  # by vertex, its first link
    links: Array


def graph_of(sources: Indices, targets: Indices) -> Graph:
    graph = defaultdict(list)
    for pair in np.unique(sources << 32 | targets).tolist():
        graph[pair >> 32].append(pair & 0xFFFFFFFF)
    return dict(graph)


def reached(graph: Graph, seeds: Iterable[int], count: int) -> Array:
    """A mask of the seeds and of all that they lead to."""
    seen, stack = bytearray(count), list(seeds)
    while stack:
        if not seen[vertex := stack.pop()]:
            seen[vertex] = True
            stack += graph.get(vertex, ())
    return np.frombuffer(seen, np.bool_)


def components(graph: Graph) -> Iterator[tuple[list[int], bool]]:
    """Tarjan's strong components, each after those that it leads to, and whether it is a cycle."""
    low: dict[int, float] = {}
    pending: list[int] = []
    calls = [(-1, iter(graph), 0)]  # a vertex, its untried successors, and its place in `pending`
    while True:
        vertex, successors, place = calls[-1]
        if (new := next((v for v in successors if v not in low), None)) is not None:
            low[new] = len(pending)
            calls.append((new, iter(graph.get(new, ())), len(pending)))
            pending.append(new)
        elif calls.pop() and not calls:
            return
        else:
            low[vertex] = min([place, *map(low.__getitem__, graph.get(vertex, ()))])
            if low[vertex] == place:
                members, pending[place:] = pending[place:], []
                low.update(dict.fromkeys(members, np.inf))
                yield members, len(members) > 1 or vertex in graph.get(vertex, ())


def square(size: int) -> Doubles:
    """Zeros, for the matrix of a cycle."""
    if size > MAX_CYCLE:
        raise TallygramError(
            f"{size:,} rules all lead to each other, and the limit is {MAX_CYCLE:,}; merge some"
        )
    return np.zeros((size, size))


def closure(count: int, sources: Indices, targets: Indices, logs: Doubles, best: bool) -> Closure:
    """Of the sum over all paths, or with `best` of the best path. Weights are natural logs."""
    pairs, which = np.unique(sources * count + targets, return_inverse=True)
    (sources, targets), weights = np.divmod(pairs, count), np.full(len(pairs), -np.inf)
    (np.maximum if best else np.logaddexp).at(weights, which, logs)

    found = list(components(graph_of(sources, targets)))[::-1]
    related = np.array([member for members, _ in found for member in members], np.int64)
    order = np.append(related, np.setdiff1d(np.arange(count), related))
    sizes = np.ones(len(found) + count - len(related), np.int64)
    sizes[: len(found)] = [len(members) for members, _ in found]
    places, starts = np.argsort(order), offsets_of(sizes)
    groups = np.repeat(np.arange(len(sizes)), sizes)[places]
    entries, ranks = places + starts[groups], places - starts[groups]
    exits = entries + sizes[groups]

    inside = groups[sources] == groups[targets]
    plain = np.setdiff1d(np.arange(count), sources[inside])
    links = [
        (exits[sources[~inside]], entries[targets[~inside]], weights[~inside]),
        (entries[plain], exits[plain], np.zeros(len(plain))),
    ]
    for group, edges in graph_of(groups[sources[inside]], np.flatnonzero(inside)).items():
        members, matrix = found[group][0], square(sizes[group])
        matrix[ranks[sources[edges]], ranks[targets[edges]]] = np.exp(weights[edges])
        paths = _best_paths(matrix) if best else np.linalg.inv(np.eye(len(matrix)) - matrix)
        froms, tos = np.meshgrid(entries[members], exits[members], indexing="ij")
        links.append((froms.ravel(), tos.ravel(), np.log(np.maximum(paths, 1e-300)).ravel()))

    froms, tos, weights = map(np.concatenate, zip(*links, strict=True))
    table, totals = np.empty(len(froms), LINK), np.full(2 * count, -1)
    table["target"], table["weight"], totals[exits] = tos, weights, np.arange(count)
    starts = offsets_of(np.bincount(froms, minlength=2 * count))
    return Closure(entries, totals, starts, table[np.argsort(froms, kind="stable")])


def _best_paths(chances: Doubles) -> Doubles:
    """Floyd and Warshall's algorithm, over products."""
    for via in range(len(chances)):
        rows = np.flatnonzero(chances[:, via])
        chances[rows] = np.maximum(chances[rows], np.outer(chances[rows, via], chances[via]))
    np.fill_diagonal(chances, 1)
    return chances
