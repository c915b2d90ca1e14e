"""From text to a BPE tokenizer."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from tallygram.base.errors import require
from tallygram.base.options import BPE_TOKENS, MAX_BPE_TOKENS
from tallygram.base.workers import Workers, thread_pool
from tallygram.storage.atomic import FilePath
from tallygram.text.blocks import Block
from tallygram.text.corpus import Source, blocks_from, no_text_in
from tallygram.tokenizers.bpe.codec import BpeCodec
from tallygram.tokenizers.bpe.learning import learn_merges
from tallygram.tokenizers.bpe.merges import BYTES
from tallygram.tokenizers.bpe.words import PADDING, word_bounds, word_classes
from tallygram.tokenizers.escapes import MARKERS
from tallygram.tokenizers.jieba import JiebaTokenizer
from tallygram.tokenizers.normalizer import Normalizer
from tallygram.tokenizers.numbering import count_tokens
from tallygram.tokenizers.splitting import trimmed_lines
from tallygram.tokenizers.subword import SubwordTokenizer
from tallygram.tokenizers.tokenizer import Sentences, Tokenizer
from tallygram.tokenizers.vocabulary import Table, spans_between

_BREAK = len(MARKERS)  # its id among the words
_SHORT_TEXT = 400  # bytes
_BESIDE_ASCII = re.compile(r"(?<=[ -~])\n(?=[ -~])|(?<= )\n|\n(?= )")


class Merge(NamedTuple):
    left: str
    right: str
    occurrences: int
    sequence: list[str] | None  # the text's tokens after this merge, if the text is short


def train_tokenizer(
    source: Source,
    vocab_size: int = BPE_TOKENS,
    *,
    byte_level: bool = False,
    jieba: bool = False,
    dictionary: FilePath | None = None,
    counts: bool = False,
    encoding: str | None = None,
    field: str | None = None,
    threads: int | None = None,
    trace: Callable[[Merge], object] | None = None,
) -> Tokenizer:
    """Learn BPE with at most `vocab_size` tokens, from anything that `train` reads.

    It starts from characters, or with `byte_level` from bytes. With `jieba`, no token is learned
    across the words that jieba finds, given its `dictionary`. `trace` is called with each merge.
    """
    require(jieba or dictionary is None, "dictionary is for jieba's words")
    blocks = blocks_from(source, encoding, field, counts)
    if jieba:
        blocks = map(partial(_a_line_a_word, JiebaTokenizer.of(dictionary)), blocks)
    with thread_pool(threads) as workers:
        tokenizer = learn_bpe(blocks, Normalizer(), vocab_size, workers, byte_level, trace)
    if tokenizer is None:
        raise no_text_in(source)
    return tokenizer


def learn_bpe(
    blocks: Iterable[Block],
    normalizer: Normalizer,
    size: int,
    workers: Workers,
    byte_level: bool = False,
    trace: Callable[[Merge], object] | None = None,
) -> SubwordTokenizer | None:
    """None if there is no text."""
    require(
        BYTES <= size <= MAX_BPE_TOKENS,
        f"BPE needs from {BYTES} to {MAX_BPE_TOKENS:,} tokens, besides any markers",
    )
    blocks = iter(blocks)
    opening = list(islice(blocks, 2))
    words, counts = count_tokens(chain(opening, blocks), _Words(normalizer), workers)
    counts[: _BREAK + 1] = 0
    if not counts.any():
        return None
    merges, occurrences = learn_merges(words, counts, word_classes(), size, byte_level)
    codec = BpeCodec(merges)
    if trace:
        short = len(opening) == 1 and len(opening[0].data) <= _SHORT_TEXT
        for step, ((left, right), times) in enumerate(
            zip(merges.pairs.tolist(), occurrences, strict=True), 1
        ):
            sequence = None
            if short:
                ids = BpeCodec(replace(merges, pairs=merges.pairs[:step])).sentences(
                    opening[0].data, False
                )[0]
                sequence = [codec.names[i] for i in ids.tolist() if i < merges.first + step]
            trace(Merge(codec.names[left], codec.names[right], times, sequence))
    return SubwordTokenizer(codec.name, normalizer, None, codec)


class _Words(NamedTuple):
    """Splits trimmed lines into BPE's words, of which the break after each line is one."""

    normalizer: Normalizer

    def new_table(self) -> Table:
        return Table.growing(*MARKERS, b"\n")

    def sentences(self, data: bytes, *, growing: Table) -> Sentences:
        padded = trimmed_lines(self.normalizer.lines(data), word_classes()) + PADDING
        ids = growing.add(padded, spans_between(word_bounds(padded, word_classes())))
        return Sentences(ids, np.flatnonzero(ids == _BREAK).astype(np.uint32) + 1, lambda: (0, 0))


def _a_line_a_word(jieba: JiebaTokenizer, block: Block) -> Block:
    """Break lines between jieba's Chinese words. Spaced words keep the blank that leads them."""
    cut = [
        _BESIDE_ASCII.sub("", jieba.separated(line, "\n"))
        for line in block.data.decode().split("\n")[:-1]
    ]
    weights = block.weights
    if weights is not None:
        weights = np.repeat(weights, [line.count("\n") + 1 for line in cut])
    return Block("\n".join([*cut, ""]).encode(), block.source, block.first, weights=weights)
