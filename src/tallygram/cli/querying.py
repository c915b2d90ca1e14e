"""The commands that ask a model about text: score, eval, predict, complete, generate."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import tallygram
from tallygram.base import options
from tallygram.base.errors import require
from tallygram.cli.options import (
    ArpaTokenizer,
    Bos,
    Case,
    Encoding,
    Field,
    Files,
    Json,
    Model,
    Normalize,
    Text,
    Threads,
    corpus,
    open_model,
)
from tallygram.cli.output import as_json, note, report, say

if TYPE_CHECKING:
    from tallygram.model import LanguageModel
    from tallygram.tasks.generate import Step

HowMany = Annotated[int, Option("-k", help="How many.")]


def score(
    model: Model,
    files: Files = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each token, with its score and the order matched.")
    ] = False,
    bos: Bos = True,
    eos: Annotated[bool, Option(help="Whether the text ends a sentence.")] = True,
    tokenizer: ArpaTokenizer = None,
    case: Case = None,
    normalize: Normalize = None,
    encoding: Encoding = None,
    field: Field = None,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Print each line's log10 probability."""
    texts, lm = corpus(files, encoding, field), open_model(model, tokenizer, case, normalize)
    if explain:
        for text in texts:
            say([_explained(lm, text, bos, eos, json)])
        return
    if not files and sys.stdin.isatty():
        threads = 1  # each line is answered before the next is read
    with tallygram.progress(enabled=not sys.stdout.isatty()):
        for scores in lm.score_stream(texts, bos=bos, eos=eos, threads=threads):
            say(as_json({"score": s}) if json else f"{s:.6f}" for s in scores.tolist())


def evaluate(
    model: Model,
    files: Files = None,
    tokenizer: ArpaTokenizer = None,
    case: Case = None,
    normalize: Normalize = None,
    encoding: Encoding = None,
    field: Field = None,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Measure perplexity and its companions."""
    texts, lm = corpus(files, encoding, field), open_model(model, tokenizer, case, normalize)
    with tallygram.progress():
        evaluation = lm.evaluate(texts, threads=threads)
    if evaluation.perplexity is None:
        note("stupid back-off's scores are not probabilities, so it has no perplexity")
    report(asdict(evaluation), json)


def predict(
    model: Model,
    text: Text = "",
    k: HowMany = options.PREDICTIONS,
    bos: Bos = True,
    tokenizer: ArpaTokenizer = None,
    case: Case = None,
    normalize: Normalize = None,
    json: Json = False,
) -> None:
    """Print the likeliest next tokens."""
    lm = open_model(model, tokenizer, case, normalize)
    rows = lm.predict(text, k, bos=bos)
    if json:
        say([as_json([{"token": token, "probability": chance} for token, chance in rows])])
    else:
        say(f"{lm.tokenizer.spelled(token)}\t{chance:.6g}" for token, chance in rows)


def complete(
    model: Model,
    text: Text = "",
    k: HowMany = options.COMPLETIONS,
    max_tokens: Annotated[
        int | None,
        Option(
            help="The most tokens to add.  "
            f"[default: {options.COMPLETION_TOKENS}, or with --whole {options.LINE_TOKENS}]"
        ),
    ] = None,
    whole: Annotated[bool, Option("--whole", help="Finished lines only.")] = False,
    bos: Bos = True,
    tokenizer: ArpaTokenizer = None,
    case: Case = None,
    normalize: Normalize = None,
    json: Json = False,
) -> None:
    """Print the likeliest ways to go on from a text."""
    lm = open_model(model, tokenizer, case, normalize)
    rows = lm.complete(text, k, max_tokens, whole=whole, bos=bos)
    if json:
        say([as_json([row._asdict() for row in rows])])
    else:
        say(f"{row.text}\t{row.probability:.6g}" for row in rows)


def generate(
    model: Model,
    text: Text = "",
    n: Annotated[int, Option("-n", help="How many lines.")] = 1,
    max_tokens: Annotated[int, Option(help="The most tokens to add.")] = options.LINE_TOKENS,
    temperature: Annotated[float, Option(help="Below 1 is tamer; 0 is greedy.")] = 1.0,
    top_k: Annotated[int | None, Option(help="Sample among this many best tokens.")] = None,
    top_p: Annotated[
        float | None, Option(help="Sample among the best tokens that have this much probability.")
    ] = None,
    min_p: Annotated[
        float | None, Option(help="Leave out tokens with less than this share of the best's.")
    ] = None,
    repetition_penalty: Annotated[float, Option(help="Above 1, used tokens are rarer.")] = 1.0,
    beam: Annotated[int | None, Option(help="Search with a beam this wide; do not sample.")] = None,
    seed: Annotated[int | None, Option(min=0, help="The same seed gives the same text.")] = None,
    trace: Annotated[
        bool, Option("--trace", help="Print each step's context, probability and token.")
    ] = False,
    bos: Bos = True,
    tokenizer: ArpaTokenizer = None,
    case: Case = None,
    normalize: Normalize = None,
    json: Json = False,
) -> None:
    """Write sentences."""
    require(n >= 1, "n must be at least 1")
    lm = open_model(model, tokenizer, case, normalize)
    from numpy.random import default_rng

    random, results = default_rng(seed), []
    for _ in range(n):
        steps: list[Step] = []
        line = lm.generate(
            text,
            max_tokens,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            min_p=min_p,
            repetition_penalty=repetition_penalty,
            beam=beam,
            seed=random,
            bos=bos,
            trace=steps.append if trace else None,
        )
        if json:
            traced: dict[str, Any] = {"steps": [s._asdict() for s in steps]} if trace else {}
            results.append({"text": line} | traced)
        else:
            spelled = lm.tokenizer.spelled
            say([*(f"{s.context}\t{s.probability:.6g}\t{spelled(s.token)}" for s in steps), line])
    if json:
        say([as_json(results)])


def _explained(lm: "LanguageModel", text: str, bos: bool, eos: bool, json: bool) -> str:
    rows = lm.explain(text, bos, eos)
    total = sum(row.score for row in rows)
    if json:
        return as_json({"score": total, "tokens": [row._asdict() for row in rows]})
    cells = (
        f"{lm.tokenizer.spelled(row.token)} {row.score:.4f} {'unknown' if row.unknown else row.order}"
        for row in rows
    )
    return "\t".join([f"{total:.6f}", *cells])
