"""`tallygram tokenizer`: learn a tokenizer, and compare several."""

import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

import tallygram
from tallygram.base.options import BPE_TOKENS, ORDER
from tallygram.cli import options
from tallygram.cli.building import check_output
from tallygram.cli.options import option
from tallygram.cli.output import as_json, note, say, table

if TYPE_CHECKING:
    from tallygram.recipes.comparing import Comparison
    from tallygram.recipes.subwords import Merge
    from tallygram.text.corpus import Corpus


@click.group()
def tokenizer() -> None:
    """Learn a BPE tokenizer, or compare tokenizers."""


@tokenizer.command()
@click.option("-o", "--output", required=True, metavar="FILE", help="The tokenizer.json to write.")
@options.reads_text
@option("--vocab-size", int, "At most this many tokens.", BPE_TOKENS)
@option("--byte-level", bool, "Start from bytes, not characters.")
@option("--jieba", bool, "Learn no token across jieba's words.")
@options.dictionary
@option("--trace", bool, "Print each merge and its count; for a short text, the tokens after it.")
@options.counts
@options.threads
def train(corpus: "Corpus", output: str, trace: bool, **choices: Any) -> None:
    """Learn BPE, and write it as Hugging Face's tokenizer.json."""
    started, merges = time.perf_counter(), list["Merge"]()
    check_output(output, [*corpus.paths, choices["dictionary"]])
    with tallygram.progress():
        learned = tallygram.train_tokenizer(
            corpus, trace=merges.append if trace else None, **choices
        )
    learned.save(output)
    for left, right, times, sequence in merges:
        after = [" ".join(map(learned.spelled, sequence))] if sequence else []
        say(["\t".join([f"{learned.spelled(left)} {learned.spelled(right)}", str(times), *after])])
    note(f"{output}: {len(learned.vocabulary):,} tokens, {time.perf_counter() - started:.1f} s")


@tokenizer.command()
@click.argument("source", metavar="FILE")
@click.argument("tokenizers", metavar="TOKENIZER...", nargs=-1, required=True)
@option("--test", str, "The held-out text; by default every tenth line of FILE.", metavar="FILE")
@option("--words", str, "Words that should stay whole, one a line.", metavar="FILE")
@option("--gold", str, "Or sentences with spaces between such words.", metavar="FILE")
@option("--order", int, "Of the n-gram models.", ORDER)
@option("--vocab-size", int, f"For bpe; by default {BPE_TOKENS}.")
@options.dictionary
@options.encoding
@options.field
@options.plot
@options.json
def compare(plot: str | None, json: bool, **choices: Any) -> None:
    """Measure tokenizers on held-out text."""
    if plot:
        from tallygram.recipes.charts import check_chart

        files = [choices[name] for name in ("source", "test", "words", "gold", "dictionary")]
        check_chart(plot)
        check_output(plot, [*files, *choices["tokenizers"]])
    with tallygram.progress():
        comparison = tallygram.compare_tokenizers(**choices)
    say([as_json(asdict(comparison))] if json else _report(comparison))
    if plot:
        from tallygram.recipes.charts import plot_comparison

        plot_comparison(comparison, plot)


def _report(comparison: "Comparison") -> list[str]:
    rows, characters = comparison.tokenizers, comparison.characters
    cells = {
        "": [row.tokenizer for row in rows],
        "vocabulary": [f"{row.vocabulary:,}" for row in rows],
        "unknown tokens": [f"{row.unknown:.2%}" for row in rows],
        "decodes back": ["yes" if row.lossless else "no" for row in rows],
        "bits a character, fixed width": [f"{row.fixed_bits / characters:.2f}" for row in rows],
        "bits a character, Huffman": [f"{row.huffman_bits / characters:.2f}" for row in rows],
        "tokens a line, mean": [f"{row.tokens_per_line:.1f}" for row in rows],
        "tokens a line, 95th percentile": [f"{row.tokens_per_line_95:.0f}" for row in rows],
        "characters a token": [f"{row.characters_per_token:.2f}" for row in rows],
        "words cut apart": [f"{row.wholeness.cut:.1%}" for row in rows if row.wholeness],
        "n-gram model, bits a byte": [f"{row.bits_per_byte:.3f}" for row in rows],
    }
    sizes = (f"{name} {bits / characters:.2f}" for name, bits in comparison.encoding_bits.items())
    lines = table([[label, *values] for label, values in cells.items() if values])
    lines += ["", f"Held out: {comparison.lines:,} lines. Bits a character: {', '.join(sizes)}."]
    for row in rows:
        if row.wholeness and row.wholeness.examples:
            cuts = (
                f"{word} as {' '.join(parts).strip()}"
                for word, parts in row.wholeness.examples.items()
            )
            lines.append(f"{row.tokenizer} cuts {'; '.join(cuts)}")
    return lines
