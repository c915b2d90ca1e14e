"""Word classes as a table."""

import numpy as np

from tallygram.base import options
from tallygram.base.errors import require
from tallygram.base.workers import thread_pool
from tallygram.ngram.clustering import FIXED, Neighbours, cluster
from tallygram.storage.atomic import FilePath
from tallygram.text.corpus import Source, blocks_from, no_text_in
from tallygram.tokenizers.choosing import Choice, load_tokenizer
from tallygram.tokenizers.numbering import VocabularyLimits, number_corpus


def classes(
    source: Source,
    *,
    count: int = options.CLASSES,
    tokenizer: Choice = "word",
    dictionary: FilePath | None = None,
    case: str | None = None,
    normalize: str | None = None,
    counts: bool = False,
    encoding: str | None = None,
    field: str | None = None,
    threads: int | None = None,
) -> dict[str, int]:
    """Each token's class, of up to `count`: the commonest class first, and its commonest token."""
    limit = options.MAX_CLASSES
    require(count in range(2, limit + 1), f"count must be from 2 to {limit:,}; got {count!r}")
    splitter = load_tokenizer(tokenizer, normalize=normalize, case=case, dictionary=dictionary)
    with thread_pool(threads) as workers:
        blocks = blocks_from(source, encoding, field, counts)
        if (corpus := number_corpus(blocks, splitter, VocabularyLimits(), workers)) is None:
            raise no_text_in(source)
        found = cluster(Neighbours.of(corpus, workers), count, corpus.counts, workers)
    words, numbers = splitter.arpa_words(corpus.vocabulary), found.tolist()
    return {words[i]: numbers[i] - FIXED for i in np.argsort(found, kind="stable")[FIXED:].tolist()}
