"""The commands that make something of a corpus or a model: train, count, convert."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import tallygram
from tallygram.base import options
from tallygram.base.errors import require
from tallygram.cli.options import (
    ArpaTokenizer,
    Case,
    Counts,
    Encoding,
    Field,
    Files,
    Json,
    Model,
    Normalize,
    Threads,
    Tokenizer,
    corpus,
    one_of,
    typed,
)
from tallygram.cli.output import as_json, note, say, size

if TYPE_CHECKING:
    from tallygram.model import LanguageModel
    from tallygram.storage.atomic import FilePath

_OUTPUT_HELP = "The file to write. A name that ends in .arpa or .arpa.gz gives ARPA."


def train(
    output: Annotated[str, Option("--output", "-o", metavar="MODEL", help=_OUTPUT_HELP)],
    files: Files = None,
    kind: Annotated[str, Option(help=f"The kind of model: {one_of(options.KINDS)}.")] = "ngram",
    order: Annotated[int, Option(help="The length of the longest n-gram.")] = options.ORDER,
    tokenizer: Tokenizer = "word",
    smoothing: Annotated[str, Option(help=f"{one_of(options.SMOOTHINGS)}.")] = "kneser-ney",
    prune: Annotated[
        str, Option(help="By order, drop n-grams seen at most this often, as in 0,0,1.")
    ] = "0",
    add_k: Annotated[float | None, Option(help=f"add-k's k.  [default: {options.ADD_K}]")] = None,
    tune: Annotated[str | None, Option(help="Held-out text for jelinek-mercer's weights.")] = None,
    vocab: Annotated[str | None, Option(help="A file of the tokens to know, one a line.")] = None,
    vocab_size: Annotated[int | None, Option(help="Know at most this many tokens.")] = None,
    min_count: Annotated[int, Option(help="Know only tokens seen this often.")] = 1,
    case: Case = None,
    normalize: Normalize = None,
    counts: Counts = False,
    encoding: Encoding = None,
    field: Field = None,
    threads: Threads = None,
) -> None:
    """Train a model on text."""
    started, source = time.perf_counter(), corpus(files, encoding, field)
    extras = [path for name in (tune, vocab) if name for path in tallygram.read(name).paths]
    _check_output(output, [*source.paths, *extras])
    with tallygram.progress():
        model = tallygram.train(
            source,
            kind=kind,
            order=order,
            tokenizer=tokenizer,
            smoothing=smoothing,
            prune=prune,
            add_k=add_k,
            tune=tune,
            vocab=vocab,
            vocab_size=vocab_size,
            min_count=min_count,
            case=case,
            normalize=normalize,
            counts=counts,
            encoding=encoding,
            field=field,
            threads=threads,
        )
        model.save(output, threads=threads)
    _summarize(model, output, started)


def convert(
    model: Model,
    output: Annotated[str, Argument(metavar="OUT", help=_OUTPUT_HELP)],
    tokenizer: ArpaTokenizer = None,
    case: Case = None,
    normalize: Normalize = None,
    encoding: Annotated[str | None, Option(help="An ARPA file's encoding, if not UTF-8.")] = None,
    threads: Threads = None,
) -> None:
    """Convert between the model file and ARPA."""
    started = time.perf_counter()
    _check_output(output, [model])
    with tallygram.progress():
        loaded = tallygram.load(
            model,
            tokenizer=tokenizer,
            case=case,
            normalize=normalize,
            encoding=encoding,
            threads=threads,
        )
        loaded.save(output, threads=threads)
    _summarize(loaded, output, started)


def count(
    files: Files = None,
    order: Annotated[
        int | None, Option(help="The n-grams' length.  [default: the prefix's, plus 1]")
    ] = None,
    prefix: Annotated[str, Option(callback=typed, help="Only n-grams that begin so.")] = "",
    k: Annotated[int | None, Option("-k", help="Only this many.")] = None,
    tokenizer: Tokenizer = "word",
    case: Case = None,
    normalize: Normalize = None,
    counts: Counts = False,
    encoding: Encoding = None,
    field: Field = None,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Count n-grams, commonest first."""
    splitter = tallygram.load_tokenizer(tokenizer, normalize=normalize, case=case)
    with tallygram.progress():
        rows = tallygram.count(
            corpus(files, encoding, field),
            order=order,
            prefix=prefix,
            k=k,
            tokenizer=splitter,
            counts=counts,
            threads=threads,
        )
    if json:
        say([as_json([{"ngram": gram, "count": times} for gram, times in rows])])
    else:
        spelled = {
            token: splitter.spelled(token) for token in {t for gram, _ in rows for t in gram}
        }
        say(f"{' '.join(map(spelled.__getitem__, gram))}\t{times}" for gram, times in rows)


def _check_output(output: str, inputs: Iterable["FilePath"]) -> None:
    from tallygram.storage.atomic import check_writable

    require(output != "-", "name a file to write; for standard output, that is /dev/stdout")
    for source in (Path("/dev/stdin" if path == "-" else path) for path in inputs):
        if source.is_file() and Path(output).is_file() and source.samefile(output):
            raise tallygram.TallygramError(f"{output} is one of the inputs; choose another name")
    check_writable(output)


def _summarize(model: "LanguageModel", output: str, started: float) -> None:
    from tallygram.storage.atomic import plain_suffix

    facts = model.info()
    tokens = f"{facts['tokens']:,} tokens, " if "tokens" in facts else ""
    written = size(Path(output).stat().st_size)
    seconds = time.perf_counter() - started
    note(f"{output}: {tokens}{sum(facts['ngrams']):,} n-grams, {written}, {seconds:.1f} s")
    if plain_suffix(output) == ".arpa" and (needed := model.tokenizer.arpa_options()):
        flags = " ".join(f"--{option} {value}" for option, value in needed.items())
        note(f"ARPA holds no tokenizer: load this file with {flags}")
