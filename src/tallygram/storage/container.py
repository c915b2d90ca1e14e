"""The model file: a tree of JSON values whose leaves may be arrays.

    magic (12 bytes) | format version (u32) | index length (u64) | index (JSON)
    arrays, each at a multiple of 64 bytes
    XXH3-64 of everything before it

Numbers are little-endian. In the index an array is `{"@": [dtype, shape, offset]}`, its offset
counted from the first array. Arrays are used where they lie, so opening a file parses nothing else.
"""

import json
import math
import mmap
import struct
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

import numpy as np
import xxhash

from tallygram.base.errors import TallygramError
from tallygram.base.progress import track
from tallygram.storage.origin import let_go

Tree = dict[str, Any]
Content = bytes | mmap.mmap

MAGIC = b"\x89TALLYGRAM\r\n"
FORMAT_VERSION = 1

_HEADER = struct.Struct("<12sIQ")
_CHECKSUM_BYTES = 8
_ALIGNMENT = 64
_PART_BYTES = 1 << 24
_DTYPES = ("|u1", "<u4", "<i8", "<f4")


def write(tree: Tree, file: BinaryIO) -> None:
    """Arrays that are mapped from a file pass through memory, and do not stay."""
    pieces, checksum = (
        [part for piece in _lay_out(tree) for part in _parts(piece)],
        xxhash.xxh3_64(),
    )
    with ThreadPoolExecutor(1) as thread:
        for piece in track(pieces, "Saving", len(pieces)):
            hashed = thread.submit(checksum.update, piece)
            file.write(piece)
            hashed.result()
            let_go(piece)
    file.write(checksum.digest())


def size_of(tree: Tree) -> int:
    """How many bytes `write` writes."""
    return sum(map(len, _lay_out(tree))) + _CHECKSUM_BYTES


def verify(content: Content, name: str, sparing: bool = False) -> None:
    """Check every byte against the checksum. With `sparing`, they do not stay in memory."""
    _index_length(content, name)
    checksum = xxhash.xxh3_64()
    for part in _parts(memoryview(content)[:-_CHECKSUM_BYTES]):
        checksum.update(part)
        let_go(part if sparing else None)
    if checksum.digest() != content[-_CHECKSUM_BYTES:]:
        raise damaged(name)


def read(content: Content, name: str) -> Tree:
    """The tree, its arrays as read-only views of `content`."""
    index_end = _HEADER.size + _index_length(content, name)
    body = memoryview(content)[index_end + -index_end % _ALIGNMENT : -_CHECKSUM_BYTES]

    def revive(node: Tree) -> Any:
        if set(node) != {"@"}:
            return node
        dtype, shape, offset = node["@"]
        if dtype not in _DTYPES or min(shape) < 0 or offset % _ALIGNMENT:
            raise damaged(name)
        return np.frombuffer(body, dtype, math.prod(shape), offset).reshape(shape)

    try:
        tree: Tree = json.loads(content[_HEADER.size : index_end], object_hook=revive)
    except (ValueError, TypeError, OverflowError) as error:
        raise damaged(name) from error
    return tree


def leaves(tree: Any) -> list[Any]:
    return (
        [leaf for part in tree.values() for leaf in leaves(part)]
        if isinstance(tree, dict)
        else [tree]
    )


def damaged(name: str) -> TallygramError:
    return TallygramError(f"{name}: the model file is damaged or cut short; copy or train it again")


def _index_length(content: Content, name: str) -> int:
    if len(content) < _HEADER.size + _CHECKSUM_BYTES:
        raise damaged(name)
    _, version, length = _HEADER.unpack_from(content)
    if version > FORMAT_VERSION:
        raise TallygramError(
            f"{name}: the model file has format {version}, newer than the {FORMAT_VERSION} that "
            "this Tallygram reads; upgrade Tallygram"
        )
    return int(length)


def _lay_out(tree: Tree) -> list[memoryview]:
    """The file's bytes, less the checksum, as pieces that copy no array."""
    pieces: list[memoryview] = []

    def place(array: np.ndarray[Any, Any]) -> Tree:
        offset = sum(map(len, pieces))
        pieces.extend((array.reshape(-1).view(np.uint8).data, _padding(array.nbytes)))
        return {"@": [array.dtype.str, array.shape, offset]}

    index = json.dumps(tree, default=place, separators=(",", ":")).encode()
    head = _HEADER.pack(MAGIC, FORMAT_VERSION, len(index)) + index
    return [memoryview(head), _padding(len(head)), *pieces]


def _padding(length: int) -> memoryview:
    return memoryview(bytes(-length % _ALIGNMENT))


def _parts(piece: memoryview) -> list[memoryview]:
    return [piece[start : start + _PART_BYTES] for start in range(0, len(piece), _PART_BYTES)]
