"""The commands that make a model of finished ones: convert, mix, prune."""

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

import tallygram
from tallygram.base.errors import require
from tallygram.cli import options
from tallygram.cli.building import check_output, is_arpa, summarize
from tallygram.cli.options import option
from tallygram.cli.output import as_json, note, say

if TYPE_CHECKING:
    from tallygram.model import LanguageModel


@click.command()
@click.argument("source", metavar="IN")
@click.argument("output", metavar="OUT")
@option(
    "--quantize",
    click.IntRange(2, 16),
    "Make it compact, with scores of so many bits.",
    metavar="BITS",
)
@options.arpa_tokenizing
@option("--encoding", str, "An ARPA file's encoding, if it is not UTF-8.")
@options.memory
@options.threads
def convert(
    source: str, output: str, quantize: int | None, encoding: str | None, **choices: Any
) -> None:
    """Convert to the model file or ARPA, from either or from a KenLM binary.

    OUT is ARPA if its name ends in .arpa, or that and .gz, .bz2, .xz or .zst.
    """
    require(not (quantize and is_arpa(output)), "ARPA has no compact form; name a model file")
    require(
        not (quantize and choices["memory"]), "--quantize works in memory, and takes no --memory"
    )

    def converted(lm: "LanguageModel") -> "LanguageModel":
        return lm.quantize(quantize, threads=choices["threads"]) if quantize else lm

    _rework([source], output, [], choices, converted, encoding)


@click.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@options.output
@option("--weights", str, "Each model's share, as in 0.7,0.3; by default equal.")
@option("--tune", str, "Held-out text to fit the weights on.", metavar="FILE")
@option("--exact", bool, "Keep n-gram models apart, and mix them at each query.")
@options.arpa_tokenizing
@options.encoding
@options.field
@options.threads
@options.json
def mix(models: tuple[str, ...], output: str, json: bool, **choices: Any) -> None:
    """Interpolate models, whose orders and vocabularies may differ."""
    from tallygram.recipes.mixing import weights_for

    weights_for(choices["weights"], len(models))
    require(not (choices["exact"] and is_arpa(output)), "ARPA cannot hold an --exact mixture")
    lm = _rework(
        models, output, [choices["tune"]], choices, lambda *parts: tallygram.mix(parts, **choices)
    )
    weights = lm.info()["weights"]
    if json:
        say([as_json({"weights": weights})])
    else:
        note(f"weights: {','.join(f'{weight:.4g}' for weight in weights)}")


@click.command()
@click.argument("model")
@options.output
@options.budget
@option("--threshold", float, "Drop the n-grams that lower perplexity by less than this share.")
@option("--order", int, "Drop the orders above this.")
@option("--vocab", str, "Drop the words that start no line of this lexicon.", metavar="FILE")
@options.arpa_tokenizing
@options.encoding
@options.threads
def prune(model: str, output: str, **choices: Any) -> None:
    """Make an n-gram model smaller."""
    from tallygram.tasks.shrinking import Limits

    Limits.of(*map(choices.get, ("ngrams", "size", "threshold", "order", "vocab", "encoding")))
    _rework(
        [model],
        output,
        [choices["vocab"]],
        choices,
        lambda lm: lm.prune(arpa=is_arpa(output), **choices),
    )


def _rework(
    sources: Sequence[str],
    output: str,
    others: list[str | None],
    choices: dict[str, Any],
    change: Callable[..., "LanguageModel"],
    encoding: str | None = None,
) -> "LanguageModel":
    """Load, change, save. The options for loading alone are taken out of `choices`."""
    started, loading = time.perf_counter(), options.arpa_choices(choices)
    check_output(output, [*sources, *others, loading["tokenizer"], loading["dictionary"]])
    with tallygram.progress():
        how = {name: choices.get(name) for name in ("memory", "temp", "threads")}
        model = change(*options.load_all(sources, loading | {"encoding": encoding}, **how))
        model.save(output, threads=choices["threads"])
    summarize(model, output, started)
    return model
