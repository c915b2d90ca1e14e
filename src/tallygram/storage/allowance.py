"""How much memory a job may use, and the temporary folder for what does not fit."""

import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tallygram.base.errors import OptionError, TallygramError, require
from tallygram.storage.atomic import FilePath
from tallygram.storage.spill import Folder

_SIZE = re.compile(r"\s*(\d{1,20}\.?\d*|\.\d+)\s*(?:([kmgt])(i)?)?b?\s*", re.IGNORECASE)
_PROGRAM = 200_000_000  # Python, Numba and the buffers of a job
_LEAST = 16_000_000  # for the data, whatever the limit
_FREE_SHARE = 0.7
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


class Allowance:
    def __init__(self, memory: int | str | None, temp: FilePath | None) -> None:
        """Without `memory`, the limit is a share of what is free, and refuses nothing."""
        self._given = None if memory is None else byte_count("memory", memory)
        self.place = _default_place() if temp is None else str(Path(temp).resolve())
        self._path, self._lock = "", threading.Lock()
        require(self._given != 0, f"memory must be more than 0, as in 4G; got {memory!r}")
        require(temp is None or Path(temp).is_dir(), f"temp must be a folder; got {temp}")

    @property
    def given(self) -> bool:
        return self._given is not None

    def spare(self, held: int = 0, free: int | None = None) -> int:
        """The bytes left for data, with `held` in use. `free` is what another machine has."""
        limit = self._given or int(_FREE_SHARE * (free or free_memory()))
        return max(limit - _PROGRAM - held, _LEAST)

    def require(self, needed: int, purpose: str, cure: str = "") -> None:
        if self.given and needed > self.spare():
            least = -(-(needed + _PROGRAM) // 10**8) * 100
            raise TallygramError(f"{purpose} needs --memory {least}M or more{cure}")

    def folder(self, room: int) -> Folder:
        """The folder, which is made when it is first asked for."""
        with self._lock:
            if not self._path:
                self._path = tempfile.mkdtemp(prefix="tallygram-", dir=self.place)
        return Folder(self._path, room)

    def tidy(self) -> None:
        for _ in range(3 if self._path else 0):  # a cluster's task may still be writing
            shutil.rmtree(self._path, ignore_errors=True)


@contextmanager
def allowing(memory: int | str | None, temp: FilePath | None) -> Iterator[Allowance]:
    """Arrays that are mapped outlive the folder."""
    allowance = Allowance(memory, temp)
    try:
        yield allowance
    finally:
        allowance.tidy()


def free_memory() -> int:
    """Of the machine, or of the container if that is less."""
    import psutil

    limits = [psutil.virtual_memory().available]
    for path in _CONTAINER_LIMITS + _own_limits():
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)


def byte_count(option: str, size: int | str) -> int:
    """50MB and 50M are powers of 1,000; 50MiB is of 1,024."""
    if not (match := _SIZE.fullmatch(str(size))):
        raise OptionError(f"{option} must be a number of bytes, as in 50MB or 2GiB; got {size!r}")
    power = " kmgt".index((match[2] or " ").lower())
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def _own_limits() -> tuple[str, ...]:
    """A batch job's or a service's control group lies below the root."""
    with suppress(OSError):
        group = Path(
            "/sys/fs/cgroup" + Path("/proc/self/cgroup").read_text().split("::")[-1].strip()
        )
        return tuple(str(folder / "memory.max") for folder in (group, *group.parents))
    return ()


def _default_place() -> str | None:
    """/tmp is often memory, and /var/tmp is meant for large files."""
    return "/var/tmp" if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK) else None
