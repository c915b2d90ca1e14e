"""The models of a run: what they say of documents, what names them, and how they travel."""

import pickle
import sys
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import xxhash

from tallygram.base.arrays import Doubles
from tallygram.base.errors import TallygramError
from tallygram.model import LanguageModel
from tallygram.recipes.loading import load
from tallygram.tasks.documents import Scorer
from tallygram.tasks.evaluate import perplexity, score_texts
from tallygram.tasks.mismatch import Checker
from tallygram.text.blocks import Block
from tallygram.text.places import Place, Remote

_LARGEST = sys.float_info.max  # stands for infinity, which JSON lacks
_TRAVELLING_BYTES = 1 << 24


class Models:
    """One model, or that and the one it is measured against."""

    def __init__(self, models: Sequence[LanguageModel]) -> None:
        if not all(lm.predictor.normalized for lm in models):
            raise TallygramError(
                "stupid back-off's scores are not probabilities, so they have no perplexity; "
                "train with another --smoothing"
            )
        self._models = models
        self._checks = [Checker(m.tokenizer.own if m.tokenizer_assumed else None) for m in models]

    def scores(self, block: Block | None) -> Doubles:
        """As `rules.py` lays them out.

        The difference is in bits a token. Both models are charged by the first one's tokens, so
        that it means the same when they cut the text differently.
        """
        if block is None:
            return np.zeros((0, len(self._models)))
        ours, *others = (
            score_texts(lm.tokenizer, Scorer(lm.predictor), check.block(block), True, True)
            for lm, check in zip(self._models, self._checks, strict=True)
        )
        tokens = ours.tokens
        columns = [perplexity(ours.scores, tokens)]
        with np.errstate(invalid="ignore", divide="ignore"):
            for other in others:
                bits = (other.scores - ours.scores) / tokens * np.log2(10) + 0.0
                columns.append(np.where(np.isneginf(ours.scores), np.inf, bits))
        scores = np.stack(columns, axis=1).clip(-_LARGEST, _LARGEST)
        scores[tokens == 0] = np.nan
        return scores

    @cached_property
    def identity(self) -> list[str]:
        """A mapped model pickles as its file's name, size and time; any other, as its content."""
        return [_Digest(lm).hash.hexdigest() for lm in self._models]

    def shared(self, folder: Place) -> "Models":
        """For a cluster. A large model that has no mapped file gets one, in the shared folder."""
        models = list(self._models)
        for i, lm in enumerate(models):
            if _Digest(lm).size > _TRAVELLING_BYTES:
                if isinstance(folder, Remote):
                    raise TallygramError(
                        "a cluster's workers map the model's file; "
                        "convert the model to a .lm file in a folder that they all see"
                    )
                (copy := folder.inside(f"{i}.lm")).make_parents()
                lm.save(copy.path)
                models[i] = load(copy.path, verify=False)
        return Models(models)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps(self._models)


@lru_cache(maxsize=1)
def _arrived(pickled: bytes) -> Models:
    """A worker opens the models once for all its tasks."""
    return Models(pickle.loads(pickled))


class _Digest:
    """The hash and size of a pickle, which is never held whole."""

    def __init__(self, value: object) -> None:
        self.hash, self.size = xxhash.xxh3_128(), 0
        pickle.dump(value, self, protocol=5)

    def write(self, data: Any) -> None:
        self.hash.update(data)
        self.size += memoryview(data).nbytes
