"""Progress bars for long work. Nothing is shown outside `with progress():`."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")

_display: ContextVar["Progress | None"] = ContextVar("display", default=None)


@contextmanager
def progress(enabled: bool = True) -> Iterator[None]:
    """Show bars on standard error, if that is a terminal, for the work done inside."""
    if not (enabled and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    columns = (TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:])
    bars = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    token = _display.set(bars)
    try:
        with bars:
            yield
    finally:
        _display.reset(token)


def track(
    items: Iterable[Item],
    label: str | Callable[[], str],
    total: int | None,
    done: Callable[[], float] | None = None,
) -> Iterator[Item]:
    """Pass items through while a bar moves toward `total`, by one each or to `done()`."""
    bars = _display.get()
    if bars is None:
        yield from items
        return
    task = bars.add_task(repr(label)[1:-1] if isinstance(label, str) else "", total=total)
    try:
        for count, item in enumerate(items, 1):
            text = None if isinstance(label, str) else label()
            bars.update(task, completed=done() if done else count, description=text)
            yield item
    finally:
        bars.remove_task(task)
