"""Rules as a notation gives them. They are checked, and their terminals cut into tokens."""

from dataclasses import dataclass, replace

import numpy as np

from tallygram.base.arrays import Indices, offsets_of, ranges
from tallygram.base.errors import TallygramError, excerpt
from tallygram.formats.grammar.source import Source
from tallygram.predictors.grammar.analysis import best_derivations, ending_weights, endless_cycles
from tallygram.predictors.grammar.graphs import components, graph_of, reached
from tallygram.predictors.grammar.rules import MAX_RULE, TOP, Mask, Rules
from tallygram.tokenizers.lookup import END
from tallygram.tokenizers.tokenizer import Tokenizer
from tallygram.tokenizers.vocabulary import Vocabulary

Symbol = int | str  # a nonterminal's number, or a terminal
VOID = 1  # the nonterminal that cannot be spoken


@dataclass(slots=True)
class Nonterminal:
    source: Source
    at: int  # where it is defined, or until then where it is first used
    name: str  # for messages; a group has that of the rule that it is in
    label: str = ""
    defined: bool = False
    weighted: bool = False  # the file gives its weights

    def error(self, cause: str) -> TallygramError:
        return self.source.error(self.at, f"the rule {excerpt(self.name)} {cause}")


class Draft:
    def __init__(self, source: Source) -> None:
        self.nonterminals = [Nonterminal(source, 0, "", defined=True) for _ in (TOP, VOID)]
        self._heads, self._weights, self._tags = [VOID], [1.0], [""]
        self._sides: list[list[Symbol]] = [[]]

    def new(self, nonterminal: Nonterminal) -> int:
        self.nonterminals.append(nonterminal)
        return len(self.nonterminals) - 1

    def add(self, head: int, side: list[Symbol], weight: float = 1.0, tag: str = "") -> None:
        self.nonterminals[head].defined = True
        self._heads.append(head)
        self._sides.append(side)
        self._weights.append(weight)
        self._tags.append(tag)

    def finished(self, tokenizer: Tokenizer, cure: str) -> tuple[Rules, Vocabulary]:
        """The rules that a sentence can use, and their tokens. `cure` is for an undefined rule."""
        for nonterminal in self.nonterminals:
            if not nonterminal.defined:
                raise nonterminal.error(f"is not defined; {cure}")
        rules, words = self._cut(tokenizer)
        rules = self._ending(self._speakable(rules.weighted(rules.weights)))
        callers, called = rules.calls
        used = reached(graph_of(rules.heads[callers], called), [TOP], rules.count)
        rules = rules.weighted(rules.weights * used[rules.heads])
        kept = np.union1d(np.arange(END + 1), rules.symbols[rules.symbols < rules.tokens])
        numbers = np.append(kept, rules.tokens + np.arange(rules.count))
        symbols = np.searchsorted(numbers, rules.symbols)
        return replace(rules, tokens=len(kept), symbols=symbols), words.select(kept)

    def _cut(self, tokenizer: Tokenizer) -> tuple[Rules, Vocabulary]:
        """Each distinct terminal is a line for the tokenizer. Each rule of TOP gets its </s>."""
        count, terminals = len(self.nonterminals), dict[str, int]()
        written = np.array(
            [
                count + terminals.setdefault(s, len(terminals)) if isinstance(s, str) else s
                for side in self._sides
                for s in side
            ],
            np.int64,
        )
        lines = "".join(terminal.replace("\n", " ") + "\n" for terminal in terminals or [""])
        cut = tokenizer.sentences(lines.encode(), False, table := tokenizer.new_table())
        words, heads = table.vocabulary(), np.array(self._heads)
        pool: Indices = np.append(len(words) + np.arange(count), cut.ids)
        starts = np.append(np.arange(count), count + cut.offsets[:-1] + 1)[written]
        sizes = np.append(np.ones(count, np.int64), np.maximum(np.diff(cut.offsets) - 1, 0))[
            written
        ]
        which, positions = ranges(starts, sizes)
        bounds = offsets_of(sizes)[offsets_of(np.array(list(map(len, self._sides))))]
        symbols, lengths, ends = pool[positions], np.diff(bounds), bounds[1:][heads == TOP]
        self._refuse(heads[lengths > MAX_RULE], f"has over {MAX_RULE:,} words in a row; split it")
        markers = np.repeat(heads, lengths)[symbols <= END]
        self._refuse(markers, "has <s>, </s> or <unk> as a word; leave it out")
        rules = Rules(
            len(words),
            [nonterminal.label for nonterminal in self.nonterminals],
            self._tags,
            heads,
            np.array(self._weights),
            lengths + (heads == TOP),
            np.insert(symbols, ends, END),
            np.insert(positions != starts[which], ends, False).astype(np.uint8),
        )
        return rules, words

    def _speakable(self, rules: Rules) -> Rules:
        """Without the rules that need VOID, whose weight goes to their alternatives."""
        if not (finishing := _finishing(rules, rules.heads >= 0)).all():
            callers, called = rules.calls
            stuck = ~finishing[rules.heads[callers]] & ~finishing[called]
            cause, _ = next(
                components(graph_of(rules.heads[callers[stuck]], called[stuck])), ([], 0)
            )
            self._refuse(
                np.array(cause or np.flatnonzero(~finishing)),
                "can never finish; give it an alternative, of a weight above 0, "
                "that does not lead back to it",
            )
        if VOID not in rules.calls[1]:
            return rules
        if not (finishing := _finishing(rules, rules.heads != VOID))[TOP]:
            starts = rules.calls[1][rules.heads[rules.calls[0]] == TOP]
            self._refuse(starts, "allows no sentence, since every way has <VOID>; take one out")
        return rules.weighted(rules.weights * rules.made_of(True, finishing))

    def _ending(self, rules: Rules) -> Rules:
        """Weights that the file gives are refused, and equal ones mended, if they may never end."""
        try:
            cycles = list(endless_cycles(rules))
        except TallygramError as error:
            raise TallygramError(f"{self.nonterminals[TOP].source.name}: {error}") from error
        for members in cycles:
            self._refuse(
                np.array([member for member in members if self.nonterminals[member].weighted]),
                "has weights under which generation may never end; "
                "give less to the alternatives that lead back to it",
            )
            rules = rules.weighted(ending_weights(rules, members))
        return rules

    def _refuse(self, nonterminals: Indices, cause: str) -> None:
        if len(nonterminals):
            raise self.nonterminals[nonterminals.min()].error(cause)


def _finishing(rules: Rules, usable: Mask) -> Mask:
    return best_derivations(rules, usable)[1] >= 0
