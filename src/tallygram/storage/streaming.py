"""Writes a large output so that it passes through the system's cache, and does not fill it.

That spares what the cache holds, and reusing a few pages is quicker than taking fresh ones.
"""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import BinaryIO

_STEP = 1 << 25


def write_through(pieces: Iterable[bytes | memoryview], file: BinaryIO) -> None:
    """A slow disk only leaves more in the cache: the writer waits for one step at most."""
    written = released = 0
    with ThreadPoolExecutor(1) as thread:
        releasing = None
        for piece in pieces:
            file.write(piece)
            written += len(piece)
            if written >= released + _STEP and (releasing is None or releasing.done()):
                released += _STEP
                releasing = thread.submit(_release, file, released)


def _release(file: BinaryIO, length: int) -> None:
    """Drop the pages that are on disk, and send the others there."""
    with suppress(AttributeError, OSError):  # a hint, which not every system or file takes
        os.posix_fadvise(file.fileno(), 0, length, os.POSIX_FADV_DONTNEED)
