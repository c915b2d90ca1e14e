"""Puts `word` tokens together again, as a person would write them."""

from collections.abc import Iterable
from functools import lru_cache

from tallygram.tokenizers.rules import Kind, Rules

QUOTES = {'"', "'", "`"}
_TIGHT = {"/", "@", "\\", "--", "—", "–", "٫", "٬"}  # no space on either side
_BEFORE = (Kind.OPENER, Kind.UNSPACED)  # no space after these
_AFTER = (Kind.CLOSER, Kind.UNSPACED, Kind.DOT, Kind.COMMA, Kind.APOSTROPHE)  # none before these
_DOMAINS = {"com", "org", "edu", "gov", "cn", "io", "html"}


def join_words(tokens: Iterable[str], rules: Rules) -> str:
    """`He said , " 你 好 ! "` gives `He said, "你好!"`. Adding a token never changes the rest."""
    pieces: list[str] = []
    quoted: set[str] = set()
    space, before, last = False, "", ""
    for token in tokens:
        leans_left, leans_right = _leanings(token[0], rules)
        if token in QUOTES:
            possessive = token == "'" and last.endswith("s")
            leans_left = token in quoted or possessive
            leans_right = not leans_left
            quoted = quoted - {token} if leans_left else quoted | {token}
        elif token in _TIGHT:
            leans_left = leans_right = True
        elif token in ("+", "#"):  # C++ and C#, but a + b and #tag
            leans_left = last in ("C", token)
            leans_right = token == "#" and not leans_left
        elif last == ".":
            leans_left |= before == "www" or token in _DOMAINS
        elif last == ":":
            leans_left |= len(before) <= len(token) == 2 and (before + token).isdigit()
        fuses = token[0] in ".-" and last[-1:] == token[0]
        pieces += (" " * (fuses or (space and not leans_left)), token)
        space, before, last = not leans_right, last, token
    return "".join(pieces)


@lru_cache(1 << 13)
def _leanings(character: str, rules: Rules) -> tuple[bool, bool]:
    kind = rules.kind(character)
    return kind in _AFTER, kind in _BEFORE
