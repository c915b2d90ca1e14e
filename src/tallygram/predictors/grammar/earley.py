"""Earley's parser with Stolcke's prefix probabilities (1995), over a lattice of tokens.

An item is a trie node and the column where its rule began. Its `inner` is the probability of
what it has read, and its `outer` that of all that predicts its rule there. Their product with a
child's mass is Stolcke's forward probability. Left recursion and unit cycles go through closures
made beforehand. Everything is a natural log, so no sentence is too unlikely.
"""

import math
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Array, Doubles, Indices
from tallygram.base.intrinsics import bit_count
from tallygram.base.jit import inline, kernel
from tallygram.predictors.grammar.graphs import Closure
from tallygram.predictors.grammar.rules import TOP
from tallygram.predictors.grammar.tables import Tables

ITEM = np.dtype(
    [
        ("node", np.int32),
        ("origin", np.int32),
        ("inner", np.float64),
        ("outer", np.float64),
        ("previous", np.int32),  # in the best parse, the item before the last symbol was read
        ("child", np.int32),  # and that symbol: its item, NOTHING, or FIRST_EDGE less its edge
        ("collision", np.int32),  # the item before it in its bucket
        ("peer", np.int32),  # the item before it in this column that has its origin
    ]
)
COLUMN = np.dtype(
    [
        ("first", np.int64),  # its items end where the next column's begin
        ("prefix", np.float64),  # the probability that a sentence begins with the tokens so far
        ("steps", np.int64),  # the work so far
        ("latest", np.int64),  # the last item of this origin, in the column being built
    ]
)
EDGE = np.dtype([("start", np.int64), ("end", np.int64), ("token", np.int64), ("weight", float)])
CELL = np.dtype([("value", np.float64), ("seed", np.int64)])  # and the item that gave its best

NOTHING, FIRST_EDGE = -1, -2
BUCKETS = 1 << 16
MAX_STEPS = 500_000_000

_NEGLIGIBLE = 37  # exp(-37) is lost in a double's rounding


class Work(NamedTuple):
    """A chart's arrays. Cells hold minus infinity and marks 0 between uses."""

    items: Array
    columns: Array
    buckets: Array  # the latest item of each hash
    vertices: Array  # cells, by vertex of a closure
    marks: Indices  # a bit for each vertex that has a value
    totals: Array  # cells, by nonterminal
    reached: Indices  # the nonterminals that have a total


@kernel
def build(tables: Tables, work: Work, edges: Array, column: int, last: int) -> int:
    """Make the columns from `column` to `last`, of edges in order of their ends.

    It gives the first column that is not made, which is earlier if items or steps run out.
    """
    columns, edge = work.columns, 0
    while column <= last:
        here = columns[column]
        here.prefix, here.steps = (-np.inf, columns[column - 1].steps) if column else (0.0, 0)
        here.latest = NOTHING
        columns[column + 1].first = here.first
        while edge < len(edges) and edges[edge].end <= column:
            if edges[edge].end == column:
                _scan(tables, work, edges, edge)
            edge += 1
        for origin in range(column - 1, -1, -1):
            if columns[origin].latest != NOTHING:
                _complete(tables, work, origin, column)
        _predict(tables, work, column)
        if columns[column + 1].first == len(work.items) or here.steps > MAX_STEPS:
            break
        column += 1
    return column


@kernel
def successors(nodes: Array, items: Array, scores: Doubles, tokens: Indices) -> int:
    """Add to `scores` the prefix probability of each token after a column's items.

    It lists in `tokens` those that had none, and gives how many they are.
    """
    count = 0
    for at in range(len(items)):
        item = items[at]
        for child in range(nodes[item.node].first, nodes[item.node].split):
            token = nodes[child].symbol
            if scores[token] == -np.inf:
                tokens[count] = token
                count += 1
            scores[token] = _plus(scores[token], item.outer + item.inner + nodes[child].mass, False)
    return count


@inline
def _scan(tables: Tables, work: Work, edges: Array, index: int) -> None:
    edge, nodes = edges[index], tables.nodes
    here = work.columns[edge.end]
    for at in range(work.columns[edge.start].first, work.columns[edge.start + 1].first):
        item = work.items[at]
        low, high = nodes[item.node].first, nodes[item.node].split
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if nodes[middle].symbol < edge.token else (low, middle)
        if low < nodes[item.node].split and nodes[low].symbol == edge.token:
            inner = item.inner + edge.weight
            here.prefix = _plus(here.prefix, item.outer + inner + nodes[low].mass, tables.best)
            _advance(work, edge.end, at, low, inner, FIRST_EDGE - index, tables.best)


@inline
def _complete(tables: Tables, work: Work, origin: int, column: int) -> None:
    """Finish the rules that began at `origin`, and advance the items that waited for them there.

    The new items of that same origin finish nothing more: the unit closure has counted them.
    """
    nodes, items, at = tables.nodes, work.items, work.columns[origin].latest
    while at != NOTHING:
        node = nodes[items[at].node]
        if node.finish > -np.inf:
            vertex = tables.units.entries[node.head]
            _offer(work, vertex, items[at].inner + node.finish, at, tables.best)
        at = np.int64(items[at].peer)
    count, steps = _close(tables.units, work, tables.best)
    for at in range(work.columns[origin].first, work.columns[origin + 1].first if count else 0):
        node = nodes[items[at].node]
        steps += 1 + node.last - node.split
        for child in range(node.split, node.last):
            total = work.totals[nodes[child].symbol]
            if total.value > -np.inf:
                inner = items[at].inner + total.value
                _advance(work, column, at, child, inner, total.seed, tables.best)
    for i in range(count):
        work.totals[work.reached[i]].value = -np.inf
    work.columns[origin].latest = NOTHING
    work.columns[column].steps += steps


@inline
def _predict(tables: Tables, work: Work, column: int) -> None:
    nodes, first = tables.nodes, work.columns[column].first
    end = _skip_empty(tables, work, column, first)
    for at in range(first, end):
        item = work.items[at]
        for child in range(nodes[item.node].split, nodes[item.node].last):
            vertex = tables.corners.entries[nodes[child].symbol]
            _offer(work, vertex, item.outer + item.inner + nodes[child].mass, at, tables.best)
    if column == 0:
        _offer(work, tables.corners.entries[TOP], 0.0, NOTHING, tables.best)
    count, steps = _close(tables.corners, work, tables.best)
    for i in range(count):
        total = work.totals[work.reached[i]]
        _append(work, column, work.reached[i], column, 0.0, total.value, NOTHING)
        total.value = -np.inf
    _skip_empty(tables, work, column, end)
    work.columns[column].steps += steps


@inline
def _skip_empty(tables: Tables, work: Work, column: int, at: int) -> int:
    """Take the items from `at` on past the nonterminals that may be empty. It gives their end."""
    while at < work.columns[column + 1].first:
        item = work.items[at]
        for child in range(tables.nodes[item.node].split, tables.nodes[item.node].last):
            inner = item.inner + tables.empty[tables.nodes[child].symbol]
            if inner > -np.inf:
                _append(work, column, child, item.origin, inner, item.outer, at)
        at += 1
    return at


@inline
def _advance(
    work: Work, column: int, previous: int, node: int, inner: float, child: int, best: bool
) -> None:
    """Add one way to an item. Buckets are never cleared: a stale one is known by its item."""
    items, origin = work.items, work.items[previous].origin
    first, end = work.columns[column].first, work.columns[column + 1].first
    bucket = _bucket(node, origin)
    latest = np.int64(work.buckets[bucket])
    if not (first <= latest < end and _bucket(items[latest].node, items[latest].origin) == bucket):
        latest = np.int64(NOTHING)
    at = latest
    while at != NOTHING:
        item = items[at]
        if item.node == node and item.origin == origin:
            if inner > item.inner:
                item.previous, item.child = previous, child
            item.inner = _plus(item.inner, inner, best)
            return
        at = np.int64(item.collision)
    if _append(work, column, node, origin, inner, items[previous].outer, previous):
        item = items[end]
        item.child, item.collision, item.peer = child, latest, work.columns[origin].latest
        work.buckets[bucket] = work.columns[origin].latest = end


@inline
def _append(
    work: Work, column: int, node: int, origin: int, inner: float, outer: float, previous: int
) -> bool:
    """False if there is no room."""
    end = work.columns[column + 1].first
    if end == len(work.items):
        return False
    item = work.items[end]
    item.node, item.origin, item.inner, item.outer = node, origin, inner, outer
    item.previous, item.child = previous, NOTHING
    work.columns[column + 1].first = end + 1
    return True


@inline
def _bucket(node: int, origin: int) -> int:
    return (node + 40503 * origin) & (BUCKETS - 1)


@inline
def _offer(work: Work, vertex: int, value: float, seed: int, best: bool) -> None:
    cell = work.vertices[vertex]
    if value > cell.value:
        cell.seed = seed
    cell.value = _plus(cell.value, value, best)
    work.marks[vertex >> 6] |= 1 << (vertex & 63)


@inline
def _close(closure: Closure, work: Work, best: bool) -> tuple[int, int]:
    """Carry what was offered to `totals`. It gives how many are reached, and the steps taken."""
    count = steps = 0
    for word in range(len(work.marks)):
        while work.marks[word]:
            lowest = work.marks[word] & -work.marks[word]
            work.marks[word] ^= lowest
            vertex = 64 * word + bit_count(lowest - 1)
            cell, nonterminal = work.vertices[vertex], closure.totals[vertex]
            for at in range(closure.starts[vertex], closure.starts[vertex + 1]):
                link = closure.links[at]
                _offer(work, link.target, cell.value + link.weight, cell.seed, best)
                steps += 1
            if nonterminal >= 0:
                total = work.totals[nonterminal]
                total.value, total.seed, work.reached[count] = cell.value, cell.seed, nonterminal
                count += 1
            cell.value = -np.inf
    return count, steps


@inline
def _plus(a: float, b: float, best: bool) -> float:
    high, low = max(a, b), min(a, b)
    if best or not high - low < _NEGLIGIBLE:
        return high
    return high + math.log(1 + math.exp(low - high))
