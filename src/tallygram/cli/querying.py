"""The commands that ask a model about text: score, eval, predict, complete, generate."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

import tallygram
from tallygram.base.errors import require
from tallygram.base.options import COMPLETION_TOKENS, COMPLETIONS, LINE_TOKENS, PREDICTIONS
from tallygram.cli import options
from tallygram.cli.building import check_output
from tallygram.cli.options import option
from tallygram.cli.output import as_json, note, report, row_as_json, say, table

if TYPE_CHECKING:
    from tallygram.model import LanguageModel
    from tallygram.tasks.explain import Explanation
    from tallygram.tasks.generate import Step
    from tallygram.text.corpus import Corpus


@click.command()
@options.opens_model
@options.reads_text
@option("--explain", bool, "Add each token, with its score and the order matched.")
@options.bos
@option("--eos/--no-eos", bool, "Whether the text ends a sentence.", True)
@options.cache
@options.threads
@options.json
def score(
    lm: "LanguageModel",
    corpus: "Corpus",
    explain: bool,
    threads: int | None,
    json: bool,
    **ends: bool,
) -> None:
    """Print each line's log10 probability."""
    if explain and (json or ends["cache"] or sys.stdout.isatty()):
        for rows in lm.explain_stream(corpus, **ends):
            say([_explained(lm, rows, json)])
        return
    if explain:
        for lines in lm.explain_lines(corpus, bos=ends["bos"], eos=ends["eos"], threads=threads):
            say(lines)
        return
    with tallygram.progress(enabled=not sys.stdout.isatty()):
        for scores in lm.score_stream(corpus, threads=threads, **ends):
            say(row_as_json({"score": s}) if json else f"{s:.6f}" for s in scores.tolist())


@click.command("eval")
@options.opens_model
@options.reads_text
@options.cache
@option("--by-order", bool, "Measure with each length of context.")
@options.plot
@options.threads
@options.json
def evaluate(
    lm: "LanguageModel",
    corpus: "Corpus",
    by_order: bool,
    plot: str | None,
    json: bool,
    **choices: Any,
) -> None:
    """Measure perplexity and its companions."""
    require(by_order or not plot, "--plot is for --by-order")
    if not lm.predictor.normalized:
        note("stupid back-off's scores are not probabilities, so it has no perplexity")
    if by_order:
        require(not choices.pop("cache"), "give --by-order or --cache, not both")
        return _evaluate_by_order(lm, corpus, plot, json, **choices)
    with tallygram.progress():
        evaluation = lm.evaluate(corpus, **choices)
    report(asdict(evaluation), json)


def _evaluate_by_order(
    lm: "LanguageModel", corpus: "Corpus", plot: str | None, json: bool, threads: int | None
) -> None:
    from tallygram.recipes.charts import check_chart, plot_orders

    if plot:
        check_chart(plot)
        check_output(plot, corpus.paths)
    with tallygram.progress():
        rows = lm.evaluate_by_order(corpus, threads=threads)
    if json:
        say([as_json([{"order": n, **asdict(row)} for n, row in enumerate(rows, 1)])])
    else:
        cells = [
            [
                str(n),
                f"{row.perplexity:.2f}" if row.perplexity else "-",
                f"{row.matched_length:.2f}",
            ]
            for n, row in enumerate(rows, 1)
        ]
        say(table([["order", "perplexity", "matched length"], *cells]))
    if plot:
        plot_orders(rows, plot)


@click.command()
@options.opens_model
@options.text
@option("-k", int, "How many.", PREDICTIONS)
@options.bos
@options.cache
@options.json
def predict(lm: "LanguageModel", json: bool, **choices: Any) -> None:
    """Print the likeliest next tokens."""
    rows = lm.predict(**choices)
    if json:
        say([as_json([{"token": token, "probability": chance} for token, chance in rows])])
    else:
        say(f"{lm.tokenizer.spelled(token)}\t{chance:.6g}" for token, chance in rows)


@click.command()
@options.opens_model
@options.text
@option("-k", int, "How many.", COMPLETIONS)
@option("--max-tokens", int, f"By default {COMPLETION_TOKENS}, or with --whole {LINE_TOKENS}.")
@option("--whole", bool, "Finished lines only.")
@options.bos
@options.cache
@options.json
def complete(lm: "LanguageModel", json: bool, **choices: Any) -> None:
    """Print the likeliest ways to go on from a text."""
    rows = lm.complete(**choices, once=True)
    if json:
        say([as_json([row._asdict() for row in rows])])
    else:
        say(f"{row.text}\t{row.probability:.6g}" for row in rows)


@click.command()
@options.opens_model
@options.text
@option("-n", click.IntRange(1), "How many lines.", 1)
@option("--max-tokens", int, "The most tokens to add.", LINE_TOKENS)
@option("--temperature", float, "Below 1 is tamer; 0 is greedy.", 1.0)
@option("--top-k", int, "Sample among this many best tokens.")
@option("--top-p", float, "Sample among the best tokens that have this much probability.")
@option("--min-p", float, "Leave out tokens with less than this share of the best one's.")
@option("--repetition-penalty", float, "Above 1, tokens already used are rarer.", 1.0)
@option("--beam", int, "Do not sample: search with a beam this wide.")
@option("--seed", click.IntRange(0), "The same seed gives the same text.")
@option("--trace", bool, "Print each step's context, probability and token.")
@options.bos
@options.cache
@options.json
def generate(
    lm: "LanguageModel", n: int, seed: int | None, trace: bool, json: bool, **choices: Any
) -> None:
    """Write sentences."""
    from numpy.random import default_rng

    random, results, spelled = default_rng(seed), [], lm.tokenizer.spelled
    for _ in range(n):
        steps: list[Step] = []
        line = lm.generate(seed=random, trace=steps.append if trace else None, **choices)
        if json:
            traced: dict[str, Any] = {"steps": [step._asdict() for step in steps]} if trace else {}
            results.append({"text": line} | traced)
        else:
            say([*(f"{s.context}\t{s.probability:.6g}\t{spelled(s.token)}" for s in steps), line])
    if json:
        say([as_json(results)])


def _explained(lm: "LanguageModel", rows: "Explanation", json: bool) -> str:
    from tallygram.tasks.tabulating import line_of

    if json:
        total = sum(row.score for row in rows)
        return row_as_json({"score": total, "tokens": [row._asdict() for row in rows]})
    if sys.stdout.isatty():
        from rich.console import Console

        Console(soft_wrap=True).print(rows)
    return line_of(rows, lm.tokenizer)
