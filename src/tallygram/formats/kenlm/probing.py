"""KenLM's probing files, scored where they lie. Each order is a hash table of n-grams' hashes.

A state is `bytes`: for the last one, two, ... tokens, the back-off of that context above the file's
id of its first word.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np

from tallygram.base.arrays import Ids, Indices, Octets, Singles
from tallygram.base.errors import TallygramError
from tallygram.base.intrinsics import (
    address_of,
    float32,
    int64,
    load_float,
    load_word,
    prefetch,
    raw,
    scratch,
)
from tallygram.base.jit import inline, kernel, kernel_with_gil
from tallygram.base.objects import OBJECT, Pins, content_of, new_bytes, pinned
from tallygram.base.options import MAX_ORDER
from tallygram.base.workers import Workers
from tallygram.formats.kenlm.binary import Binary
from tallygram.predictors.predictor import Predictor, State, Step
from tallygram.storage.container import Content, Tree
from tallygram.storage.origin import Origin
from tallygram.tokenizers.lookup import START

_ADDRESS, _SLOTS, _STRIDE, _TABLE = range(4)  # the numbers that describe each order's table
_LOW = 0xFFFFFFFF
_NO_SUCCESSORS = -1 << 31  # the back-off -0.0
_SCATTER = 17894857484156487943 - (1 << 64)
_LOOKAHEAD = 12


class ProbingPredictor(Predictor):
    kind = "ngram"

    def __init__(self, content: Content, name: str, origin: Origin | None) -> None:
        """`origin` is given if the content is that file, mapped."""
        file = self._file = Binary(content, name)
        self._content, self._origin = content, origin
        file.check(1 <= file.multiplier < 1e6)
        size, rest = file.counts[0], 4 * file.type  # a rest cost follows each back-off

        def slots(count: int) -> int:
            return max(count + 1, int(np.float32(file.multiplier) * np.float32(count)))

        file.take(8 + 12 * slots(size))
        shapes = [(size + 1, 8 + rest), *((slots(count), 16 + rest) for count in file.counts[1:-1])]
        shapes.append((slots(file.counts[-1]), 12))
        tables = [(file.take(n * stride).ctypes.data, n, stride) for n, stride in shapes]
        words = file.words((size - 1, size, size + 1))  # <unk> may have had no row, or two
        self.vocabulary, ids = file.vocabulary(words, np.arange(len(words), dtype=np.uint32))
        self._pins = Pins(np.array(tables, np.int64).reshape(-1), ids)

    @property
    def size(self) -> int:
        return len(self.vocabulary)

    @property
    def order(self) -> int:
        return len(self._file.counts)

    @cached_property
    def step(self) -> Step:
        return self._pins.bind(_step_once, like=(OBJECT, 0))

    def memory(self, state: State) -> int:
        return len(self.checked(state)) // 8

    def distribution(self, state: State) -> Singles:
        scores = np.empty(self.size, np.float32)
        _score_all_words(int(self._pins), self.checked(state), scores)
        return scores

    def score(self, ids: Ids, bos: bool = True) -> tuple[Singles, Octets]:
        scores, orders = np.empty(len(ids), np.float32), np.empty(len(ids), np.uint8)
        _score(int(self._pins), ids, bool(bos), scores, orders)
        return scores, orders

    def total(self, ids: Ids, bos: bool = True) -> float:
        return self._total(ids, bool(bos))

    @cached_property
    def _total(self) -> Callable[[Ids, bool], float]:
        return self._pins.bind(_total, like=(np.empty(0, np.uint32), True))

    def as_trie(self, purpose: str, workers: Workers) -> NoReturn:
        raise TallygramError(
            f"{self._file.name} cannot be {purpose}: a KenLM probing file holds only hashes of its "
            "n-grams, so they can be scored but not listed; give the ARPA file behind it, "
            "or a binary of type trie"
        )

    def describe(self) -> Tree:
        return {"order": self.order, "ngrams": self._file.counts}

    def tree(self) -> Tree:
        self.as_trie("saved in another file", Workers())

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        """What pickling keeps: the file's place, or else its content."""
        content = tree["content"] or tree["origin"].map_again()
        return cls(content, tree["name"], None if tree["content"] else tree["origin"])

    def __reduce__(self) -> tuple[Any, ...]:
        content = None if self._origin and self._origin.unchanged() else bytes(self._content)
        return self.from_tree, (
            {"content": content, "name": self._file.name, "origin": self._origin},
        )


@kernel_with_gil
def _step_once(pins: int, state: bytes, word: int) -> tuple[float, int, bytes]:
    tables, ids = pinned(pins, 0, np.int64), pinned(pins, 1, np.uint32)
    history = scratch(MAX_ORDER, np.int64)
    length, key = _read_state(tables, content_of(state), history), int64(ids[word])
    for n in range(length):
        key = _extended(key, history[n] & _LOW)
        prefetch(_home(tables, n + 1, key))
    score, matched, length = _step(tables, history, length, int64(ids[word]))
    return float32(score), matched, new_bytes(address_of(history), 8 * length)


@kernel
def _total(pins: int, tokens: Ids, bos: bool) -> float:
    return _score(pins, tokens, bos, scratch(1, np.float32)[:0], scratch(1, np.uint8)[:0])


@kernel
def _score(pins: int, tokens: Ids, bos: bool, scores: Singles, orders: Octets) -> float:
    """Returns the sum. Unless `scores` is empty, it and `orders` get each token's."""
    tables, ids = pinned(pins, 0, np.int64), raw(pinned(pins, 1, np.uint32))
    history, length, ahead, total = scratch(MAX_ORDER, np.int64), 0, 0, 0.0
    for i in range(len(tokens)):
        while ahead < min(i + _LOOKAHEAD, len(tokens)):
            key = int64(ids[tokens[ahead]])
            prefetch(tables[_ADDRESS] + tables[_STRIDE] * key)
            for n in range(1, min(len(tables) // _TABLE, ahead + 1)):
                key = _extended(key, int64(ids[tokens[ahead - n]]))
                prefetch(_home(tables, n, key))
                prefetch(_home(tables, n, key) + 40)
            ahead += 1
        opens, word = tokens[i] == START, int64(ids[tokens[i]])
        score, matched, length = _step(tables, history, 0 if opens else length, word)
        score, length = (0.0, length * bos) if opens else (float32(score), length)
        total += score
        if len(scores):
            scores[i], orders[i] = score, matched
    return total


@kernel
def _score_all_words(pins: int, state: bytes, scores: Singles) -> None:
    tables, ids = pinned(pins, 0, np.int64), pinned(pins, 1, np.uint32)
    history = scratch(MAX_ORDER, np.int64)
    for word in range(len(ids)):
        length = _read_state(tables, state, history)
        if length:
            ahead = int64(ids[min(word + _LOOKAHEAD, len(ids) - 1)])
            prefetch(_home(tables, 1, _extended(ahead, history[0] & _LOW)))
        scores[word] = _step(tables, history, length, int64(ids[word]))[0]
    scores[START] = -np.inf


@inline
def _read_state(tables: Indices, state: bytes, history: Indices) -> int:
    length = min(len(state) >> 3, len(tables) // _TABLE - 1)
    for n in range(length):
        history[n] = load_word(address_of(state) + 8 * n)
    return length


@inline
def _step(tables: Indices, history: Indices, length: int, word: int) -> tuple[float, int, int]:
    """Move the history on by a word. Returns its score, its match, and the history's new length."""
    top, entry = len(tables) // _TABLE - 1, tables[_ADDRESS] + tables[_STRIDE] * word
    key, matched, kept, backoffs = word, 1, 0, 0.0
    for n in range(min(length + 1, top)):
        context, backoff = raw(history)[n], load_float(address_of(history) + 8 * n + 4)
        if matched > n:
            raw(history)[n] = load_word(entry) & ~_LOW | word
            kept = n + 1 if raw(history)[n] >> 32 != _NO_SUCCESSORS else kept
        if n < length:
            word = context & _LOW
            key = _extended(key, word)
            longer = _find(tables, n + 1, key) if matched > n else 0
            if longer:
                matched, entry = n + 2, longer
            else:
                backoffs += backoff
    return backoffs - abs(load_float(entry)), matched, kept  # a probability's sign is a flag


@inline
def _extended(key: int, earlier: int) -> int:
    return key * 8978948897894561157 ^ (earlier + 1) * _SCATTER


@inline
def _home(tables: Indices, level: int, key: int) -> int:
    table = raw(tables[_TABLE * level :])
    return table[_ADDRESS] + table[_STRIDE] * int64(np.uint64(key) % np.uint64(table[_SLOTS]))


@inline
def _find(tables: Indices, level: int, key: int) -> int:
    """The address of a key's probability, or 0."""
    table, slot = raw(tables[_TABLE * level :]), _home(tables, level, key)
    end = table[_ADDRESS] + table[_STRIDE] * table[_SLOTS]
    for _ in range(table[_SLOTS]):
        if load_word(slot) == key:
            return slot + 8
        if not load_word(slot):
            break
        slot = slot + table[_STRIDE] if slot + table[_STRIDE] < end else table[_ADDRESS]
    return 0
