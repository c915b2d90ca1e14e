"""A training run's state, in the container of the model file, so with no pickle."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from tallygram.base.errors import TallygramError
from tallygram.storage import container
from tallygram.storage.atomic import FilePath, replacing
from tallygram.storage.container import Tree


def save(path: FilePath, run: str, state: Tree) -> None:
    """`run` names the text and the options."""
    with replacing(path) as file:
        container.write({"run": run, "state": _converted(state)}, file)


def load(path: FilePath, run: str) -> Tree | None:
    """None if there is no such file. Another run's is refused, so that it is not lost."""
    if not Path(path).exists():
        return None
    content = Path(path).read_bytes()
    if content.startswith(container.MAGIC):
        container.verify(content, str(path))
        if (tree := container.read(content, str(path))).get("run") == run:
            return _converted(tree["state"])
    raise TallygramError(
        f"{path} is no checkpoint of this text with these options; delete it, or name another"
    )


def _converted(value: Any) -> Any:
    """Tensors to arrays, and arrays to tensors."""
    if isinstance(value, dict):
        return {key: _converted(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_converted, value))
    if isinstance(value, torch.Tensor):
        return np.ascontiguousarray(value.detach().float().cpu().numpy())
    return torch.tensor(value) if isinstance(value, np.ndarray) else value
