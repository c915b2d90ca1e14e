"""The text on which weights and discounts are fitted."""

from collections.abc import Iterable
from typing import cast

import numpy as np

from tallygram.base.arrays import Ids, Indices
from tallygram.text.blocks import Block
from tallygram.text.corpus import Source, blocks_from, no_text_in
from tallygram.tokenizers.tokenizer import Tokenizer

_MOST_LINES = 20_000  # that counts are scaled down to, unless the text itself has more


def held_out_blocks(
    tune: Source, encoding: str | None, field: str | None, counts: bool = False
) -> list[Block]:
    """Read before the work starts, so that a fault in it costs no time.

    With `counts` its lines may have them, as those of the training text do.
    """
    blocks = list(blocks_from(tune, encoding, field))
    if counts and any(b"\t" in block.data for block in blocks):
        blocks = [_repeated([block.with_counts() for block in blocks])]
    if not any(block.data.decode().strip() for block in blocks):
        raise no_text_in(tune)
    return blocks


def held_out_ids(blocks: Iterable[Block], tokenizer: Tokenizer) -> Ids:
    return np.concatenate([tokenizer.sentences(block.data).ids for block in blocks])


def _repeated(blocks: list[Block]) -> Block:
    """Each line as often as it counts, or for large counts in proportion to that."""
    lines = b"".join(block.data for block in blocks).split(b"\n")[:-1]
    ends = np.cumsum(np.hstack([cast(Indices, block.weights) for block in blocks]), dtype=float)
    scale = min(1.0, max(_MOST_LINES, len(lines)) / max(ends[-1], 1))
    times = np.diff(np.round(ends * scale), prepend=0).astype(int).tolist()
    data = b"".join((line + b"\n") * n for line, n in zip(lines, times, strict=True))
    return Block(data, blocks[0].source, 1)
