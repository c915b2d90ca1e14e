"""How often each context occurs in the text that a model itself would write.

Kneser-Ney's lower orders are not frequencies, so the chain rule gets this wrong (Chelba et al.
2010). It is the stationary distribution of the back-off automaton, found by power iteration. With
F(g) the chance that the text so far ends in g, and R(h) the mass that starts at or backs off to h:

    F(h w) = R(h) p(w | h) + the sum over v of [F(v h w) - R(v h) backoff(v h) p(w | h)]
    R(h) = F(h) - the sum over v of [F(v h) - R(v h) backoff(v h)]

and </s> hands its mass to <s>.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from tallygram.base.arrays import Ids, Indices, Singles, exp10, slices
from tallygram.base.intrinsics import address_of, int64, prefetch, raw
from tallygram.base.jit import kernel
from tallygram.base.progress import track
from tallygram.base.workers import Workers
from tallygram.ngram.chunks import CHUNK
from tallygram.ngram.links import Links
from tallygram.ngram.trie import Trie
from tallygram.tokenizers.lookup import END, START

_TOLERANCE = 2e-3  # of the change in the unigrams' F, summed
_MOST_ROUNDS, _AVERAGED = 30, 50
_LEAST_MASS = np.float32(1e-30)
_LOOKAHEAD = 24

# A context's record. What stands in each sum above is added up in the last two.
_P, _BACKOFF, _F_SUM, _R_SUM, _FIELDS = range(5)


def context_frequencies(trie: Trie, links: list[Links], workers: Workers) -> list[Singles]:
    """F, for each order below the top.

    Where sentences have one length, as in verse, F swings with that period, and is averaged.
    """
    rounds, unigrams = _rounds(trie, links, workers), np.zeros(trie.sizes[0], np.float32)
    for frequencies, total in track(islice(rounds, _MOST_ROUNDS), "Weighing contexts", None):
        unigrams, before = frequencies[0] / total, unigrams
        if not np.abs(unigrams - before).sum() > _TOLERANCE:
            means = [np.divide(level, total, out=level) for level in frequencies]
            break
    else:
        means, window = [np.zeros_like(level) for level in frequencies], np.hanning(_AVERAGED)
        for weight, (frequencies, total) in zip(window / window.sum(), rounds, strict=False):
            for mean, level in zip(means, frequencies, strict=True):
                mean += level * np.float32(weight / total)
    means[0][START] = means[0][END]
    return means


def _rounds(
    trie: Trie, links: list[Links], workers: Workers
) -> Iterator[tuple[list[Singles], np.float32]]:
    """F after each further token, in arrays that the next round overwrites; and its total."""
    records = [_records(trie, order, workers) for order in range(1, trie.order)]
    top = trie.levels[-1].probabilities
    records.append(np.empty(len(top), np.float32))
    workers.run(
        lambda part: np.copyto(records[-1][part], exp10(top[part])), slices(len(top), CHUNK)
    )
    chances, backoffs = (records[0][field::_FIELDS] for field in (_P, _BACKOFF))
    chances[START] = 0

    reached = [_restarted(chances.copy())]  # a first guess, by the chain rule
    for below, record in zip(links[:-1], records[1:], strict=False):
        reached.append(np.empty(len(below.prefixes), np.float32))
        guess = partial(_guess, below, records[len(reached) - 2], record, reached[-2], reached[-1])
        workers.run(guess, slices(len(below.prefixes), CHUNK))
    frequencies = [np.empty_like(masses) for masses in reached] + [np.empty(0, np.float32)]
    reached.append(frequencies[-1])

    while True:
        for n in reversed(range(1, trie.order)):
            level = links[n - 1].prefixes, links[n - 1].suffixes, records[n], frequencies[n]
            _flow(*level, reached[n], records[n - 1], reached[n - 1])
        sums = records[0].reshape(-1, _FIELDS)[:, _F_SUM:]
        found = np.maximum((reached[0] * backoffs).sum() * chances + sums[:, 0], 0)
        reached[0] = _restarted(np.maximum(found - sums[:, 1], 0), found[END])
        sums[:], total = 0, max(found.sum(), _LEAST_MASS)
        for masses in reached if not 1e-2 < total < 1e2 else ():  # some models do not sum to 1
            masses /= total
        yield [found, *frequencies[1:-1]], total


def _restarted(masses: Singles, ends: float | None = None) -> Singles:
    masses[START], masses[END] = masses[END] if ends is None else ends, 0
    return masses


def _records(trie: Trie, order: int, workers: Workers) -> Singles:
    """A back-off of -1 marks an n-gram that ends in </s>, from which nothing goes on."""
    level, backoffs = trie.levels[order - 1], trie.backoffs(order)
    records = np.zeros((len(level), _FIELDS), np.float32)

    def fill(part: slice) -> None:
        records[part, _P] = exp10(level.probabilities[part])
        weights = exp10(backoffs[part])
        records[part, _BACKOFF] = (
            np.where(level.words[part] == END, -1, weights) if order > 1 else weights
        )

    workers.run(fill, slices(len(level), CHUNK))
    return records.reshape(-1)


def _guess(
    links: Links, lower: Singles, records: Singles, contexts: Singles, reached: Singles, part: slice
) -> None:
    """R of the prefix, times what the n-gram has beyond backing off."""
    prefixes: Indices = links.prefixes[part].astype(np.int64)
    backed_off = lower[_BACKOFF::_FIELDS][prefixes] * lower[_P::_FIELDS][links.suffixes[part]]
    own = np.maximum(records[_P::_FIELDS][part] - backed_off, 0)
    reached[part] = contexts[prefixes] * own * (records[_BACKOFF::_FIELDS][part] >= 0)


@kernel
def _flow(
    prefixes: Ids,
    suffixes: Ids,
    records: Singles,
    frequencies: Singles,
    reached: Singles,
    lower_records: Singles,
    lower_reached: Singles,
) -> None:
    """Turn one order's sums into its F and R, and add its terms to the sums of the order below.

    The top order has no F and R to write, and its records are probabilities alone.
    """
    own, lower, last = raw(records), raw(lower_records), len(prefixes) - 1
    for node in range(len(prefixes)):
        ahead = int64(raw(suffixes)[min(node + _LOOKAHEAD, last)])
        prefetch(address_of(lower_records) + 4 * _FIELDS * ahead)
        prefix, suffix = int64(raw(prefixes)[node]), _FIELDS * int64(raw(suffixes)[node])
        mass = raw(lower_reached)[prefix]
        if len(reached):
            at = _FIELDS * node
            frequency = max(mass * own[at + _P] + own[at + _F_SUM], np.float32(0))
            onward = max(frequency - own[at + _R_SUM], np.float32(0)) * (own[at + _BACKOFF] >= 0)
            raw(frequencies)[node], raw(reached)[node] = frequency, onward
            own[at + _F_SUM] = own[at + _R_SUM] = 0
            lower[suffix + _R_SUM] += frequency - onward * own[at + _BACKOFF]
        else:
            frequency = mass * own[node]
        backed_off = mass * lower[_FIELDS * prefix + _BACKOFF] * lower[suffix + _P]
        lower[suffix + _F_SUM] += frequency - backed_off
