"""A network's word embeddings: the nearest to a word, and word2vec's text format."""

from collections.abc import Iterator

import numpy as np

from tallygram.base.arrays import Singles
from tallygram.base.errors import TallygramError, excerpt, require
from tallygram.predictors.predictor import Predictor, best_of
from tallygram.tokenizers.lookup import END
from tallygram.tokenizers.tokenizer import Tokenizer


class Embeddings:
    def __init__(self, tokenizer: Tokenizer, predictor: Predictor) -> None:
        if not hasattr(predictor, "embeddings"):
            raise TallygramError(
                f"only a neural model has embeddings; this is a {predictor.kind} model"
            )
        self._tokenizer = tokenizer
        self._own: Singles = predictor.embeddings

    def table(self) -> Singles:
        """By the ids of `vocabulary`. A token that the model lacks has zeros."""
        owners = self._tokenizer.arranged(np.arange(len(self._own), dtype=np.float32))
        table = np.zeros((len(owners), self._own.shape[1]), np.float32)
        table[owners >= 0] = self._own[owners[owners >= 0].astype(np.int64)]
        return table

    def nearest(self, word: str, k: int) -> list[tuple[str, float]]:
        require(k >= 1, "k must be at least 1")
        own = self._tokenizer.token_id(word)
        if own <= END and len(typed := self._tokenizer.prompt_ids(word)) == 1:
            own = int(typed[0])
        if own <= END:
            raise TallygramError(f"{excerpt(word)} is not one of the model's tokens")
        norms = np.linalg.norm(self._own, axis=1)
        cosines = self._own @ self._own[own] / (norms * norms[own])
        cosines[: END + 1] = cosines[own] = -np.inf
        best = best_of(cosines, k)
        return list(zip(self._tokenizer.tokens(best.tolist()), cosines[best].tolist(), strict=True))

    def word2vec(self) -> Iterator[bytes]:
        """Tokens are spelled as in ARPA, so none has a space. The markers are left out."""
        words, width = (
            self._tokenizer.arpa_words(self._tokenizer.own)[END + 1 :],
            self._own.shape[1],
        )
        yield f"{len(words)} {width}\n".encode()
        for word, row in zip(words, self._own[END + 1 :], strict=True):
            yield (("%s" + " %.6g" * width + "\n") % (word, *row.tolist())).encode()
