"""Finds tokens in their text, when their tokenizer may have changed it and does not say where."""

import re

_WORD = re.compile(rb"\S+")
_REACH = 64  # bytes that may lie between one token that is found and the next


def aligned(surfaces: list[bytes], text: bytes) -> list[tuple[int, int]]:
    """Each token's bytes. One that is not found has those between its neighbours, less blanks."""
    lowered, spans, at, lost = text.lower(), [], 0, 0

    def settle(end: int) -> None:
        gap = text[at:end]
        start = end - len(gap.lstrip())
        words = [word.span() for word in _WORD.finditer(text, at, end)]
        spans.extend(words if lost == len(words) else [(start, start + len(gap.strip()))] * lost)

    for surface in surfaces:
        start, core = at, surface
        if lost or not surface or not text.startswith(surface, at):
            core = surface.strip().lower()
            start = lowered.find(core, at, at + _REACH * (lost + 1) + len(core)) if core else -1
            if not core and surface and not lost:  # a space that the tokenizer added
                start = at
            elif not core and surface and (word := _WORD.search(text, at)):
                start, core = word.end(), text[word.end() : word.end() + 1]
        if start < 0 or (text[at:start].strip() and not lost):
            lost += 1
            continue
        if lost:
            settle(start)
        spans.append((start, start + len(core)))
        at, lost = start + len(core), 0
    settle(len(text))
    return spans
