"""A grammar file as text and as lexemes, with the line of each for messages."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tallygram.base.errors import OptionError, TallygramError, excerpt

MAX_BYTES = 1 << 26

_HEADER = re.compile(rb"\s*#JSGF[ \t]+[^\s;]+[ \t]+([^\s;]+)", re.IGNORECASE)
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


class Lexeme(NamedTuple):
    kind: str
    text: str
    at: int


class Source(NamedTuple):
    name: str
    text: str

    def lexemes(self, pattern: re.Pattern[str]) -> Iterator[Lexeme]:
        """A named group is a kind, and a `mark` is its own kind. The last is always `end`."""
        end = 0
        for match in pattern.finditer(self.text):
            if kind := match.lastgroup:
                text, end = match[kind], match.end() - 1
                yield Lexeme(text if kind == "mark" else kind, text, match.start(kind))
        yield Lexeme("end", "", end)

    def error(self, at: int, cause: str) -> TallygramError:
        line = self.text.count("\n", 0, at) + 1
        return TallygramError(f"{self.name}, line {line}: {cause}")

    def unexpected(self, lexeme: Lexeme, wanted: str) -> TallygramError:
        found = excerpt(lexeme.text) if lexeme.text.strip() else "nothing more"
        return self.error(lexeme.at, f"expected {wanted}; found {found}")


def marked_encoding(data: bytes) -> str | None:
    """What a byte-order mark says."""
    return next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)


def read_source(chunks: Iterable[bytes], name: str, encoding: str | None) -> Source:
    """The encoding is that of the byte-order mark, the option, or a JSGF header, or else UTF-8."""
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > MAX_BYTES:
            raise TallygramError(f"{name}: a grammar's limit is {MAX_BYTES >> 20} MiB; shorten it")
    encoding = marked_encoding(bytes(data[:4])) or encoding or _declared(data, name) or "utf-8"
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        text = data[: error.start].decode(encoding, "replace") + "\0"
    except (LookupError, ValueError) as error:
        raise OptionError(f"encoding must name a text encoding; got {encoding!r}") from error
    source = Source(name, text.replace("\r\n", "\n").replace("\r", "\n"))
    if (at := source.text.find("\0")) >= 0:
        cure = "save it as UTF-8, or give its encoding in a JSGF header or to convert --encoding"
        raise source.error(at, f"the text is not {encoding}; {cure}")
    return source


def _declared(data: bytearray, name: str) -> str | None:
    if not (header := _HEADER.match(data)):
        return None
    encoding = header[1].decode(errors="replace")
    encoding = "iso2022_jp" if encoding.upper() == "JIS" else encoding  # Java's name for it
    try:
        readable = "#".encode(encoding) == b"#"
    except (LookupError, ValueError):
        raise TallygramError(
            f"{name}, line 1: the header's encoding {excerpt(encoding)} is unknown; "
            "write one such as UTF-8, ISO8859-1 or GB18030"
        ) from None
    return encoding if readable else None  # a header that could be read as ASCII is not UTF-16
