"""From a request's bytes to its endpoint, and back to bytes.

FastAPI's own handler costs more than a completion does. This one lets Pydantic parse the body, and
leaves the signatures to describe the API.
"""

from collections.abc import Callable, Coroutine
from inspect import iscoroutinefunction, signature
from typing import Any

import orjson
from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from tallygram.base.errors import TallygramError, excerpt
from tallygram.server.questions import MAX_BODY_BYTES

JSON = "application/json"

_MOST_FAULTS = 5


class JsonRoute(APIRoute):
    """For an endpoint of a `request` and a `question`. Unless it is async, it runs on a thread."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        endpoint, threaded = self.endpoint, not iscoroutinefunction(self.endpoint)
        validate = signature(endpoint).parameters["question"].annotation.model_validate_json

        async def handle(request: Request) -> Response:
            try:
                question = validate(await _body(request))
                if threaded:
                    answer = await run_in_threadpool(endpoint, request, question)
                else:
                    answer = await endpoint(request, question)
            except ValidationError as error:
                raise HTTPException(422, _faults(error)) from error
            except TallygramError as error:
                raise HTTPException(422, str(error)) from error
            except ClientDisconnect as error:
                raise HTTPException(400, "the client has left") from error
            if isinstance(answer, Response):
                return answer
            return Response(orjson.dumps(answer), media_type=JSON)

        return handle


async def _body(request: Request) -> bytes:
    """Another site's page can make a browser post a form or plain text here, but not JSON."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != JSON:
        raise HTTPException(415, f"send JSON, with the header Content-Type: {JSON}")
    body = bytearray()
    if int(request.headers.get("content-length", 0)) <= MAX_BODY_BYTES:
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
