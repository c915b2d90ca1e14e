"""The commands that make something of a corpus: train, count, classes."""

import time
from collections.abc import Iterable
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import tallygram
from tallygram.base.errors import require
from tallygram.base.options import ADD_K, CLASSES, KINDS, NETWORKS, ORDER, SMOOTHINGS
from tallygram.cli import options
from tallygram.cli.options import option
from tallygram.cli.output import note, say, say_json_list, size

if TYPE_CHECKING:
    from tallygram.model import LanguageModel
    from tallygram.storage.atomic import FilePath
    from tallygram.text.corpus import Corpus


@click.command()
@options.output
@options.reads_text
@option("--kind", KINDS, "The kind of model", "ngram")
@option("--order", int, "The length of the longest n-gram.", ORDER)
@options.training_tokenizer
@option("--like", str, "Use this model's tokenizer and normalisation.", metavar="MODEL")
@option("--smoothing", SMOOTHINGS, "The smoother", "kneser-ney")
@option("--prune", str, "By order, drop n-grams seen at most this often, as in 0,0,1.", "0")
@options.budget
@option("--add-k", float, f"The k of add-k; by default {ADD_K}.")
@option(
    "--tune",
    str,
    "Held-out text to fit discounts and weights on, or to stop a network.",
    metavar="FILE",
)
@option("--classes", str, "A word-to-class table, or synonyms a group a line.", metavar="FILE")
@option("--vocab", str, "The tokens to know, one a line.", metavar="FILE")
@option("--vocab-size", int, "Know at most this many tokens.")
@option("--min-count", int, "Know only the tokens seen this often.", 1)
@option("--minutes", float, "A network's time to train.")
@option("--device", str, "Where a network trains: auto, cpu or cuda.", "auto")
@option("--seed", int, "Of a network's first weights.", 0)
@option(
    "--checkpoint", str, "A network's saved state; by default MODEL.checkpoint.", metavar="FILE"
)
@options.plot
@options.counts
@options.memory
@options.cluster
@options.threads
def train(corpus: "Corpus", output: str, plot: str | None, **choices: Any) -> None:
    """Train a model on text."""
    from tallygram.storage.atomic import is_stream

    started = time.perf_counter()
    others = "tune", "vocab", "classes", "tokenizer", "dictionary", "like"
    check_output(output, inputs := [*corpus.paths, *map(choices.get, others)])
    if choices["kind"] in NETWORKS and not choices["checkpoint"] and not is_stream(Path(output)):
        choices["checkpoint"] = f"{output}.checkpoint"
    if plot:
        from tallygram.recipes.charts import check_chart

        require(choices["kind"] in NETWORKS, "--plot draws the curve of a neural kind")
        require(Path(plot).resolve() != Path(output).resolve(), "give --plot another name than -o")
        check_chart(plot)
        check_output(plot, inputs)
    with tallygram.progress():
        choices |= {"encoding": corpus.encoding, "field": corpus.field, "arpa": is_arpa(output)}
        model = tallygram.train(corpus, **choices)
        model.save(output, threads=choices["threads"])
    if choices["checkpoint"] and Path(choices["checkpoint"]).resolve() != Path(output).resolve():
        Path(choices["checkpoint"]).unlink(missing_ok=True)
    summarize(model, output, started, trained=True)
    if plot:
        from tallygram.recipes.charts import plot_curve

        plot_curve(model.curve, plot)


@click.command()
@options.reads_text
@option("--order", int, "The n-grams' length; by default one more than the prefix's.")
@option("--prefix", str, "Only the n-grams that begin so.", "", callback=options.typed)
@option("-k", int, "Only this many.")
@options.tokenizing
@options.counts
@options.threads
@options.json
def count(corpus: "Corpus", json: bool, **choices: Any) -> None:
    """Count n-grams, commonest first."""
    from tallygram.recipes.counting import tally

    tokenizing = options.arpa_choices(choices)
    tokenizer = tallygram.load_tokenizer(tokenizing.pop("tokenizer"), **tokenizing)
    with tallygram.progress():
        found = tally(corpus, tokenizer, **choices)
    if json:
        say_json_list([{"ngram": gram, "count": n} for gram, n in rows] for rows in found.rows())
    else:
        for text in found.texts():
            say([text])


@click.command()
@click.option("-o", "--output", required=True, metavar="FILE", help="The table to write.")
@options.reads_text
@option("--count", int, "How many classes.", CLASSES)
@options.tokenizing
@options.counts
@options.threads
def classes(corpus: "Corpus", output: str, **choices: Any) -> None:
    """Cluster words, and write each with its class."""
    from tallygram.storage.atomic import replacing

    check_output(output, [*corpus.paths, choices["tokenizer"], choices["dictionary"]])
    with tallygram.progress():
        table = tallygram.classes(corpus, **choices)
    with replacing(output) as file:
        file.writelines(f"{word}\t{number}\n".encode() for word, number in table.items())
    note(f"{output}: {len(table):,} words in {len(set(table.values())):,} classes")


def check_output(output: str, inputs: Iterable["FilePath | None"]) -> None:
    """Fail before the work if the output cannot be written, or is one of the inputs or globs."""
    from tallygram.storage.atomic import check_writable

    require(output != "-", "name a file to write; for standard output, that is /dev/stdout")
    names = ["/dev/stdin" if name == "-" else str(name) for name in inputs if name]
    for source in (Path(match) for name in names for match in (name, *glob(name, recursive=True))):  # noqa: PTH207
        if source.is_file() and Path(output).is_file() and source.samefile(output):
            raise tallygram.TallygramError(f"{output} is one of the inputs; choose another name")
    check_writable(output)


def is_arpa(output: str) -> bool:
    from tallygram.storage.atomic import plain_suffix

    return plain_suffix(output) == ".arpa"


def summarize(model: "LanguageModel", output: str, started: float, trained: bool = False) -> None:
    facts = model.info()
    tokens = f"{facts['tokens']:,} tokens, " if trained else ""
    ngrams = f"{sum(facts['ngrams']):,} n-grams, " if facts.get("ngrams") else ""
    written = size(Path(output).stat().st_size)
    seconds = time.perf_counter() - started
    note(f"{output}: {tokens}{ngrams}{written}, {seconds:.1f} s")
    if is_arpa(output) and (needed := model.tokenizer.arpa_options()):
        flags = " ".join(f"--{option} {value}" for option, value in needed.items())
        note(f"ARPA holds no tokenizer: load this file with {flags}")
