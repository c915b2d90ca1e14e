"""How a token's bytes are written down. `<0xHH>` stands for one byte."""

import re

MARKERS = (b"<unk>", b"<s>", b"</s>")  # in the order of their ids

_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_UNSAFE = re.compile(r"[\s\0-\x1f\x7f\ufeff\udc80-\udcff]|<(?=0x[0-9A-F]{2}>|(?:/?s|unk|UNK)>$)")
_ESCAPE = re.compile(rb"<0x([0-9A-F]{2})>")


def readable(token: bytes) -> str:
    """The token as a string. Only parts of characters are escaped."""
    try:
        return token.decode()
    except UnicodeDecodeError:
        return _STRAY_BYTE.sub(_escaped, token.decode(errors="surrogateescape"))


def escape(token: bytes) -> str:
    """The token as one ARPA word: with no whitespace, part of a character or look of a marker."""
    return _UNSAFE.sub(_escaped, token.decode(errors="surrogateescape"))


def unescape(word: bytes) -> bytes:
    return _ESCAPE.sub(lambda match: bytes([int(match[1], 16)]), word)


def _escaped(match: re.Match[str]) -> str:
    return "".join(f"<0x{byte:02X}>" for byte in match[0].encode(errors="surrogateescape"))
