"""The file that a model was read from, and whether that file is still the same one."""

import contextlib
import mmap
import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from tallygram.base.errors import TallygramError


@dataclass(frozen=True)
class Origin:
    path: str
    size: int
    identity: tuple[int, ...]
    foreign: bool  # it cannot be mapped again: another format, compressed, or a pipe

    @classmethod
    def of(cls, name: str, file: BinaryIO, foreign: bool) -> Self:
        status = os.fstat(file.fileno())
        return cls(str(Path(name).resolve()), status.st_size, _identity(status), foreign)

    def unchanged(self) -> bool:
        try:
            return _identity(Path(self.path).stat()) == self.identity
        except OSError:
            return False

    def map_again(self) -> mmap.mmap:
        with Path(self.path).open("rb") as file:
            if _identity(os.fstat(file.fileno())) != self.identity:
                raise TallygramError(f"{self.path} was replaced after it was loaded; load it again")
            return map_file(file)


def map_file(file: BinaryIO) -> mmap.mmap:
    content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with contextlib.suppress(AttributeError, OSError):  # a hint, which only Linux takes
        content.madvise(mmap.MADV_HUGEPAGE)
    return content


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def let_go(*arrays: object) -> None:
    """Give back the pages of the files that these arrays are mapped from, until next read."""
    for owner in arrays:
        while owner is not None and not isinstance(owner, mmap.mmap):
            owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
        if owner is not None and hasattr(mmap, "MADV_DONTNEED"):
            owner.madvise(mmap.MADV_DONTNEED)
