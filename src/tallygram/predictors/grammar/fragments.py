"""The grammar of a text that may begin anywhere in a sentence."""

import numpy as np

from tallygram.base.arrays import Indices
from tallygram.predictors.grammar.analysis import mean_lengths
from tallygram.predictors.grammar.rules import Rules


def of_fragments(rules: Rules) -> Rules:
    """Its sentences are the ends of those of `rules`, from a token drawn from a long text of them.

    For each position of a rule X -> ... Y rest, it has X' -> Y' rest, as likely as the token lies
    in that Y. The rest is one nonterminal, so that the grammar grows only by a constant factor.
    The nonterminals are the X', then the X, then the rest from each position on.
    """
    count, owners, symbols = rules.count, rules.owners, rules.symbols
    lengths = np.append(np.ones(rules.tokens), mean_lengths(rules))
    whole = np.where(symbols < rules.tokens, symbols, symbols + count)
    rests = 2 * count + np.arange(len(symbols))
    goes_on = np.append(owners[1:] == owners[:-1], False)
    has_rest = np.roll(goes_on, 1)

    def with_rest(firsts: Indices) -> Indices:
        pairs = np.stack((firsts, np.where(goes_on, rules.tokens + rests + 1, -1)), axis=1)
        return pairs[pairs >= 0]

    all_symbols = np.concatenate((with_rest(symbols), whole, with_rest(whole)))
    weights = (rules.weights[owners] * lengths[symbols], rules.weights, has_rest)
    grammar = Rules(
        rules.tokens,
        [""] * (2 * count + len(symbols)),
        [""] * sum(map(len, weights)),
        np.concatenate((rules.heads[owners], rules.heads + count, rests)),
        np.concatenate(weights),
        np.concatenate((1 + goes_on, rules.sizes, 1 + goes_on)),
        all_symbols,
        np.zeros(len(all_symbols), np.uint8),
    )
    return grammar.weighted(grammar.weights)
