"""A trained network as a predictor. Its input at a sentence's start is </s>."""

import math
import os
from collections import deque
from collections.abc import Iterator
from copy import copy
from dataclasses import asdict
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from tallygram.base.arrays import LOG10_E, Array, Ids, Indices, Octets, Singles, slices
from tallygram.predictors.neural.networks import GAIN, Memory, Shape, network_of
from tallygram.predictors.predictor import Predictor, Reader, ReaderOfOne, State, Step
from tallygram.storage.container import Tree
from tallygram.tokenizers.lookup import END, START

_STRETCH, _BATCH = 256, 4096  # tokens
_SCORES = 1 << 21  # at a time
_STATES = 48  # that a search asks about together
_ORDER = 10  # what stands for the order of a network that has none

if hasattr(os, "register_at_fork"):  # a child would wait for ever on its parent's OpenMP threads
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


class _State:
    """The latest inputs. The network reads those that are `unread` only when it is asked."""

    __slots__ = ("_read", "_scores", "before", "inputs", "unread")

    def __init__(self, inputs: bytes = b"", before: Memory | None = None, unread: bytes = b""):
        self.inputs, self.before, self.unread = inputs, before, unread
        self._read: tuple[Memory, Tensor, float] | None = None  # its memory, output and log total
        self._scores: Singles | None = None  # from `prepare`, until `distribution` takes them

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _State) and self.inputs == other.inputs

    def __hash__(self) -> int:
        return hash(self.inputs)

    def __bool__(self) -> bool:
        return bool(self.inputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.inputs, self.before, self.unread)


class NeuralPredictor(Predictor):
    state_type = _State
    remembers = threaded = True

    def __init__(self, shape: Shape, weights: dict[str, Singles], record: Tree) -> None:
        """`weights` has the network's, and by word `embeddings`, `biases` and `unigrams`."""
        self.kind, self._shape, self.weights, self.record = shape.kind, shape, weights, record
        tensors = {
            name: torch.tensor(np.asarray(array, np.float32)) for name, array in weights.items()
        }
        self._table, self._biases = tensors.pop("embeddings"), tensors.pop("biases")
        self._unigrams = tensors.pop("unigrams") * LOG10_E  # for a token with no context
        self._biases[START] = self._unigrams[START] = -math.inf
        fits = self._table.shape == (len(self._biases), shape.width)
        if not fits or self._unigrams.shape != self._biases.shape:
            raise ValueError("the network's weights do not fit together")
        with torch.device("meta"):
            self._network = network_of(shape)
        try:
            self._network.load_state_dict(tensors, assign=True)
        except RuntimeError as error:
            raise ValueError("the network's weights do not fit its shape") from error
        self._network.requires_grad_(False)
        self.batch = int(np.clip(_SCORES // self.size, 2, _STATES))

    @property
    def size(self) -> int:
        return len(self._biases)

    @property
    def order(self) -> int:
        return self._network.reach + 1 if self.kind == "feedforward" else _ORDER

    @property
    def embeddings(self) -> Singles:
        return self.weights["embeddings"]

    @cached_property
    def reader(self) -> Reader:
        return _NeuralReader(self, _State())

    @cached_property
    def step(self) -> Step:
        def step(state: _State, token: int) -> tuple[float, int, State]:
            score = self._unigrams[token]
            if state:
                _, output, total = self._ready(state)
                score = (
                    (self._table[token] * output).sum() + self._biases[token] - total
                ) * LOG10_E
            return float(score), 1, self.after_token(state, token)

        return step

    def after_token(self, state: State, token: int) -> State:
        return self.follow(state, np.array([token], np.uint32))

    def follow(self, state: State, ids: Ids) -> State:
        old, more = self.checked(state), np.where(ids == START, np.uint32(END), ids).tobytes()
        inputs = (old.inputs + more)[-4 * self._network.reach :]
        if old._read is None:
            return _State(inputs, old.before, old.unread + more)
        return _State(inputs, old._read[0], more) if more else old

    def memory(self, state: State) -> int:
        return len(self.checked(state).inputs) // 4

    def distribution(self, state: State) -> Singles:
        if not (own := self.checked(state)):
            return self._unigrams.numpy().copy()
        scores, own._scores = own._scores, None
        if scores is None:
            scores = self._distributions([own], [self._run(own)])[0]
        return scores

    def prepare(self, states: list[State]) -> None:
        """Those that have one token to read do so together."""
        own = [s for s in map(self.checked, states) if s.before and len(s.unread) == 4]
        for some in (own[part] for part in slices(len(own), self.batch)):
            memory = list(map(torch.cat, zip(*(state.before for state in some), strict=True)))
            ids = self._ids(b"".join(state.unread for state in some))
            ((_, outputs, after),) = self._outputs(ids[:, None], memory)
            memories = map(list, zip(*(torch.split(part, 1) for part in after), strict=True))
            rows = self._distributions(some, list(zip(memories, outputs[:, 0], strict=True)))
            for state, row in zip(some, rows, strict=True):
                state._scores = row

    def score(self, ids: Ids, bos: bool = True) -> tuple[Singles, Octets]:
        """Sentences of about one length go through the network together."""
        scores, starts = self._alone(ids), np.flatnonzero(ids == START)
        firsts, lasts = starts + (not bos), np.append(starts[1:], len(ids)) - 1
        for group in _groups(lasts - firsts):
            places = firsts[group, None] + np.arange((lasts - firsts)[group].max())
            real, places = places < lasts[group, None], np.minimum(places, len(ids) - 2)
            found, _ = self._scores(ids[places], ids[places + 1], real, None)
            scores[places[real] + 1] = found[real]
        return scores, np.ones(len(ids), np.uint8)

    def describe(self) -> Tree:
        facts = {key: value for key, value in self.record.items() if key != "curve"}
        return {
            "order": self.order if self.kind == "feedforward" else None,
            "ngrams": [],
            "width": self._shape.width,
            "layers": self._shape.layers,
            "parameters": sum(array.size for array in self.weights.values()) - self.size,
            **facts,
        }

    def tree(self) -> Tree:
        return {"shape": asdict(self._shape), "weights": self.weights, "record": self.record}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(Shape(**tree["shape"]), tree["weights"], tree["record"])

    def _outputs(
        self, inputs: Ids, memory: Memory | None
    ) -> Iterator[tuple[slice, Tensor, Memory]]:
        """For rows of ids, a stretch at a time."""
        memory = memory or self._network.empty(len(inputs))
        words = torch.from_numpy(np.where(inputs == START, END, inputs).astype(np.int64))
        for part in slices(inputs.shape[1], _STRETCH):
            with torch.no_grad(), _exactly():
                outputs, memory = self._network(self._table[words[:, part]] * GAIN, memory)
            yield part, outputs, memory

    def _alone(self, ids: Ids) -> Singles:
        """Each token's score if nothing came before it."""
        return np.where(ids == START, np.float32(0), self._unigrams.numpy()[ids])

    def _scores(
        self, inputs: Ids, targets: Ids, wanted: Array, memory: Memory | None
    ) -> tuple[Singles, Memory | None]:
        """Of the `wanted` targets, each after its input; and the memory after all the inputs."""
        scores, after = np.zeros(wanted.shape, np.float32), memory
        for part, outputs, after in self._outputs(inputs, memory):  # noqa: B007
            chosen = wanted[:, part]
            words = torch.from_numpy(targets[:, part][chosen].astype(np.int64))
            vectors, found = outputs[torch.from_numpy(chosen)], torch.empty(len(words))
            for some in slices(len(words), max(_SCORES // self.size, 32)):
                every = self._logits(vectors[some]).log_softmax(1)
                found[some] = every.gather(1, words[some, None])[:, 0]
            scores[:, part][chosen] = found.numpy() * LOG10_E
        return scores, after

    def _ready(self, state: _State) -> tuple[Memory, Tensor, float]:
        """Threads may share a state, so its `_read` is only ever set whole."""
        if state._read is None:
            self._distributions([state], [self._run(state)])
        assert state._read is not None
        return state._read

    def _run(self, state: _State) -> tuple[Memory, Tensor]:
        if state._read is not None:
            return state._read[:2]
        stretches = self._outputs(self._ids(state.unread)[None], state.before)
        ((_, outputs, memory),) = deque(stretches, maxlen=1)
        return memory, outputs[0, -1]

    def _distributions(self, states: list[_State], results: list[tuple[Memory, Tensor]]) -> Singles:
        """Given the network's memory and output for each state, which it keeps with its total."""
        outputs = torch.stack([output for _, output in results])
        logits = self._logits(outputs)
        scores = logits.log_softmax(1).numpy()
        totals = (logits.numpy()[:, END] - scores[:, END]).tolist()
        for state, result, total in zip(states, results, totals, strict=True):
            state._read = *result, total
        return scores * np.float32(LOG10_E)

    def _logits(self, outputs: Tensor) -> Tensor:
        with _exactly():
            return torch.addmm(self._biases, outputs, self._table.T)

    def _ids(self, unread: bytes) -> Ids:
        """Those of another model's state are at least within the vocabulary."""
        return np.minimum(np.frombuffer(unread, np.uint32), self.size - 1)


class _NeuralReader(ReaderOfOne):
    """Each line goes on from the network's memory of the last."""

    state_type = _State
    _model: NeuralPredictor

    def __init__(self, model: NeuralPredictor, state: _State) -> None:
        self._model, self._state = model, state
        self.kind, self.batch = model.kind, model.batch

    @cached_property
    def step(self) -> Step:
        return self._model.step

    def start(self, bos: bool = True) -> State:
        return self.follow(self._state, np.array([START] * (bos and not self._ended), np.uint32))

    def after_token(self, state: State, token: int) -> State:
        return self._model.after_token(state, token)

    def follow(self, state: State, ids: Ids) -> State:
        return self._model.follow(state, ids)

    def memory(self, state: State) -> int:
        return self._model.memory(state)

    def distribution(self, state: State) -> Singles:
        return self._model.distribution(state)

    def prepare(self, states: list[State]) -> None:
        self._model.prepare(states)

    def read(self, ids: Ids, bos: bool = True) -> tuple[Singles, Octets, Self]:
        """An <s> is read only where no </s> has just been, which stands for it."""
        model, state, reader = self._model, self._state, copy(self)
        befores = np.append(END if self._ended else START, ids[:-1])
        places = np.flatnonzero((ids != START) | ((befores[: len(ids)] != END) & bos))
        stream = np.concatenate((np.frombuffer(state.unread, np.uint32), ids[places]))[None]
        scores, wanted = model._alone(ids), stream[:, 1:] != START
        if len(places):
            found, memory = model._scores(stream[:, :-1], stream[:, 1:], wanted, state.before)
            scores[places[len(places) - found.size :]] = found[0]
            inputs = model.checked(model.follow(state, ids[places])).inputs
            reader._state = _State(inputs, memory, inputs[-4:])
        return scores, np.ones(len(ids), np.uint8), reader

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model, self._state)

    @property
    def _ended(self) -> bool:
        return self._state.unread == np.uint32(END).tobytes()


def _exactly() -> torch.autocast:
    """Whatever lower precision the caller has set for its own models."""
    return torch.autocast("cpu", enabled=False)


def _groups(lengths: Indices) -> Iterator[Indices]:
    """Those that are not empty, longest first, in batches with little padding."""
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths > 0)]
    while len(order):
        longest = int(lengths[order[0]])
        group = order[: max(_BATCH // min(longest, _STRETCH), 1)]
        group = group[2 * lengths[group] + 8 >= longest]
        yield group
        order = order[len(group) :]
