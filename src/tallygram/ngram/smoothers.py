"""Every smoother as one formula with different constants.

For a context h with total count Z, which T different words follow, word w has the term

    term(h w) = share * (c(h w) - discount(c(h w))) / (Z + per_type * T + pseudo)

and the order below has what is left: weight(h) = 1 - the sum of the terms that are not pruned.
Most smoothers interpolate: p(w | h) = term(h w) + weight(h) p(w | h without its first word).
Under the unigrams lies the uniform distribution.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np

from tallygram.base.arrays import Array, Doubles, Ids, Indices, Octets, Singles, exp10, log10
from tallygram.base.intrinsics import below, int64, raw
from tallygram.base.jit import kernel

STUPID_BACKOFF = 0.4

_FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)
_KATZ_LIMIT = 5  # larger counts are trusted
_KATZ_LEAST_ROOM = 1e-4


@dataclass(frozen=True)
class Rule:
    """The constants for one order."""

    discounts: tuple[float, ...] = (0.0,)  # for the counts or kinds 1, 2, ...; the last repeats
    share: float = 1.0
    per_type: float = 0.0
    pseudo: float = 0.0
    combine: Literal["interpolate", "katz", "stupid"] = "interpolate"
    all_to_unknown: bool = False  # under the unigrams lies <unk> alone


def rule_for(smoothing: str, counts_of_counts: Indices, pseudo: float, share: float) -> Rule:
    """`pseudo` is add-k's k times the vocabulary, and `share` is Jelinek-Mercer's lambda."""
    t = [Fraction(int(count)) for count in counts_of_counts]
    match smoothing:
        case "kneser-ney":
            return Rule(modified_discounts(counts_of_counts) or _FALLBACK_DISCOUNTS)
        case "absolute":
            return Rule((float(t[1] / (t[1] + 2 * t[2])) if t[1] and t[2] else 0.5,))
        case "witten-bell":
            return Rule(per_type=1.0)
        case "jelinek-mercer":
            return Rule(share=share)
        case "add-one" | "add-k":
            return Rule(pseudo=pseudo)
        case "katz":
            return Rule(_good_turing_discounts(t), combine="katz")
        case "stupid-backoff":
            return Rule(combine="stupid")
    return Rule()  # maximum likelihood


def modified_discounts(counts_of_counts: Indices) -> tuple[float, ...] | None:
    """Chen and Goodman's estimates, if all are above 0."""
    t = [Fraction(int(count)) for count in counts_of_counts]
    if not (t[1] and t[2] and t[3]):
        return None
    y = t[1] / (t[1] + 2 * t[2])
    discounts = [k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3)]
    return tuple(map(float, discounts)) if min(discounts) > 0 else None


def _good_turing_discounts(t: list[Fraction]) -> tuple[float, ...]:
    """Katz's, up to the largest limit at which all are sound; with none, half off a singleton."""
    for limit in range(_KATZ_LIMIT, 1, -1):
        if not all(t[1 : limit + 1]) or (common := (limit + 1) * t[limit + 1] / t[1]) >= 1:
            continue
        counts = range(1, limit + 1)
        kept = [((c + 1) * t[c + 1] / (c * t[c]) - common) / (1 - common) for c in counts]
        if all(0 < ratio <= 1 for ratio in kept):
            return (*(float(c * (1 - ratio)) for c, ratio in zip(counts, kept, strict=True)), 0.0)
    return (0.5, 0.0)


def discount(
    rule: Rule, offsets: Ids, counts: Singles, kept: Array | None, kinds: Octets | None
) -> tuple[Indices, Doubles, Doubles]:
    """For some contexts' successors: each one's context and term, and each context's weight."""
    contexts, terms = np.empty(len(counts), np.int64), np.empty(len(counts))
    totals, weights = np.full(len(offsets) - 1, rule.pseudo), np.zeros(len(offsets) - 1)
    number_contexts(offsets, contexts)
    _discount(
        contexts,
        counts,
        np.empty(0, bool) if kept is None else kept,
        np.empty(0, np.uint8) if kinds is None else kinds,
        np.array([0.0, *rule.discounts]),
        (rule.share, rule.per_type, float(rule.combine == "katz")),
        totals,
        terms,
        weights,
    )
    return contexts, terms, weights


def combine(
    rule: Rule, contexts: Indices, terms: Doubles, weights: Doubles, lower: Singles
) -> tuple[Singles, Singles]:
    """The probabilities and back-offs, given the order below's. All three are log10."""
    if rule.combine == "stupid":
        return log10(terms), log10(np.where(weights < 1, STUPID_BACKOFF, 1))
    if rule.combine == "interpolate":
        return log10(terms + weights[contexts] * exp10(lower)), log10(weights)
    # Katz: only unseen words back off, and they share the weight. Where the order below has
    # next to nothing left for them, that cannot be computed, and the context interpolates.
    lows, seen = 10.0 ** lower.astype(np.float64), terms > 0
    room = 1 - np.bincount(contexts, lows * seen, len(weights))
    crowded = room < _KATZ_LEAST_ROOM
    weights = weights / np.where(crowded, 1, room)
    probabilities = terms + weights[contexts] * lows * (crowded[contexts] | ~seen)
    return np.log10(probabilities).astype(np.float32), np.log10(weights).astype(np.float32)


@kernel
def number_contexts(offsets: Ids, contexts: Indices) -> None:
    """`np.repeat(range(len(offsets) - 1), np.diff(offsets))`, with no branch to mispredict."""
    for i in range(len(contexts)):
        contexts[i] = 0
    for context in range(len(offsets) - 1):
        first = int64(offsets[context] - offsets[0])
        if first < len(contexts):
            raw(contexts)[first] = context
    latest = 0
    for i in range(len(contexts)):
        contexts[i] = latest = contexts[i] | latest & below(contexts[i], 1)


@kernel
def _discount(
    contexts: Indices,
    counts: Singles,
    kept: Array,
    kinds: Octets,
    discounts: Doubles,
    constants: tuple[float, float, float],
    totals: Doubles,
    terms: Doubles,
    weights: Doubles,
) -> None:
    """The module's formula. `totals` comes holding `pseudo`, and `weights` zeros.

    `reserve` is added to a total that would otherwise leave the order below nothing.
    """
    share, per_type, reserve = constants
    for i in range(len(counts)):
        count, context = np.float64(counts[i]), contexts[i]
        kind = int64(kinds[i]) if len(kinds) else int64(min(count, len(discounts) - 1.0))
        terms[i] = share * (count - raw(discounts)[kind])
        raw(totals)[context] += count + per_type * (count > 0)
        raw(weights)[context] += terms[i] * (not len(kept) or kept[i])
    for h in range(len(totals)):
        total = totals[h] + (reserve if weights[h] == totals[h] else 0.0)
        totals[h] = total if total else 1.0  # a context with no counts leaves all to the next
        weights[h] = (totals[h] - weights[h]) / totals[h]
    for i in range(len(counts)):
        terms[i] /= raw(totals)[contexts[i]]
