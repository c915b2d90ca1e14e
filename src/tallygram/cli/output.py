"""Results go to standard output and notes to standard error. Neither can steer a terminal."""

import json
import math
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

import orjson

_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")


def say(lines: Iterable[str]) -> None:
    _write("\n".join([*lines, ""]), sys.stdout)


def say_json_list(parts: Iterable[list[Any]]) -> None:
    """One list, of parts that are not empty and are never all held."""
    _write("[", sys.stdout)
    for number, part in enumerate(parts):
        _write("," * bool(number) + row_as_json(part)[1:-1], sys.stdout)
    say(["]"])


def note(message: str) -> None:
    _write(f"{message}\n", sys.stderr)


def as_json(value: Any) -> str:
    """One line of strict JSON, which has null for an infinity."""
    return json.dumps(_finite(value), ensure_ascii=False)


def row_as_json(row: Any) -> str:
    """The same many times faster, for rows of text and numbers, which are never deep."""
    return orjson.dumps(row).decode()


def report(facts: Mapping[str, Any], in_json: bool) -> None:
    width = max(map(len, facts)) + 2
    rows = (f"{key.replace('_', ' '):{width}}{_shown(value)}" for key, value in facts.items())
    say([as_json(facts)] if in_json else rows)


def table(rows: list[list[str]]) -> list[str]:
    """The first column to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e5 else f"{count / 1e3:.1f} kB"


def _write(text: str, stream: TextIO) -> None:
    if stream.isatty():
        text = _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    stream.write(text)
    stream.flush()


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _shown(value: Any) -> str:
    if value == []:
        return "-"
    if isinstance(value, list):
        return (" | " if isinstance(value[0], list) else " ").join(map(_shown, value))
    if isinstance(value, float):
        return str(round(value, 5))
    return "-" if value is None else str(value)
