"""Notices text that an ARPA file's tokens cannot match, as such a file names no tokenizer."""

from collections.abc import Callable

from tallygram.base.errors import TallygramError
from tallygram.text.blocks import Block
from tallygram.tokenizers.escapes import MARKERS
from tallygram.tokenizers.vocabulary import Vocabulary

SAMPLE = 2000  # characters of a text, or tokens of a vocabulary

_PIECE = "▁"
_ALPHABET = 20  # fewer ASCII characters than this are more likely a toy's words


class Checker:
    """Passes texts through. With no vocabulary, or one that tells nothing, it is `idle`."""

    def __init__(self, vocabulary: Vocabulary | None) -> None:
        self._check = None if vocabulary is None else _check_for(vocabulary)
        self.idle = not self._check

    def text(self, text: str) -> str:
        if not isinstance(text, str):
            raise TypeError(f"the text must be a string, not {type(text).__name__}")
        if self._check:
            self._check(text)
        return text

    def block(self, block: Block) -> Block:
        if self._check:
            self._check(block.data[: 4 * SAMPLE].decode(errors="ignore"))
        return block


def _check_for(vocabulary: Vocabulary) -> Callable[[str], None] | None:
    """A check for texts, if the vocabulary is of characters or of SentencePiece's pieces."""
    tokens = vocabulary[len(MARKERS) :: len(vocabulary) // SAMPLE + 1]
    characters = [token for token in tokens if len(token) == 1]

    def check_pieces(text: str) -> None:
        if _PIECE not in text and text.strip():
            raise _mismatch(
                f"pieces that mark words with {_PIECE}",
                "pass their SentencePiece model as --tokenizer",
            )

    def check_characters(text: str) -> None:
        words = text[:SAMPLE].split()
        length = sum(map(len, words))
        if 2 * length > 3 * len(words):
            unsplit = "".join(word for word in words if word not in vocabulary)
            if 2 * sum(character in vocabulary for character in unsplit) > length:
                raise _mismatch("single characters", "pass --tokenizer char or --tokenizer word")

    if 10 * sum(token.startswith(_PIECE) for token in tokens) > len(tokens):
        return check_pieces
    plausible = len(characters) >= _ALPHABET or not "".join(characters).isascii()
    return check_characters if plausible and 3 * len(characters) > 2 * len(tokens) else None


def _mismatch(tokens: str, cure: str) -> TallygramError:
    return TallygramError(
        f"the text's tokens do not match the model's, which are {tokens}; {cure}, "
        "or pass --tokenizer space to score the text as it is"
    )
