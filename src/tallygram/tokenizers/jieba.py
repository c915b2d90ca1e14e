"""Chinese words, by rjieba. Its cuts become spaces, and the rest is as for spaced text."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from tallygram.base.errors import TallygramError, excerpt
from tallygram.base.extras import optional
from tallygram.storage.atomic import FilePath
from tallygram.storage.container import Tree
from tallygram.text.corpus import read
from tallygram.tokenizers.joining import join_words
from tallygram.tokenizers.normalizer import Normalizer
from tallygram.tokenizers.rules import BLANKS, Rules, rules_for
from tallygram.tokenizers.tabular import TabularTokenizer
from tallygram.tokenizers.tokenizer import Opening, own_form

Entry = tuple[str, int | None]  # a word and its frequency; 0 removes it

_ENTRY = re.compile(r"(\S+)(?:\s+([0-9]{1,15}))?(?:\s+[A-Za-z]+)?")


@dataclass(frozen=True, eq=False, repr=False)
class JiebaTokenizer(TabularTokenizer):
    dictionary: tuple[Entry, ...] = ()

    @classmethod
    def of(
        cls, dictionary: FilePath | None, normalize: str | None = None, case: str | None = None
    ) -> Self:
        normalizer = Normalizer.of(normalize or own_form("jieba"), case, markers=False)
        entries = () if dictionary is None else _read_dictionary(dictionary, normalizer)
        return cls("jieba", normalizer, None, rules_for("jieba"), entries)

    def separated(self, text: str, separator: str) -> str:
        return separator.join(self._segmenter.cut(text))

    def prepared(self, text: str) -> bytes:
        return self.separated(self.normalizer.text(text).decode(), " ").encode()

    @property
    def preparer(self) -> Callable[[str], bytes]:
        return self.prepared

    def _prepared_lines(self, data: bytes) -> bytes:
        return self.separated(self.normalizer.lines(data).decode(), " ").encode()

    def located(self, text: str) -> list[tuple[str, int, int]]:
        data, end, rows = self.normalizer.text(text), 0, []
        for token in self.tokenize(text):
            start = data.index(token.encode(), end)
            rows.append((token, start, end := start + len(token.encode())))
        return rows

    def openings(self, line: str) -> list[Opening]:
        """Half a word may have been cut anywhere, so each of the last characters may begin it."""
        line, found = self.normalizer.text(line).decode(), []
        for cut in range(len(line) - 1, max(len(line) - self.own.longest, 0) - 1, -1):
            if line[cut] in BLANKS:
                break
            inside_latin = (
                cut and line[cut - 1 : cut + 1].isascii() and line[cut - 1 : cut + 1].isalnum()
            )
            kept, begun = line[:cut], line[cut:].encode()
            if not inside_latin and len(among := self.own.starting_with(begun)):
                found.append(
                    Opening(self.prompt_ids(kept), self.prompt_surfaces(kept), begun, among)
                )
        return found

    def join(self, surfaces: list[bytes]) -> str:
        return join_words((token.decode(errors="replace") for token in surfaces), self.rules)

    def arpa_options(self) -> dict[str, str]:
        return super().arpa_options() | ({"dictionary": "FILE"} if self.dictionary else {})

    def tree(self) -> Tree:
        return super().tree() | {"dictionary": self.dictionary}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        entries = tuple((word, frequency) for word, frequency in tree["dictionary"])
        return cls(*cls._basics(tree), Rules.from_tree(tree["rules"]), entries)

    @cached_property
    def _segmenter(self) -> Any:
        library = optional("rjieba", "zh")
        if not self.dictionary:
            return library
        segmenter = library.Jieba()
        for word, frequency in self.dictionary:
            segmenter.add_word(word, frequency, None)
        return segmenter


def _read_dictionary(path: FilePath, normalizer: Normalizer) -> tuple[Entry, ...]:
    """jieba's format: a word, then perhaps its frequency, then perhaps a tag."""
    entries = []
    for number, line in enumerate(read(path, field=""), 1):
        if entry := _ENTRY.fullmatch(line.strip()):
            word = normalizer.text(entry[1]).decode()
            entries.append((word, None if entry[2] is None else int(entry[2])))
        elif line.strip():
            raise TallygramError(
                f"{path}, line {number}: expected a word, then perhaps a frequency and a tag; "
                f"got {excerpt(line)}"
            )
    return tuple(entries)
