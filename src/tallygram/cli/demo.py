"""`tallygram demo`: train, then score, complete and generate."""

import random
import re
import time
from itertools import islice
from typing import TYPE_CHECKING

import click

import tallygram
from tallygram.cli import options
from tallygram.cli.output import note, say

if TYPE_CHECKING:
    from tallygram.model import LanguageModel

_MOST_LINES = 200_000
_HELD_OUT = 20  # one line in this many


@click.command()
@click.argument("file", required=False)
@options.encoding
@options.field
def demo(file: str | None, encoding: str | None, field: str | None) -> None:
    """Train a small model, then show scoring, completion and generation.

    With no FILE, the text is Python's language reference.
    """
    note("The first run compiles Tallygram's kernels, which takes some seconds.")
    texts = _reference() if file is None else tallygram.read(file, encoding=encoding, field=field)
    every = (line.strip() for text in texts for line in text.split("\n"))
    lines = list(islice(filter(None, every), _MOST_LINES))
    if not lines:
        raise tallygram.TallygramError(f"{file} is empty: no text; give at least one line")
    held_out = lines[_HELD_OUT - 1 :: _HELD_OUT]
    del lines[_HELD_OUT - 1 :: _HELD_OUT]

    started = time.perf_counter()
    lm = tallygram.train(iter(lines))
    facts, name = lm.info(), file or "Python's language reference"
    seconds = time.perf_counter() - started
    say([f"Trained a 5-gram model on {name}:"])
    say([f"  {facts['tokens']:,} tokens, {sum(facts['ngrams']):,} n-grams, {seconds:.1f} s"])
    if held_out:
        perplexity = lm.evaluate(iter(held_out)).perplexity
        say([f"  perplexity {perplexity:.1f} on {len(held_out):,} lines that it has not seen"])

    sentence = min((held_out or lines)[:100], key=lambda line: abs(len(line.encode()) - 60))[:200]
    tokens = [token.encode() for token in lm.tokenizer.tokenize(sentence)]
    random.Random(0).shuffle(tokens)
    say(["", "Scores (log10) of a sentence, and of its tokens shuffled:"])
    say(f"  {lm.score(text):7.1f}  {text}" for text in (sentence, lm.tokenizer.join(tokens)))

    opening = max((text for text, _ in lm.complete("", 10, 2, once=True)), key=len)
    typed = opening[:-2] if opening[-4:].isascii() and opening[-4:].isalpha() else opening
    say(["", f"Completions of {typed!r}:"])
    say(f"  {chance:7.1%}  {text}" for text, chance in lm.complete(typed, once=True))

    say(["", "Generated:"])
    say(f"  {lm.generate(max_tokens=30, temperature=0.8, seed=seed)}" for seed in range(5))


def demo_models() -> dict[str, "LanguageModel"]:
    """The demo's model, then one of the same text's characters to compare it with."""
    lines = _reference()
    return {
        "demo": tallygram.train(iter(lines)),
        "demo-char": tallygram.train(iter(lines), order=7, tokenizer="char"),
    }


def _reference() -> list[str]:
    """The sentences of the language reference's prose, each once."""
    from pydoc_data.topics import topics

    blocks = (block for topic in topics.values() for block in topic.split("\n\n"))
    prose = (" ".join(block.split()) for block in blocks if re.match(r" *[A-Z]", block))
    sentences = (part for text in prose for part in re.split(r"(?<=\.) (?=[A-Z])", text))
    return list(dict.fromkeys(sentence for sentence in sentences if sentence.endswith(".")))
