"""From text to a model."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import tee

import numpy as np

from tallygram.base import options
from tallygram.base.arrays import Ids
from tallygram.base.errors import OptionError, require, require_one_of
from tallygram.base.workers import Workers, thread_pool
from tallygram.model import LanguageModel
from tallygram.ngram.counting import Counts, count_corpus
from tallygram.ngram.estimation import estimate, keep_only_sentence_starts
from tallygram.ngram.smoothers import rule_for
from tallygram.ngram.tuning import default_shares, fitted_shares
from tallygram.predictors.ngram import NgramPredictor
from tallygram.storage.atomic import FilePath
from tallygram.storage.container import Tree
from tallygram.text.blocks import Block
from tallygram.text.corpus import Source, blocks_from, no_text_in, read
from tallygram.tokenizers.choosing import Choice, load_tokenizer
from tallygram.tokenizers.escapes import MARKERS
from tallygram.tokenizers.normalizer import Normalizer
from tallygram.tokenizers.numbering import VocabularyLimits, number_corpus
from tallygram.tokenizers.tokenizer import Tokenizer
from tallygram.tokenizers.vocabulary import Vocabulary


def train(
    source: Source,
    *,
    kind: str = "ngram",
    order: int = options.ORDER,
    tokenizer: Choice = "word",
    dictionary: FilePath | None = None,
    smoothing: str = "kneser-ney",
    prune: int | str | Sequence[int] = 0,
    add_k: float | None = None,
    tune: Source | None = None,
    vocab: FilePath | Iterable[str] | None = None,
    vocab_size: int | None = None,
    min_count: int = 1,
    case: str | None = None,
    normalize: str | None = None,
    counts: bool = False,
    encoding: str | None = None,
    field: str | None = None,
    threads: int | None = None,
) -> LanguageModel:
    """Train on a path or glob, on `tallygram.read(...)`, or on any iterable of strings.

    `prune` drops the n-grams whose count is at most their order's threshold; the last repeats.
    `vocab`, `vocab_size` and `min_count` turn the other tokens into <unk>; for the tokenizer `bpe`,
    `vocab_size` is how many it learns. With `counts`, lines are `text<TAB>count`. `tune` is
    held-out text, on which Jelinek-Mercer's weights are fitted.
    """
    require_one_of("kind", kind, options.KINDS)
    require(tune is None or smoothing == "jelinek-mercer", "tune is for jelinek-mercer smoothing")
    recipe = _Recipe(smoothing, _thresholds(prune, order), add_k)
    held_out = None if tune is None else list(blocks_from(tune, encoding, field))
    if tune is not None and not any(block.data.strip() for block in held_out or ()):
        raise no_text_in(tune)

    with thread_pool(threads) as workers:
        blocks = blocks_from(source, encoding, field, counts)
        if tokenizer == "bpe":
            from tallygram.recipes.subwords import learn_bpe

            normalizer = Normalizer.of(normalize or "none", case, markers=False)
            size = (options.BPE_TOKENS if vocab_size is None else vocab_size) - len(MARKERS)
            first_pass, blocks = tee(blocks)
            if (learned := learn_bpe(first_pass, normalizer, size, workers)) is None:
                raise no_text_in(source)
            tokenizer = learned
        tokenizer = load_tokenizer(tokenizer, normalize=normalize, case=case, dictionary=dictionary)
        listed = None if vocab is None else _listed(vocab, tokenizer, encoding)
        corpus = number_corpus(
            blocks, tokenizer, VocabularyLimits(listed, vocab_size, min_count), workers
        )
        if corpus is None:
            raise no_text_in(source)
        tokenizer = tokenizer.with_vocabulary(corpus.vocabulary)
        lines = int(corpus.counts[corpus.vocabulary.start])
        history: Tree = {"lines": lines, "tokens": int(corpus.counts.sum()) - lines}
        orders = count_corpus(corpus, smoothing == "kneser-ney", recipe.thresholds, workers)
        del corpus
        predictor = recipe.smooth(orders, _ids(held_out, tokenizer) if held_out else None, workers)

    if predictor.size < len(tokenizer.own):  # the pruned words are the last
        tokenizer = tokenizer.with_vocabulary(tokenizer.own.select(np.arange(predictor.size)))
    chosen = {"vocab": listed and len(listed), "vocab_size": vocab_size, "min_count": min_count}
    return LanguageModel(tokenizer, predictor, chosen | history)


@dataclass(frozen=True)
class _Recipe:
    smoothing: str
    thresholds: list[int]
    add_k: float | None

    def __post_init__(self) -> None:
        require_one_of("smoothing", self.smoothing, options.SMOOTHINGS)
        if self.add_k is not None:
            require(self.smoothing == "add-k", "add_k is for add-k smoothing")
            require(1e-12 <= self.add_k <= 1e12, "add_k must be from 1e-12 to 1e12")

    def smooth(
        self, orders: list[Counts], held_out: Ids | None, workers: Workers
    ) -> NgramPredictor:
        record: Tree = {"smoothing": self.smoothing, "prune": self.thresholds}
        pseudo, shares = 0.0, [1.0] * len(orders)
        if self.smoothing in ("add-one", "add-k"):
            keep_only_sentence_starts(orders)
            record["add_k"] = self.add_k or (options.ADD_K if self.smoothing == "add-k" else 1)
            kept = orders[0].kept
            pseudo = record["add_k"] * float(
                (len(orders[0].words) if kept is None else kept.sum()) - 1
            )
        elif self.smoothing == "jelinek-mercer" and held_out is not None:
            record["weights"] = shares = fitted_shares(orders, held_out)
        elif self.smoothing == "jelinek-mercer":
            record["weights"] = shares = default_shares(orders)
        rules = [
            rule_for(self.smoothing, level.counts_of_counts, pseudo, share)
            for level, share in zip(orders, shares, strict=True)
        ]
        if any(any(rule.discounts) for rule in rules):
            record["discounts"] = [list(rule.discounts) for rule in rules]
        return NgramPredictor(estimate(orders, rules, workers), record)


def _thresholds(prune: int | str | Sequence[int], order: int) -> list[int]:
    """One for each order."""
    options.check_order(order)
    try:
        parts = prune.replace(",", " ").split() if isinstance(prune, str) else np.ravel(prune)
        given = [int(str(part)) for part in parts] or [0]
    except ValueError as error:
        raise OptionError(f"prune must be whole numbers, as in 0,0,1; got {prune!r}") from error
    require(len(given) <= order, f"prune has {len(given)} thresholds, but the order is {order}")
    require(
        given[0] >= 0 and given == sorted(given), "prune's thresholds must rise from 0, or stay"
    )
    return given + given[-1:] * (order - len(given))


def _listed(
    vocab: FilePath | Iterable[str], tokenizer: Tokenizer, encoding: str | None
) -> Vocabulary:
    """A file's lines each start with a token, spelled as `tallygram vocab` spells it."""
    if isinstance(vocab, str | os.PathLike):
        lines = (line.encode().split() for line in read(vocab, encoding=encoding, field=""))
        words = [fields[0] for fields in lines if fields]
    else:
        words = [word.encode() for word in vocab]
    distinct = dict.fromkeys(tokenizer.listed(word) for word in words if word not in MARKERS)
    listed = [token for token in distinct if token and token not in MARKERS]
    require(listed, "vocab lists no tokens")
    return Vocabulary.of(listed)


def _ids(blocks: list[Block], tokenizer: Tokenizer) -> Ids:
    return np.concatenate([tokenizer.sentences(block.data).ids for block in blocks])
