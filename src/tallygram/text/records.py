"""JSONL: one record on a line, its text in one field."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import orjson

from tallygram.base.errors import TallygramError, excerpt
from tallygram.storage.atomic import FilePath, plain_suffix
from tallygram.text.blocks import Block

Record = dict[str, Any]

JSONL_SUFFIXES = (".jsonl", ".ndjson")

_PLAIN = "to read it as plain text, pass --field ''"
_JSON = re.compile(
    rb'\s*(?:\[\s*)?\{\s*"(?:[^"\\\n]|\\.)*"\s*:'
)  # a record's start, even a bad one's
_ESCAPED = re.compile(rb"\\u00[5-7]")
_TOKEN = re.compile(rb'("(?:[^"\\]++|\\.)*+")(\s*:)?|[][{}]')


def default_field(path: FilePath, start: bytes) -> str:
    """Where a file that starts so has its text; nowhere, if it is plain lines."""
    return "text" if plain_suffix(path) in JSONL_SUFFIXES or _JSON.match(start) else ""


def texts_of_records(block: Block, field: str) -> Block:
    """A block of records as the block of their texts. A blank line is an empty text."""
    texts = [text for _, _, text in records_of(block, field)]
    return replace(Block.of(texts, block.source, block.first), records=True)


def records_of(block: Block, field: str) -> Iterator[tuple[bytes, Record, str]]:
    """Each line without its blanks, its record and its text. A blank line has an empty record."""
    for number, line in enumerate(bare_lines(block), block.first):
        try:
            record = _parsed(line) if line else {}
            yield line, record, _text_of(record, field) if line else ""
        except (json.JSONDecodeError, LookupError) as error:
            cause = error.args[0]
            if isinstance(error, json.JSONDecodeError):
                cause = f"not JSON ({error.msg}); JSONL has one record a line, or {_PLAIN}"
            raise TallygramError(f"{block.source}, line {number}: {cause}") from error


def bare_lines(block: Block) -> Iterator[bytes]:
    return map(bytes.strip, block.data.split(b"\n")[:-1])


def may_have(block: Block, keys: Iterable[str]) -> bool:
    """False only if no record has one of these keys, which are of small letters and `_`."""
    return any(orjson.dumps(key) in block.data for key in keys) or bool(_ESCAPED.search(block.data))


def renamed(line: bytes, names: dict[str, str]) -> bytes:
    """A record with some of its outermost keys renamed, and all its other bytes as they were."""
    depth = 0

    def change(token: re.Match[bytes]) -> bytes:
        nonlocal depth
        depth += (token[0] in b"[{") - (token[0] in b"]}")
        name = names.get(json.loads(token[1])) if depth == 1 and token[2] else None
        return orjson.dumps(name) + token[2] if name else token[0]

    return _TOKEN.sub(change, line)


def _parsed(line: bytes) -> Any:
    """Python's own parser also takes what Python writes: NaN, and numbers of any size."""
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError as error:
        try:
            return json.loads(line.decode(), parse_int=float)
        except (ValueError, RecursionError):
            raise error from None


def _text_of(record: object, field: str) -> str:
    """The field, which may be a path such as `meta.title`."""
    if not isinstance(record, dict):
        raise LookupError(f"not a JSON object; JSONL has one record a line, or {_PLAIN}")
    value: object = record
    for key in [field] if field in record else field.split("."):
        if not isinstance(value, dict) or key not in value:
            fields = ", ".join(map(excerpt, list(record)[:10]))
            raise LookupError(
                f"the record has no field {field!r}; choose among {fields} with --field"
            )
        value = value[key]
    if not isinstance(value, str):
        shown = excerpt(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
        raise LookupError(
            f"field {field!r} holds {shown}, not text; "
            "mend the record, or choose another field with --field"
        )
    return value
