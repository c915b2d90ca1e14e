"""One file of the JSpeech Grammar Format. Groups, options, repeats and tags become rules."""

import math
import re
from typing import NamedTuple

from tallygram.base.errors import excerpt
from tallygram.formats.grammar.draft import VOID, Draft, Nonterminal, Symbol
from tallygram.formats.grammar.source import Lexeme, Source

MAX_NESTING = 100  # brackets inside each other

_CLOSERS = {"(": ")", "[": "]"}
_ESCAPE = re.compile(r'\\([\\{}"])')
_LEXEME = re.compile(
    r"""\s+ | //[^\n]* | /\*.*?\*/ | \#(?i:JSGF)\b[^;\n]*;?
    | (?P<mark> [;=|*+()\[\]] )
    | (?P<word> [^\s;=|*+<>()\[\]{}/"]+ )
    | < (?P<rule> [^<>\n]+ ) >
    | " (?P<quoted> (?:[^"\\\n]|\\.)* ) "
    | \{ (?P<tag> (?:[^}\\]|\\.)* ) \}
    | / (?P<weight> [^/\n*][^/\n]* ) /
    | (?P<other> \S+ )""",
    re.VERBOSE | re.DOTALL,
)


class Phrase(NamedTuple):
    """A tag needs a rule. A whole alternative is one, so a list of tagged names needs no more."""

    side: list[Symbol]
    tag: str = ""
    weight: float | None = None


class Jsgf:
    """Reading adds the file's rules to a draft. The names that it does not define stay open."""

    def __init__(self, source: Source, draft: Draft) -> None:
        self.source, self._draft = source, draft
        self.name = ""
        self.imports: list[Lexeme] = []
        self.numbers: dict[str, int] = {}  # of every name that it mentions
        self.public: dict[str, int] = {}
        self._lexemes = source.lexemes(_LEXEME)
        self._next, self._rule = next(self._lexemes), ""
        if self._took("word", "grammar"):
            self.name = self._expect("word", "the grammar's name").text
            self._expect(";", "; after the grammar's name")
        while self._next.kind != "end":
            if self._took("word", "import"):
                self.imports.append(self._expect("rule", "<grammar.rule> or <grammar.*>"))
                self._expect(";", "; after the import")
            else:
                self._definition()

    def _definition(self) -> None:
        public = self._took("word", "public")
        name = self._expect("rule", "a rule's <name>")
        head, self._rule = self._number(name), f"<{name.text}>"
        if (nonterminal := self._draft.nonterminals[head]).defined:
            raise self.source.error(
                name.at, f"the rule {excerpt(self._rule)} is defined twice; join the two with |"
            )
        if name.text in ("NULL", "VOID"):
            raise self.source.error(name.at, f"{self._rule} is built in; choose another name")
        nonterminal.at, nonterminal.label = name.at, name.text
        self._expect("=", "= after the rule's name")
        self._define(head, self._alternatives(0))
        self._expect(";", f"; to end the rule {excerpt(self._rule)}")
        if public:
            self.public[name.text] = head

    def _alternatives(self, depth: int) -> list[Phrase]:
        alternatives: list[Phrase] = []
        while not alternatives or self._took("|"):
            at, weight = self._next.at, self._weight()
            if alternatives and (weight is None) != (alternatives[0].weight is None):
                raise self.source.error(at, "give a weight to every alternative, or to none")
            items = [self._item(depth)]
            while self._next.kind in ("word", "rule", "quoted", "(", "["):
                items.append(self._item(depth))
            if len(items) > 1:
                items = [Phrase([symbol for item in items for symbol in self._side(item)])]
            alternatives.append(Phrase(items[0].side, items[0].tag, weight))
        return alternatives

    def _weight(self) -> float | None:
        if not (lexeme := self._took("weight")):
            return None
        try:
            weight = float(lexeme.text.strip().rstrip("fF"))
        except ValueError:
            weight = math.nan
        if not 0 <= weight < 1e300:
            raise self.source.unexpected(lexeme, "a weight of 0 or more, as in /2.5/")
        return weight

    def _item(self, depth: int) -> Phrase:
        """A repeat goes on, and an option is taken, half of the time."""
        item = Phrase(self._unit(depth))
        while lexeme := self._took("tag") or self._took("*") or self._took("+"):
            side = self._side(item)
            if lexeme.kind == "tag":
                item = Phrase(side, _ESCAPE.sub(r"\1", lexeme.text).strip())
            else:
                group, least = self._group(lexeme.at), Phrase(side if lexeme.kind == "+" else [])
                item = Phrase([self._define(group, [Phrase([group, *side]), least])])
        return item

    def _side(self, item: Phrase) -> list[Symbol]:
        return [self._define(self._group(self._next.at), [item])] if item.tag else item.side

    def _unit(self, depth: int) -> list[Symbol]:
        if lexeme := self._took("word"):
            return [lexeme.text]
        if lexeme := self._took("quoted"):
            return [_ESCAPE.sub(r"\1", lexeme.text)]
        if lexeme := self._took("rule"):
            if lexeme.text == "NULL":
                return []
            return [VOID if lexeme.text == "VOID" else self._number(lexeme)]
        opener = self._took("[") or self._expect("(", "a word, a <rule>, ( or [")
        if depth == MAX_NESTING:
            raise self.source.error(
                opener.at, f"brackets nest deeper than the limit of {MAX_NESTING}; name some parts"
            )
        alternatives = self._alternatives(depth + 1)
        self._expect(closer := _CLOSERS[opener.kind], f"{closer} to close the {opener.kind}")
        if len(alternatives) > 1 or (inner := alternatives[0]).weight is not None:
            inner = Phrase([self._define(self._group(opener.at), alternatives)])
        if opener.kind == "(":
            return self._side(inner)
        return [self._define(self._group(opener.at), [inner, Phrase([])])]

    def _define(self, head: int, alternatives: list[Phrase]) -> int:
        nonterminal = self._draft.nonterminals[head]
        nonterminal.weighted = alternatives[0].weight is not None
        for side, tag, weight in alternatives:
            self._draft.add(head, side, 1.0 if weight is None else weight, tag)
        if all(alternative.weight == 0 for alternative in alternatives):
            raise nonterminal.error("has alternatives whose weights are all 0; raise one")
        return head

    def _group(self, at: int) -> int:
        return self._draft.new(Nonterminal(self.source, at, self._rule))

    def _number(self, name: Lexeme) -> int:
        if name.text not in self.numbers:
            nonterminal = Nonterminal(self.source, name.at, f"<{name.text}>")
            self.numbers[name.text] = self._draft.new(nonterminal)
        return self.numbers[name.text]

    def _took(self, kind: str, text: str | None = None) -> Lexeme | None:
        if (lexeme := self._next).kind != kind or text not in (None, lexeme.text):
            return None
        self._next = next(self._lexemes)
        return lexeme

    def _expect(self, kind: str, wanted: str) -> Lexeme:
        if not (lexeme := self._took(kind)):
            raise self.source.unexpected(self._next, wanted)
        return lexeme
