"""Training with the meaning of KenLM's `lmplz`, where that differs from `train`'s."""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from tallygram.base.errors import TallygramError, require
from tallygram.model import LanguageModel
from tallygram.ngram.chunks import chunks_of
from tallygram.ngram.counting import Counts, count_corpus
from tallygram.ngram.estimation import estimate
from tallygram.ngram.smoothers import Rule, modified_discounts
from tallygram.predictors.ngram import NgramPredictor
from tallygram.recipes.placing import Place
from tallygram.recipes.training import thresholds_for
from tallygram.storage.spill import folder_of, pieces_of, spool_in, spool_over
from tallygram.text.blocks import Block
from tallygram.text.corpus import no_text_in, read
from tallygram.text.files import Lines
from tallygram.tokenizers.escapes import MARKERS
from tallygram.tokenizers.lookup import CLOSED, END, FRAMED, START
from tallygram.tokenizers.numbering import NumberedCorpus, VocabularyLimits, number_corpus
from tallygram.tokenizers.rules import rules_for
from tallygram.tokenizers.splitting import BYTEWISE, LINES, SPACED
from tallygram.tokenizers.tabular import TabularTokenizer
from tallygram.tokenizers.tokenizer import Sentences
from tallygram.tokenizers.vocabulary import Table, Vocabulary

_MARKER = re.compile(rb"<(?<![^\s\0]<)(?:/?s|unk)>(?![^\s\0])")


@dataclass(frozen=True)
class Lmplz:
    """The fields are its flags."""

    order: int
    text: str = "-"
    prune: str = "0"
    discount_fallback: list[float] | None = None
    skip_symbols: bool = False
    limit_vocab_file: str | None = None
    interpolate_unigrams: bool = True
    encoding: str | None = None

    def train(self, place: Place) -> LanguageModel:
        thresholds, fallback = thresholds_for(self.prune, self.order), self._fallback()
        allowed = None if self.limit_vocab_file is None else self._allowed(self.limit_vocab_file)
        source = read(self.text, encoding=self.encoding, field="")
        blocks = map(partial(_without_markers, self.skip_symbols), source.blocks())
        workers, overflow = place.threads, place.overflow(self.order)
        corpus = number_corpus(blocks, _EveryLine(), VocabularyLimits(), workers, overflow)
        if corpus is None:
            raise no_text_in(source)
        if allowed is not None:
            corpus, listed = _allowed_first(corpus, allowed, thresholds[0])
        vocabulary, orders = corpus.vocabulary, count_corpus(corpus, True, thresholds, workers)
        del corpus
        if allowed is not None:
            _drop_words_from(listed, orders)
        rules = [_rule(n, level, fallback) for n, level in enumerate(orders, 1)]
        rules[0] = replace(rules[0], all_to_unknown=not self.interpolate_unigrams)
        predictor = NgramPredictor(estimate(orders, rules, workers), {"smoothing": "kneser-ney"})
        tokenizer = TabularTokenizer.named("space").with_vocabulary(vocabulary)
        return LanguageModel(tokenizer.keeping(np.arange(predictor.size)), predictor, {})

    def _fallback(self) -> tuple[float, ...] | None:
        if self.discount_fallback is None:
            return None
        given = self.discount_fallback or [0.5, 1.0, 1.5]
        discounts = (*given, *given[-1:] * (3 - len(given)))
        sound = len(discounts) == 3 and all(0 <= d <= k for k, d in enumerate(discounts, 1))
        require(sound, "--discount_fallback takes up to three discounts, from 0 to 1, 2 and 3")
        return discounts

    def _allowed(self, path: str) -> list[bytes]:
        blocks = read(path, encoding=self.encoding, field="").blocks()
        return [word for block in blocks for word in block.data.split()]


def bytes_of(size: str | None) -> int | None:
    """Of `-S`: powers of 1,024, kilobytes if no unit is given, or a percentage of the machine's."""
    if size is None:
        return None
    number, unit = (size, "k") if size[-1] in "0123456789." else (size[:-1], size[-1].lower())
    if unit == "%":
        from psutil import virtual_memory

        return int(float(number) / 100 * virtual_memory().total)
    return int(float(number) * 1024 ** "bkmgtpezy".index(unit))


def folder_of_prefix(prefix: str | None) -> Path | None:
    """Of `-T`, which names a folder, or the start of a file's name."""
    return (
        None if prefix is None else Path(prefix) if Path(prefix).is_dir() else Path(prefix).parent
    )


class _EveryLine:
    """As the tokenizer `space`, but a blank line is a sentence too."""

    def new_table(self) -> Table:
        return Table.growing(*MARKERS)

    def sentences(self, data: bytes, *, growing: Table) -> Sentences:
        flags = BYTEWISE | SPACED | LINES | FRAMED | CLOSED
        ids, ends, *_ = growing.encode(data, rules_for("space"), flags, grow=True)
        if len(blanks := ends[np.diff(ends, prepend=np.uint32(0)) == 0]):
            ids = np.append(ids, np.tile(np.array([START, END], np.uint32), len(blanks)))
        return Sentences(ids, ends, lambda: (0, 0))


def _without_markers(skip: bool, block: Block) -> Block:
    if skip:
        return replace(block, data=_MARKER.sub(b" ", block.data))
    if marker := _MARKER.search(block.data):
        cause = f"{marker[0].decode()} may not be in the text; --skip_symbols reads it as a space"
        raise Lines(block.data, block.source, block.first, 0).error(marker.start(), cause)
    return block


def _allowed_first(
    corpus: NumberedCorpus, allowed: list[bytes], threshold: int
) -> tuple[NumberedCorpus, int]:
    """Renumber, since the words that are pruned must be the last. Also returns how many are not."""
    stays = np.zeros(len(corpus.counts), bool)
    stays[corpus.vocabulary.ids_of(allowed)] = True
    stays = stays & (corpus.counts > threshold) | (np.arange(len(stays)) <= END)
    ranking = np.argsort(~stays, kind="stable")
    numbers, ids = np.argsort(ranking).astype(np.uint32), spool_over(corpus.ids)
    for piece in pieces_of(corpus.ids):
        ids.append(numbers[piece])
    vocabulary: Vocabulary = corpus.vocabulary.select(ranking)
    return NumberedCorpus(ids.array, corpus.weights, corpus.counts[ranking], vocabulary), int(
        stays.sum()
    )


def _drop_words_from(first: int, orders: list[Counts]) -> None:
    contexts = np.ones(1, bool)
    for level in orders:
        kept = spool_in(folder_of(level.words), len(level.words), bool)
        for parents, nodes in chunks_of(level.offsets):
            fanouts = np.diff(level.offsets[parents.start : parents.stop + 1])
            allowed = np.repeat(contexts[parents], fanouts) & (level.words[nodes] < first)
            kept.append(allowed if level.kept is None else allowed & level.kept[nodes])
        contexts = level.kept = kept.array


def _rule(order: int, level: Counts, fallback: tuple[float, ...] | None) -> Rule:
    if (discounts := modified_discounts(level.counts_of_counts) or fallback) is None:
        raise TallygramError(
            f"the {order}-grams' counts give no Kneser-Ney discounts, as happens with small or "
            "artificial text; add --discount_fallback"
        )
    return Rule(discounts)
