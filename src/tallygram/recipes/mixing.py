"""Linear interpolation of finished models."""

import os
from collections.abc import Iterable, Sequence

import numpy as np

from tallygram.base.errors import OptionError, TallygramError, excerpt, require
from tallygram.base.workers import thread_pool
from tallygram.model import LanguageModel
from tallygram.ngram.merging import merge
from tallygram.predictors.mixture import MixturePredictor, Part
from tallygram.predictors.ngram import NgramPredictor
from tallygram.recipes.loading import load
from tallygram.storage.atomic import FilePath
from tallygram.storage.container import Tree
from tallygram.tasks.held_out import held_out_blocks, held_out_ids
from tallygram.tasks.mismatch import Checker
from tallygram.text.corpus import Source
from tallygram.tokenizers.lookup import END, UNKNOWN
from tallygram.tokenizers.tokenizer import Tokenizer
from tallygram.tokenizers.vocabulary import Table, Vocabulary

_SAMPLE = 200
_UNREACHABLE = 0.01  # of a model's probability
_ROUNDING = 0.011  # of the weights' sum, so that 0.33 three times will do


def mix(
    models: Iterable[LanguageModel | FilePath],
    *,
    weights: str | Sequence[float] | None = None,
    tune: Source | None = None,
    exact: bool = False,
    encoding: str | None = None,
    field: str | None = None,
    threads: int | None = None,
) -> LanguageModel:
    """The weighted sum of some models, over all their words. Each gives zero to those it lacks.

    The weights are given, or fitted on the text `tune`, or else equal. N-gram models merge into
    one, which exports as ARPA. With `exact`, and for any other kinds, each query asks every part.
    """
    require(not isinstance(models, str | os.PathLike | LanguageModel), "give a list of models")
    require(weights is None or tune is None, "give weights or tune, not both")
    models = list(models)
    require(len(models) >= 2, "give at least two models to mix")
    shares = weights_for(weights, len(models))
    held_out = None if tune is None else held_out_blocks(tune, encoding, field)
    parts = [m if isinstance(m, LanguageModel) else load(m, threads=threads) for m in models]
    for part in parts:
        part.predictor.require_probabilities("mixed")
    tokenizer, vocabularies = _common_tokenizer(parts)
    used = np.flatnonzero(shares).tolist()  # a part with no weight brings no words
    union = _union([vocabularies[i] for i in used])
    tokenizer = tokenizer.with_vocabulary(union)
    own_ids = [vocabularies[i].ids(union.text, union.spans) for i in used]
    predictors = [parts[i].predictor for i in used]
    mixture = MixturePredictor(list(map(Part, predictors, own_ids)), shares[used].tolist())
    assumed = all(part.tokenizer_assumed for part in parts)
    history: Tree = {"tokenizer_assumed": True} if assumed else {}
    if held_out:
        ids = held_out_ids(map(Checker(union if assumed else None).block, held_out), tokenizer)
        unknown, known = int((ids == UNKNOWN).sum()), int((ids > END).sum())
        if assumed and unknown > max(_SAMPLE, 2 * known):
            raise TallygramError(
                f"{unknown / (unknown + known):.0%} of the words to tune on are in no model; "
                "give the models' --case or --tokenizer"
            )
        mixture = mixture.fitted(ids)
    shares[used] = mixture.weights
    history["weights"] = shares.tolist()
    if exact or not all(isinstance(part, NgramPredictor) for part in predictors):
        return LanguageModel(tokenizer, mixture, history)
    with thread_pool(threads) as workers:
        tries = [part.as_trie("mixed", workers) for part in predictors]
        trie = merge(tries, own_ids, mixture.weights, workers)
    return LanguageModel(tokenizer, NgramPredictor(trie, {}), history)


def weights_for(weights: str | Sequence[float] | None, parts: int) -> np.typing.NDArray[np.float64]:
    if weights is None:
        return np.full(parts, 1 / parts)
    try:
        given = weights.replace(",", " ").split() if isinstance(weights, str) else weights
        shares = np.array([float(weight) for weight in given])
    except (TypeError, ValueError) as error:
        raise OptionError(f"weights must be numbers, as in 0.7,0.3; got {weights!r}") from error
    require(len(shares) == parts, f"{parts} models need {parts} weights; got {len(shares)}")
    sound = (shares >= 0).all() and abs(shares.sum() - 1) <= _ROUNDING
    require(sound, f"weights must be 0 or more, and sum to 1; got {weights!r}")
    return shares / shares.sum()


def _common_tokenizer(parts: list[LanguageModel]) -> tuple[Tokenizer, list[Vocabulary]]:
    """A model from a format that holds no tokenizer takes that of the others."""
    chosen = next((part for part in parts if not part.tokenizer_assumed), parts[0]).tokenizer
    vocabularies = []
    for number, part in enumerate(parts, 1):
        tokenizer = part.tokenizer
        if part.tokenizer_assumed:
            tokenizer = chosen.with_arpa_words(tokenizer.own, f"model {number}")
            _check_spelling(part, chosen, number)
        elif not tokenizer.splits_like(chosen):
            raise TallygramError(
                f"model {number} ({tokenizer.summary}) differs from another ({chosen.summary}) in "
                "its tokenizer, dictionary or normalisation; train one with --like the other"
            )
        vocabularies.append(tokenizer.own)
    return chosen, vocabularies


def _check_spelling(part: LanguageModel, chosen: Tokenizer, number: int) -> None:
    """Refuse a model whose commonest words the others know in another case, unmarked or cut up."""
    others = chosen.own
    words = {word: p for word, p in part.predict("", _SAMPLE, bos=False) if word not in others}
    bare = {word: word.lstrip("Ġ▁") for word in words}
    respelled = [w for w in words if bare[w].lower() in others or bare[w].upper() in others]
    cut = [word for word in words if len(chosen.tokenize(word)) > 1]
    if len(respelled) > _SAMPLE // 4 or sum(words[word] for word in cut) > _UNREACHABLE:
        raise TallygramError(
            f"model {number} spells words another way than the others do, as in "
            f"{excerpt((cut or respelled)[0])}; train those --like it, with its --case, "
            "or name its --tokenizer"
        )


def _union(vocabularies: list[Vocabulary]) -> Vocabulary:
    """The largest keeps its ids, which go by frequency."""
    largest = max(vocabularies, key=len)
    table = Table(
        largest.text,
        largest.spans,
        sum(map(len, vocabularies)),
        sum(len(v.text) for v in vocabularies),
    )
    for vocabulary in vocabularies:
        table.add(vocabulary.text, vocabulary.spans)
    return table.vocabulary()
