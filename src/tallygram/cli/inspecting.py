"""The commands that show what is in a model: info, vocab, tokenize."""

from typing import TYPE_CHECKING, Any

import click

import tallygram
from tallygram.base.errors import require
from tallygram.base.options import PREDICTIONS, TOKENIZERS
from tallygram.cli import options
from tallygram.cli.building import check_output
from tallygram.cli.output import as_json, report, row_as_json, say

if TYPE_CHECKING:
    from tallygram.model import LanguageModel
    from tallygram.text.corpus import Corpus


@click.command()
@options.opens_model
@options.json
def info(lm: "LanguageModel", json: bool) -> None:
    """Show what is in a model, and the options that shaped it."""
    report(lm.info(), json)


@click.command()
@options.opens_model
@options.json
def vocab(lm: "LanguageModel", json: bool) -> None:
    """Print a model's tokens in order of id, one a line."""
    say([as_json(lm.vocabulary[:])] if json else map(lm.tokenizer.spelled, lm.vocabulary[:]))


@click.command()
@click.argument("model")
@click.argument("word", default="", callback=options.typed)
@click.option("-o", "--output", metavar="FILE", help="Write them all, in word2vec's text format.")
@options.option("-k", int, "How many neighbours.", PREDICTIONS)
@options.json
def embeddings(model: str, word: str, output: str | None, k: int, json: bool) -> None:
    """Print a word's nearest neighbours in a neural model, or export its embeddings."""
    require(word or output, "give a WORD, or -o FILE")
    if output:
        check_output(output, [model])
    lm = tallygram.load(model)
    if output:
        lm.save_embeddings(output)
    rows = lm.neighbours(word, k) if word else []
    if json:
        say([as_json([{"token": token, "cosine": cosine} for token, cosine in rows])])
    else:
        say(f"{lm.tokenizer.spelled(token)}\t{cosine:.3f}" for token, cosine in rows)


@click.command()
@click.argument("source", metavar="TOKENIZER_OR_MODEL")
@options.reads_text
@options.arpa_tokenizing
@options.json
def tokenize(
    source: str, corpus: "Corpus", tokenizer: str | None, json: bool, **choices: Any
) -> None:
    """Print each line's tokens, spelled as in an exported ARPA file."""
    from tallygram.recipes.loading import holds_grammar, load_words
    from tallygram.text.corpus import is_foreign_model
    from tallygram.tokenizers.choosing import Choices

    if tokenizer or (
        source not in TOKENIZERS and (is_foreign_model(source) or holds_grammar(source))
    ):
        splitter = Choices(tokenizer, **choices).applied(*load_words(source), source)
    else:
        splitter = tallygram.load_tokenizer(source, **choices)
    for block in corpus.blocks():
        lines = splitter.spaced_lines(block.data)
        say((row_as_json(line.split(" ") if line else []) for line in lines) if json else lines)
