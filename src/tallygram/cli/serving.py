"""`tallygram serve`: the HTTP API and the playground."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import tallygram
from tallygram.base.extras import optional
from tallygram.cli import options
from tallygram.cli.demo import demo_models
from tallygram.cli.options import option
from tallygram.cli.output import note

if TYPE_CHECKING:
    from tallygram.model import LanguageModel


@click.command()
@click.argument("paths", nargs=-1, metavar="[MODEL]...")
@option("--host", str, "The address to listen on.", "127.0.0.1")
@option("--port", click.IntRange(0, 65535), "0 picks a free one.", 8000)
@options.arpa_tokenizing
def serve(paths: tuple[str, ...], host: str, port: int, **choices: Any) -> None:
    """Serve an HTTP API and a playground. With no MODEL, serve the demo's.

    An address other than loopback needs a key, in the environment variable TALLYGRAM_API_KEY.
    """
    for library in ("fastapi", "uvicorn"):
        optional(library, "serve")
    from tallygram.server.app import create_app, listen, run
    from tallygram.server.guard import KEY_VARIABLE, check_exposure, url_host

    key = os.environ.get(KEY_VARIABLE)
    check_exposure(host, key)
    with listen(host, port) as listener:
        note("Getting ready. The first run compiles kernels, which takes some seconds.")
        with tallygram.progress():
            loaded = [tallygram.load(path, **choices) for path in paths]
        models = dict(zip(names_of(paths), loaded, strict=True)) or demo_models()
        for lm in models.values():
            _warm(lm)
        app = create_app(models, host=host, key=key)
        note(f"Serving {', '.join(models)} at http://{url_host(host)}:{listener.getsockname()[1]}/")
        run(app, listener)


def names_of(paths: tuple[str, ...]) -> list[str]:
    """Without folders or formats: a/en.lm and b/en.arpa.gz give en and en-2."""
    from tallygram.storage.atomic import plain_suffix

    names: list[str] = []
    for path in paths:
        name = Path(path).name.encode(errors="surrogateescape").decode(errors="replace")
        stem = name[: name.lower().rfind(plain_suffix(name))] or name
        numbered = (f"{stem}-{n}" if n > 1 else stem for n in range(1, len(paths) + 1))
        names.append(next(free for free in numbered if free not in names))
    return names


def _warm(lm: "LanguageModel") -> None:
    """So that no first request waits for the compiler."""
    with suppress(tallygram.TallygramError):  # a model may refuse this text
        lm.generate(max_tokens=1)
        lm.score("a")
        lm.explain("a", k=1)
