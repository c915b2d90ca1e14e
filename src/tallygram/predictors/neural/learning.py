"""One step of training, for any of the networks.

The softmax is over a sample of the vocabulary: the batch's words, and others by their frequency,
each with its score raised by as much as it was unlikely to be there. So only those words'
embeddings are read and changed, and a step costs the same whatever the vocabulary.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from tallygram.base.arrays import Doubles, Ids, Indices, Singles
from tallygram.predictors.neural.networks import GAIN, Memory, Shape, dropped, network_of
from tallygram.storage.container import Tree
from tallygram.tokenizers.lookup import END, START

_SAMPLES, _ROUND = 768, 256  # a sample's size is rounded up, so that the same kernels serve again
_WORD_RATE, _DECAY, _WORD_DECAY = 0.006, 0.1, 0.1
_FORGETTING = 0.998  # of the embeddings' squared gradients
_TIDYING = 16  # steps between the passes over all the embeddings
_FRESH, _MIDWAY = 0.18, 0.01  # a lane's chances to forget: at a sentence's start, and anywhere
_FLOOR = 0.1  # the count of a word that the corpus lacks


class Learner:
    """The text is read in lanes, which start evenly spread over it and wrap around."""

    def __init__(
        self,
        shape: Shape,
        text: Ids,
        counts: Doubles,
        device: str,
        lanes: int,
        time: int,
        seed: int,
    ) -> None:
        """`text` has </s> between its sentences, and no <s>."""
        self._text, self._time, self._device, self._seed = text, time, torch.device(device), seed
        self._random, self.steps, self._owed = np.random.default_rng(seed), 0, 0.0
        chances = np.where(np.arange(len(counts)) == START, 1e-30, np.maximum(counts, _FLOOR))
        self._chances = chances / chances.sum()
        self._rarities = (self._chances**-0.6).astype(np.float32)
        self._low = _lowest_precision(self._device)

        self._network = network_of(shape).to(device)
        self._embeddings = (torch.randn(len(counts), shape.width) * 0.05).to(device)
        self._unigrams = torch.tensor(np.log(self._chances), dtype=torch.float32)
        self._biases = self._unigrams.clone().to(device).requires_grad_()
        self._squares = torch.zeros(len(counts), 1, device=device)
        weights = [self._biases, *self._network.parameters()]
        groups = [
            {"params": [w for w in weights if w.dim() > 1], "weight_decay": _DECAY},
            {"params": [w for w in weights if w.dim() == 1], "weight_decay": 0},
        ]
        self._optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
        self._places = np.arange(lanes) * len(text) // lanes - 1
        self._memory = [part.to(device) for part in self._network.empty(lanes)]

    @property
    def tokens(self) -> int:
        return self.steps * self._time * len(self._places)

    def step(self, pace: float, dropout: float) -> Tensor:
        """Returns the loss, in nats. Both arguments are shares of the network's own settings."""
        dropout *= self._network.dropout
        ids, memory = self._next_stretch()
        words, lifted = self._sample(ids)
        arrays = words, np.searchsorted(words, ids), lifted
        rows, places, lifts = (torch.from_numpy(array).to(self._device) for array in arrays)
        table = self._embeddings.index_select(0, rows).to(self._low).requires_grad_()
        with torch.autocast(self._device.type, self._low, self._low != torch.float32):
            seen = torch.rand(len(ids), self._time, 1, device=self._device) >= dropout / 5
            inputs = F.embedding(places[:, :-1], table) * (seen * GAIN).to(self._low)
            outputs, memory = self._network(dropped(inputs, dropout), memory, dropout)
            outputs = dropped(outputs, dropout / 2).flatten(0, 1)
            scores = torch.addmm(self._biases[rows] + lifts, outputs, table.T)
        targets, chances = places[:, 1:].reshape(-1, 1), scores.detach().softmax(1)
        right = chances.gather(1, targets)
        torch.autograd.backward(
            scores, chances.scatter_(1, targets, right - 1)
        )  # d loss / d scores
        self._memory = [part.detach() for part in memory]
        assert table.grad is not None
        self._update(rows, table.grad.float(), pace)
        return -right.float().clamp(min=1e-30).log().mean()

    def weights(self) -> dict[str, Tensor]:
        """Copies, on the CPU."""
        return {name: w.detach().to("cpu", copy=True) for name, w in self._weights().items()}

    def state(self) -> Tree:
        moments = self._optimizer.state_dict()["state"]
        return {
            "weights": self._weights() | {"squares": self._squares},
            "moments": [moments[i] for i in range(len(moments))],
            "places": self._places.tolist(),
            "steps": self.steps,
        }

    def restore(self, state: Tree) -> None:
        """The lanes go on from where they were, with nothing in memory."""
        for name, weight in (self._weights() | {"squares": self._squares}).items():
            weight.detach().copy_(state["weights"][name])
        moments = {i: m | {"step": m["step"].reshape(())} for i, m in enumerate(state["moments"])}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
        self._places, self.steps = np.array(state["places"]), state["steps"]
        self._random = np.random.default_rng([self._seed, self.steps])

    def _weights(self) -> dict[str, Tensor]:
        words = {"embeddings": self._embeddings, "biases": self._biases, "unigrams": self._unigrams}
        return self._network.state_dict() | words

    def _next_stretch(self) -> tuple[Ids, Memory]:
        """Lanes forget now and then, so that the network also learns to start from nothing."""
        luck, ahead = self._random.random(len(self._places)), np.arange(self._time + 1)
        ends = self._text[(self._places[:, None] + ahead) % len(self._text)] == END
        fresh = (luck < _FRESH) & ends[:, : self._time // 4].any(axis=1)
        self._places += fresh * ends.argmax(axis=1)
        ids = self._text[(self._places[:, None] + ahead) % len(self._text)]
        self._places += self._time
        kept = torch.from_numpy(~fresh & (luck < 1 - _MIDWAY)).to(self._device)
        return ids, [part * kept.view(-1, *[1] * (part.dim() - 1)) for part in self._memory]

    def _sample(self, ids: Ids) -> tuple[Indices, Singles]:
        """By priority (Duffield et al. 2007), which gives a set size and each word's chance."""
        size = -(-(len(np.unique(ids)) + _SAMPLES) // _ROUND) * _ROUND
        if len(self._chances) < 1.5 * size:
            return np.arange(len(self._chances)), np.zeros(len(self._chances), np.float32)
        turns = self._random.random(len(self._chances), np.float32) * self._rarities
        turns[ids] = -1
        ranked = np.argpartition(turns, size)
        words = np.sort(ranked[:size])
        passed_over = 1 - np.minimum(turns[ranked[size]] / self._rarities[words], 1, dtype=float)
        absent = passed_over * (1 - self._chances[words]) ** ids.size
        return words, -np.log(np.maximum(1 - absent, 1e-12)).astype(np.float32)

    def _update(self, rows: Tensor, gradients: Tensor, pace: float) -> None:
        """AdamW for the network. An embedding has no momentum, and one scale for all its row."""
        self.steps += 1
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), self._time * len(self._places))
        for group in self._optimizer.param_groups:
            group["lr"] = pace * self._network.rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        squares = self._squares[rows] + (1 - _FORGETTING) * gradients.square().mean(1, True)
        self._squares[rows] = squares
        scales = (squares / (1 - _FORGETTING**self.steps)).sqrt() + 1e-3
        self._embeddings.index_add_(0, rows, gradients.mul_(-pace * _WORD_RATE / scales))
        self._owed += pace * _WORD_RATE * _WORD_DECAY
        if not self.steps % _TIDYING:
            self._embeddings *= math.exp(-self._owed)
            self._squares *= _FORGETTING**_TIDYING
            self._owed = 0.0


def _lowest_precision(device: torch.device) -> torch.dtype:
    """bfloat16, where the hardware multiplies it."""
    if device.type == "cuda":
        quick = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        quick = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if quick else torch.float32
