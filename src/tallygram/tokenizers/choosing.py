"""From what a user names to a tokenizer."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tallygram.base.errors import require
from tallygram.base.options import TOKENIZERS
from tallygram.storage import container
from tallygram.storage.atomic import FilePath
from tallygram.storage.container import MAGIC, Tree
from tallygram.storage.origin import map_file
from tallygram.text.corpus import is_foreign_model
from tallygram.text.files import open_input
from tallygram.tokenizers.jieba import JiebaTokenizer
from tallygram.tokenizers.normalizer import Normalizer
from tallygram.tokenizers.tabular import TabularTokenizer
from tallygram.tokenizers.tokenizer import Tokenizer

Choice = FilePath | Tokenizer

_MAX_FILE_BYTES = 1 << 28


def load_tokenizer(
    source: Choice,
    *,
    normalize: str | None = None,
    case: str | None = None,
    dictionary: FilePath | None = None,
) -> Tokenizer:
    """A built-in name, or a `tokenizer.json`, a SentencePiece model, or one of our model files.

    `dictionary` is a user dictionary for `jieba`.
    """
    require(dictionary is None or source == "jieba", "dictionary is for the jieba tokenizer")
    require(source != "bpe", "bpe has to be learned: give the file that tokenizer train writes")
    if source == "jieba":
        return JiebaTokenizer.of(dictionary, normalize, case)
    if isinstance(source, str) and source in TOKENIZERS:
        return TabularTokenizer.named(source, normalize, case)
    tokenizer = source if isinstance(source, Tokenizer) else _read(source)
    if normalize is None and case is None:
        return tokenizer
    own = tokenizer.normalizer
    normalizer = Normalizer.of(normalize or own.form, case or own.case, tokenizer.name == "space")
    return replace(tokenizer, normalizer=normalizer)


class Choices(NamedTuple):
    """What a user says of the tokenizer of a model that is being read."""

    tokenizer: Choice | None
    case: str | None
    normalize: str | None
    dictionary: FilePath | None

    def applied(self, own: Tokenizer, assumed: bool, source: str) -> Tokenizer:
        """They replace a tokenizer that was only assumed, and must agree with any other."""
        if self == (None,) * len(self):
            return own
        if not assumed:
            stored = own.name, own.normalizer.case, own.normalizer.form, None
            require(
                all(given in (None, kept) for given, kept in zip(self, stored, strict=True)),
                f"{source} holds its own tokenizer; "
                "--tokenizer, --case and --normalize are for ARPA",
            )
            return own
        tokenizer = load_tokenizer(
            self.tokenizer or "space",
            normalize=self.normalize,
            case=self.case or own.normalizer.case,
            dictionary=self.dictionary,
        )
        return tokenizer.with_arpa_words(own.own, source)


def tokenizer_from_tree(tree: Tree) -> Tokenizer:
    if "file" not in tree:
        return (JiebaTokenizer if tree["name"] == "jieba" else TabularTokenizer).from_tree(tree)
    from tallygram.tokenizers.subword import SubwordTokenizer  # most commands start without it

    return SubwordTokenizer.from_tree(tree)


def _read(path: FilePath) -> Tokenizer:
    from tallygram.tokenizers.subword import SubwordTokenizer, codec_of

    name = os.fspath(path)
    require(Path(name).exists(), f"{name} is not a file, nor one of {', '.join(TOKENIZERS)}")
    require(not is_foreign_model(path), f"{name} holds no tokenizer; name one, such as space")
    with open_input(path) as file:
        head = file.read(len(MAGIC))
        if head == MAGIC:
            content = map_file(file.raw) if file.mappable else b"".join([head, *file.chunks()])
            container.verify(content, name)
            return tokenizer_from_tree(container.read(content, name)["tokenizer"])
        codec = codec_of(head + file.read(_MAX_FILE_BYTES), name)
    return SubwordTokenizer(codec.name, Normalizer(), None, codec)
