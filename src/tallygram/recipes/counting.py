"""Raw n-gram counts, commonest first."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from tallygram.base import options
from tallygram.base.arrays import Ids, Indices, slices
from tallygram.base.errors import require
from tallygram.base.pieces import Pieces, formatted, rows_of
from tallygram.base.progress import track
from tallygram.base.workers import thread_pool
from tallygram.ngram.rows import Text, count_shard
from tallygram.ngram.sharding import shards_of
from tallygram.predictors.predictor import best_of
from tallygram.storage.atomic import FilePath
from tallygram.text.corpus import Source, blocks_from, corpus_in, no_text_in
from tallygram.tokenizers.choosing import Choice, load_tokenizer
from tallygram.tokenizers.numbering import NumberedCorpus, VocabularyLimits, number_corpus
from tallygram.tokenizers.tokenizer import Tokenizer

Row = tuple[tuple[str, ...], int]

_ROWS = 1 << 17


class Tally(NamedTuple):
    """N-grams, a row of ids each, and their counts. They are spelled a part at a time."""

    tokenizer: Tokenizer
    grams: Ids
    counts: Indices

    def rows(self) -> Iterator[Iterator[Row]]:
        spelled = np.array(self.tokenizer.tokens(range(len(self.tokenizer.own))), object)
        for part in slices(len(self.counts), _ROWS):
            columns = [spelled[column].tolist() for column in self.grams[part].T]
            yield zip(zip(*columns, strict=True), self.counts[part].tolist(), strict=True)

    def texts(self) -> Iterator[str]:
        """Lines of ARPA words, a tab and the count, without the last LF."""
        words = self.tokenizer.arpa_vocabulary().pieces
        for part in slices(len(self.counts), _ROWS):
            gap = Pieces.of(" "), np.zeros(part.stop - part.start, int)
            columns = [column for ids in self.grams[part].T for column in (gap, (words, ids))]
            yield rows_of(*columns[1:], formatted(self.counts[part], "\t{}\n")).text[:-1].decode()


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
) -> list[Row]:
    """The k commonest n-grams that begin with `prefix`, or all, as (tokens, count).

    The order is by default one more than the prefix has tokens. Sentences include <s> and </s>.
    """
    tokenizer = load_tokenizer(tokenizer, normalize=normalize, case=case, dictionary=dictionary)
    corpus = corpus_in(source, encoding, field) or source
    return list(
        chain.from_iterable(tally(corpus, tokenizer, order, prefix, k, counts, threads).rows())
    )


def tally(
    source: Source,
    tokenizer: Tokenizer,
    order: int | None,
    prefix: str,
    k: int | None,
    counts: bool,
    threads: int | None,
) -> Tally:
    wanted = tokenizer.tokenize(prefix)
    order = len(wanted) + 1 if order is None else order
    options.check_order(order)
    require(len(wanted) <= order, f"the prefix has {len(wanted)} tokens, more than the order")
    require(k is None or k >= 1, "k must be at least 1")

    with thread_pool(threads) as workers:
        blocks = blocks_from(source, counts=counts)
        if (corpus := number_corpus(blocks, tokenizer, VocabularyLimits(), workers)) is None:
            raise no_text_in(source)
        tokenizer = tokenizer.with_vocabulary(corpus.vocabulary)
        ids = list(map(tokenizer.token_id, wanted))
        if tokenizer.tokens(ids) != wanted:
            return Tally(tokenizer, np.zeros((0, order), np.uint32), np.zeros(0, np.int64))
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
    best = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)][:k]
    return Tally(tokenizer, grams.take(best, axis=0), totals[best])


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
