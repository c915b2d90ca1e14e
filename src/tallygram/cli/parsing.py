"""The command that shows a sentence's tree and roles: parse."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import tallygram
from tallygram.base.errors import require
from tallygram.cli import options
from tallygram.cli.output import as_json, note, say

if TYPE_CHECKING:
    from tallygram.model import LanguageModel


@click.command()
@click.argument("grammar")
@click.argument("text", callback=options.typed)
@options.arpa_tokenizing
@options.option("--encoding", str, "The grammar's encoding, if it is not UTF-8 or in its header.")
@options.json
def parse(grammar: str, text: str, json: bool, **choices: Any) -> None:
    """Print a sentence's best tree and the roles of its parts.

    GRAMMAR is a file in JSGF or NLTK's notation, a model saved from one, zh or en.
    """
    from tallygram.recipes.languages.lattice import LANGUAGES

    lm = None if grammar in LANGUAGES else tallygram.load(grammar, **choices)
    require(lm or not any(choices.values()), f"{grammar} has its own tagger, and takes no options")
    result = tallygram.parse(lm or grammar, text)
    if json:
        say([as_json(result.as_dict())])
    elif result.tree:
        width = max((len(role) for role, _ in result.roles), default=0)
        say(_drawn(result.tree))
        say(["", *(f"{role:{width}}  {words}" for role, words in result.roles)] * bool(width))
        say(["", f"log10 probability {result.log10_probability:.6f}"])
    else:
        say(["no parse"])
    if not result.tree:
        note(_reason(lm, text) if lm else f"the rules of {grammar} do not cover this sentence")


def _drawn(tree: dict[str, Any] | str, first: str = "", rest: str = "") -> Iterator[str]:
    """A node whose children are all words takes one line."""
    if isinstance(tree, str):
        yield first + tree
    elif all(isinstance(child, str) for child in tree["children"]):
        yield first + " ".join([f"{tree['label']}:", *tree["children"]])
    else:
        yield first + tree["label"]
        for child in tree["children"][:-1]:
            yield from _drawn(child, f"{rest}├─ ", f"{rest}│  ")
        yield from _drawn(tree["children"][-1], f"{rest}└─ ", f"{rest}   ")


def _reason(lm: "LanguageModel", text: str) -> str:
    row, spelled = next(row for row in lm.explain(text) if row.expected), lm.tokenizer.spelled
    expected = " ".join(map(spelled, row.expected))
    return f"at character {row.span[0] + 1}, found {spelled(row.token)}; expected: {expected}"
