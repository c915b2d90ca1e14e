"""Fast language models, from raw text to scoring, completion and generation.

Names are imported when first used, so that `tallygram --help` loads neither NumPy nor Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tallygram.base.errors import OptionError, TallygramError
    from tallygram.base.progress import progress
    from tallygram.model import LanguageModel
    from tallygram.recipes.clusters import classes
    from tallygram.recipes.comparing import compare_tokenizers
    from tallygram.recipes.counting import count
    from tallygram.recipes.filtering.run import filter
    from tallygram.recipes.loading import load
    from tallygram.recipes.mixing import mix
    from tallygram.recipes.parsing import parse
    from tallygram.recipes.subwords import train_tokenizer
    from tallygram.recipes.training import train
    from tallygram.text.corpus import read
    from tallygram.tokenizers.choosing import load_tokenizer
    from tallygram.tokenizers.tokenizer import Tokenizer

__version__ = "0.1.0"
__all__ = [
    "LanguageModel",
    "OptionError",
    "TallygramError",
    "Tokenizer",
    "classes",
    "compare_tokenizers",
    "count",
    "filter",
    "load",
    "load_tokenizer",
    "mix",
    "parse",
    "progress",
    "read",
    "train",
    "train_tokenizer",
]

_HOMES = {
    "LanguageModel": "model",
    "OptionError": "base.errors",
    "TallygramError": "base.errors",
    "Tokenizer": "tokenizers.tokenizer",
    "classes": "recipes.clusters",
    "compare_tokenizers": "recipes.comparing",
    "count": "recipes.counting",
    "filter": "recipes.filtering.run",
    "load": "recipes.loading",
    "load_tokenizer": "tokenizers.choosing",
    "mix": "recipes.mixing",
    "parse": "recipes.parsing",
    "progress": "base.progress",
    "read": "text.corpus",
    "train": "recipes.training",
    "train_tokenizer": "recipes.subwords",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tallygram' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"tallygram.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
