"""What all of KenLM's binary files share: a header, then arrays, then the words in order of id.

No offsets are stored, so a reader walks through the file and works out each array's size.
"""

import struct

import numpy as np

from tallygram.base.arrays import Ids, Octets
from tallygram.base.errors import TallygramError
from tallygram.base.options import MAX_ORDER, MAX_TOKENS
from tallygram.storage.container import Content
from tallygram.tokenizers.escapes import MARKERS
from tallygram.tokenizers.vocabulary import Vocabulary

TYPES = (
    "probing",
    "probing with rest costs",
    "trie",
    "quantised trie",
    "array trie",
    "quantised array trie",
)

_SIGNATURE = b"mmap lm http://kheafield.com/code format version 5\n"
_HEADER = struct.Struct("<56s3f2I4xQB3xfi?3xI")
_CONSTANTS = [0.0, 1.0, -0.5, 1, 0xFFFFFFFF, 1]  # they read so on a machine like the writer's


class Binary:
    def __init__(self, content: Content, name: str) -> None:
        self.name, self._data, self.position = name, np.frombuffer(content, np.uint8), 0
        if content[:100].partition(b"\n")[0].endswith(b"incomplete"):
            raise TallygramError(f"{name}: build_binary did not finish this file; build it again")
        header = _HEADER.unpack(self.take(_HEADER.size).tobytes())
        signature, *constants, order, self.multiplier, self.type, has_words, _ = header
        if not signature.startswith(_SIGNATURE) or constants != _CONSTANTS:
            raise TallygramError(
                f"{name} is a KenLM binary of another version or byte order than the little-endian "
                "version 5; give the ARPA file behind it"
            )
        if not has_words:
            raise TallygramError(
                f"{name} is a KenLM binary without its words; run build_binary without -v, "
                "or give the ARPA file behind it"
            )
        self.counts: list[int] = self.take(8 * order).view("<u8").tolist()
        self.check(2 <= order <= MAX_ORDER and 0 <= self.type < len(TYPES))
        self.check(self.counts[0] and max(self.counts) <= MAX_TOKENS)
        self.take(-self.position % 8)

    @property
    def probing(self) -> bool:
        return self.type < 2

    def take(self, size: int) -> Octets:
        """The next bytes, where they lie."""
        start, self.position = self.position, self.position + size
        self.check(size >= 0 and self.position <= len(self._data))
        return self._data[start : self.position]

    def words(self, counts: tuple[int, ...]) -> list[bytes]:
        """The rest of the file, which must be one of these numbers of words."""
        *words, rest = self._data[self.position :].tobytes().split(b"\0")
        self.check(not rest and len(words) in counts and words[:1] == [b"<unk>"] and all(words))
        return words

    def vocabulary(self, words: list[bytes], ranking: Ids) -> tuple[Vocabulary, Ids]:
        """The markers, then the other words in this order; and the file's id for each.

        A marker that the file lacks is <unk> there, as it is for KenLM.
        """
        markers = [words.index(marker) if marker in words else 0 for marker in MARKERS]
        ids = np.concatenate((markers, ranking[~np.isin(ranking, markers)])).astype(np.uint32)
        vocabulary = Vocabulary.of(map(words.__getitem__, ids[len(MARKERS) :].tolist()))
        self.check(vocabulary.table.size == len(vocabulary))
        return vocabulary, ids

    def check(self, sound: object) -> None:
        if not sound:
            raise self.damaged()

    def damaged(self) -> TallygramError:
        return TallygramError(
            f"{self.name}: the KenLM binary is damaged or cut short; copy or build it again"
        )
