"""The arguments and options that commands share. Their names are those of the Python keywords."""

from collections.abc import Callable, Sequence
from functools import reduce, wraps
from typing import TYPE_CHECKING, Any

import click

import tallygram
from tallygram.base import options

if TYPE_CHECKING:
    from tallygram.model import LanguageModel

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


def together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda done, add: add(done), reversed(decorators), command)


def option(name: str, kind: Any, text: str, default: object = None, **more: Any) -> Decorator:
    """`kind` is a type, or a tuple of choices. A `bool` is a flag."""
    if isinstance(kind, tuple):
        more["metavar"], text, kind = "NAME", f"{text}: {', '.join(kind)}.", click.Choice(kind)
    if kind is bool:
        return click.option(name, default=bool(default), is_flag=True, help=text)
    return click.option(name, type=kind, default=default, show_default=True, help=text, **more)


def typed(_context: object, _parameter: object, text: str) -> str:
    """An argument as it was typed, also where the locale says ASCII."""
    try:
        return text.encode(errors="surrogateescape").decode()
    except UnicodeError as error:
        raise click.BadParameter("it is not UTF-8 text") from error


text = click.argument("text", default="", callback=typed)
threads = option("--threads", click.IntRange(1), "Threads to use; by default one a core.")
cluster = option("--cluster", str, "Work on the Dask scheduler at this address.", metavar="ADDRESS")
memory = together(
    option(
        "--memory",
        str,
        "Use at most this much, as in 4G; by default most of what is free.",
        metavar="BYTES",
    ),
    option("--temp", str, "Where to keep what does not fit in memory.", metavar="FOLDER"),
)
json = option("--json", bool, "Print JSON.")
bos = option("--bos/--no-bos", bool, "Whether the text starts a sentence.", True)
cache = option("--cache", bool, "Use the document so far, and not only the line.")
plot = option("--plot", str, "Draw a chart, such as chart.png or chart.svg.", metavar="FILE")
counts = option("--counts", bool, "Lines are text<TAB>count.")
encoding = option("--encoding", str, "The text's encoding, if it is not UTF-8.")
field = option(
    "--field", str, "The JSONL field or Parquet column that holds the text; by default text."
)

output = click.option(
    "-o", "--output", required=True, metavar="MODEL", help="ARPA if it ends in .arpa."
)
budget = together(
    option("--ngrams", int, "Keep this many of the most useful n-grams."),
    option("--size", str, "Keep as many as fit a file of this size, as in 50MB.", metavar="BYTES"),
)

dictionary = option("--dictionary", str, "A user dictionary for jieba.", metavar="FILE")

_NAMES = f"{', '.join(options.TOKENIZERS)}, or a tokenizer's or model's file"
_normalizing = together(
    dictionary,
    option("--case", options.CASES, "Change the text's case"),
    option("--normalize", options.NORMALIZATIONS, "Normal form, if not the tokenizer's own"),
)
tokenizing = together(option("--tokenizer", str, f"{_NAMES}.", "word"), _normalizing)
training_tokenizer = together(
    option("--tokenizer", str, f"{_NAMES}; by default word."), _normalizing
)
arpa_tokenizing = together(
    option("--tokenizer", str, "For an ARPA or KenLM file, if not space."), _normalizing
)


def reads_text(command: Command) -> Command:
    """Adds FILE..., --encoding and --field, and passes the command one `corpus` for them."""

    @wraps(command)
    def run(files: tuple[str, ...], encoding: str | None, field: str | None, **rest: Any) -> None:
        command(corpus=tallygram.read(*files or "-", encoding=encoding, field=field), **rest)

    return together(click.argument("files", nargs=-1, metavar="[FILE]..."), encoding, field)(run)


def arpa_choices(given: dict[str, Any]) -> dict[str, Any]:
    """Take the options of `arpa_tokenizing` out of a command's."""
    return {name: given.pop(name) for name in ("tokenizer", "dictionary", "case", "normalize")}


def load_all(paths: Sequence[str], arpa: dict[str, Any], **how: Any) -> list["LanguageModel"]:
    """The `arpa_choices` go to the files that hold no tokenizer, or if there are none, to all."""
    from tallygram.text.corpus import is_foreign_model

    bare = [path for path in paths if is_foreign_model(path)] or paths
    return [tallygram.load(path, **how, **(arpa if path in bare else {})) for path in paths]


def opens_model(command: Command) -> Command:
    """Adds MODEL and the options for ARPA files, and passes the command one `lm` for them."""

    @wraps(command)
    def run(model: str, **rest: Any) -> None:
        choices = arpa_choices(rest)
        with tallygram.progress():
            lm = tallygram.load(model, threads=rest.get("threads"), **choices)
        command(lm=lm, **rest)

    return together(click.argument("model"), arpa_tokenizing)(run)
