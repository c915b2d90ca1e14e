"""What a line knows of the lines before it: nothing, or with the cache, its document so far."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from tallygram.base.arrays import Octets, Singles
from tallygram.base.workers import Workers
from tallygram.predictors.predictor import Predictor
from tallygram.text.blocks import Block
from tallygram.tokenizers.tokenizer import Sentences, Tokenizer


class Scorer:
    """Scores the blocks of one job. Each text is a document if they are `apart`, or records."""

    def __init__(self, predictor: Predictor, cache: bool = False, apart: bool = False) -> None:
        self.predictor, self._apart = predictor, apart
        self._reader = predictor.reader if cache else None

    def among(self, workers: Workers) -> Workers:
        """Those that may share the blocks, as a document is read in order."""
        in_order = self._reader is not None and not self._apart
        return Workers() if in_order or self.predictor.threaded else workers

    def score(self, block: Block, sentences: Sentences, bos: bool) -> tuple[Singles, Octets]:
        if self._reader is None:
            return self.predictor.score(sentences.ids, bos)
        if self._apart or block.records:
            bounds = pairwise(sentences.offsets[block.text_bounds].tolist())
            documents = [self.predictor.reader.score(sentences.ids[a:b], bos) for a, b in bounds]
            scores, orders = map(np.concatenate, zip(*documents, strict=True))
        else:
            reader = self.predictor.reader if block.first == 1 else self._reader
            scores, orders, self._reader = reader.read(sentences.ids, bos)
        return scores, orders


def prompted(tokenizer: Tokenizer, predictor: Predictor, text: str) -> Predictor:
    """The reader that has read all of a prompt but its last line."""
    return predictor.reader.after(tokenizer.sentences(text.rpartition("\n")[0].encode()).ids)


def in_turn(
    tokenizer: Tokenizer,
    model: Predictor,
    blocks: Iterable[Block],
    bos: bool,
    eos: bool,
    cache: bool,
) -> Iterator[tuple[Predictor, str]]:
    """Each text, with the predictor that `Scorer` would give it."""
    predictor = model
    for block in blocks:
        for number, text in enumerate(block, block.first):
            if cache and (number == 1 or block.records):
                predictor = model.reader
            if cache and len(ids := tokenizer.sentences(text.encode(), eos).ids):
                yield predictor, text
                predictor = predictor.after(ids, bos)
            else:  # a blank line is no part of its document
                yield model, text
