"""Charts, by Matplotlib."""

from typing import Any

from tallygram.base.errors import require
from tallygram.base.extras import optional
from tallygram.recipes.comparing import Comparison
from tallygram.storage.atomic import FilePath, plain_suffix, replacing

_FORMATS = (".png", ".svg", ".pdf")


def check_chart(path: FilePath) -> None:
    """Fail now, not after the work, if no chart could be drawn."""
    require(plain_suffix(path) in _FORMATS, f"a chart's name must end in {', '.join(_FORMATS)}")
    optional("matplotlib", "plot")


def plot_comparison(comparison: Comparison, path: FilePath) -> None:
    rows, characters = comparison.tokenizers, comparison.characters
    names = [row.tokenizer for row in rows]
    sizes = [row.huffman_bits for row in rows] + list(comparison.encoding_bits.values())
    panels = {
        "Unknown tokens, %": (names, [100 * row.unknown for row in rows]),
        "Bits a character, Huffman": (
            [*names, *comparison.encoding_bits],
            [s / characters for s in sizes],
        ),
        "Tokens a line": (names, [row.tokens_per_line for row in rows]),
        "Words cut apart, %": (names, [100 * row.wholeness.cut for row in rows if row.wholeness]),
        "N-gram model, bits a byte": (names, [row.bits_per_byte for row in rows]),
    }
    panels = {title: panel for title, panel in panels.items() if panel[1]}
    size = 3.2 * len(panels), 2 + 0.3 * len(rows)
    figure = optional("matplotlib.figure", "plot").Figure(size, layout="constrained")
    figure.suptitle("Tokenizers on held-out text (shorter bars are better)")
    for axes, (title, (labels, values)) in zip(
        figure.subplots(1, len(panels)), panels.items(), strict=True
    ):
        _bars(axes, labels, values, len(rows))
        axes.set_title(title, fontsize=10)
    with replacing(path) as file:
        figure.savefig(file, format=plain_suffix(path)[1:], dpi=150)


def _bars(axes: Any, labels: list[str], values: list[float], coloured: int) -> None:
    colours = ["#3b6fb6" if i < coloured else "#b0b4ba" for i in range(len(values))]
    axes.bar_label(axes.barh(range(len(values)), values, color=colours), fmt="%.3g", padding=3)
    axes.set_yticks(range(len(values)), labels, parse_math=False)
    axes.set(xticks=[], xlim=(0, 1.25 * max(values) or 1))
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
