"""JSONL: one record on a line, its text in one field."""

import re
from dataclasses import replace

import orjson

from tallygram.base.errors import TallygramError, excerpt
from tallygram.text.blocks import Block

_PLAIN = "to read it as plain text, pass --field ''"
_JSON = re.compile(rb'\s*(?:\[\s*\{\s*"|\{\s*\n\s*")[^"\n]*"\s*:')


def looks_like_records(data: bytes) -> bool:
    """Whether the first line holds a JSON object, or begins JSON that is laid out another way."""
    if not data.lstrip().startswith(b"{"):
        return bool(_JSON.match(data))
    try:
        return bool(_JSON.match(data) or orjson.loads(data.lstrip().partition(b"\n")[0]))
    except orjson.JSONDecodeError:
        return False


def texts_of_records(block: Block, field: str) -> Block:
    """A block of records as the block of their texts. A blank line is an empty text."""
    texts = []
    for number, line in enumerate(block.data.split(b"\n")[:-1], block.first):
        try:
            texts.append(_text_of(orjson.loads(line), field) if line.strip() else "")
        except (orjson.JSONDecodeError, LookupError) as error:
            cause = error.args[0]
            if isinstance(error, orjson.JSONDecodeError):
                cause = f"not JSON ({error.msg}); JSONL has one record a line, or {_PLAIN}"
            raise TallygramError(f"{block.source}, line {number}: {cause}") from error
    return replace(Block.of(texts, block.source, block.first), records=True)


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
        shown = excerpt(orjson.dumps(value))
        raise LookupError(f"field {field!r} holds {shown}, not text; choose another with --field")
    return value
