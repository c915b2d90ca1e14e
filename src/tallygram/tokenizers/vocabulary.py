"""The tokens that a model knows, and their ids."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self, overload

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices
from tallygram.base.errors import TallygramError
from tallygram.base.objects import OBJECT, Pins
from tallygram.base.pieces import Pieces
from tallygram.storage.container import Tree
from tallygram.tokenizers.escapes import MARKERS, readable, unescape
from tallygram.tokenizers.lookup import END, FULL, SLOT, START, UNKNOWN, encode, id_of, look_up
from tallygram.tokenizers.rules import Rules

_MAX_BYTES = (1 << 31) - 1
_MAX_LOOK_BACK = 1024
_LARGE = 500_000  # tokens
_FEW_TIES, _SORTED_BYTES = 1000, 64


class Cut(NamedTuple):
    """What the kernel `encode` gives. `spans` and `tokens` leave out <s> and </s>."""

    ids: Ids
    line_ends: Ids
    spans: Ids
    tokens: Ids
    kept_bytes: int


class Table:
    """The arrays of `look_up`: a numbering of byte strings, to which new ones can be added."""

    def __init__(self, text: bytes, spans: Ids, room: int = 0, byte_room: int = 0) -> None:
        """Start with these spans of `text`, and with room for more."""
        tokens, spelling_bytes = len(spans) + room, len(text) + byte_room
        if spelling_bytes > _MAX_BYTES:
            raise TallygramError("the distinct tokens pass the limit of 1 GiB; cut the text finer")
        self.arrays = (
            np.zeros(SLOT * max(2 * tokens, 4096), np.int64),
            np.empty(spelling_bytes, np.uint8),
            np.zeros(tokens + 1, np.uint32),
        )
        self.size = 0
        self.add(text, spans)

    @classmethod
    def growing(cls, *tokens: bytes) -> Self:
        text, offsets = _joined(tokens)
        return cls(text, spans_between(offsets), 20_000, 1 << 22)

    def add_by(self, attempt: Callable[[], int]) -> None:
        """Run a kernel that adds tokens and returns the new size, with more room until it fits."""
        while (size := attempt()) == FULL:
            known, (_, spelling, offsets) = self.vocabulary(), self.arrays
            crowded = bool(offsets[-1])  # if not, it was the spelling that ran out
            tokens = len(offsets) * ((3 if len(offsets) < _LARGE else 2) if crowded else 1)
            ample = min(8 * len(known.text), _MAX_BYTES)  # what is not used costs no memory
            byte_room = max(ample, len(spelling) * (1 if crowded else 2)) - len(known.text)
            self.arrays = Table(known.text, known.spans, tokens - len(known), byte_room).arrays
        self.size = size

    def add(self, text: bytes, spans: Ids) -> Ids:
        """The ids of some spans, new ones included."""
        ids = np.empty(len(spans), np.uint32)
        self.add_by(lambda: look_up(text, spans.reshape(-1), *self.arrays, self.size, ids))
        return ids

    def encode(self, text: bytes, rules: Rules, flags: int, grow: bool) -> Cut:
        """Split a text and number its tokens. New ones are added, or else are unknown."""
        work, numbers = np.empty((6, len(text) + 2), np.uint32), [0, 0, 0, 0]

        def attempt() -> int:
            tables, size = (rules.classes, rules.steps, *self.arrays), self.size if grow else -1
            *numbers[:], size = encode(*tables, text, flags, size, work.reshape(-1))
            return size

        if grow:
            self.add_by(attempt)
        else:
            attempt()
        count, tokens, lines, kept_bytes = numbers
        spans = work[3:].reshape(-1)[: 2 * tokens].reshape(-1, 2)
        return Cut(work.reshape(-1)[:count], work[2, :lines], spans, work[5, :tokens], kept_bytes)

    def vocabulary(self) -> "Vocabulary":
        _, spelling, offsets = self.arrays
        return Vocabulary(spelling[: offsets[self.size]].tobytes(), offsets[: self.size + 1].copy())


class Vocabulary(Sequence[str]):
    """The tokens in order of id. `unknown`, `start` and `end` are the ids of the three markers."""

    unknown, start, end = UNKNOWN, START, END

    def __init__(self, text: bytes, offsets: Ids, alphabetical: Ids | None = None) -> None:
        self.text, self.offsets = text, offsets
        self._bounds = offsets.data
        self._ids: dict[str, int] = {}
        if alphabetical is not None:
            self.alphabetical = alphabetical

    @classmethod
    def of(cls, tokens: Iterable[bytes]) -> Self:
        """The markers, then these tokens, which must be distinct."""
        return cls(*_joined([*MARKERS, *tokens]))

    def __len__(self) -> int:
        return len(self._bounds) - 1

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        chosen = range(len(self))[index]
        return self.tokens(chosen) if isinstance(chosen, range) else self.tokens([chosen])[0]

    def __contains__(self, token: object) -> bool:
        return isinstance(token, str) and (token == "<unk>" or self.id(token) != UNKNOWN)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self[:] == list(other)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} tokens>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_tree, (self.tree(),)

    def index(self, token: str, start: int = 0, stop: int | None = None) -> int:
        if token not in self or self.id(token) not in range(len(self))[start:stop]:
            raise ValueError(f"{token!r} is not in the vocabulary")
        return self.id(token)

    def id(self, token: str) -> int:
        """The id of a token as this sequence spells it, or the unknown token's."""
        if found := self._ids.get(token, UNKNOWN):
            return found
        for text in (token.encode(), unescape(token.encode())):
            span = np.array([[0, len(text)]], np.uint32)
            if text and (found := int(self.ids(text, span)[0])):
                self._ids[token] = found
                break
        return found

    @cached_property
    def exact_id(self) -> Callable[[str], int]:
        """`id` with no escapes, by the quickest call."""
        return Pins(*self.table.arrays).bind(id_of, like=(OBJECT,))

    def ids(self, text: bytes, spans: Ids) -> Ids:
        """The id of each span."""
        ids = np.empty(len(spans), np.uint32)
        look_up(text, spans.reshape(-1), *self.table.arrays, -1, ids)
        return ids

    def ids_of(self, tokens: Sequence[bytes]) -> Ids:
        text, offsets = _joined(tokens)
        return self.ids(text, spans_between(offsets))

    def tokens(self, ids: Iterable[int]) -> list[str]:
        text, bounds = self.text, self._bounds
        try:
            return [text[bounds[i] : bounds[i + 1]].decode() for i in ids]
        except UnicodeDecodeError:
            return list(map(readable, self.spellings(ids)))

    def spellings(self, ids: Iterable[int]) -> list[bytes]:
        text, bounds = self.text, self._bounds
        return [text[bounds[i] : bounds[i + 1]] for i in ids]

    def starting_with(self, prefix: bytes) -> Ids:
        """The ids of the tokens that begin with these bytes, markers apart."""
        order, text, bounds = self.alphabetical.data, self.text, self._bounds

        def spelling(i: int) -> bytes:
            return text[bounds[i] : bounds[i + 1]]

        first, last = (bisect_left(order, key, key=spelling) for key in (prefix, prefix + b"\xff"))
        ids = self.alphabetical[first:last]
        return ids[ids > END]

    def select(self, ids: Indices) -> "Vocabulary":
        """The vocabulary whose tokens are these, in this order."""
        text, offsets = self.pieces.chosen(ids)
        numbering = np.full(len(self), -1, np.int32)
        numbering[ids] = np.arange(len(ids))
        order = numbering[self.alphabetical]
        return Vocabulary(text, offsets.astype(np.uint32), order[order >= 0].astype(np.uint32))

    @property
    def pieces(self) -> Pieces:
        return Pieces(self.text, self.offsets.astype(np.int64))

    @property
    def spans(self) -> Ids:
        """Each token's start and end in `text`."""
        return spans_between(self.offsets)

    @cached_property
    def longest(self) -> int:
        """How far back completion looks for a token's start, in bytes."""
        return min(int(np.diff(self.offsets).max()), _MAX_LOOK_BACK)

    @cached_property
    def table(self) -> Table:
        return Table(self.text, self.spans)

    @cached_property
    def alphabetical(self) -> Ids:
        """The ids in order of spelling: by a few bytes, then ties by a few more, and so on."""
        windows: Array = np.ndarray(len(self.text) + 1, ">u8", self.text + bytes(8), strides=(1,))
        order, tied, done = np.arange(len(self), dtype=np.uint32), np.arange(len(self)), 0
        groups = np.zeros(len(self), np.uint64)
        while len(tied) > _FEW_TIES and done < _SORTED_BYTES:
            ids, width = order[tied], (64 - int(groups[-1]).bit_length()) // 8
            ends = self.offsets[1:][ids]
            starts = np.minimum(self.offsets[ids] + done, ends)
            spare_bits = 8 * (8 - np.minimum(ends - starts, width))
            heads = windows[starts] >> spare_bits << spare_bits
            keys = groups << 8 * width | heads >> 64 - 8 * width
            order[tied], same = ids[ranks := np.argsort(keys)], np.diff(keys[ranks]) == 0
            again = np.append(same, False) | np.append(False, same)
            groups = np.cumsum(~np.append(False, same)[again], dtype=np.uint64)
            tied, done = tied[again], done + width
        spellings = self.spellings(order[tied].tolist())
        order[tied] = order[tied][sorted(range(len(spellings)), key=spellings.__getitem__)]
        return order

    def tree(self) -> Tree:
        text = np.frombuffer(self.text, np.uint8)
        return {"text": text, "offsets": self.offsets, "alphabetical": self.alphabetical}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        text, offsets = tree["text"].tobytes(), tree["offsets"].astype(np.uint32)
        alphabetical = tree["alphabetical"].astype(np.uint32)
        markers = tuple(text[a:b] for a, b in pairwise(offsets[:4]))
        rising = offsets[-1] == len(text) and (offsets[1:] > offsets[:-1]).all()
        if markers != MARKERS or not rising or alphabetical.max() != len(offsets) - 2:
            raise ValueError("the vocabulary is inconsistent")
        return cls(text, offsets, alphabetical)


def spans_between(offsets: Ids) -> Ids:
    return np.stack((offsets[:-1], offsets[1:]), axis=1)


def _joined(tokens: Sequence[bytes]) -> tuple[bytes, Ids]:
    text, offsets = Pieces.of_bytes(tokens)
    return text, offsets.astype(np.uint32)
