"""Generation in short turns on a thread, so that it shares the server and can stop between them."""

import time
from collections.abc import AsyncIterator, Generator, Iterator
from typing import Any

import numpy as np
import orjson
from anyio import CapacityLimiter, to_thread
from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from tallygram.model import LanguageModel
from tallygram.server import answers, questions
from tallygram.server.questions import require_at_most

NDJSON = "application/x-ndjson"
THREADS = 2  # more would only take the GIL from other requests

_TURN_SECONDS = 0.005

Event = dict[str, Any]  # an `answers.Step`; a `Line`, after its steps; or empty, for work done


async def generate(
    request: Request, lm: LanguageModel, question: questions.Generate
) -> list[answers.Line] | Response:
    tokens = question.n * question.max_tokens
    require_at_most("n times max_tokens", tokens, questions.MAX_TOKENS_IN_ALL)
    require_at_most("k times n times max_tokens", question.k * tokens, questions.MAX_CHOICES_IN_ALL)
    events, threads = _events(lm, question), request.app.state.generating
    first = await to_thread.run_sync(_turn, events, limiter=threads)  # errors come before a 200
    turns = _turns(request, first, events, threads)
    if question.stream:
        chunks = (b"".join(map(_json_line, filter(None, turn))) async for turn in turns)
        return StreamingResponse(chunks, media_type=NDJSON, background=BackgroundTask(events.close))
    lines, steps = list[Any](), list[Event]()
    async for turn in turns:
        for event in filter(None, turn):
            if "text" in event:
                lines.append(event | {"steps": steps} if question.trace else event)
                steps = []
            else:
                steps.append(event)
    return lines


def _events(lm: LanguageModel, question: questions.Generate) -> Generator[Event]:
    random = np.random.default_rng(question.seed)
    keywords = question.keywords("n", "seed", "stream", "trace")
    for _ in range(question.n):
        parts = [question.text]
        for added, step, choices in lm.stream(seed=random, **keywords):
            parts.append(added)
            more = {"added": added, "choices": answers.predictions(choices)}
            yield step._asdict() | more if step else {}
        yield {"text": "".join(parts)}


async def _turns(
    request: Request, turn: list[Event], events: Generator[Event], threads: CapacityLimiter
) -> AsyncIterator[list[Event]]:
    """Whether Starlette itself cancels a stream when its client leaves depends on the server."""
    while turn and not await request.is_disconnected():
        yield turn
        turn = await to_thread.run_sync(_turn, events, limiter=threads)
    events.close()


def _turn(events: Iterator[Event]) -> list[Event]:
    """At least one event, unless there are no more."""
    turn, deadline = [], time.perf_counter() + _TURN_SECONDS
    for event in events:
        turn.append(event)
        if time.perf_counter() > deadline:
            break
    return turn


def _json_line(event: Event) -> bytes:
    return orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE)
