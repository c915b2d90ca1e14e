"""Joins a JSGF file to those that it imports, which must lie in its folder or below."""

import re
from pathlib import Path

from tallygram.base.errors import excerpt
from tallygram.formats.grammar.draft import Draft
from tallygram.formats.grammar.jsgf import Jsgf
from tallygram.formats.grammar.sniffing import JSGF_SUFFIXES
from tallygram.formats.grammar.source import Lexeme, Source, read_source
from tallygram.predictors.grammar.rules import TOP
from tallygram.text.files import open_input

CURE = "define it, or import it"

_NAME = re.compile(r"[\w$-]+(\.[\w$-]+)*")


def read_jsgf(source: Source, encoding: str | None) -> Draft:
    """A sentence is any of the file's public rules, each as likely as the others."""
    linker = _Linker(source, encoding)
    if not (starts := linker.files[0].public.values()):
        raise source.error(0, "no rule is public; write public before the rule of a sentence")
    for start in starts:
        linker.draft.add(TOP, [start])
    for file in linker.files:  # which grows
        linker.link(file)
    return linker.draft


class _Linker:
    def __init__(self, source: Source, encoding: str | None) -> None:
        self.draft, self._encoding = Draft(source), encoding
        self.files = [Jsgf(source, self.draft)]
        self._folder = Path(source.name).parent
        self._by_path = {Path(source.name).resolve(): self.files[0]}

    def link(self, file: Jsgf) -> None:
        """Define each name that a file leaves open as the rule of another file."""
        offered: dict[str, set[int]] = {}
        for lexeme in file.imports:
            grammar = lexeme.text.rpartition(".")[0]
            for rule, number in self._public(file, lexeme).items():
                for name in (rule, f"{grammar.rpartition('.')[2]}.{rule}"):
                    offered.setdefault(name, set()).add(number)
        for name, number in file.numbers.items():
            if (nonterminal := self.draft.nonterminals[number]).defined:
                continue
            grammar, _, rule = name.rpartition(".")
            meanings = offered.get(name, set())
            if grammar and grammar in (file.name, file.name.rpartition(".")[2]):
                meanings = {file.numbers[rule]} if rule in file.numbers else set()
            elif grammar and not meanings:
                meanings = {*self._public(file, Lexeme("rule", name, nonterminal.at)).values()}
            if len(meanings) > 1:
                raise nonterminal.error("is in several imports; write it as <grammar.rule>")
            for meaning in meanings:
                self.draft.add(number, [meaning])

    def _public(self, file: Jsgf, name: Lexeme) -> dict[str, int]:
        """The rules that <grammar.rule> or <grammar.*> means."""
        grammar, _, rule = name.text.rpartition(".")
        if not _NAME.fullmatch(grammar):
            raise file.source.unexpected(name, "<grammar.rule> or <grammar.*>, with no path")
        other = self._open(file.source, name.at, grammar)
        if rule == "*":
            return other.public
        if rule not in other.public:
            cause = f"{other.source.name} has no public rule {excerpt(rule)}; make it public there"
            raise file.source.error(name.at, cause)
        return {rule: other.public[rule]}

    def _open(self, source: Source, at: int, grammar: str) -> Jsgf:
        last = grammar.rpartition(".")[2]
        stems = (grammar.replace(".", "/"), grammar, last)
        paths = (self._folder / (stem + suffix) for stem in stems for suffix in JSGF_SUFFIXES)
        if not (path := next(filter(Path.is_file, paths), None)):
            cause = f"the grammar {grammar} is missing; put {last}.jsgf or {last}.gram beside this"
            raise source.error(at, cause)
        if not (real := path.resolve()).is_relative_to(self._folder.resolve()):
            raise source.error(at, f"{path} is a link out of the grammar's folder; copy it in")
        if real not in self._by_path:
            with open_input(path) as file:
                other = read_source(file.chunks(), file.name, self._encoding)
            self._by_path[real] = Jsgf(other, self.draft)
            self.files.append(self._by_path[real])
        return self._by_path[real]
