"""What the weights imply for each nonterminal: whether it finishes, is empty, and how long."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tallygram.base.arrays import Doubles, Indices
from tallygram.predictors.grammar.graphs import components, graph_of, reached, square
from tallygram.predictors.grammar.rules import Mask, Rules

# For each unknown, the terms whose sum it is: a coefficient times some unknowns.
Equations = dict[int, list[tuple[float, list[int]]]]

_DAMPING = 1 - 1e-9  # S -> S S | 'a' with equal weights always ends, but has no mean length
_NEWTON_STEPS = 100
_CLOSE = 1e-13


def best_derivations(rules: Rules, usable: Mask) -> tuple[Doubles, Indices]:
    """For each nonterminal, the log of its best derivation by some rules, and the first rule.

    Knuth's form of Dijkstra's algorithm: a rule is queued once all its nonterminals are settled.
    """
    scores, chosen = np.full(rules.count, -np.inf), np.full(rules.count, -1)
    callers, called = (column[usable[rules.calls[0]]] for column in rules.calls)
    unsettled, users = np.bincount(callers, minlength=len(usable)), defaultdict(list)
    for rule, nonterminal in zip(callers.tolist(), called.tolist(), strict=True):
        users[nonterminal].append(rule)
    ready = np.flatnonzero(usable & (unsettled == 0))
    ready = ready[np.argsort(-rules.weights[ready], kind="stable")]
    ready = ready[np.unique(rules.heads[ready], return_index=True)[1]]
    costs, heads = (-np.log(rules.weights)).tolist(), rules.heads.tolist()
    queue, waits = sorted((costs[rule], rule) for rule in ready.tolist()), unsettled.tolist()
    while queue:
        cost, rule = heapq.heappop(queue)
        if chosen[head := heads[rule]] < 0:
            scores[head], chosen[head] = -cost, rule
            for user in users.get(head, ()):
                costs[user] += cost
                waits[user] -= 1
                if not waits[user]:
                    heapq.heappush(queue, (costs[user], user))
    return scores, chosen


def best_empty(rules: Rules) -> tuple[Doubles, Indices]:
    """`best_derivations` of no tokens at all."""
    return best_derivations(rules, rules.made_of(False, np.full(rules.count, True)))


def solid(rules: Rules) -> Mask:
    """The nonterminals that can yield a token."""
    callers, called = rules.calls
    seeds = np.unique(rules.heads[rules.owners[rules.symbols < rules.tokens]]).tolist()
    return reached(graph_of(called, rules.heads[callers]), seeds, rules.count)


def empty_chances(rules: Rules, solids: Mask) -> Doubles:
    """The probability that each nonterminal yields no tokens."""
    usable = rules.made_of(False, best_empty(rules)[1] >= 0) & solids[rules.heads]
    return _solved(_equations(rules, np.flatnonzero(usable).tolist()), np.where(solids, 0.0, 1.0))


def mean_lengths(rules: Rules) -> Doubles:
    """How many tokens each nonterminal yields, on average."""
    own, owners = np.zeros(rules.count), rules.owners[rules.symbols < rules.tokens]
    np.add.at(own, rules.heads[owners], rules.weights[owners])
    equations = _calls(rules)
    for head, terms in equations.items():
        terms.append((own[head], []))
    return _solved(equations, own)


def endless_cycles(rules: Rules) -> Iterator[list[int]]:
    """Those that on average call themselves more than once, so that a derivation may never end."""
    equations, values = _calls(rules), [0.0] * rules.count
    for members, cyclic in _components(equations):
        if cyclic:
            slopes = _linearised(equations, members, values)[1]
            if np.linalg.solve(slopes, np.ones(len(members))).min() <= 0:
                yield members


def ending_weights(rules: Rules, members: list[int]) -> Doubles:
    """The weights, with those of a cycle made conditional on its derivations ending."""
    inside = np.isin(rules.heads, members)
    chances = np.ones(rules.count)
    chances[members] = 0
    chances = _solved(_equations(rules, np.flatnonzero(inside).tolist()), chances)
    callers, called = (column[inside[rules.calls[0]]] for column in rules.calls)
    weights = rules.weights.copy()
    np.multiply.at(weights, callers, chances[called])
    return weights


def _equations(rules: Rules, chosen: list[int]) -> Equations:
    """A nonterminal is the sum over its rules of their weights times their nonterminals."""
    equations = defaultdict(list)
    symbols, offsets = (rules.symbols - rules.tokens).tolist(), rules.offsets.tolist()
    for rule in chosen:
        called = [symbol for symbol in symbols[offsets[rule] : offsets[rule + 1]] if symbol >= 0]
        equations[int(rules.heads[rule])].append((float(rules.weights[rule]), called))
    return equations


def _calls(rules: Rules) -> Equations:
    """A nonterminal is the sum of those that it calls, each as often as it does on average."""
    equations, (callers, called) = defaultdict(list), rules.calls
    columns = rules.heads[callers], _DAMPING * rules.weights[callers], called
    for head, weight, nonterminal in zip(*(column.tolist() for column in columns), strict=True):
        equations[head].append((weight, [nonterminal]))
    return equations


def _components(equations: Equations) -> Iterator[tuple[list[int], bool]]:
    return components(
        {
            head: list({unknown for _, called in terms for unknown in called} & equations.keys())
            for head, terms in equations.items()
        }
    )


def _solved(equations: Equations, start: Doubles) -> Doubles:
    """The least solution from `start` up, by Newton's method in each cycle."""
    values = start.tolist()
    for members, cyclic in _components(equations):
        if not cyclic:
            values[members[0]] = _value(equations[members[0]], values)
        for _ in range(_NEWTON_STEPS * cyclic):
            errors, slopes = _linearised(equations, members, values)
            if (np.abs(errors) <= _CLOSE * np.array([values[m] for m in members])).all():
                break
            for member, step in zip(members, np.linalg.solve(slopes, errors).tolist(), strict=True):
                values[member] += step
    return np.array(values)


def _value(terms: list[tuple[float, list[int]]], values: list[float]) -> float:
    return sum(weight * math.prod(map(values.__getitem__, called)) for weight, called in terms)


def _linearised(
    equations: Equations, members: list[int], values: list[float]
) -> tuple[Doubles, Doubles]:
    """f(x) - x, and I - f'(x), over the members of a cycle."""
    ranks, slopes = {member: rank for rank, member in enumerate(members)}, square(len(members))
    np.fill_diagonal(slopes, 1)
    for member, row in zip(members, slopes, strict=True):
        for weight, called in equations[member]:
            for i, unknown in enumerate(called):
                if unknown in ranks:
                    row[ranks[unknown]] -= _value([(weight, called[:i] + called[i + 1 :])], values)
    return np.array([_value(equations[m], values) - values[m] for m in members]), slopes
