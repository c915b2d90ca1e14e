"""What every tokenizer does, for users and for models.

A model has its `own` ids: the markers first, then the commonest. A tokenizer that comes with ids
shows those to users, and translates.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from operator import length_hint
from typing import Any, NamedTuple, Self

import numpy as np

from tallygram.base.arrays import Ids, Indices, Singles
from tallygram.base.errors import TallygramError, require
from tallygram.base.workers import thread_pool
from tallygram.storage.atomic import FilePath
from tallygram.storage.container import Tree
from tallygram.text.blocks import Block, block_makers
from tallygram.tokenizers.escapes import MARKERS
from tallygram.tokenizers.lookup import END, START
from tallygram.tokenizers.normalizer import Normalizer
from tallygram.tokenizers.ragged import Ragged
from tallygram.tokenizers.vocabulary import Table, Vocabulary

_BATCH_BYTES = 1 << 20


class Sentences(NamedTuple):
    """Lines as own ids. A blank line has none; any other has <s>, its tokens and perhaps </s>."""

    ids: Ids
    line_ends: Ids  # among the ids
    sizes: Callable[[], tuple[int, int]]  # the bytes of the trimmed lines, and of unknown tokens

    @property
    def offsets(self) -> Indices:
        """Where each line starts among the ids, then where the last ends."""
        return np.concatenate(([0], self.line_ends), dtype=np.int64)


class Opening(NamedTuple):
    """One way to read a typed text: these tokens, then one of `among`, which is `begun`."""

    ids: Ids
    surfaces: list[bytes]
    begun: bytes
    among: Ids


@dataclass(frozen=True, eq=False, repr=False)
class Tokenizer(ABC):
    name: str
    normalizer: Normalizer
    known: Vocabulary | None  # by own id, once there is a model

    def __repr__(self) -> str:
        return f"<Tokenizer {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_tree, (self.tree(),)

    # For users.

    @property
    def vocabulary(self) -> Sequence[str]:
        """The tokens by id. Its `unknown`, `start` and `end` are the ids of the markers."""
        return self.own

    @abstractmethod
    def tokenize(self, text: str) -> list[str]: ...

    @abstractmethod
    def encode(self, text: str) -> list[int]: ...

    def encode_batch(self, texts: Iterable[str], *, threads: int | None = None) -> Ragged:
        """`encode` for each text. The result reads as a list of lists, and has flat `ids` too."""
        require(not isinstance(texts, str), "encode_batch takes many texts; use encode for one")
        with thread_pool(threads) as workers:
            makers = block_makers(texts, _BATCH_BYTES)
            documents = self.normalizer.documents
            parts = workers.map(lambda make: self._encode_block(documents(make())), makers)
            return Ragged(parts, length_hint(texts))

    @abstractmethod
    def decode(self, ids: Iterable[int]) -> str:
        """The text of some ids, without <s> and </s>."""

    def save(self, path: FilePath) -> None:
        raise TallygramError(f"the {self.name} tokenizer has no file of its own; save its model")

    # For models: from text.

    @property
    def own(self) -> Vocabulary:
        if self.known is None:
            raise TallygramError(
                f"the {self.name} tokenizer has no ids until a model is trained with it; "
                "use that model's .tokenizer, or call tokenize for the strings"
            )
        return self.known

    def with_vocabulary(self, vocabulary: Vocabulary | None) -> Self:
        return replace(self, known=vocabulary)

    def keeping(self, ids: Indices) -> Self:
        """With only these own ids, which ascend, numbered anew."""
        return self if len(ids) == len(self.own) else self.with_vocabulary(self.own.select(ids))

    @property
    def summary(self) -> str:
        return ", ".join(filter(None, (self.name, self.normalizer.form, self.normalizer.case)))

    def splits_like(self, other: "Tokenizer") -> bool:
        """Whether they give the same tokens, whatever their ids."""
        ours, theirs = (tokenizer.with_vocabulary(None).tree() for tokenizer in (self, other))
        same = (
            np.array_equal(ours.get(key, ()), theirs.get(key, ())) for key in ("file", "dictionary")
        )
        return self.summary == other.summary and all(same)

    def new_table(self) -> Table:
        """The tokens that every model with this tokenizer has, and room for more."""
        return Table.growing(*MARKERS)

    @abstractmethod
    def sentences(self, data: bytes, eos: bool = True, growing: Table | None = None) -> Sentences:
        """A block of lines. With `growing`, a `new_table`, ids are its, and new tokens join it."""

    def sentence_ids(self, text: str, eos: bool) -> Ids:
        """The lines of one text, framed. With no tokens it is one empty sentence."""
        ids = self.sentences(self.normalizer.one_sentence(text).encode(), eos).ids
        return ids if len(ids) else np.array([START, END][: 1 + eos], np.uint32)

    @abstractmethod
    def located(self, text: str) -> list[tuple[str, int, int]]:
        """The tokens of `sentence_ids`, each with its bytes in the normalised text."""

    @abstractmethod
    def prompt_ids(self, line: str) -> Ids:
        """A line that is to be continued, its blanks kept, without <s>."""

    @abstractmethod
    def prompt_surfaces(self, line: str) -> list[bytes]:
        """What those tokens spell, for `join`."""

    @abstractmethod
    def openings(self, line: str) -> list[Opening]:
        """The ways in which more typing could finish the line's last token."""

    @abstractmethod
    def token_id(self, token: str | int) -> int:
        """The own id of a token that a user gives by its spelling or its id."""

    # For models: to text.

    def tokens(self, ids: Iterable[int]) -> list[str]:
        """Own ids as `vocabulary` spells them."""
        return self.own.tokens(ids)

    def surfaces(self, ids: Iterable[int]) -> list[bytes]:
        """The text of each own id, for `join`."""
        return self.own.spellings(ids)

    @property
    def writes_any_token(self) -> bool:
        """False if some tokens are parts of characters, line breaks, or no text at all."""
        return True

    @abstractmethod
    def join(self, surfaces: list[bytes]) -> str: ...

    def arranged(self, scores: Singles) -> Singles:
        """Scores by own id, as scores by the ids of `vocabulary`."""
        return scores

    # For files.

    @abstractmethod
    def arpa_words(self, own: Vocabulary) -> list[str]:
        """Each token as an ARPA file spells it."""

    def arpa_vocabulary(self) -> Vocabulary:
        """`own`, spelled so."""
        return self.own

    @abstractmethod
    def with_arpa_words(self, words: Vocabulary, source: str) -> Self:
        """With the vocabulary of an ARPA file: the reverse of `arpa_words`."""

    @abstractmethod
    def spelled(self, token: str) -> str:
        """`arpa_words` for one token as `vocabulary` spells it."""

    @abstractmethod
    def listed(self, word: bytes) -> bytes:
        """The own spelling of a word in a user's list of tokens."""

    def arpa_options(self) -> dict[str, str]:
        """What `load` must be told to read an exported ARPA file as this tokenizer does."""
        form, case = self.normalizer.form, self.normalizer.case
        chosen = {"tokenizer": self.name} if self.name != "space" else {}
        chosen |= {"normalize": form} if form != own_form(self.name) else {}
        return chosen | ({"case": case} if case else {})

    def spaced_lines(self, data: bytes) -> list[str]:
        """Each line as ARPA words with spaces between, which ARPA scores as we score the line."""
        sentences = self.sentences(data, growing=(table := self.new_table()))
        words = np.array(self.arpa_words(table.vocabulary()), object)[sentences.ids].tolist()
        return [" ".join(words[a:b][1:-1]) for a, b in pairwise(sentences.offsets.tolist())]

    def tree(self) -> Tree:
        vocabulary = None if self.known is None else self.known.tree()
        return {"name": self.name, "normalizer": asdict(self.normalizer), "vocabulary": vocabulary}

    @classmethod
    @abstractmethod
    def from_tree(cls, tree: Tree) -> Self: ...

    @staticmethod
    def _basics(tree: Tree) -> tuple[str, Normalizer, Vocabulary | None]:
        vocabulary = tree["vocabulary"] and Vocabulary.from_tree(tree["vocabulary"])
        return tree["name"], Normalizer(**tree["normalizer"]), vocabulary

    @abstractmethod
    def _encode_block(self, block: Block) -> tuple[Ids, Indices]:
        """The ids of a block's texts, and where each text's end."""


def own_form(name: str) -> str:
    """The normal form that a tokenizer has unless told otherwise."""
    return "nfc" if name in ("word", "char", "jieba") else "none"
