"""Libraries that only some features need."""

from importlib import import_module
from typing import Any

from tallygram.base.errors import TallygramError


def optional(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        cure = f"install it with: pip install 'tallygram[{extra}]'"
        raise TallygramError(f"this needs {module.partition('.')[0]}; {cure}") from error
