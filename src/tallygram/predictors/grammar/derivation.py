"""Reads the best parse out of a chart, with the unit chains and empty rules that it left out."""

import heapq
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from tallygram.base.arrays import LOG10_E
from tallygram.predictors.grammar.analysis import best_empty
from tallygram.predictors.grammar.chart import Chart
from tallygram.predictors.grammar.earley import FIRST_EDGE, NOTHING
from tallygram.predictors.grammar.rules import TOP, Rules
from tallygram.predictors.grammar.tables import Layout


class Leaf(NamedTuple):
    edge: int
    glued: bool  # it goes on with the terminal of the leaf before


Event = int | Leaf | None  # a rule opens, a token is read, or the latest open rule closes


class BestParser:
    """Fill `chart`, then ask for the parse that ends at its column after </s>."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self._layout = rules, Layout(rules, best=True)
        self.chart, self._nodes = Chart(self._layout), self._layout.tables.nodes
        self._empty_rules = best_empty(rules)[1]

    def parse(self, column: int) -> tuple[float, Iterator[Event]] | None:
        """Its log10 probability, and its tree from left to right."""
        if not (ends := self.chart.items(column)):
            return None
        items = self.chart.work.items[ends.start : ends.stop]
        scores = items["inner"] + self._nodes["finish"][items["node"]]
        return float(scores.max()) * LOG10_E, self._events(ends[scores.argmax()])

    def _events(self, last: int) -> Iterator[Event]:
        symbols, tokens, glued = self.rules.symbols, self.rules.tokens, self.rules.glued
        rule, children = self._expanded(TOP, last)
        stack = [zip(self.rules.positions(rule)[:-1], children, strict=False)]
        while stack:
            for at, child in stack[-1]:
                if child <= FIRST_EDGE:
                    yield Leaf(FIRST_EDGE - child, bool(glued[at]))
                    continue
                rule, children = self._expanded(int(symbols[at]) - tokens, child)
                stack.append(zip(self.rules.positions(rule), children, strict=True))
                yield rule
                break
            else:
                stack.pop()
                if stack:
                    yield None

    def _expanded(self, nonterminal: int, seed: int) -> tuple[int, list[int]]:
        """The rule by which a nonterminal yields the item `seed`, and each symbol's own seed."""
        rules, items = self.rules, self.chart.work.items
        children: list[int] = []
        if seed == NOTHING:
            rule = int(self._empty_rules[nonterminal])
        elif (node := self._nodes[items["node"][seed]])["head"] != nonterminal:
            at = self._first_unit(nonterminal, int(node["head"]))
            rule = int(rules.owners[at])
            children = [NOTHING] * rules.positions(rule).index(at) + [seed]
        else:
            rule, previous, child = int(node["rule"]), items["previous"], items["child"]
            while previous[seed] != NOTHING:
                children.insert(0, int(child[seed]))
                seed = previous[seed]
        return rule, children + [NOTHING] * (int(rules.sizes[rule]) - len(children))

    def _first_unit(self, upper: int, lower: int) -> int:
        """The position that starts the best chain of unit rules, by Dijkstra's from below."""
        queue, settled = [(0.0, lower, NOTHING)], set()
        while True:
            cost, nonterminal, at = heapq.heappop(queue)
            if nonterminal == upper:
                return at
            if nonterminal not in settled:
                settled.add(nonterminal)
                for log, head, position in self._parents.get(nonterminal, ()):
                    heapq.heappush(queue, (cost - log, head, position))

    @cached_property
    def _parents(self) -> dict[int, list[tuple[float, int, int]]]:
        rules, (at, logs) = self.rules, self._layout.units
        parents: dict[int, list[tuple[float, int, int]]] = {}
        columns = rules.symbols[at] - rules.tokens, logs, rules.heads[rules.owners[at]], at
        for child, *link in zip(*(column.tolist() for column in columns), strict=True):
            parents.setdefault(child, []).append(tuple(link))
        return parents
