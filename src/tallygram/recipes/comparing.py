"""The same held-out text under several tokenizers."""

import heapq
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tallygram.base import options
from tallygram.base.errors import TallygramError, require
from tallygram.base.progress import track
from tallygram.model import LanguageModel
from tallygram.recipes.training import train
from tallygram.text.corpus import Source, blocks_from, no_text_in
from tallygram.tokenizers.choosing import Choice
from tallygram.tokenizers.escapes import MARKERS
from tallygram.tokenizers.joining import join_words
from tallygram.tokenizers.rules import BLANKS, rules_for
from tallygram.tokenizers.tokenizer import Tokenizer

_HELD_OUT = 10  # one line in this many
_EXAMPLES = 5


@dataclass(frozen=True)
class Wholeness:
    words: int
    cut: float  # the share of them that are cut apart
    examples: dict[str, list[str]]  # the commonest of those, and their pieces


@dataclass(frozen=True)
class Measures:
    tokenizer: str
    vocabulary: int
    tokens: int  # sentence ends apart
    unknown: float  # a share of the tokens
    lossless: bool  # decoding gives every line back
    fixed_bits: int
    huffman_bits: int
    tokens_per_line: float
    tokens_per_line_95: float
    characters_per_token: float
    wholeness: Wholeness | None
    bits_per_byte: float


@dataclass(frozen=True)
class Comparison:
    lines: int
    characters: int
    encoding_bits: dict[str, int]  # the text's size in the usual encodings
    tokenizers: list[Measures]


def compare_tokenizers(
    source: Source,
    tokenizers: Sequence[Choice],
    *,
    test: Source | None = None,
    words: Source | None = None,
    gold: Source | None = None,
    order: int = options.ORDER,
    vocab_size: int | None = None,
    dictionary: str | None = None,
    encoding: str | None = None,
    field: str | None = None,
) -> Comparison:
    """Train a model with each tokenizer on `source`, and measure on `test`, or on every tenth line.

    Wholeness is measured on `words`, a word a line, or on `gold`, sentences with spaces between
    their words. `vocab_size` is for `bpe`, and `dictionary` for `jieba`.
    """
    require(tokenizers, "name at least one tokenizer")
    require(words is None or gold is None, "give words or gold, not both")
    training = _lines(source, encoding, field)
    if test is not None:
        held_out = _lines(test, encoding, field)
    elif len(training) > 1:
        first = min(_HELD_OUT, len(training)) - 1
        held_out = training[first::_HELD_OUT]
        del training[first::_HELD_OUT]
    else:
        raise TallygramError("one line cannot be both learned and held out; give more, or --test")
    sentences = None if gold is None else [line.split() for line in _lines(gold, encoding, "")]
    listed = None if words is None else [line.split()[0] for line in _lines(words, encoding, "")]

    rows = []
    for choice in track(tokenizers, "Comparing", len(tokenizers)):
        lm = train(
            iter(training),
            tokenizer=choice,
            order=order,
            vocab_size=vocab_size if choice == "bpe" else None,
            dictionary=dictionary if choice == "jieba" else None,
        )
        pieces = (
            _gold_pieces(lm.tokenizer, sentences)
            if sentences
            else _listed_pieces(lm.tokenizer, listed or [])
        )
        name = choice.name if isinstance(choice, Tokenizer) else os.fspath(choice)
        rows.append(_measures(name, lm, held_out, _wholeness(list(pieces))))
    text = "".join(held_out)
    codecs = {
        "UTF-8": "utf-8",
        "UTF-16": "utf-16-le",
        "GBK": "gb18030",
    }  # GBK, and four bytes for the rest
    bits = {name: 8 * len(text.encode(codec)) for name, codec in codecs.items()}
    return Comparison(len(held_out), len(text), bits, rows)


def huffman_bits(counts: Iterable[int]) -> int:
    """Each join of the two rarest adds a bit to all under it. A lone symbol still needs one."""
    heap = sorted(counts)
    bits = heap[0] if len(heap) == 1 else 0
    while len(heap) > 1:
        joined = heapq.heappop(heap) + heap[0]
        heapq.heapreplace(heap, joined)
        bits += joined
    return bits


def _lines(source: Source, encoding: str | None, field: str | None) -> list[str]:
    every = (
        line
        for block in blocks_from(source, encoding, field)
        for line in block.data.decode().split("\n")
    )
    if lines := [line.strip(BLANKS) for line in every if line.strip(BLANKS).strip()]:
        return lines
    raise no_text_in(source)


def _measures(
    name: str, lm: LanguageModel, lines: list[str], wholeness: Wholeness | None
) -> Measures:
    encoded, evaluation = lm.tokenizer.encode_batch(lines), lm.evaluate(iter(lines))
    lengths, tokens = np.diff(encoded.offsets), len(encoded.ids)
    assert evaluation.bits_per_byte is not None
    unknown_bytes = lm.tokenizer.sentences("\n".join(lines).encode()).sizes()[1]
    spelling_bits = 8 * (unknown_bytes + evaluation.unknown)  # or losing text would look thrifty
    return Measures(
        tokenizer=name,
        vocabulary=len(lm.vocabulary),
        tokens=tokens,
        unknown=evaluation.unknown / max(tokens, 1),
        lossless=all(
            lm.tokenizer.decode(ids) == line for ids, line in zip(encoded, lines, strict=True)
        ),
        fixed_bits=spelling_bits
        + tokens
        * int(
            max(len(lm.vocabulary) - len(MARKERS) - 1 + bool(evaluation.unknown), 1)
        ).bit_length(),
        huffman_bits=spelling_bits
        + huffman_bits(np.unique(encoded.ids, return_counts=True)[1].tolist()),
        tokens_per_line=float(lengths.mean()),
        tokens_per_line_95=float(np.percentile(lengths, 95)),
        characters_per_token=sum(map(len, lines)) / max(tokens, 1),
        wholeness=wholeness,
        bits_per_byte=evaluation.bits_per_byte,
    )


def _listed_pieces(tokenizer: Tokenizer, words: list[str]) -> Iterable[tuple[str, list[str]]]:
    """A word is whole if it is so at the start of a line, or after another word."""
    for word in words:
        alone, after = (
            list(_gold_pieces(tokenizer, [line], " ")) for line in ([word], ["a", word])
        )
        yield min(alone[-1], after[-1], key=lambda found: len(found[1]))


def _gold_pieces(
    tokenizer: Tokenizer, sentences: list[list[str]], space: str | None = None
) -> Iterable[tuple[str, list[str]]]:
    """Each word, and the tokens that overlap it in its sentence as a person would write that."""
    for words in sentences:
        text = space.join(words) if space else join_words(words, rules_for("word"))
        data, tokens, end, first = tokenizer.normalizer.text(text), tokenizer.located(text), 0, 0
        for word in words:
            spelled = tokenizer.normalizer.text(word)
            start = max(data.find(spelled, end), end)
            end = start + len(spelled)
            while first < len(tokens) and tokens[first][2] <= start:
                first += 1
            last = first
            while last < len(tokens) and tokens[last][1] < end:
                last += 1
            yield word, [token for token, start, stop in tokens[first:last] if stop > start]


def _wholeness(pieces: list[tuple[str, list[str]]]) -> Wholeness | None:
    if not pieces:
        return None
    cut = Counter((word, *parts) for word, parts in pieces if len(parts) > 1)
    examples = {word: parts for (word, *parts), _ in cut.most_common(_EXAMPLES)}
    return Wholeness(len(pieces), cut.total() / len(pieces), examples)
