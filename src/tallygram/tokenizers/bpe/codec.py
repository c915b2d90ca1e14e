"""Our BPE as a codec, and as the `tokenizer.json` with which Hugging Face gives the same ids."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import orjson

from tallygram.base.arrays import Ids, Indices
from tallygram.base.options import MAX_BPE_TOKENS
from tallygram.text.blocks import Block
from tallygram.tokenizers.bpe.encoding import ONE_TEXT, Encoder
from tallygram.tokenizers.bpe.merges import BYTES, Merges
from tallygram.tokenizers.bpe.words import classes_of, pattern_of
from tallygram.tokenizers.codec import BYTE_LETTERS, Codec

_BYTE_LEVEL = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": False,
    "use_regex": False,
}


class BpeCodec(Codec):
    name = "bpe"

    def __init__(self, merges: Merges) -> None:
        self.merges = merges

    @classmethod
    def read(cls, document: Any) -> Self | None:
        """None unless the document is exactly what `file` writes."""
        try:
            model, cutter = document["model"], document["pre_tokenizer"]
            classes = classes_of(cutter.get("pretokenizers", [cutter])[0]["pattern"]["Regex"])
            if len(ids := model["vocab"]) > MAX_BPE_TOKENS:
                return None
            names = sorted(ids, key=ids.get)[BYTES : len(ids) - len(model["merges"])]
            pairs = np.array([(ids[left], ids[right]) for left, right in model["merges"]], np.int64)
            characters = "".join(names) if model["byte_fallback"] else None
            codec = cls(Merges(classes, characters, pairs.reshape(-1, 2)))
            return codec if pairs.min(initial=0) >= 0 and codec.document() == document else None
        except (LookupError, TypeError, AttributeError, ValueError):
            return None

    @cached_property
    def file(self) -> bytes:
        return orjson.dumps(self.document())

    def document(self) -> dict[str, Any]:
        names, byte_level = self.names, self.merges.characters is None
        pattern = {"Regex": pattern_of(self.merges.classes)}
        split = {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False}
        fallback = {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]}
        by_bytes = {"type": "Sequence", "pretokenizers": [split, _BYTE_LEVEL]}
        unset = ("dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix")
        return {
            "version": "1.0",
            **dict.fromkeys(("truncation", "padding", "normalizer", "post_processor")),
            "added_tokens": [],
            "pre_tokenizer": by_bytes if byte_level else split,
            "decoder": _BYTE_LEVEL if byte_level else fallback,
            "model": {
                "type": "BPE",
                **dict.fromkeys(unset),
                "fuse_unk": False,
                "byte_fallback": not byte_level,
                "ignore_merges": False,
                "vocab": {name: i for i, name in enumerate(names)},
                "merges": [
                    [names[left], names[right]] for left, right in self.merges.pairs.tolist()
                ],
            },
        }

    @cached_property
    def names(self) -> list[str]:
        if self.merges.characters is None:
            return [token.decode("latin-1").translate(BYTE_LETTERS) for token in self.surfaces]
        bytes_alone = (f"<0x{byte:02X}>" for byte in range(BYTES))
        return [*bytes_alone, *(token.decode() for token in self.surfaces[BYTES:])]

    @cached_property
    def surfaces(self) -> list[bytes]:
        return self.merges.spellings

    def encode(self, text: bytes) -> Ids:
        return self._encoder.encode(text, ONE_TEXT, ONE_TEXT)

    def encode_block(self, block: Block) -> tuple[Ids, Indices]:
        texts = block.text_bounds
        ends = np.empty(len(texts) - 1, np.int64)
        return self._encoder.encode(block.data, texts, ends), ends

    def decode(self, ids: list[int]) -> str:
        return b"".join(map(self.surfaces.__getitem__, ids)).decode(errors="replace")

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.merges)
