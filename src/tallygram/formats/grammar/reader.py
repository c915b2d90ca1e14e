"""Reads a grammar in either notation."""

from collections.abc import Iterable

from tallygram.base.errors import require
from tallygram.formats.grammar import cfg, imports
from tallygram.formats.grammar.sniffing import notation_of
from tallygram.formats.grammar.source import read_source
from tallygram.predictors.grammar.rules import Rules
from tallygram.tokenizers.tokenizer import Tokenizer


def read_grammar(
    chunks: Iterable[bytes], name: str, encoding: str | None, tokenizer: Tokenizer
) -> tuple[Rules, Tokenizer]:
    """The rules, and the tokenizer with their vocabulary."""
    require(
        tokenizer.name in ("word", "space"),
        f"a grammar's tokenizer must be word or space; got {tokenizer.name}",
    )
    source = read_source(chunks, name, encoding)
    if notation_of(source.text, name) == "jsgf":
        rules, words = imports.read_jsgf(source, encoding).finished(tokenizer, imports.CURE)
    else:
        rules, words = cfg.read_cfg(source).finished(tokenizer, cfg.CURE)
    return rules, tokenizer.with_vocabulary(words)
