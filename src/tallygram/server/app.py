"""The ASGI application, and Uvicorn to run it."""

import gc
import socket
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn
from anyio import CapacityLimiter
from fastapi import FastAPI, Response

from tallygram import __version__
from tallygram.base.errors import TallygramError, require
from tallygram.model import LanguageModel
from tallygram.server import answers, generating
from tallygram.server.endpoints import VERBS
from tallygram.server.guard import Guard, check_exposure, is_loopback
from tallygram.server.route import VerbMiddleware, path_of

_PAGE = Path(__file__).with_name("page")
_MEDIA = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_PROBLEMS: dict[int | str, dict[str, Any]] = {"4XX": {"model": answers.Problem}}
_SWITCH_SECONDS = 0.0005  # how long a busy thread may keep the GIL from the event loop


def create_app(
    models: Mapping[str, LanguageModel], *, host: str = "127.0.0.1", key: str | None = None
) -> FastAPI:
    """For a server that listens on `host`. The first model is the default."""
    check_exposure(host, key)
    require(models, "give at least one model")
    app = FastAPI(
        title="Tallygram",
        version=__version__,
        docs_url=None,  # these two pages would load scripts from other sites
        redoc_url=None,
    )
    app.state.models, app.state.generating = dict(models), CapacityLimiter(generating.THREADS)
    for verb in VERBS:
        app.post(path_of(verb), operation_id=verb.__name__, responses=_PROBLEMS)(verb)
    app.add_middleware(VerbMiddleware, verbs=VERBS)
    descriptions = [_prepared(name, lm) for name, lm in models.items()]

    @app.get("/api/models", operation_id="models")
    async def list_models() -> list[answers.Model]:
        """The models that a request may name."""
        return descriptions

    @app.get("/health", operation_id="health")
    async def health() -> answers.Health:
        """It needs no key."""
        return {"status": "ok"}

    for file in (file for file in _PAGE.iterdir() if file.suffix in _MEDIA):
        app.add_route("/" + file.name.removeprefix("index.html"), _constant(file))
    app.add_middleware(Guard, check_host=is_loopback(host), key=key)
    return app


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise TallygramError(
            f"cannot listen on {host}, port {port}: {reason}; give another --host or --port"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # its connections inherit it
    return listener


def server_for(app: FastAPI) -> uvicorn.Server:
    """It logs only faults."""
    config = uvicorn.Config(
        app, ws="none", log_level="warning", access_log=False, timeout_graceful_shutdown=2
    )
    return uvicorn.Server(config)


def run(app: FastAPI, listener: socket.socket) -> None:
    """Give this process to the app until it is interrupted."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()
    gc.set_threshold(2_000)
    with suppress(KeyboardInterrupt):
        server_for(app).run([listener])


def _prepared(name: str, lm: LanguageModel) -> answers.Model:
    """Describe a model, and compile what the event loop will call."""
    lm.complete_at_once("", 1, 1)
    return {
        "name": name,
        "kind": lm.predictor.kind,
        "order": lm.predictor.order,
        "tokenizer": lm.tokenizer.name,
        "vocabulary": len(lm.vocabulary),
    }


def _constant(file: Path) -> Callable[[object], Any]:
    """The page's files are read once, so no request leads to the disk."""
    content = file.read_bytes()

    async def respond(_: object) -> Response:
        return Response(content, headers=_PAGE_HEADERS, media_type=_MEDIA[file.suffix])

    return respond
