import io
import os
import random
import shutil
import subprocess
import sys
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace

import pytest
from oracles import arpa_rows

import tallygram as tg
from tallygram.cli.main import main

A = """\
\\data\\
ngram 1=5
ngram 2=3

\\1-grams:
-1.0\t<unk>\t0
-99\t<s>\t-0.3
-0.6\t</s>\t0
-0.5\tred\t-0.2
-0.7\tfox\t-0.1

\\2-grams:
-0.2\t<s> red
-0.3\tred fox
-0.4\tfox </s>

\\end\\
"""


def random_lines(seed, lines=60, words=12, longest=9):
    """Sentences of words w0, w1, ..., the low numbers much the commoner."""
    choose = random.Random(seed)
    vocabulary, sums = (
        [f"w{i}" for i in range(words)],
        [*accumulate(1 / (i + 1) for i in range(words))],
    )
    lengths = [choose.randint(1, longest) for _ in range(lines)]
    return [" ".join(choose.choices(vocabulary, cum_weights=sums, k=length)) for length in lengths]


def state_after(lm, tokens, bos=True):
    state = lm.start(bos)
    for token in tokens:
        state = lm.advance(state, token)[1]
    return state


def model_bytes(lm):
    from tallygram.storage.container import write

    write(lm.tree(), file := io.BytesIO())
    return file.getvalue()


def in_new_process(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, **options)


@pytest.fixture
def write(tmp_path):
    def write(content, name="text.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def arpa(write):
    return lambda text=A, **options: tg.load(write(text, "model.arpa"), **options)


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """The command line, in this process and in the test's folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=""):
        (tmp_path / ".stdin").write_bytes(stdin.encode() if isinstance(stdin, str) else stdin)
        monkeypatch.setattr(sys, "argv", ["tallygram", *map(str, arguments)])
        with (tmp_path / ".stdin").open() as file, pytest.raises(SystemExit) as ending:
            monkeypatch.setattr(sys, "stdin", file)
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ending.value.code, out=out, err=err, lines=out.splitlines())

    return run


@pytest.fixture
def data():
    if "TALLYGRAM_DATA" not in os.environ:
        pytest.skip("TALLYGRAM_DATA does not name a folder of corpora")
    return Path(os.environ["TALLYGRAM_DATA"])


def assert_sums_to_one(lm, lines, tolerance=1e-5):
    """After every prefix of these lines, and with no context."""
    states = {lm.start(False)}
    for tokens in map(lm.tokenizer.tokenize, lines):
        states |= {state_after(lm, tokens[:end]) for end in range(len(tokens) + 1)}
    for state in states:
        total = (10.0 ** lm.distribution(state).astype(float)).sum()
        assert total == pytest.approx(1, abs=tolerance)


@pytest.fixture
def rows(tmp_path):
    """A model's ARPA file as {n-gram: (probability, back-off)}, which must have no holes."""

    def rows(lm):
        lm.save(tmp_path / "rows.arpa")
        found = arpa_rows((tmp_path / "rows.arpa").read_text("utf-8"))
        assert all(g[1:] in found and g[:-1] in found for g in found if len(g) > 1)
        return found

    return rows


def needs_program(name):
    return pytest.mark.skipif(not shutil.which(name), reason=f"{name} is not on PATH")
