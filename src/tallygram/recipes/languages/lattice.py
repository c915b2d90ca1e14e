"""A sentence as every word that it may hold, for a built-in grammar to choose among."""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Array
from tallygram.model import LanguageModel
from tallygram.predictors.grammar.earley import EDGE
from tallygram.recipes.loading import load
from tallygram.tokenizers.lookup import END

LANGUAGES = ("zh", "en")


class Word(NamedTuple):
    start: int
    end: int
    tag: str = ""  # its part of speech; empty where the rules spell the word out


class Reading(NamedTuple):
    """One way to take the pieces from `first` to before `last`."""

    first: int
    last: int
    terminal: str  # a part of speech, in capitals, or the word itself, in lower case
    cost: float  # how unlikely it is, as a negative natural log


Tagged = tuple[list[tuple[int, int]], list[Reading]]  # the pieces' spans, and their readings


@cache
def built_in(language: str) -> LanguageModel:
    return load(Path(__file__).with_name(f"{language}.jsgf"), tokenizer="space")


def lattice(language: str, text: str) -> tuple[list[Word], Array]:
    """The readings that the grammar has a terminal for, as words and as edges, and then </s>."""
    terminals = _terminals(language)
    spans, readings = import_module(f"tallygram.recipes.languages.{language}").tagged(text)
    kept = sorted((r for r in readings if r.terminal in terminals), key=lambda r: r.last)
    words = [
        Word(spans[first][0], spans[last - 1][1], terminal * terminal.isupper())
        for first, last, terminal, _ in kept
    ]
    edges = [(first, last, terminals[terminal], -cost) for first, last, terminal, cost in kept]
    return words, np.array([*edges, (len(spans), len(spans) + 1, END, 0)], EDGE)


@cache
def _terminals(language: str) -> dict[str, int]:
    return {word: i for i, word in enumerate(built_in(language).vocabulary[:]) if i > END}
