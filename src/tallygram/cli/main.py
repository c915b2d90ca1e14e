"""The `tallygram` program: its commands, and how it ends."""

import gc
import io
import os
import signal
import sys
from typing import NoReturn

import click

from tallygram import __version__
from tallygram.base.errors import OptionError, TallygramError
from tallygram.cli.building import classes, count, train
from tallygram.cli.demo import demo
from tallygram.cli.filtering import filter_documents
from tallygram.cli.inspecting import embeddings, info, tokenize, vocab
from tallygram.cli.lmplz import lmplz
from tallygram.cli.output import note
from tallygram.cli.parsing import parse
from tallygram.cli.querying import complete, evaluate, generate, predict, score
from tallygram.cli.reworking import convert, mix, prune
from tallygram.cli.serving import serve
from tallygram.cli.tokenizers import tokenizer

_BUILDING = (demo, train, count, classes, convert, mix, prune, tokenizer, lmplz)
_QUERYING = (score, evaluate, predict, complete, generate, parse, filter_documents, serve)
_INSPECTING = (tokenize, info, vocab, embeddings)


@click.group(
    commands=[*_BUILDING, *_QUERYING, *_INSPECTING],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="tallygram %(version)s")
def program() -> None:
    """Fast language models, from raw text to scoring, completion and generation.

    FILE is text or JSONL, compressed or not, or a glob; with none, or -, standard input is read.
    MODEL is a model file, an ARPA file, a KenLM binary or a grammar.
    """


def main() -> None:
    gc.set_threshold(200_000)  # importing Numba makes that many objects, and no garbage
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin as we start
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(ending) != signal.SIG_IGN:  # as under nohup
            signal.signal(ending, lambda number, _: sys.exit(128 + number))  # so files are tidied
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    try:
        program(prog_name="tallygram")
    except OptionError as error:
        _fail(str(error), 2)
    except TallygramError as error:
        _fail(str(error), 1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except MemoryError:
        _fail("out of memory; give --memory a limit, or use less text or a lower --order", 1)
    finally:
        gc.freeze()  # nothing needs collecting on the way out


def _fail(message: str, status: int) -> NoReturn:
    note(f"error: {message}")
    sys.exit(status)
