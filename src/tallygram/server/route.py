"""From a request's bytes to its verb, and back to bytes.

FastAPI's routing and parameters cost as much as a completion does, so the verbs are answered here,
ahead of them, and Pydantic parses the body. FastAPI describes the same functions in OpenAPI.
"""

from collections.abc import Awaitable, Callable, Iterable
from inspect import iscoroutinefunction, signature
from typing import Any

import orjson
from fastapi import HTTPException, Request, Response
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from tallygram.base.errors import TallygramError, excerpt
from tallygram.server.questions import MAX_BODY_BYTES

JSON = "application/json"

_MOST_FAULTS = 5

Verb = Callable[[Request, Any], Any]  # of a question. Unless it is async, it runs on a thread


def path_of(verb: Verb) -> str:
    return f"/api/{verb.__name__}"


class VerbMiddleware:
    def __init__(self, app: ASGIApp, verbs: Iterable[Verb]) -> None:
        self._app, self._handlers = app, {path_of(verb): _handler(verb) for verb in verbs}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope.get("method") == "POST":
            path = scope["path"].removeprefix(scope.get("root_path", ""))
            if handle := self._handlers.get(path):
                app = await handle(Request(scope, receive))
        await app(scope, receive, send)


def _handler(verb: Verb) -> Callable[[Request], Awaitable[Response]]:
    validate = signature(verb).parameters["question"].annotation.model_validate_json
    call: Verb = verb if iscoroutinefunction(verb) else lambda r, q: run_in_threadpool(verb, r, q)

    async def handle(request: Request) -> Response:
        try:
            answer = await call(request, validate(await _body(request)))
        except ValidationError as error:
            return problem(422, _faults(error))
        except TallygramError as error:
            return problem(422, str(error))
        except HTTPException as error:
            return problem(error.status_code, error.detail)
        except ClientDisconnect:
            return problem(400, "the client has left")
        if isinstance(answer, Response):
            return answer
        return Response(orjson.dumps(answer), media_type=JSON)

    return handle


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return Response(orjson.dumps({"detail": detail}), status, headers, JSON)


async def _body(request: Request) -> bytes:
    """Another site's page can make a browser post a form or plain text here, but not JSON."""
    headers = dict(request.scope["headers"])
    if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != JSON.encode():
        raise HTTPException(415, f"send JSON, with the header Content-Type: {JSON}")
    body = bytearray()
    if int(headers.get(b"content-length", 0)) <= MAX_BODY_BYTES:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                break
        else:
            return bytes(body)
    raise HTTPException(413, f"the body must be at most {MAX_BODY_BYTES:,} bytes")


def _faults(error: ValidationError) -> str:
    """Each with its field, and without the input, which may be large."""
    faults = error.errors()[:_MOST_FAULTS]
    return "; ".join(
        f"{excerpt(str(fault['loc'][0])) if fault['loc'] else 'the body'}: {fault['msg']}"
        for fault in faults
    )
