"""Tells a grammar and its notation from the start of a file, with nothing heavy imported."""

import re

from tallygram.formats.grammar.source import marked_encoding
from tallygram.storage.atomic import plain_suffix

HEAD_BYTES = 1 << 16
JSGF_SUFFIXES = (".jsgf", ".gram", ".jsg")

_SUFFIXES = dict.fromkeys(JSGF_SUFFIXES, "jsgf") | {".cfg": "cfg", ".pcfg": "cfg"}
_OPENING = re.compile(
    r"""(?: \s | \#(?!(?i:JSGF))[^\r\n]* | //[^\r\n]* | /\*.*?\*/ )*+
    (?: (?P<jsgf> \#(?i:JSGF) | grammar\s+[^\s;]+\s*; | (?:public|import)\s*< | <[^<>\n]+>\s*= )
      | (?P<cfg> %\s*start\b | \S+?[ \t]*-> ) )""",
    re.VERBOSE | re.DOTALL,
)


def notation_of(text: str, name: str) -> str | None:
    """`jsgf` or `cfg`. The name decides only if the text does not, so a fault gets its line."""
    opening = _OPENING.match(text)
    return opening.lastgroup if opening else _SUFFIXES.get(plain_suffix(name))


def is_grammar(head: bytes, name: str) -> bool:
    text = head.decode(marked_encoding(head) or "utf-8", "replace").replace("\0", "")
    return "\\data\\" not in text and bool(notation_of(text.removeprefix("\ufeff"), name))
