"""The commands that show what is in a model: info, vocab, tokenize."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import tallygram
from tallygram.base import options
from tallygram.base.errors import require
from tallygram.cli.options import (
    ArpaTokenizer,
    Case,
    Encoding,
    Field,
    Files,
    Json,
    Model,
    Normalize,
    corpus,
    open_model,
)
from tallygram.cli.output import as_json, report, say

_SOURCES = f"{', '.join(options.TOKENIZERS)} or a model"


def info(
    model: Model,
    tokenizer: ArpaTokenizer = None,
    case: Case = None,
    normalize: Normalize = None,
    json: Json = False,
) -> None:
    """Show what is in a model, and the options that shaped it."""
    report(open_model(model, tokenizer, case, normalize).info(), json)


def vocab(
    model: Model,
    tokenizer: ArpaTokenizer = None,
    case: Case = None,
    normalize: Normalize = None,
    json: Json = False,
) -> None:
    """Print a model's tokens in order of id, one a line."""
    lm = open_model(model, tokenizer, case, normalize)
    say([as_json(lm.vocabulary[:])] if json else map(lm.tokenizer.spelled, lm.vocabulary[:]))


def tokenize(
    source: Annotated[str, Argument(metavar="TOKENIZER_OR_MODEL", help=f"{_SOURCES}.")],
    files: Files = None,
    tokenizer: ArpaTokenizer = None,
    case: Case = None,
    normalize: Normalize = None,
    encoding: Encoding = None,
    field: Field = None,
    json: Json = False,
) -> None:
    """Print each line's tokens, spelled as in an exported ARPA file."""
    texts = corpus(files, encoding, field)
    if source in options.TOKENIZERS:
        splitter = tallygram.load_tokenizer(source, normalize=normalize, case=case)
    else:
        require(Path(source).exists(), f"{source} is not a file; give {_SOURCES}")
        splitter = open_model(source, tokenizer, case, normalize).tokenizer
    for block in texts.blocks():
        lines = splitter.spaced_lines(block.data)
        say((as_json(line.split(" ") if line else []) for line in lines) if json else lines)
