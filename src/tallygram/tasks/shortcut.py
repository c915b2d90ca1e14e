"""An n-gram model's short completions, in one call from a typed line to token ids.

It is the search of `complete`, compiled, and with little room: it is exact, or it gives up within
milliseconds. Its kernel keeps the GIL, so one model's calls can all work in the same arrays.
"""

import struct
from typing import Any

import numpy as np

from tallygram.base.arrays import Ids
from tallygram.base.intrinsics import address_of, float32, scratch
from tallygram.base.jit import inline, kernel_with_gil
from tallygram.base.objects import OBJECT, PIN, Pins, content_of, new_bytes, pinned
from tallygram.ngram.prefixes import best_within, narrow, prefix_arrays, select
from tallygram.ngram.ranking import best_above, insert_ranked
from tallygram.ngram.states import follow
from tallygram.ngram.trie import LEVEL
from tallygram.predictors.ngram import NgramPredictor
from tallygram.tokenizers.lookup import END, START, UNKNOWN, encode, pinned_table
from tallygram.tokenizers.splitting import LINES
from tallygram.tokenizers.tabular import TabularTokenizer

_MOST_BYTES = 2000
_MOST_RESULTS = 64
_MOST_TOKENS = 8
_PATHS = 2048
_RANKED = 32 * _PATHS
_FIRST_LOOK = 4
_WIDEST_LOOK = 1024
_WORK = 6 * (_MOST_BYTES + 3)
_SLACK = 1e-4  # more than single precision loses of a score

# A path is a token after another path. It has `asked` for its best successors and `got` some,
# which lie among the ranked ones from `first` on; it has `tried` the first few.
_COUNTS = ("token", "parent", "length", "memory", "asked", "got", "first", "tried")
_PATH = np.dtype([("score", np.float64), *((name, np.int64) for name in _COUNTS)])
_FOUND = np.dtype([("score", np.float64), ("ids", np.uint32, (_MOST_TOKENS,))])
_FOUND_ROWS = struct.Struct(f"d{_MOST_TOKENS}I").iter_unpack

# The pinned arrays after the tokenizer's five. Those of `prefix_arrays` come last.
_TRIE, _TREE, _STATES, _WORDS, _SCORES, _RESULTS, _PREFIXES = range(5, 12)


class Shortcut:
    def __init__(self, tokenizer: TabularTokenizer, predictor: NgramPredictor) -> None:
        pins = Pins(
            *tokenizer.tables,
            predictor.trie.table,
            np.empty(_PATHS, _PATH),
            np.empty(_PATHS * predictor.order, np.int64).view(np.uint8),
            np.empty(_RANKED, np.int64),
            np.empty(_RANKED, np.float32),
            np.empty(_MOST_RESULTS, _FOUND),
            *prefix_arrays(predictor.trie, tokenizer.own.alphabetical),
        )
        self._prepare = tokenizer.preparer
        self._call = pins.bind(_complete, tokenizer.sentence_flags & ~LINES, like=(OBJECT, 0, 0, 0))

    def __call__(
        self, line: str, k: int, max_tokens: int, bos: bool
    ) -> tuple[list[bytes], bool, list[tuple[Any, ...]]] | None:
        """The line's tokens; whether the last is chosen again; and up to k rows of a score and ids.

        A row's ids are padded with </s>.
        """
        data = self._prepare(line)
        if len(data) > _MOST_BYTES or k > _MOST_RESULTS or max_tokens > _MOST_TOKENS:
            return None
        spans, reopened, found = self._call(data + b"0", k, max_tokens, bool(bos))
        typed = [data[start:end] for start, end in struct.iter_unpack("2I", spans)]
        return typed, reopened, list(_FOUND_ROWS(found))


@kernel_with_gil
def _complete(
    pins: int, flags: int, lengthened: bytes, k: int, max_tokens: int, bos: int
) -> tuple[bytes, bool, bytes]:
    """The line has a digit after it, as in `openings`. It gives up if its end has two readings."""
    classes, steps = pinned(pins, 0, np.uint8), pinned(pins, 1, np.int16)
    slots, spelling, offsets = pinned_table(pins, 2)
    text, work = content_of(lengthened), scratch(_WORK, np.uint32)
    with_digit = encode(classes, steps, slots, spelling, offsets, text, flags, -1, work)[1]
    text = text[:-1]
    tokens = encode(classes, steps, slots, spelling, offsets, text, flags, -1, work)[1]
    spans = work[3 * (len(text) + 2) :][: 2 * tokens]
    work[0] = START

    prefixes = pins + PIN * _PREFIXES
    joined = with_digit < tokens and select(prefixes, text[spans[-4] :], False, spelling, offsets)
    reopened = tokens > 0 and spans[-1] == len(text)
    if reopened:
        begun, closed = text[spans[-2] :], with_digit > tokens
        reopened = select(prefixes, begun, closed, spelling, offsets)
    if reopened:
        _set_state(pins, 0, text[:0], work[1 - bos : tokens])
        trie, state = pinned(pins, _TRIE, LEVEL), pinned(pins, _STATES, np.uint8)[_state(pins, 0)]
        reopened = narrow(prefixes, trie, state)
    if not reopened:
        _set_state(pins, 0, text[:0], work[1 - bos : tokens + 1])
    found = pinned(pins, _RESULTS, _FOUND)[:k]
    size = 0 if joined else _search(pins, reopened, max_tokens, found) * found.itemsize
    return new_bytes(address_of(spans), 8 * tokens), reopened, new_bytes(address_of(found), size)


@inline
def _search(pins: int, narrowed: bool, max_tokens: int, found: Any) -> int:
    """Fill `found`, best first, and return with how many.

    Once k finished paths are in sight, the worst is a floor under which nothing need be ranked.
    """
    paths, upcoming = pinned(pins, _TREE, _PATH), scratch(_PATHS, np.float64)
    trie, states = pinned(pins, _TRIE, LEVEL), pinned(pins, _STATES, np.uint8)
    words, scores = pinned(pins, _WORDS, np.int64), pinned(pins, _SCORES, np.float32)
    sighted, sighted_ids = scratch(_MOST_RESULTS, np.float32), scratch(_MOST_RESULTS, np.int64)
    sighted[:], sighted_ids = -np.inf, sighted_ids[: len(found)]
    _begin(paths[0], 0.0, START, 0, 0)
    upcoming[0], size, ranked, count, k = 0.0, 1, 0, 0, len(found)
    while count < k:
        at = 0
        for other in range(1, size):
            at = other if upcoming[other] > upcoming[at] else at
        path, score = paths[at], upcoming[at]
        if score == -np.inf:
            break
        ending = path.length + 1 == max_tokens
        if path.tried == path.got:
            path.asked = 4 * path.asked if path.asked else k + 1 if ending else _FIRST_LOOK
            if path.asked > _WIDEST_LOOK or ranked + path.asked > _RANKED:
                return 0
            ids, own = words[ranked:][: path.asked], scores[ranked:][: path.asked]
            floor = float32(sighted[k - 1] - path.score - _SLACK)
            if at == 0 and narrowed:
                path.got = best_within(pins + PIN * _PREFIXES, floor, ids, own)
            else:
                path.got = best_above(trie, states[_state(pins, at)], floor, ids, own)
            for i in range(path.tried, path.got):
                total = float32(path.score + own[i])
                if (ids[i] == END or (ending and ids[i] != UNKNOWN)) and total > sighted[k - 1]:
                    insert_ranked(0, total, sighted_ids, sighted, k)
            path.first, ranked = ranked, ranked + path.got
        else:
            token = words[path.first + path.tried]
            path.tried += 1
            if token == END or (ending and token != UNKNOWN):
                _record(paths, at, token, score, found[count])
                count += 1
            elif token != UNKNOWN:
                if size == _PATHS:
                    return 0
                step = scratch(1, np.uint32)
                step[0] = token
                _begin(paths[size], score, token, at, path.length + 1)
                _set_state(pins, size, states[_state(pins, at)], step)
                upcoming[size], size = score, size + 1
        if path.tried < path.got:
            upcoming[at] = path.score + scores[path.first + path.tried]
        elif path.got < path.asked:
            upcoming[at] = -np.inf
    return count


@inline
def _begin(path: Any, score: float, token: int, parent: int, length: int) -> None:
    path.score, path.token, path.parent, path.length = score, token, parent, length
    path.asked = path.got = path.tried = 0


@inline
def _record(paths: Any, at: int, token: int, score: float, row: Any) -> None:
    row.score = score
    for i in range(_MOST_TOKENS):
        row.ids[i] = token if i == paths[at].length else END
    while at:
        row.ids[paths[at].length - 1], at = paths[at].token, paths[at].parent


@inline
def _state(pins: int, at: int) -> slice:
    """Where a path's state lies among the states."""
    start = 8 * at * len(pinned(pins, _TRIE, LEVEL))
    return slice(start, start + 8 * pinned(pins, _TREE, _PATH)[at].memory)


@inline
def _set_state(pins: int, at: int, before: Any, ids: Ids) -> None:
    trie, path = pinned(pins, _TRIE, LEVEL), pinned(pins, _TREE, _PATH)[at]
    path.memory = follow(trie, before, ids, pinned(pins, _STATES, np.int64)[at * len(trie) :])
