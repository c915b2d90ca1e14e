"""What BPE learns. Ids are the 256 bytes, then the characters, then each merge's token in turn."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tallygram.base.arrays import Ids, Indices, Octets
from tallygram.tokenizers.rules import CODE_POINTS

BYTES = 256


@dataclass(frozen=True, eq=False)
class Merges:
    classes: Octets  # of the characters, for finding words
    characters: str | None  # None when words start from their bytes
    pairs: Indices  # a row a merge: the left id and the right

    @property
    def first(self) -> int:
        """The id that the first merge makes."""
        return BYTES + len(self.characters or "")

    @cached_property
    def spellings(self) -> list[bytes]:
        tokens = [bytes([byte]) for byte in range(BYTES)]
        tokens += map(str.encode, self.characters or "")
        for left, right in self.pairs.tolist():
            tokens.append(tokens[left] + tokens[right])
        return tokens

    @cached_property
    def character_ids(self) -> Ids:
        """By code point, 0 for one that was not learned. Empty when words start from bytes."""
        ids = np.zeros(0 if self.characters is None else CODE_POINTS, np.uint32)
        ids[list(map(ord, self.characters or ""))] = range(BYTES, self.first)
        return ids
