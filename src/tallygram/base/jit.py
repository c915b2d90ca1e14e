"""How functions become machine code.

Kernels release the GIL, never allocate and check no bounds: their callers validate, and bring
the output arrays. Each has one signature, and is compiled when first called.
"""

import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, reduce
from pathlib import Path
from pickle import UnpicklingError
from types import MethodType
from typing import Any, TypeVar, cast

from numba import config, njit, typeof, types

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (tallygram[\w.]+) import ", re.MULTILINE)


def kernel(function: Function, nogil: bool = True) -> Function:
    """Compile a function that Python calls, and keep the result on disk where that is possible."""
    # Numba names its cache files by this, and by itself would miss a change in another file.
    function.__qualname__ += (
        f"_{_fingerprint(function.__module__):08x}{'_checked' * bool(config.BOUNDSCHECK)}"
    )
    try:
        compiled = _compiled(function, cache=True, nogil=nogil)
    except RuntimeError:  # no cache folder can be written
        return cast(Function, _compiled(function, nogil=nogil))
    _adapt_cache(compiled)
    return cast(Function, compiled)


def kernel_with_gil(function: Function) -> Function:
    """For one that reads Python's objects, or is over sooner than threads could change places."""
    return kernel(function, nogil=False)


def inline(function: Function) -> Function:
    """Compile a helper that only kernels call, into their bodies."""
    return cast(Function, _compiled(function, forceinline=True, no_cpython_wrapper=True))


def bound(
    function: Callable[..., Any], *fixed: object, like: tuple[object, ...]
) -> Callable[..., Any]:
    """A kernel with its first arguments given, which skips Numba's dispatch on every call.

    The other arguments must always have the types of those in `like`, or those types.
    """
    kinds = (value if isinstance(value, types.Type) else typeof(value) for value in fixed + like)
    compiled = cast(Any, function).compile(tuple(kinds))
    return reduce(MethodType, fixed, compiled)  # which is quicker to call than a `partial`


def _compiled(function: Callable[..., Any], **options: bool) -> Any:
    """Left to itself, Numba compiles it again for each constant that another kernel passes."""
    compiled: Any = njit(function, **options, **_OPTIONS)
    find = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: find(
        tuple(map(types.unliteral, kinds)), named
    )
    return compiled


def _adapt_cache(compiled: Any) -> None:
    """Before it reads its cache Numba imports its compiler: a third of a short command's time.

    Kernels that never allocate need none of it. Nor is a damaged cache, or a full disk, any reason
    to fail. A Numba that lacks these names is left as it is.
    """
    store: Any = getattr(compiled, "_cache", None)
    if not hasattr(store, "_load_overload"):
        return
    write = store.save_overload

    def load(*key: object) -> Any:
        try:
            return store._load_overload(*key)
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                store.flush()
            return None

    def save(*entry: object) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            write(*entry)

    store.load_overload, store.save_overload = load, save


@cache
def _fingerprint(module: str) -> int:
    """A checksum of a module's source and of every module of ours that it imports, at any depth."""
    path = _SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_bytes()
    imported = [_fingerprint(name.decode()) for name in _IMPORT.findall(source)]
    return zlib.crc32(source + repr(imported).encode())
