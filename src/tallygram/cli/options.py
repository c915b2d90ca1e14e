"""The arguments and options that several commands share."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

import tallygram
from tallygram.base import options

if TYPE_CHECKING:
    from tallygram.model import LanguageModel
    from tallygram.text.corpus import Corpus


def typed(text: str) -> str:
    """An argument as it was typed, also where the locale says ASCII."""
    try:
        return text.encode(errors="surrogateescape").decode()
    except UnicodeError as error:
        raise BadParameter("it is not UTF-8 text") from error


def one_of(choices: tuple[str, ...]) -> str:
    return f"{', '.join(choices[:-1])} or {choices[-1]}" if choices[1:] else choices[0]


Model = Annotated[str, Argument(metavar="MODEL", help="A model file, or an ARPA file.")]
Files = Annotated[
    list[str] | None,
    Argument(
        metavar="[FILE]...",
        help="Text or JSONL, compressed or not; globs too. With none, or -, standard input.",
    ),
]
Text = Annotated[str, Argument(metavar="TEXT", callback=typed, help="The start of a sentence.")]

Encoding = Annotated[str | None, Option(help="The text's encoding, if it is not UTF-8.")]
Field = Annotated[str | None, Option(help="The JSONL field that holds the text.  [default: text]")]
Counts = Annotated[bool, Option("--counts", help="Lines are text<TAB>count.")]
Threads = Annotated[int | None, Option(help="Threads to use.  [default: one a core]")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Bos = Annotated[bool, Option(help="Whether the text starts a sentence.")]

Tokenizer = Annotated[str, Option(help=f"How text is cut: {one_of(options.TOKENIZERS)}.")]
ArpaTokenizer = Annotated[
    str | None, Option(help=f"For an ARPA file: {one_of(options.TOKENIZERS)}.  [default: space]")
]
Case = Annotated[str | None, Option(help=f"Change the text to {one_of(options.CASES)} case.")]
Normalize = Annotated[
    str | None,
    Option(help=f"Unicode form: {one_of(options.NORMALIZATIONS)}.  [default: the tokenizer's]"),
]


def corpus(files: list[str] | None, encoding: str | None, field: str | None) -> "Corpus":
    return tallygram.read(*files or ["-"], encoding=encoding, field=field)


def open_model(
    path: str, tokenizer: str | None, case: str | None, normalize: str | None
) -> "LanguageModel":
    with tallygram.progress():
        return tallygram.load(path, tokenizer=tokenizer, case=case, normalize=normalize)
