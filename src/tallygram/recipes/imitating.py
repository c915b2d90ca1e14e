"""`train --like`: the tokenizer under which new text has another model's tokens."""

from collections.abc import Iterator

from tallygram.model import LanguageModel
from tallygram.recipes.loading import load_words
from tallygram.storage.atomic import FilePath
from tallygram.tasks.mismatch import Checker
from tallygram.text.blocks import Block
from tallygram.tokenizers.choosing import Choice, Choices, load_tokenizer
from tallygram.tokenizers.tokenizer import Tokenizer
from tallygram.tokenizers.vocabulary import Vocabulary

_TELLING, _NEARLY_ALL = 500, 0.99  # words, and the share of them that are in one case


def imitate(
    like: LanguageModel | FilePath,
    blocks: Iterator[Block],
    tokenizer: Choice | None,
    case: str | None,
    normalize: str | None,
    dictionary: FilePath | None,
) -> tuple[Tokenizer, Iterator[Block]]:
    """Also returns the text, checked against the tokens of a file that names no tokenizer."""
    if isinstance(like, LanguageModel):
        own, assumed, name = like.tokenizer, like.tokenizer_assumed, "the model"
    else:
        (own, assumed), name = load_words(like), str(like)
    chosen = Choices(tokenizer, case, normalize, dictionary).applied(own, assumed, name)
    if not assumed:
        return chosen, blocks
    chosen = load_tokenizer(chosen, case=chosen.normalizer.case or _only_case(own.own))
    return chosen, blocks if tokenizer else map(Checker(own.own).block, blocks)


def _only_case(vocabulary: Vocabulary) -> str | None:
    """Markers and tags such as <UNK> and [noise] tell nothing."""
    words = [word for word in vocabulary[:] if word.isalpha() and word.lower() != word.upper()]
    for case in ("lower", "upper") if len(words) >= _TELLING else ():
        if sum(getattr(word, case)() == word for word in words) >= _NEARLY_ALL * len(words):
            return case
    return None
