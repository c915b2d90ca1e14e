"""The one interface under every verb: tokens make a state, and a state a distribution."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np

from tallygram.base.arrays import Array, Ids, Octets, Singles
from tallygram.base.errors import TallygramError
from tallygram.base.options import NETWORKS
from tallygram.base.workers import Workers
from tallygram.ngram.trie import Trie
from tallygram.storage.container import Tree
from tallygram.tokenizers.lookup import START, UNKNOWN

State = Hashable  # immutable and picklable; equal when the history that still matters is equal
Step = Callable[[Any, int], tuple[float, int, State]]
Ranking = tuple[list[int], list[float]]  # ids and their scores, best first

_HEAD = 128
_CLASSES = {
    "ngram": "ngram.NgramPredictor",
    "mixture": "mixture.MixturePredictor",
    "class": "mixture.ClassPredictor",
    "ensemble": "mixture.EnsemblePredictor",
    "grammar": "grammar.GrammarPredictor",
    **dict.fromkeys(NETWORKS, "neural.predictor.NeuralPredictor"),
    "factored": "factored.FactoredPredictor",
}


class Predictor(ABC):
    """A language model over token ids. Scores are log10, and <s> is never predicted."""

    kind: str
    state_type: ClassVar[type] = bytes
    batch = 1  # how many states are worth a `prepare`
    threaded = False  # whether one call already uses every core
    remembers = False  # whether it has a way of its own to use a document, in place of the cache

    @property
    @abstractmethod
    def size(self) -> int:
        """How many ids there are."""

    @property
    def normalized(self) -> bool:
        """Whether scores are probabilities."""
        return True

    @property
    def counted_unknown(self) -> bool:
        """Whether its training text had <unk> as a word like any other."""
        return self.advance(self.start(False), UNKNOWN)[0] > -math.log10(self.size)

    def require_probabilities(self, purpose: str) -> None:
        if not self.normalized:
            raise TallygramError(
                f"stupid back-off's scores are not probabilities, so it cannot be {purpose}; "
                "train with another smoothing"
            )

    def start(self, bos: bool = True) -> State:
        """The state at the start of a sentence, or without `bos` the one that knows nothing."""
        return self._opening if bos else self.state_type()

    @cached_property
    def _opening(self) -> State:
        return self.follow(self.start(False), np.array([START], np.uint32))

    @property
    @abstractmethod
    def order(self) -> int:
        """The longest match that it can have."""

    @cached_property
    @abstractmethod
    def step(self) -> Step:
        """A function of a state and a token: its score, its matched order, and the state after it.

        It trusts its arguments, and gives <s> whatever score is stored for it.
        """

    def advance(self, state: State, token: int) -> tuple[float, State]:
        """A token's score, and the state after it."""
        score, _, state = self.step(self.checked(state), token)
        return -np.inf if token == START else score, state

    def after_token(self, state: State, token: int) -> State:
        """`advance` without the score, which may be most of its cost."""
        return self.step(state, token)[2]

    def follow(self, state: State, ids: Ids) -> State:
        """The state after many tokens."""
        for token in ids.tolist():
            state = self.advance(state, token)[1]
        return state

    def checked(self, state: State) -> Any:
        """The state, if it is of the sort that this kind has."""
        if not isinstance(state, self.state_type):
            raise TallygramError(
                f"a state must come from this model's start or advance; got {state!r}"
            )
        return state

    @abstractmethod
    def memory(self, state: State) -> int:
        """How many of the latest tokens the state depends on."""

    @abstractmethod
    def distribution(self, state: State) -> Singles:
        """Every token's score, in a new array."""

    def chances(self, state: State) -> Array:
        """The same as probabilities."""
        return np.exp(np.multiply(self.distribution(state), np.log(10), dtype=np.float64))

    def scores_of(self, state: State, ids: Ids) -> Singles:
        """A part of the distribution, without <s>."""
        return self.distribution(state)[ids]

    def top(self, state: State, k: int) -> Ranking:
        """The k best tokens. Ties go to the lower id, and impossible tokens are left out."""
        scores = self.distribution(state)
        ids = best_of(scores, k)
        return ids.tolist(), scores[ids].tolist()

    def ceiling(self, state: State) -> float:
        """A score that no token passes. It lets a search put off, and often save, a `top`."""
        return 0.0

    def prepare(self, states: list[State]) -> None:  # noqa: B027
        """Their distributions will be asked for, and may be quicker to find together."""

    def draw(self, state: State, power: float, seed: int) -> int | None:
        """A token, with a chance in proportion to its probability to this power.

        None, unless this kind has a quicker way than through `distribution`.
        """
        return None

    @abstractmethod
    def score(self, ids: Ids, bos: bool = True) -> tuple[Singles, Octets]:
        """Each token's score and matched order, for sentences that each open with <s>.

        <s> itself scores 0. Without `bos` it only separates sentences, and is no context.
        """

    def total(self, ids: Ids, bos: bool = True) -> float:
        """The sum of `score`."""
        return float(self.score(ids, bos)[0].sum(dtype=np.float64))

    @cached_property
    def reader(self) -> "Reader":
        """The same model at the start of a document, every line of which it will remember."""
        from tallygram.predictors.cache import CachePredictor

        self.require_probabilities("given a cache")
        return CachePredictor.over(self.as_part())

    def after(self, ids: Ids, bos: bool = True) -> "Predictor":
        """The predictor for the line after these sentences. Only a reader changes."""
        return self

    def as_part(self) -> "Predictor":
        """What stands for it in a mixture, where it must sum to 1 after any tokens at all."""
        return self

    def as_trie(self, purpose: str, workers: Workers) -> Trie:
        """Its n-grams with their words, or an error that says why it cannot be `purpose`."""
        raise TallygramError(f"only an n-gram model can be {purpose}; this is a {self.kind} model")

    @abstractmethod
    def describe(self) -> Tree:
        """What `info` shows of it."""

    @abstractmethod
    def tree(self) -> Tree:
        """Everything that it needs, for the model file."""

    @classmethod
    @abstractmethod
    def from_tree(cls, tree: Tree) -> Self: ...

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_tree, (self.tree(),)


class Reader(Predictor):
    """A predictor part-way through a document. `start` and `score` go on from there."""

    @abstractmethod
    def read(self, ids: Ids, bos: bool = True) -> tuple[Singles, Octets, Self]:
        """`score`, and the reader that has read these sentences too."""

    def score(self, ids: Ids, bos: bool = True) -> tuple[Singles, Octets]:
        return self.read(ids, bos)[:2]

    def after(self, ids: Ids, bos: bool = True) -> Predictor:
        return self.read(ids, bos)[2]

    def describe(self) -> Tree:
        return {}

    def tree(self) -> Tree:
        raise TypeError("a reader is not saved; its model is")

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        raise TypeError("a reader is not saved; its model is")


class ReaderOfOne(Reader):
    """A reader that adds a memory to one model."""

    _model: Predictor

    @property
    def size(self) -> int:
        return self._model.size

    @property
    def order(self) -> int:
        return self._model.order


def predictor_from_tree(tree: Tree) -> Predictor:
    """A kind's module is imported only if a model needs it."""
    module, _, name = f"tallygram.predictors.{_CLASSES[tree['kind']]}".rpartition(".")
    return getattr(import_module(module), name).from_tree(tree["predictor"])


def best_of(scores: Array, k: int) -> Array:
    """The indices of the k highest finite scores, highest first and ties by index."""
    if len(scores) > _HEAD * k:  # the commonest tokens come first, and rule out most of the rest
        few = np.flatnonzero(scores >= np.partition(scores[: _HEAD * k // 4], -k)[-k])
        if 2 * len(few) < len(scores):
            return few[best_of(scores[few], k)]
    floor = np.partition(scores, -k)[-k] if k < len(scores) else -np.inf
    above = np.flatnonzero(scores > floor)
    above = above[np.argsort(-scores[above], kind="stable")]
    if floor == -np.inf:
        return above
    return np.concatenate((above, np.flatnonzero(scores == floor)[: k - len(above)]))
