"""Files here or behind an fsspec URL. A remote one passes through a temporary local copy."""

import errno
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from tallygram.base.errors import TallygramError
from tallygram.base.extras import optional
from tallygram.storage.atomic import FilePath, is_stream, replacing
from tallygram.text.files import expand

_URL = re.compile(r"[A-Za-z][\w+:.-]+://")
_SECRETS = re.compile(r"(?<=://)[^/]*@|\?[^/=]*=.*")  # a user and password; a query
_VERSIONS = re.compile(r"(?i)etag|mtime|modif|updated|created|md5|crc|blob_id")


@dataclass(frozen=True)
class Place:
    """A local file or folder, or `-` for standard input or output."""

    name: str  # as messages show it
    path: str = field(repr=False)  # absolute, so that a cluster's workers agree

    @property
    def parts(self) -> tuple[str, ...]:
        return Path(self.path).parts

    @property
    def identity(self) -> object:
        """Equal for any two names of one file."""
        path = Path(self.path)
        return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()

    @property
    def holder(self) -> "Place":
        """The archive that it is inside, or else itself."""
        return self

    @property
    def is_stream(self) -> bool:
        return self.path == "-" or is_stream(Path(self.path))

    def is_folder(self) -> bool:
        return self.path != "-" and Path(self.path).is_dir()

    def stamp(self) -> str | None:
        """What changes when the content does. None if it is absent, or if nothing tells."""
        if self.is_stream or not Path(self.path).is_file():
            return None
        status = Path(self.path).stat()
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"

    def exists(self) -> bool:
        return Path(self.path).exists()

    def inside(self, *parts: str) -> "Place":
        return Place(str(Path(self.name, *parts)), str(Path(self.path, *parts)))

    def beside(self, name: str) -> "Place":
        return Place(str(Path(self.name).with_name(name)), str(Path(self.path).with_name(name)))

    def make_parents(self) -> None:
        Path(self.path).parent.mkdir(parents=True, exist_ok=True)

    def remove_folder(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            Path(self.path).rmdir()

    @contextmanager
    def reading(self) -> Iterator[str]:
        """A local path with its content. Errors about that path get this place's name."""
        with self._fetched() as path:
            try:
                yield path
            except TallygramError as error:
                if path != "-":
                    error.args = (str(error).replace(path, self.name, 1),)
                raise

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        """The file appears whole or not at all, compressed if its name says so."""
        if self.path == "-":
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
            return
        with replacing(self.path) as file:
            yield file

    def creating(self) -> AbstractContextManager[BinaryIO]:
        """`writing`, in a folder that may not exist yet."""
        self.make_parents()
        return self.writing()

    @contextmanager
    def _fetched(self) -> Iterator[str]:
        yield self.path


@dataclass(frozen=True)
class Remote(Place):
    """Its `path` and `system` may hold credentials, which no message or file may repeat."""

    system: Any = field(repr=False)

    @property
    def parts(self) -> tuple[str, ...]:
        return PurePosixPath(_public(self.path)).parts

    @property
    def identity(self) -> object:
        return str(self.system.protocol), self.path

    @property
    def holder(self) -> Place:
        archive = getattr(self.system, "fo", None)
        name = getattr(archive, "path", getattr(archive, "name", None))
        return place_of(name) if isinstance(name, str) else self

    @property
    def is_stream(self) -> bool:
        return False

    def is_folder(self) -> bool:
        return bool(self._ask("isdir", self.path))

    def stamp(self) -> str | None:
        self.system.invalidate_cache()
        facts = self._ask("info", self.path) if self.exists() else {}
        versions = sorted(f"{key}={facts[key]}" for key in facts if _VERSIONS.search(key))
        return f"{facts.get('size')} {versions}" if versions else None

    def exists(self) -> bool:
        return bool(self._ask("exists", self.path))

    def inside(self, *parts: str) -> Place:
        name, path = ("/".join([top.rstrip("/"), *parts]) for top in (self.name, self.path))
        return Remote(name, path, self.system)

    def beside(self, name: str) -> Place:
        name, path = (re.sub("[^/]*$", "", whole) + name for whole in (self.name, self.path))
        return Remote(name, path, self.system)

    def make_parents(self) -> None:
        self._ask("makedirs", self.path.rpartition("/")[0], exist_ok=True)

    def remove_folder(self) -> None:
        if self.exists():
            self._ask("rm", self.path, recursive=True)

    def remove_if_empty(self) -> None:
        """Most stores have no empty folders."""

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        partial = self.beside(f".tallygram-{os.urandom(6).hex()}.partial").path
        with self._copy() as path:
            with replacing(path) as file:
                yield file
            self._ask("put_file", path, partial)
            self._ask("mv", partial, self.path)

    def matches(self) -> list[Place]:
        """The files of a glob, in order."""
        found = self._ask("glob", self.path, detail=True)
        paths = sorted(path for path, facts in found.items() if facts["type"] != "directory")
        return [Remote(_public(self.system.unstrip_protocol(p)), p, self.system) for p in paths]

    @contextmanager
    def _fetched(self) -> Iterator[str]:
        with self._copy() as path:
            self._ask("get_file", self.path, path)
            yield path

    @contextmanager
    def _copy(self) -> Iterator[str]:
        with tempfile.TemporaryDirectory(prefix="tallygram-") as folder:
            yield str(Path(folder, self.parts[-1]))

    def _ask(self, verb: str, *arguments: object, **options: object) -> Any:
        with _failing_as(self.name):
            return getattr(self.system, verb)(*arguments, **options)


def place_of(name: FilePath) -> Place:
    name = os.fspath(name)
    if not _URL.match(name):
        return Place("the pipe", "-") if name == "-" else Place(name, str(Path(name).absolute()))
    fsspec = optional("fsspec", "data")
    with _failing_as(_public(name)):
        system, path = fsspec.url_to_fs(name)
    while isinstance(system, optional("fsspec.implementations.cached", "data").CachingFileSystem):
        system = system.fs  # a copy is made anyway, and a cache would hide which file this is
    local = isinstance(system, optional("fsspec.implementations.local", "data").LocalFileSystem)
    return place_of(path) if local else Remote(_public(name), path, system)


def places_of(pattern: FilePath) -> list[Place]:
    """The file of that name or URL, or failing that the files that match it as a glob."""
    place = place_of(pattern)
    if not isinstance(place, Remote):
        return [place] if place.path == "-" else list(map(place_of, expand(place.name)))
    if not re.search(r"[*?[]", place.name):
        return [place]
    if matches := place.matches():
        return matches
    raise FileNotFoundError(errno.ENOENT, "No such file", place.name)


def _public(url: str) -> str:
    return _SECRETS.sub("", url)


@contextmanager
def _failing_as(name: str) -> Iterator[None]:
    """Each store has errors of its own, and their text may hold the whole URL."""
    try:
        yield
    except FileNotFoundError:
        raise TallygramError(f"{name}: no such file, or no right to read it") from None
    except Exception as error:
        cause = _public(str(error))[:200]
        raise TallygramError(f"{name}: {type(error).__name__}: {cause!r}") from None
