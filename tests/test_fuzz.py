"""Damaged files must be refused or be harmless. TALLYGRAM_FUZZ sets how many of each to try."""

import gzip
import os
import random
import re
from contextlib import suppress
from pathlib import Path

import pytest
from conftest import assert_sums_to_one

import tallygram as tg

HERE = Path(__file__).parent
ROUNDS = int(os.environ.get("TALLYGRAM_FUZZ", 25))
TEXTS = ["the red fox ran", "w0 w1 w2 w0", "北京 天气 zebra", ""]
NUMBERS = [b"0", b"1", b"-1", b"63", b"65", b"1e99", b"-inf", b"nan", b"4294967296", b"9" * 30]
GRAMMARS = {
    "a.jsgf": "#JSGF V1.0;\ngrammar a;\n"
    "public <s> = /2/ [the] <n>+ {who} <v>* | /1/ <s> and <s> end;"
    '\n<n> = red fox | "a hen" | <NULL> <n> s | <VOID>; // names\n<v> = (ran | sat) {did};',
    "a.pcfg": "%start S\nS -> N V [0.7] | S 'and' S [0.2] | [0.1]\n"
    "N -> 'the' N [0.3] | 'red' 'fox' [0.5] | V [0.2]\nV -> 'ran' [0.9] | N [0.1] # verbs",
}


def mangled(data, choose, keep_length):
    data = bytearray(data)
    for _ in range(choose.choice([1, 1, 2, 5])):
        at, size = choose.randrange(len(data)), choose.choice([1, 1, 2, 8, 30])
        if choose.random() < 0.3 and (number := re.compile(rb"\d+").search(data, at)):
            at, size, new = number.start(), len(number[0]), choose.choice(NUMBERS)
        else:
            other = choose.randrange(len(data))
            new = choose.choice([choose.randbytes(size), b"\xff" * size, data[other:][:size], b""])
        size = min(size, len(data) - at)
        data[at : at + size] = new.ljust(size, b"\0")[:size] if keep_length else new
    return bytes(data)


def use(lm):
    lm.info()
    for verb in (lm.score, lm.explain, lm.predict, lm.complete, lm.generate):
        with suppress(tg.TallygramError):
            verb(TEXTS[0])
    with suppress(tg.TallygramError):
        assert lm.score_batch(TEXTS, cache=True).shape == (len(TEXTS),)


def survivors(data, name, write, keep_length=False, **options):
    """A header gets more than its share of the damage."""
    for seed in range(ROUNDS):
        choose, head = random.Random(f"{name} {seed}"), data[: [200, 3000, None][seed % 3]]
        path = write(mangled(head, choose, keep_length) + data[len(head) :], f"{seed}-{name}")
        print(path)
        try:
            lm = tg.load(path, **options)
        except tg.TallygramError as error:
            assert path.name in str(error)
        else:
            yield lm
        path.unlink()


def test_arpa(write):
    data = gzip.decompress((HERE / "binaries" / "model.arpa.gz").read_bytes())
    for lm in survivors(data, "a.arpa", write):
        use(lm)


@pytest.mark.parametrize("path", sorted(HERE.glob("binaries/*.bin")), ids=lambda path: path.name)
def test_kenlm_binaries(path, write):
    for lm in survivors(path.read_bytes(), path.name, write, keep_length=True):
        use(lm)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("path", sorted(HERE.glob("format1/*.lm")), ids=lambda path: path.name)
def test_model_files_that_are_not_verified(path, write):
    for lm in survivors(path.read_bytes(), path.name, write, keep_length=True, verify=False):
        with suppress(ValueError, LookupError, TypeError, ArithmeticError):  # but never a crash
            use(lm)


@pytest.mark.parametrize("name", GRAMMARS)
def test_grammars(name, write):
    for lm in survivors(GRAMMARS[name].encode(), name, write):
        use(lm)
        sentence = lm.generate(seed=0, max_tokens=400)
        if (score := lm.score(sentence)) > -100:
            assert tg.parse(lm, sentence).log10_probability <= score + 1e-4
            assert_sums_to_one(lm, [sentence[:30]] * (len(sentence) < 30))
