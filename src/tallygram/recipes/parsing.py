"""A sentence's best tree under a grammar, and the roles of its parts."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tallygram.base.errors import TallygramError, require
from tallygram.model import LanguageModel
from tallygram.predictors.grammar.chart import require_short
from tallygram.predictors.grammar.derivation import Event, Leaf
from tallygram.predictors.grammar.predictor import GrammarPredictor
from tallygram.predictors.grammar.rules import Rules
from tallygram.recipes.languages.lattice import LANGUAGES, Word, built_in, lattice
from tallygram.recipes.loading import load
from tallygram.storage.atomic import FilePath
from tallygram.storage.container import Tree
from tallygram.tokenizers.tokenizer import Tokenizer

MAX_DEPTH = 200  # of a tree, so that Python and JSON's readers can recurse through it
MAX_NODES = 200_000


class Role(NamedTuple):
    role: str
    text: str


@dataclass(frozen=True)
class Parse:
    """Outside the grammar there is no tree, and the probability is minus infinity."""

    tree: Tree | None  # {"label": str, "children": [tree or token]}
    log10_probability: float  # of this tree, where `score` sums all of the sentence's
    roles: list[Role]  # from left to right
    spans: list[tuple[int, int]] = field(default_factory=list)  # of the roles, in the text

    def as_dict(self) -> Tree:
        """What `parse --json` prints."""
        roles = [role._asdict() for role in self.roles]
        return {"tree": self.tree, "log10_probability": self.log10_probability, "roles": roles}


def parse(grammar: LanguageModel | FilePath, text: str) -> Parse:
    """The likeliest tree of one sentence. `grammar` is a loaded one, a file, `zh` or `en`."""
    if not isinstance(text, str):
        raise TypeError(f"the text must be a string, not {type(text).__name__}")
    require("\n" not in text.strip(), "parse takes one sentence, on one line")
    language = grammar if isinstance(grammar, str) and grammar in LANGUAGES else None
    if not isinstance(grammar, LanguageModel):
        grammar = built_in(language) if language else load(grammar)
    if not isinstance(grammar.predictor, GrammarPredictor):
        kind = grammar.predictor.kind
        raise TallygramError(f"parse needs a grammar, zh or en; this model's kind is {kind}")
    parser, words = grammar.predictor.parser, list[Word]()
    if language:
        words, edges = lattice(language, text)
        prefixes = parser.chart.read_lattice(edges)
    else:
        ids = grammar.tokenizer.sentence_ids(text, eos=True)[1:]
        require_short(len(ids) - 1)
        words = _words(grammar.tokenizer, text)
        prefixes = parser.chart.read(ids)
    if not (best := parser.parse(len(prefixes) - 1)):
        return Parse(None, -math.inf, [])
    tree, found = _assembled(parser.rules, best[1], words, text, nested=not language)
    roles, spans = [Role(role, text[a:b]) for role, a, b in found], [(a, b) for _, a, b in found]
    return Parse(_pruned(tree) if language else tree, best[0], roles, spans)


def _words(tokenizer: Tokenizer, text: str) -> list[Word]:
    starts, ends = tokenizer.normalizer.origins(text)
    return [Word(int(starts[a]), int(ends[b - 1])) for _, a, b in tokenizer.located(text)]


def _pruned(tree: Tree) -> Tree:
    """Without empty nodes, and with each chain of only children cut to its top and its tag."""
    children = [c if isinstance(c, str) else _pruned(c) for c in tree["children"]]
    children = [c for c in children if isinstance(c, str) or c["children"]]
    if len(children) == 1 and isinstance(only := children[0], dict) and only["label"].islower():
        children = only["children"]
    return {"label": tree["label"], "children": children}


class _Open(NamedTuple):
    """A rule whose end has not been read."""

    children: list[Tree | str]  # its own if it has a label, or else those of the tree above
    depth: int
    tagged: bool  # it or a rule above it has a tag
    role: int | None  # its place among the roles


def _assembled(
    rules: Rules, events: Iterable[Event], words: Sequence[Word], text: str, nested: bool
) -> tuple[Tree, list[tuple[str, int, int]]]:
    """The tree, and the roles with their spans. Without `nested`, no role lies in another."""
    top: list[Tree | str] = []
    stack, leaves, start = [_Open(top, 0, False, None)], list[Word](), 0
    roles: list[tuple[str, int, int, bool]] = []  # with leaves from and to, and if it is of <NULL>
    for count, event in enumerate(events):
        children, depth, tagged, role = stack[-1]
        if depth > MAX_DEPTH or count > 2 * MAX_NODES:
            raise TallygramError(
                f"the tree passes the limits of {MAX_DEPTH} levels and {MAX_NODES:,} nodes; "
                "shorten the sentence, or write lists with JSGF's + and *"
            )
        if isinstance(event, Leaf):
            leaves.append(word := words[event.edge])
            start = start if event.glued else word.start
            leaf = text[start : word.end]
            children[len(children) - event.glued :] = [
                {"label": word.tag, "children": [leaf]} if word.tag else leaf
            ]
        elif event is None:
            stack.pop()
            if role is not None:
                tag, first, _, null = roles[role]
                roles[role] = tag, first, len(leaves), null
        else:
            label, tag = rules.labels[rules.heads[event]], rules.tags[event]
            if label:
                children.append({"label": label, "children": (children := [])})
            if shown := bool(tag) and (nested or not tagged):
                roles.append((tag, len(leaves), 0, not rules.sizes[event]))
            role = len(roles) - 1 if shown else None
            stack.append(_Open(children, depth + bool(label), tagged or bool(tag), role))
    ends = [0, *(leaf.end for leaf in leaves)]
    assert isinstance(top[0], dict)
    return top[0], [
        (tag, leaves[first].start if first < last else ends[last], ends[last])
        for tag, first, last, null in roles
        if first < last or null
    ]
