"""Users' lists of tokens: vocabularies, lexicons, and Kaldi's `words.txt`."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

from tallygram.base.errors import TallygramError, excerpt, require
from tallygram.storage.atomic import FilePath
from tallygram.text.corpus import read
from tallygram.tokenizers.escapes import MARKERS
from tallygram.tokenizers.tokenizer import Tokenizer
from tallygram.tokenizers.vocabulary import Vocabulary

Word = TypeVar("Word", str, bytes)
Listing = FilePath | Iterable[str]
Groups = FilePath | Mapping[str, object] | Iterable[Iterable[str]]

_KALDI_SYMBOL = re.compile(rb"<eps>|#\d+")
_COMMENT = re.compile(r"#\s+\S+\s|##")
_COMMA = re.compile(r"(?<=\w)\s*[,，、;]\s*(?=\w)")
_CILIN = re.compile(r"[A-Z][a-z]\d\d[A-Z]\d\d[=#@]")  # the code that opens a line of that thesaurus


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


def listed_groups(classes: Groups, tokenizer: Tokenizer, encoding: str | None) -> list[list[bytes]]:
    """Classes of tokens: from a file, from each token's class, or from the groups themselves.

    A token stays in the first group that has it.
    """
    if isinstance(classes, str | os.PathLike):
        groups, name = _groups_in(classes, encoding), os.fspath(classes)
    elif isinstance(classes, Mapping):
        groups, name = _grouped(classes.items()), "classes"
    else:
        groups, name = [g.split() if isinstance(g, str) else list(g) for g in classes], "classes"
    owners: dict[bytes, int] = {}
    for number, group in enumerate(groups):
        for word in group:
            if _is_one_token(word, tokenizer):
                owners.setdefault(tokenizer.listed(word.encode()), number)
    listed = _grouped((word, number) for word, number in owners.items() if word not in MARKERS)
    if not any(len(group) > 1 for group in listed):
        raise TallygramError(
            f"{name}: no class has two words that are each one token of the {tokenizer.name} "
            "tokenizer; write a word and its class, or a group of words, on each line, and for "
            "Chinese words use --tokenizer jieba or space"
        )
    return listed


def _groups_in(path: FilePath, encoding: str | None) -> list[list[str]]:
    """A table has two columns, and its second holds numbers, or names that repeat."""
    every = enumerate(map(str.strip, read(path, encoding=encoding, field="")), 1)
    lines = {number: line for number, line in every if line and not _COMMENT.match(line)}
    rows = [line.split() for line in lines.values()]
    if sum(bool(_COMMA.search(line)) for line in lines.values()) > len(lines) / 2:
        rows = [[cell.strip() for cell in _COMMA.split(line)] for line in lines.values()]
    for entry_of in (_brown_entry, _numbered_entry):
        entries = list(map(entry_of, rows))
        if len(rows) > 1 and not entries[0]:  # a header
            entries[0] = ("", "")
        if 2 * sum(bool(entry and entry[0]) for entry in entries) >= max(len(rows), 1):
            for number in (n for n, entry in zip(lines, entries, strict=True) if not entry):
                raise TallygramError(
                    f"{path}, line {number}: expected a word and its class's number, as on the "
                    f"other lines; got {excerpt(lines[number])}"
                )
            return _grouped(filter(None, entries))
    if all(len(row) == 2 for row in rows):
        words, labels = {row[0] for row in rows}, {row[1] for row in rows}
        if len(labels) <= len(rows) / 2 and len(labels & words) < len(labels) / 2:
            return _grouped((word, label) for word, label in rows)
    return [row[1:] if _CILIN.fullmatch(row[0]) else row for row in rows]


def _brown_entry(row: list[str]) -> tuple[str, object] | None:
    return (
        (row[1], row[0]) if len(row) == 3 and not row[0].strip("01") and row[2].isdigit() else None
    )


def _numbered_entry(row: list[str]) -> tuple[str, object] | None:
    numbered = len(row) > 1 and row[-1].isdecimal() and len(row[-1]) < 100
    return (" ".join(row[:-1]), int(row[-1])) if numbered else None


def _grouped(pairs: Iterable[tuple[Word, object]]) -> list[list[Word]]:
    groups: dict[object, list[Word]] = {}
    for word, label in pairs:
        groups.setdefault(label, []).append(word)
    return list(groups.values())


def _is_one_token(word: str, tokenizer: Tokenizer) -> bool:
    """Escapes and subwords are taken on trust: they are not spelled as in text."""
    if tokenizer.name in ("word", "space", "char", "jieba") and "<" not in word:
        return len(tokenizer.tokenize(word)) == 1
    return bool(word)
