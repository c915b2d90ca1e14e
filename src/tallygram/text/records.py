"""JSONL: one record on a line, its text in one field."""

import orjson

from tallygram.base.errors import TallygramError, excerpt
from tallygram.text.blocks import Block

_LINES_SNIFFED = 5


def looks_like_records(data: bytes) -> bool:
    """Whether the first few lines that are not blank all hold JSON objects."""
    if not data.lstrip().startswith(b"{"):
        return False
    lines = data.lstrip().split(b"\n", _LINES_SNIFFED)[:_LINES_SNIFFED]
    try:
        return all(isinstance(orjson.loads(line), dict) for line in lines if line.strip())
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
                cause = f"not JSON ({error.msg}); JSONL has one whole record on each line"
            raise TallygramError(f"{block.source}, line {number}: {cause}") from error
    return Block.of(texts, block.source, block.first)


def _text_of(record: object, field: str) -> str:
    """The field, which may be a path such as `meta.title`."""
    if not isinstance(record, dict):
        raise LookupError("not a JSON object; to read plain text, pass --field ''")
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
