"""Charts, by Matplotlib."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tallygram.base.errors import require
from tallygram.base.extras import optional
from tallygram.storage.atomic import FilePath, plain_suffix, replacing

if TYPE_CHECKING:
    from tallygram.recipes.comparing import Comparison
    from tallygram.tasks.evaluate import Evaluation

_BLUE = "#3b6fb6"
_FORMATS = (".png", ".svg", ".pdf")


def check_chart(path: FilePath) -> None:
    """Fail now, not after the work, if no chart could be drawn."""
    require(plain_suffix(path) in _FORMATS, f"a chart's name must end in {', '.join(_FORMATS)}")
    optional("matplotlib", "plot")


def plot_comparison(comparison: "Comparison", path: FilePath) -> None:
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
    heading = "Tokenizers on held-out text (shorter bars are better)"
    with _chart(path, heading, list(panels), 2 + 0.3 * len(rows)) as plots:
        for axes, (labels, values) in zip(plots, panels.values(), strict=True):
            _bars(axes, labels, values, len(rows))


def plot_orders(rows: "list[Evaluation]", path: FilePath) -> None:
    panels = {
        "Perplexity": [row.perplexity for row in rows],
        "Mean length of the matched n-gram": [row.matched_length for row in rows],
    }
    orders = range(1, len(rows) + 1)
    with _chart(path, "How far back context helps", list(panels), 3) as plots:
        for axes, values in zip(plots, panels.values(), strict=True):
            axes.plot(orders, values, "o-", color=_BLUE)
            axes.set(xlabel="Order", xticks=orders[:: len(rows) // 12 + 1], ylim=(0, None))
            axes.spines[["top", "right"]].set_visible(False)


def plot_curve(curve: list[dict[str, float]], path: FilePath) -> None:
    names = {"loss": "training, with dropout and a sampled softmax", "tune_loss": "held-out"}
    with _chart(path, "Training", ["Loss a token, in nats"], 4) as (axes,):
        for key in filter(curve[0].__contains__, names):
            points = [(point["tokens"], point[key]) for point in curve if key in point]
            axes.plot(*zip(*points, strict=True), label=names[key])
        axes.set_xlabel("Tokens trained on")
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)


@contextmanager
def _chart(path: FilePath, heading: str, titles: list[str], height: float) -> Iterator[list[Any]]:
    """A row of panels, which is saved when they have been drawn."""
    size = max(3.2 * len(titles), 7), height
    figure = optional("matplotlib.figure", "plot").Figure(size, layout="constrained")
    figure.suptitle(heading)
    plots = list(figure.subplots(1, len(titles), squeeze=False)[0])
    for axes, title in zip(plots, titles, strict=True):
        axes.set_title(title, fontsize=10)
    yield plots
    with replacing(path) as file:
        figure.savefig(file, format=plain_suffix(path)[1:], dpi=150)


def _bars(axes: Any, labels: list[str], values: list[float], coloured: int) -> None:
    colours = [_BLUE if i < coloured else "#b0b4ba" for i in range(len(values))]
    axes.bar_label(axes.barh(range(len(values)), values, color=colours), fmt="%.3g", padding=3)
    axes.set_yticks(range(len(values)), labels, parse_math=False)
    axes.set(xticks=[], xlim=(0, 1.25 * max(values) or 1))
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
