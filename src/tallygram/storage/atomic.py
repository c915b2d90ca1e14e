"""Output files that appear whole or not at all."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from xopen import xopen

FilePath = str | os.PathLike[str]

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Write under a temporary name, compressing if the name says so, and rename on success."""
    if is_stream(Path(path)):
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    partial = _reserve(path)
    try:
        with xopen(partial, "wb") as file:
            yield file
        if target.exists():
            partial.chmod(target.stat().st_mode)
            with partial.open("r+b") as file:
                os.fsync(file)  # a power cut must not cost the old file and the new
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def check_writable(path: FilePath) -> None:
    """Fail now, not after the work, if `replacing(path)` could not start."""
    if not is_stream(Path(path)):
        _reserve(path).unlink()


def plain_suffix(path: FilePath) -> str:
    """The suffix under any compression: `.arpa` for `News.ARPA.gz`."""
    name = Path(os.fspath(path).lower())
    return name.with_suffix("").suffix if name.suffix in COMPRESSIONS else name.suffix


def is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


def _reserve(path: FilePath) -> Path:
    """Create an empty, hidden file beside `path`, with the suffix of its compression."""
    target, suffix = Path(path).resolve(), Path(path).suffix.lower()
    name = f".tallygram-{os.urandom(6).hex()}.partial{suffix * (suffix in COMPRESSIONS)}"
    try:
        if target.is_dir():
            raise OSError(errno.EISDIR, "Is a folder; name a file to write")
        target.with_name(name).touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, f"cannot write: {error.strerror}", os.fspath(path)) from error
    return target.with_name(name)
