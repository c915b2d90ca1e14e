"""The parser's memory: it grows as needed, and keeps the columns that the next text shares."""

import threading

import numpy as np

from tallygram.base.arrays import LOG10_E, Array, Doubles, Indices
from tallygram.base.errors import TallygramError
from tallygram.predictors.grammar.earley import (
    BUCKETS,
    CELL,
    COLUMN,
    EDGE,
    ITEM,
    MAX_STEPS,
    NOTHING,
    Work,
    build,
    successors,
)
from tallygram.predictors.grammar.tables import Layout

MAX_TOKENS = 500  # of a sentence, </s> apart
MAX_ITEMS = 1 << 23


def require_short(length: int, limit: int = MAX_TOKENS, unit: str = "tokens") -> None:
    if length > limit:
        raise TallygramError(
            f"a sentence has {length:,} {unit}, and this grammar's limit is {limit}; "
            "give one sentence a line"
        )


class Chart(threading.local):
    """Each thread has its own arrays, over tables that they all share."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self._tables, count = layout, layout.tables, layout.rules.count
        self.work = Work(
            np.empty(1 << 12, ITEM),
            np.zeros(MAX_TOKENS + 3, COLUMN),
            np.zeros(BUCKETS, np.int32),
            np.full(2 * count, np.array((-np.inf, NOTHING), CELL)),
            np.zeros(count // 32 + 1, np.int64),
            np.full(count, np.array((-np.inf, NOTHING), CELL)),
            np.empty(count, np.int64),
        )
        self._line = np.zeros(MAX_TOKENS + 1, EDGE)
        self._line["start"], self._line["end"] = np.arange(MAX_TOKENS + 1) + np.array([[0], [1]])
        self._tokens, self._prefixes = self._line["token"], self.work.columns["prefix"]
        self._scores = np.full(layout.rules.tokens, -np.inf)
        self._listed = np.empty(layout.rules.tokens, np.int64)
        self._made = 0  # how many columns are right for `_line`

    def read(self, ids: Array) -> Doubles:
        """The log prefix probability before each token and after the last, until the next call."""
        held = min(len(ids), max(self._made - 1, 0))
        if ids[:held].astype(np.int64).tobytes() != self._tokens[:held].tobytes():
            self._made = 1 + int((ids[:held] != self._tokens[:held]).argmax())
        if self._made <= len(ids):
            self._tokens[: len(ids)] = ids
            self._build(self._line, self._made, len(ids))
            self._made = len(ids) + 1
        return self._prefixes[: len(ids) + 1]

    def read_lattice(self, edges: Array) -> Doubles:
        """The same for each column, of edges in order of their ends."""
        self._made, last = 0, int(edges["end"][-1])
        require_short(last - 1)
        self._build(edges, 0, last)
        return self._prefixes[: last + 1]

    def items(self, column: int) -> range:
        return range(*self.work.columns["first"][column : column + 2].tolist())

    def successors(self, column: int) -> tuple[Indices, Doubles]:
        """The tokens that can come after a column, by id, and their log10 probabilities."""
        span, nodes = self.items(column), self._tables.nodes
        items = self.work.items[span.start : span.stop]
        tokens = np.sort(self._listed[: successors(nodes, items, self._scores, self._listed)])
        scores, self._scores[tokens] = self._scores[tokens], -np.inf
        return tokens, np.minimum(scores - self._prefixes[column], 0) * LOG10_E

    def _build(self, edges: Array, column: int, last: int) -> None:
        while (column := build(self._tables, self.work, edges, column, last)) <= last:
            items = self.work.items
            if len(items) >= MAX_ITEMS or self.work.columns["steps"][column] > MAX_STEPS:
                raise TallygramError(
                    f"a sentence passes the parser's limits of {MAX_ITEMS:,} items and "
                    f"{MAX_STEPS:,} steps; shorten it, or make the grammar less ambiguous"
                )
            self.work = self.work._replace(items=np.empty(2 * len(items), ITEM))
            self.work.items[: len(items)] = items
