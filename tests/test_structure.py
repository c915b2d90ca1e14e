import ast
import os
import shutil
from pathlib import Path

from conftest import in_new_process

import tallygram

ROOT = Path(tallygram.__file__).parent
LAYERS = """
base storage text tokenizers ngram predictors tasks formats model recipes
__init__ kenlm server cli __main__
"""
PROBE = """
from tallygram.base.jit import kernel
from tallygram.base.helper import answer

@kernel
def ask():
    return answer()
"""


def test_layers_import_only_from_those_before_them():
    """And by whole module names, which is how a kernel's cache finds what it depends on."""
    rank = LAYERS.split().index
    for path in ROOT.rglob("*.py"):
        layer = path.relative_to(ROOT).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("tallygram."):
                parts = node.module.split(".")[1:]
                assert rank(parts[0]) <= rank(layer), f"{path} imports {node.module}"
                if "tallygram.base.jit" in path.read_text("utf-8"):
                    assert ROOT.joinpath(*parts).with_suffix(".py").is_file()


def ask_a_copy(tmp_path, answer, **environment):
    package = tmp_path / "tallygram"
    if not package.exists():
        shutil.copytree(ROOT, package, ignore=shutil.ignore_patterns("__pycache__"))
        (package / "probe.py").write_text(PROBE)
    helper = f"from tallygram.base.jit import inline\n@inline\ndef answer():\n    return {answer}\n"
    (package / "base" / "helper.py").write_text(helper)
    script = "from tallygram.probe import ask; print(ask(), len(ask.stats.cache_hits))"
    environment = os.environ | {"NUMBA_CACHE_DIR": ""} | environment
    result = in_new_process("-B", "-c", script, cwd=tmp_path, env=environment, text=True)
    return result.stdout.split() or result.stderr


def test_a_cached_kernel_is_never_stale(tmp_path):
    assert [ask_a_copy(tmp_path, answer) for answer in (1, 1, 2)] == [
        ["1", "0"],
        ["1", "1"],
        ["2", "0"],
    ]


def test_kernels_run_with_no_folder_to_cache_them_in(tmp_path, write):
    ask_a_copy(tmp_path, 1)
    shutil.rmtree(tmp_path / "tallygram" / "__pycache__")
    blocked = str(write("", "tallygram/__pycache__"))
    assert ask_a_copy(tmp_path, 1, HOME=blocked, XDG_CACHE_HOME=blocked) == ["1", "0"]


def test_a_damaged_cache_is_made_again(tmp_path):
    ask_a_copy(tmp_path, 1)
    for index in tmp_path.rglob("*.nbi"):
        index.write_bytes(b"")
    assert [ask_a_copy(tmp_path, 1) for _ in range(2)] == [["1", "0"], ["1", "1"]]
