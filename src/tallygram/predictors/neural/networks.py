"""The three networks. Each turns embeddings into vectors to compare with the same embeddings.

A network reads a stretch of text, batch x time x width, and carries a memory to the next: tensors
of a fixed size, batch first, which are zeros before any text. Its results do not depend on where
the stretches are cut.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Memory = list[Tensor]

GAIN = 8  # embeddings are this much larger as inputs than in the softmax
_LARGEST = 1 << 14
_HEAD = 64  # the width of one head of attention


@dataclass(frozen=True)
class Shape:
    kind: str
    width: int
    hidden: int
    layers: int
    span: int  # the earlier tokens that one layer sees, unless it is recurrent

    def __post_init__(self) -> None:
        if not all(
            0 < size <= _LARGEST
            for size in (self.width, self.hidden, self.span, _HEAD * self.layers)
        ):
            raise ValueError("the network's sizes are out of range")


class Network(nn.Module):
    reach: int  # how many of the latest tokens can matter
    rate, dropout = 0.003, 0.4  # the most of each that it trains well with

    def empty(self, batch: int) -> Memory:
        raise NotImplementedError

    def forward(self, inputs: Tensor, memory: Memory, dropout: float = 0) -> tuple[Tensor, Memory]:
        raise NotImplementedError


class FeedForward(Network):
    """Bengio et al. 2003: a hidden layer over the last few words' embeddings, side by side."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.reach, self._width = shape.span, shape.width
        self.hidden = nn.Linear(self.reach * shape.width, shape.hidden)
        self.out = nn.Linear(shape.hidden, shape.width)

    def empty(self, batch: int) -> Memory:
        return [torch.zeros(batch, self.reach - 1, self._width)]

    def forward(self, inputs: Tensor, memory: Memory, dropout: float = 0) -> tuple[Tensor, Memory]:
        words, time = torch.cat((memory[0].to(inputs), inputs), 1), inputs.shape[1]
        contexts = torch.cat([words[:, i : i + time] for i in range(self.reach)], 2)
        hidden = dropped(F.gelu(self.hidden(contexts)), dropout / 2)
        return self.out(hidden), [words[:, time:]]


class Lstm(Network):
    reach = 4096  # states that agree for so long count as equal

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self._size = shape.hidden
        self.lstm = nn.LSTM(shape.width, self._size, shape.layers, batch_first=True)
        self.out = nn.Linear(self._size, shape.width)

    def empty(self, batch: int) -> Memory:
        return [torch.zeros(batch, self.lstm.num_layers, self._size)] * 2

    def forward(self, inputs: Tensor, memory: Memory, dropout: float = 0) -> tuple[Tensor, Memory]:
        """Dropout also takes some of the recurrent weights (Merity et al. 2018)."""
        weights = [
            (dropped(weight, dropout) if "weight_hh" in name else weight).to(inputs.dtype)
            for name, weight in self.lstm.named_parameters()
        ]
        state = [part.transpose(0, 1).to(inputs.dtype).contiguous() for part in memory]
        layers, learning = self.lstm.num_layers, torch.is_grad_enabled()
        if inputs.shape[1] == layers == 1:  # the fused call would first rearrange all the weights
            cell = torch.lstm_cell(inputs[:, 0], [part[0] for part in state], *weights)
            hidden, state = cell[0][:, None], [part[None] for part in cell]
        else:
            hidden, *state = torch.lstm(
                inputs, state, weights, True, layers, 0, learning, False, True
            )
        return self.out(dropped(hidden, dropout / 2)), [part.transpose(0, 1) for part in state]


class Transformer(Network):
    """Each layer attends to the last `span` tokens, less to the further (Press et al. 2022).

    Its memory is their keys and values, and which of them exist.
    """

    rate, dropout = 0.001, 0.3

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self._span, self._heads = shape.span, max(shape.width // _HEAD, 2)
        self.reach, self._width = shape.layers * shape.span + 1, shape.width
        self.blocks = nn.ModuleList(_Block(shape, self._heads) for _ in range(shape.layers))
        self.norm = nn.LayerNorm(shape.width)

    def empty(self, batch: int) -> Memory:
        pairs = [torch.zeros(batch, self._span, 2 * self._width)] * len(self.blocks)
        return [torch.zeros(batch, self._span), *pairs]

    def forward(self, inputs: Tensor, memory: Memory, dropout: float = 0) -> tuple[Tensor, Memory]:
        time = inputs.shape[1]
        exist, places = (
            F.pad(memory[0], (0, time), value=1),
            torch.arange(self._span + time).to(memory[0]),
        )
        ages = places[self._span :, None] - places  # query x key
        slopes = torch.logspace(0, -6, self._heads, 2).to(ages)[:, None, None]
        bias = (-slopes * ages).masked_fill((ages < 0) | (ages > self._span), -torch.inf)
        bias = (bias + exist.log()[:, None, None]).to(inputs.dtype)
        after = [exist[:, time:]]
        for block, pairs in zip(self.blocks, memory[1:], strict=True):
            inputs, pairs = block(inputs, pairs, bias, dropout / 2)
            after.append(pairs[:, time:])
        return self.norm(inputs), after


class _Block(nn.Module):
    def __init__(self, shape: Shape, heads: int) -> None:
        super().__init__()
        self._heads, width = heads, shape.width
        self.query, self.pair = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.join = nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, shape.hidden), nn.Linear(shape.hidden, width)

    def forward(
        self, x: Tensor, pairs: Tensor, bias: Tensor, dropout: float
    ) -> tuple[Tensor, Tensor]:
        normal = F.layer_norm(x, x.shape[-1:])
        pairs = torch.cat((pairs.to(x), self.pair(normal)), 1)
        parts = (self.query(normal), *pairs.chunk(2, 2))
        query, keys, values = (p.unflatten(2, (self._heads, -1)).transpose(1, 2) for p in parts)
        seen = F.scaled_dot_product_attention(query, keys, values, bias)
        x = x + dropped(self.join(seen.transpose(1, 2).flatten(2)), dropout)
        hidden = F.relu(self.up(F.layer_norm(x, x.shape[-1:])))
        return x + dropped(self.down(hidden), dropout), pairs


def network_of(shape: Shape) -> Network:
    return {"feedforward": FeedForward, "lstm": Lstm, "transformer": Transformer}[shape.kind](shape)


def dropped(values: Tensor, share: float) -> Tensor:
    """Dropout that is the same all along a stretch, or a column, which takes few random numbers."""
    if not share:
        return values
    shape = (len(values), 1, values.shape[2]) if values.dim() == 3 else values.shape
    kept = torch.rand(shape, device=values.device) >= share
    return values * (kept / (1 - share)).to(values.dtype)
