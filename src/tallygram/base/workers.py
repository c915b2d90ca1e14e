"""Ordered, bounded mapping over a pool of threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import ClassVar, TypeVar

from tallygram.base.errors import require

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    """An executor, and how many tasks it runs at once. With none, work is done in place."""

    executor: Executor | None = None
    width: int = 1
    remote: ClassVar[bool] = False

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Like `map`, in order, and never far ahead of the consumer, so that streams stream."""
        items = iter(items)
        first = list(islice(items, 2 if self.executor else 0))
        if self.executor is None or (len(first) < 2 and not self.remote):
            yield from map(task, chain(first, items))
            return
        pending: deque[Future[Result]] = deque()
        for item in chain(first, items):
            pending.append(self.executor.submit(task, item))
            if len(pending) > 2 * self.width:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def answer(
        self, task: Callable[[Item], Result], items: Iterable[Item], awaited: Callable[[Item], bool]
    ) -> Iterator[Result]:
        """`map`, but no item is read after an `awaited` one until that has its result."""
        for urgent, run in groupby(items, awaited):
            yield from (Workers() if urgent else self).map(task, run)

    def run(self, task: Callable[[Item], object], items: Iterable[Item]) -> None:
        deque(self.map(task, items), maxlen=0)


@contextmanager
def thread_pool(threads: int | None) -> Iterator[Workers]:
    """Threads for one job, by default one a core. None outlives it, so forking stays safe."""
    require(threads is None or threads >= 1, f"threads must be at least 1; got {threads}")
    width = threads or _cores()
    if width == 1:
        yield Workers()
        return
    executor = ThreadPoolExecutor(width)
    try:
        yield Workers(executor, width)
    finally:
        executor.shutdown(cancel_futures=True)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
