"""From text to a model."""

import time
from collections.abc import Sequence
from itertools import chain

import numpy as np

from tallygram.base import options
from tallygram.base.cluster import Cluster
from tallygram.base.errors import OptionError, require, require_one_of
from tallygram.base.workers import Workers
from tallygram.model import LanguageModel
from tallygram.ngram.counting import count_corpus
from tallygram.predictors.ngram import NgramPredictor
from tallygram.recipes.placing import placed
from tallygram.recipes.smoothing import TUNABLE, Smoothing
from tallygram.storage.atomic import FilePath
from tallygram.storage.container import Tree
from tallygram.tasks.budget import Budget
from tallygram.tasks.held_out import held_out_blocks, held_out_ids
from tallygram.text.corpus import Source, blocks_from, corpus_in, no_text_in
from tallygram.tokenizers.choosing import Choice, load_tokenizer
from tallygram.tokenizers.escapes import MARKERS
from tallygram.tokenizers.listing import Groups, Listing, listed_groups, listed_tokens
from tallygram.tokenizers.normalizer import Normalizer
from tallygram.tokenizers.numbering import VocabularyLimits, number_corpus, number_sections
from tallygram.tokenizers.vocabulary import Vocabulary

_COSTS = {"ngram": 2.5, "class": 3, "ensemble": 4}  # of working in memory, against the estimator


def train(
    source: Source,
    *,
    kind: str = "ngram",
    order: int = options.ORDER,
    tokenizer: Choice | None = None,
    like: LanguageModel | FilePath | None = None,
    dictionary: FilePath | None = None,
    smoothing: str = "kneser-ney",
    prune: int | str | Sequence[int] = 0,
    ngrams: int | None = None,
    size: int | str | None = None,
    arpa: bool = False,
    add_k: float | None = None,
    tune: Source | None = None,
    vocab: Listing | None = None,
    vocab_size: int | None = None,
    min_count: int = 1,
    case: str | None = None,
    normalize: str | None = None,
    classes: Groups | None = None,
    minutes: float | None = None,
    device: str = "auto",
    seed: int = 0,
    checkpoint: FilePath | None = None,
    counts: bool = False,
    encoding: str | None = None,
    field: str | None = None,
    memory: int | str | None = None,
    temp: FilePath | None = None,
    cluster: Cluster | None = None,
    threads: int | None = None,
) -> LanguageModel:
    """Train on a path or glob, on `tallygram.read(...)`, or on any iterable of strings.

    `prune` drops the n-grams whose count is at most their order's threshold; the last repeats.
    `vocab`, `vocab_size` and `min_count` turn the other tokens into <unk>; for the tokenizer `bpe`,
    `vocab_size` is how many it learns. With `counts`, lines are `text<TAB>count`. `tune` is
    held-out text, on which Kneser-Ney's discounts or Jelinek-Mercer's weights are fitted.

    `tokenizer` is by default `word`, or that of the model `like`. `ngrams` keeps so many of the
    most useful n-grams; `size` as many as fit a model file, or with `arpa` an ARPA file.

    The kinds `class` and `ensemble` mix in models of word classes, with weights fitted on `tune`
    or on a slice of the text. The classes are learned, or are `classes`: a file, or word groups.

    The kinds `feedforward`, `lstm` and `transformer` fit their schedule to `minutes`, and stop
    early if `tune` stops gaining. They save their state to `checkpoint`, and resume from it.

    What does not fit in `memory`, such as "4G", goes to a folder in `temp`. `cluster` is a Dask
    client or a scheduler's address; its workers must see the text's files and `temp`.
    """
    started = time.monotonic()
    recipe = Smoothing(smoothing, thresholds_for(prune, order), add_k)
    budget = Budget.of(ngrams, size)
    _check(kind, recipe, budget, tune is not None, classes is not None, arpa)
    whole = _held_whole(kind, budget, tune is not None)
    require(cluster is None or not whole, f"{whole} works on one machine, and takes no cluster")
    network = None
    if kind in options.NETWORKS:
        from tallygram.predictors.neural.schedule import Run

        counting = smoothing != "kneser-ney", any(recipe.thresholds), classes is not None, counts
        require(not any(counting), f"the kind {kind} takes no smoothing, prune, classes or counts")
        network = Run(kind, order, minutes, device, seed, checkpoint, started)
    elif (minutes, device, seed, checkpoint) != (None, "auto", 0, None):
        raise OptionError("minutes, device, seed and checkpoint are for the neural kinds")
    held_out = None if tune is None else held_out_blocks(tune, encoding, field, counts)

    with placed(memory, temp, threads, cluster) as place:
        blocks, workers = blocks_from(source, encoding, field, counts), place.workers
        if like is not None:
            from tallygram.recipes.imitating import imitate

            tokenizer, blocks = imitate(like, blocks, tokenizer, case, normalize, dictionary)
        elif tokenizer == "bpe":
            from tallygram.recipes.subwords import learn_bpe

            normalizer = Normalizer.of(normalize or "none", case, markers=False)
            tokens = (options.BPE_TOKENS if vocab_size is None else vocab_size) - len(MARKERS)
            first_pass, blocks = place.twice(blocks)
            if (tokenizer := learn_bpe(first_pass, normalizer, tokens, place.threads)) is None:
                raise no_text_in(source)
        splitter = load_tokenizer(
            tokenizer or "word",
            normalize=normalize,
            case=case,
            dictionary=None if like else dictionary,
        )
        listed = None if vocab is None else listed_tokens(vocab, splitter, encoding)
        groups = None if classes is None else listed_groups(classes, splitter, encoding)
        extra = groups and Vocabulary.of(dict.fromkeys(chain.from_iterable(groups)))
        limits = VocabularyLimits(listed, vocab_size, min_count, extra or None)
        readers, overflow = place.threads, place.overflow(order)
        if network:  # threads would store the lines out of order
            readers, overflow = Workers(), place.on_disk
        elif whole:
            overflow = place.in_memory(order, _COSTS[kind], whole)
        if sections := None if like else place.sections(corpus_in(source, encoding, field), counts):
            corpus = number_sections(sections, splitter, limits, workers, overflow)
        else:
            corpus = number_corpus(blocks, splitter, limits, readers, overflow)
        if corpus is None:
            raise no_text_in(source)
        splitter = splitter.with_vocabulary(corpus.vocabulary)
        lines = int(corpus.counts[corpus.vocabulary.start])
        history: Tree = {
            "vocab": listed and len(listed),
            "vocab_size": vocab_size,
            "min_count": min_count,
        }
        history |= {"lines": lines, "tokens": int(corpus.counts.sum()) - lines}
        ids = held_out_ids(held_out, splitter) if held_out else None
        if network:
            from tallygram.recipes.networks import train_network

            trained = train_network(corpus, ids, network, workers.width)
            return LanguageModel(splitter, trained, history)
        if kind != "ngram":
            from tallygram.recipes.ensembles import Ensemble

            mixture = Ensemble(kind, recipe, groups, workers).train(corpus, ids)
            return LanguageModel(splitter, mixture, history)
        orders = count_corpus(corpus, recipe.adjusts and not budget, recipe.thresholds, workers)
        del corpus

        def model(predictor: NgramPredictor) -> LanguageModel:
            """The words that are pruned are the last."""
            return LanguageModel(splitter.keeping(np.arange(predictor.size)), predictor, history)

        if not budget:
            return model(recipe.smooth(orders, ids, workers))
        build, sizes = recipe.within_budget(orders, ids, workers), [len(o.words) for o in orders]
        return budget.spend(
            lambda n: model(build(n)), lambda lm: lm.file_size(arpa, workers), sizes[0], sum(sizes)
        )


def _held_whole(kind: str, budget: Budget | None, tuned: bool) -> str | None:
    """What, if anything, cannot work on the corpus in pieces."""
    if kind != "ngram":
        return f"the kind {kind}"
    return "a budget" if budget else "tuning" if tuned else None


def _check(
    kind: str, recipe: Smoothing, budget: Budget | None, tuned: bool, classes: bool, arpa: bool
) -> None:
    require_one_of("kind", kind, options.KINDS)
    scored = recipe.name != "stupid-backoff"
    if kind == "ngram":
        require(not classes, "classes is for the kinds class and ensemble")
        require(
            not tuned or recipe.name in TUNABLE, f"tune is for {' and '.join(TUNABLE)} smoothing"
        )
        require(
            not (budget and any(recipe.thresholds)), "give prune, or ngrams or size, but not both"
        )
        require(not budget or scored, "ngrams and size need a smoothing of probabilities")
    else:
        require(not arpa, f"ARPA cannot hold the kind {kind}; name a model file, as in model.lm")
        require(not budget, f"the kind {kind} takes no ngrams or size")
        require(scored, f"the kind {kind} needs a smoothing of probabilities")
        require(len(recipe.thresholds) > 1, f"the kind {kind} needs an order of 2 or more")
        require(not recipe.thresholds[0], f"the kind {kind} takes min_count to prune words")


def thresholds_for(prune: int | str | Sequence[int], order: int) -> list[int]:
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
