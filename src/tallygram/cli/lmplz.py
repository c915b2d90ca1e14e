"""`tallygram lmplz`. Its flags take any number of values, which Click cannot parse."""

import re
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING

import click

import tallygram
from tallygram.cli.building import check_output

if TYPE_CHECKING:
    from argparse import ArgumentParser

_SWITCHES = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)
_IGNORED = ("--vocab_estimate", "--minimum_block", "--sort_block", "--block_count")


@click.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def lmplz(arguments: tuple[str, ...]) -> None:
    """Train an ARPA file with the flags of KenLM's lmplz."""
    given = _parser().parse_args(arguments)
    from tallygram.recipes.lmplz import Lmplz, bytes_of, folder_of_prefix
    from tallygram.recipes.placing import placed
    from tallygram.storage.atomic import replacing

    if given.arpa:
        check_output(given.arpa, [given.text, given.limit_vocab_file])
    given.prune, given.interpolate_unigrams = (
        " ".join(given.prune),
        _SWITCHES[given.interpolate_unigrams],
    )
    recipe = Lmplz(**{name: getattr(given, name) for name in Lmplz.__annotations__})
    memory, temp = bytes_of(given.memory), folder_of_prefix(given.temp_prefix)
    with tallygram.progress(), placed(memory, temp, None, None) as place:
        model = recipe.train(place)
        with replacing(given.arpa) if given.arpa else nullcontext(sys.stdout.buffer) as file:
            model.write_arpa(file, place.threads)
            file.flush()


def _parser() -> "ArgumentParser":
    from argparse import SUPPRESS, ArgumentParser

    def size(text: str) -> str:
        if not re.fullmatch(r"\d+\.?\d*[%bkmgtpezy]?", text, re.IGNORECASE):
            raise ValueError
        return text

    parser = ArgumentParser("tallygram lmplz", description=lmplz.help)
    add = parser.add_argument
    add("-o", "--order", type=int, required=True, help="the length of the longest n-gram")
    add("--text", default="-", metavar="FILE", help="read this, not standard input")
    add("--arpa", metavar="FILE", help="write this, not standard output")
    add("--prune", nargs="+", default=["0"], metavar="N", help="by order, drop n-grams this rare")
    add("--limit_vocab_file", metavar="FILE", help="drop the n-grams that have any other word")
    add("--skip_symbols", action="store_true", help="read <s>, </s> and <unk> as spaces")
    add(
        "--discount_fallback",
        nargs="*",
        type=float,
        metavar="D",
        help="where counts give no discounts, use these; by default 0.5 1 1.5",
    )
    add(
        "--interpolate_unigrams",
        nargs="?",
        const="1",
        default="1",
        type=str.lower,
        choices=_SWITCHES,
        metavar="0|1",
        help="0 gives <unk> all that the unigrams leave",
    )
    add("--encoding", help="the text's encoding, if it is not UTF-8")
    add("-S", "--memory", type=size, help="use at most this much, as in 4G or 80%%")
    add("-T", "--temp_prefix", help="where to keep what does not fit")
    add("--verbose_header", action="store_true", help=SUPPRESS)
    for flag in _IGNORED:
        add(flag, type=size, help="accepted" if flag == "--vocab_estimate" else SUPPRESS)
    return parser
