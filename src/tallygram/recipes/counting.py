"""Raw n-gram counts, commonest first."""

from functools import partial

import numpy as np

from tallygram.base import options
from tallygram.base.arrays import Ids, Indices
from tallygram.base.errors import require
from tallygram.base.progress import track
from tallygram.base.workers import thread_pool
from tallygram.ngram.rows import Text, count_shard
from tallygram.ngram.sharding import shards_of
from tallygram.predictors.predictor import best_of
from tallygram.storage.atomic import FilePath
from tallygram.text.corpus import Source, blocks_from, no_text_in
from tallygram.tokenizers.choosing import Choice, load_tokenizer
from tallygram.tokenizers.numbering import NumberedCorpus, VocabularyLimits, number_corpus


def count(
    source: Source,
    *,
    order: int | None = None,
    prefix: str = "",
    k: int | None = None,
    tokenizer: Choice = "word",
    dictionary: FilePath | None = None,
    case: str | None = None,
    normalize: str | None = None,
    counts: bool = False,
    encoding: str | None = None,
    field: str | None = None,
    threads: int | None = None,
) -> list[tuple[tuple[str, ...], int]]:
    """The k commonest n-grams that begin with `prefix`, or all, as (tokens, count).

    The order is by default one more than the prefix has tokens. Sentences include <s> and </s>.
    """
    tokenizer = load_tokenizer(tokenizer, normalize=normalize, case=case, dictionary=dictionary)
    wanted = tokenizer.tokenize(prefix)
    order = len(wanted) + 1 if order is None else order
    options.check_order(order)
    require(len(wanted) <= order, f"the prefix has {len(wanted)} tokens, more than the order")
    require(k is None or k >= 1, "k must be at least 1")

    with thread_pool(threads) as workers:
        blocks = blocks_from(source, encoding, field, counts)
        if (corpus := number_corpus(blocks, tokenizer, VocabularyLimits(), workers)) is None:
            raise no_text_in(source)
        tokenizer = tokenizer.with_vocabulary(corpus.vocabulary)
        ids = list(map(tokenizer.token_id, wanted))
        if tokenizer.tokens(ids) != wanted:
            return []
        if wanted:
            shards = [_positions(corpus.ids, ids)]
        else:
            shards = shards_of(corpus.ids, corpus.counts, workers) if order > 1 else []
        pieces = workers.map(partial(_commonest, corpus, order, k), shards)
        found = list(track(pieces, "Counting", len(shards)))

    unigrams = (
        np.arange(len(corpus.counts), dtype=np.uint32)[:, None],
        corpus.counts.astype(np.int64),
    )
    grams, totals = map(np.concatenate, zip(*(found or [unigrams]), strict=True))
    best = best_of(totals, min(k or len(totals), int(np.count_nonzero(totals))))
    spelled = np.array(tokenizer.tokens(range(len(corpus.counts))), object)
    columns = [spelled[column].tolist() for column in grams[best].T]
    return list(zip(zip(*columns, strict=True), totals[best].tolist(), strict=True))


def _positions(ids: Ids, prefix: list[int]) -> Ids:
    positions = np.flatnonzero(ids[: len(ids) - len(prefix) + 1] == prefix[0])
    for offset, token in enumerate(prefix[1:], 1):
        positions = positions[ids[positions + offset] == token]
    return positions.astype(np.uint32)


def _commonest(
    corpus: NumberedCorpus, order: int, k: int | None, positions: Ids
) -> tuple[Ids, Indices]:
    levels = list(count_shard(Text.of(corpus), positions, order))
    nodes = np.sort(best_of(levels[-1].counts, k)) if k else np.arange(len(levels[-1].counts))
    totals, columns = levels[-1].counts[nodes], []
    for level in reversed(levels):
        columns.append(level.words[nodes])
        nodes = np.searchsorted(np.cumsum(level.fanouts, dtype=np.int64), nodes, "right")
    return np.stack(columns[::-1], axis=1), totals
