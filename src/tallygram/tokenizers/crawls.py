"""The normal forms of cc_net and datatrove, which their published models were trained to read.

Both lower the case, drop accents, turn numbers into zeros and typographic marks into ASCII, and
then delete control characters. LF is one of those, so a document comes out as a single line.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import unicodedata2

_PLAIN_MARKS = {
    " - ": "—",
    "!": "！",
    '"': "«»“”„《》「」",
    "%": "％",
    "'": "´’",
    "(": "（",
    ")": "）",
    ",": "、，",
    "-": "–━►",
    ".": "。",
    ". ": "．",
    "...": "…",
    ":": "∶：",
    ";": "；",
    "<": "\u3008",
    ">": "\u3009",
    "?": "？",
    "[": "【",
    "]": "】",
    "~": "～",
}
_PLAIN = {mark: plain for plain, marks in _PLAIN_MARKS.items() for mark in marks}
_NUMBER = r"\d+(?:[,.\u060c\u066b\u2396-\u2398]\d+)?"
_UNITS = {"ccnet": r"(?s).", "datatrove": rf"(?s){_NUMBER}|."}


class _ByCategory(dict[int, str | None]):
    """A table for `str.translate`, filled as characters are met. None deletes one."""

    def __init__(self, changes: dict[str, str | None], others: dict[str, str]) -> None:
        self._changes, self._others = changes, others

    def __missing__(self, point: int) -> str | None:
        other = self._others.get(chr(point), chr(point))
        self[point] = self._changes.get(unicodedata2.category(chr(point)), other)
        return self[point]


_UNACCENTED = _ByCategory({"Mn": None}, {})
_PRINTABLE = _ByCategory({"Mn": None, "Nd": "0", "Cc": None}, _PLAIN)


def ccnet(text: str) -> str:
    """Each digit becomes a zero: `Café 3.14` gives `cafe 0.00`."""
    return _decomposed(text.strip().lower()).translate(_PRINTABLE)


def datatrove(text: str) -> str:
    """Each number becomes a zero: `Café 3.14` gives `cafe 0`."""
    bare = _decomposed(_compiled(_NUMBER).sub("0", text.lower())).translate(_UNACCENTED)
    return bare.strip().translate(_PRINTABLE)


FORMS: dict[str, Callable[[str], str]] = {"ccnet": ccnet, "datatrove": datatrove}


def units(form: str, text: str) -> list[str]:
    """The pieces of a text that the form changes one by one."""
    return list(_compiled(_UNITS[form]).findall(text))


@cache
def _compiled(pattern: str) -> Any:
    import regex  # most commands start without it

    return regex.compile(pattern)


def _decomposed(text: str) -> str:
    return text if text.isascii() else unicodedata2.normalize("NFD", text)
