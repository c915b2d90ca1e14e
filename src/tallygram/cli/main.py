"""The `tallygram` program: its commands, and how it ends."""

import gc
import io
import signal
import sys
from typing import Annotated, NoReturn

import typer

from tallygram import __version__
from tallygram.base.errors import OptionError, TallygramError
from tallygram.cli.building import convert, count, train
from tallygram.cli.demo import demo
from tallygram.cli.inspecting import info, tokenize, vocab
from tallygram.cli.output import note
from tallygram.cli.querying import complete, evaluate, generate, predict, score

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (demo, train, count, score, evaluate, predict, complete, generate):
    app.command("eval" if command is evaluate else None)(command)
for command in (tokenize, info, vocab, convert):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tallygram {__version__}")
        raise typer.Exit


@app.callback()
def _(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fast language models, from raw text to scoring, completion and generation."""


def main() -> None:
    gc.set_threshold(200_000)  # importing Numba makes that many objects, and no garbage
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so files are tidied
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    try:
        app(prog_name="tallygram")
    except OptionError as error:
        _fail(str(error), 2)
    except TallygramError as error:
        _fail(str(error), 1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except MemoryError:
        _fail("out of memory; use less text, a lower --order or a smaller --vocab-size", 1)
    finally:
        gc.freeze()  # nothing needs collecting on the way out


def _fail(message: str, status: int) -> NoReturn:
    note(f"error: {message}")
    sys.exit(status)
