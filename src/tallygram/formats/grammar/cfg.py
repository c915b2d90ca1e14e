"""NLTK's notation: `S -> NP VP [0.9] | 'hello' [0.1]`, with or without the probabilities."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from tallygram.base.errors import excerpt
from tallygram.formats.grammar.draft import Draft, Nonterminal, Symbol
from tallygram.formats.grammar.source import Lexeme, Source
from tallygram.predictors.grammar.rules import TOP

CURE = "define it, or put it in quotes if it is a word"

_ROUNDING = 0.0101  # of the sum of a rule's probabilities, as NLTK allows
_LEXEME = re.compile(
    r"""[^\S\n]+ | \#.* | \\[^\S\n]*\n
    | (?P<mark> -> | [|\n] | %[^\S\n]*start\b )
    | (?P<word> '[^'\n]*' | "[^"\n]*" )
    | \[[^\S\n]* (?P<weight> (?:[0-9]+\.?[0-9]*|\.[0-9]+) (?:[eE][-+]?[0-9]+)? ) [^\S\n]*\]
    | (?P<name> (?:(?!->)[^\s'"|\[\]\#\\])+ )
    | (?P<other> \S+ )""",
    re.VERBOSE,
)


def read_cfg(source: Source) -> Draft:
    return _Reader(source).read()


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source, self._draft = source, Draft(source)
        self._numbers: dict[str, int] = {}
        self._weights: dict[int, list[float | None]] = defaultdict(list)

    def read(self) -> Draft:
        start, lexemes = None, self._source.lexemes(_LEXEME)
        for blank, group in groupby(lexemes, lambda lexeme: lexeme.kind in ("\n", "end")):
            if blank:
                continue
            first, *rest = group
            rest.append(Lexeme("|", "", rest[-1].at if rest else first.at))
            if first.kind.startswith("%") and [lexeme.kind for lexeme in rest] == ["name", "|"]:
                start = self._number(rest[0])
            elif first.kind != "name":
                raise self._source.unexpected(first, "a rule, as in S -> NP VP")
            elif rest[0].kind != "->":
                raise self._source.unexpected(rest[0], f"-> after {excerpt(first.text)}")
            else:
                self._rule(first, rest[1:])
        if not self._weights:
            raise self._source.error(0, "there are no rules; write one, as in S -> 'hello'")
        self._check_weights()
        self._draft.add(TOP, [start or next(iter(self._weights))])
        return self._draft

    def _rule(self, name: Lexeme, lexemes: list[Lexeme]) -> None:
        if (head := self._number(name)) not in self._weights:
            self._draft.nonterminals[head].at = name.at
        for side, weight in self._alternatives(lexemes):
            self._weights[head].append(weight)
            self._draft.add(head, side, 1.0 if weight is None else weight)

    def _alternatives(self, lexemes: list[Lexeme]) -> Iterator[tuple[list[Symbol], float | None]]:
        side: list[Symbol] = []
        weight = None
        for lexeme in lexemes:
            if lexeme.kind == "|":
                yield side, weight
                side, weight = [], None
            elif lexeme.kind == "name":
                side.append(self._number(lexeme))
            elif lexeme.kind == "word":
                side.append(lexeme.text[1:-1])
            elif lexeme.kind == "weight" and weight is None:
                weight = float(lexeme.text)
            else:
                wanted = "a rule's name, a word in quotes, | or one probability such as [0.5]"
                raise self._source.unexpected(lexeme, wanted)

    def _check_weights(self) -> None:
        for head, weights in self._weights.items():
            nonterminal = self._draft.nonterminals[head]
            given = [weight for weight in weights if weight is not None]
            nonterminal.weighted = bool(given)
            if 0 < len(given) < len(weights):
                raise nonterminal.error("has alternatives with no probability; give each one")
            if given and not abs(sum(given) - 1) <= _ROUNDING:
                raise nonterminal.error(f"has probabilities that sum to {sum(given):g}; make it 1")

    def _number(self, name: Lexeme) -> int:
        if name.text not in self._numbers:
            nonterminal = Nonterminal(self._source, name.at, name.text, name.text)
            self._numbers[name.text] = self._draft.new(nonterminal)
        return self._numbers[name.text]
