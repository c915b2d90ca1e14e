"""Users' lists of tokens: vocabularies, lexicons, and Kaldi's `words.txt`."""

import os
import re
from collections.abc import Iterable

from tallygram.base.errors import require
from tallygram.storage.atomic import FilePath
from tallygram.text.corpus import read
from tallygram.tokenizers.escapes import MARKERS
from tallygram.tokenizers.tokenizer import Tokenizer
from tallygram.tokenizers.vocabulary import Vocabulary

Listing = FilePath | Iterable[str]

_KALDI_SYMBOL = re.compile(rb"<eps>|#\d+")


def listed_tokens(vocab: Listing, tokenizer: Tokenizer, encoding: str | None) -> Vocabulary:
    """A file's lines each start with a token, spelled as `tallygram vocab` spells it."""
    if isinstance(vocab, str | os.PathLike):
        rows = [line.encode().split() for line in read(vocab, encoding=encoding, field="")]
        rows = [fields for fields in rows if fields]
        if [b"<eps>", b"0"] in rows:  # a symbol table, in which #0, #1, ... are no words either
            rows = [row for row in rows if not _KALDI_SYMBOL.fullmatch(row[0])]
        words = [fields[0] for fields in rows]
    else:
        words = [word.encode() for word in vocab]
    distinct = dict.fromkeys(tokenizer.listed(word) for word in words if word not in MARKERS)
    listed = [token for token in distinct if token and token not in MARKERS]
    require(listed, "vocab lists no tokens")
    return Vocabulary.of(listed)
