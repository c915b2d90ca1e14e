"""The text on which weights and discounts are fitted."""

from collections.abc import Iterable

import numpy as np

from tallygram.base.arrays import Ids
from tallygram.text.blocks import Block
from tallygram.text.corpus import Source, blocks_from, no_text_in
from tallygram.tokenizers.tokenizer import Tokenizer


def held_out_blocks(tune: Source, encoding: str | None, field: str | None) -> list[Block]:
    """Read before the work starts, so that a fault in it costs no time."""
    blocks = list(blocks_from(tune, encoding, field))
    if not any(block.data.decode().strip() for block in blocks):
        raise no_text_in(tune)
    return blocks


def held_out_ids(blocks: Iterable[Block], tokenizer: Tokenizer) -> Ids:
    return np.concatenate([tokenizer.sentences(block.data).ids for block in blocks])
