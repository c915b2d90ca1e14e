"""A text shaded by each token's surprise: the one scale for a terminal, a notebook and the page."""

import html
import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from rich.text import Text

_DEEPEST = -6.0  # the score of the full shade: one in a million
_INK = (255, 122, 41)
_OPACITY = 0.8  # of the full shade, through which dark and light letters can both be read
_STEERING = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Run(NamedTuple):
    text: str  # empty for the end of a sentence
    shade: float  # from 0 for certain to 1
    tokens: list[int]  # none between tokens, and several if they are parts of one character


def runs_of(text: str, spans: list[tuple[int, int]], scores: list[float]) -> list[Run]:
    """The text cut at the spans. Tokens that overlap share a run, and their scores add."""
    groups: list[list[int]] = []
    for i, (start, _) in enumerate(spans):
        if groups and start < spans[i - 1][1]:
            groups[-1].append(i)
        else:
            groups.append([i])
    runs, done = list[Run](), 0
    for group in groups:
        start, end = max(spans[group[0]][0], done), max(done, *(spans[i][1] for i in group))
        shade = min(max(0.0, sum(scores[i] for i in group) / _DEEPEST), 1.0)
        runs += Run(text[done:start], 0.0, []), Run(text[start:end], shade, group)
        done = end
    return [run for run in [*runs, Run(text[done:], 0.0, [])] if run.text or run.tokens]


def colour(shade: float) -> str:
    """For CSS. It is translucent, so it suits light and dark pages."""
    return "#" + bytes([*_INK, round(255 * _OPACITY * shade)]).hex()


def as_html(runs: list[Run], notes: list[str]) -> str:
    """`notes` has what to say of each token under the pointer."""
    parts = []
    for run in runs:
        text, note = _inert(_shown(run)), _inert("\n".join(notes[i] for i in run.tokens))
        style = f"background:{colour(run.shade)};border-radius:3px"
        parts.append(f'<span style="{style}" title="{note}">{text}</span>' if run.tokens else text)
    ignored = "tex2jax_ignore mathjax_ignore"  # or a notebook would typeset what is between two $
    style = "white-space:pre-wrap;line-height:1.8"
    return f'<div class="{ignored}" style="{style}">{"".join(parts)}</div>'


def as_rich(runs: list[Run]) -> "Text":
    """Black on the colour over white, since a terminal's own background is unknown."""
    from rich.text import Text

    def style(run: Run) -> str:
        mixed = bytes(round(255 - (255 - part) * _OPACITY * run.shade) for part in _INK)
        return f"#000000 on #{mixed.hex()}" if run.tokens else ""

    return Text.assemble(*((_shown(run), style(run)) for run in runs))


def _shown(run: Run) -> str:
    return _STEERING.sub(lambda match: f"\\u{ord(match[0]):04x}", run.text) or "↵"


def _inert(text: str) -> str:
    return html.escape(text).replace("\n", "&#10;")
