import subprocess

import pytest
from conftest import needs_program, random_lines
from oracles import arpa_rows

import tallygram as tg

TEXT = "\n".join([*random_lines(0, 20_000, 30_000), "", " ", "w0 w1", "last"]) + "\n"
SMALL = "red fox\n\nred <unk> hen </s>\nred fox ran\n"


def assert_alike(ours, theirs):
    ours, theirs = arpa_rows(ours), arpa_rows(theirs)
    assert ours.keys() == theirs.keys()
    assert max(abs(a - b) for g in ours for a, b in zip(ours[g], theirs[g], strict=True)) < 1e-4


@needs_program("lmplz")
@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (TEXT, "-o 3 -T /tmp/ --vocab_estimate 1000"),
        (TEXT, "--order=3 --prune 0 1 --interpolate_unigrams"),
        (TEXT, "-o 2 --interpolate_unigrams 0"),
        (TEXT, "-o 3 --limit_vocab_file words.txt"),
        (TEXT, "-o 3 --limit_vocab_file words.txt --prune 2 --interpolate_unigrams=0"),
        (SMALL, "-o3 --skip_symbols --discount_fallback"),
        (SMALL, "--discount_fallback 0.3 0.8 -o 2 --skip_symbols"),
    ],
    ids=lambda value: value[:50],
)
def test_flags_mean_what_they_do_to_kenlm(text, flags, run, write):
    write("w0 w2\tw3\nzebra\n" + " ".join(f"w{i}" for i in range(5, 3000, 2)), "words.txt")
    flags = ["-S", "200M", *flags.split()]
    theirs = subprocess.run(
        ["lmplz", *flags], input=text, capture_output=True, text=True, check=True
    )
    assert_alike(run("lmplz", *flags, stdin=text).out, theirs.stdout)


def test_files_blank_lines_and_symbols(run, write, rows):
    flags = ["lmplz", "-o", "2", "--text", write(SMALL), "--arpa", "out"]
    assert "line 3: <unk> may not be in the text; --skip_symbols" in run(*flags).err
    assert "add --discount_fallback" in run(*flags, "--skip_symbols").err
    assert run(*flags, "--skip_symbols", "--discount_fallback").status == 0
    assert {("<s>", "</s>"), ("red", "hen")} < rows(tg.load("out")).keys()


def test_otherwise_it_is_train(run, tmp_path):
    text = TEXT.replace("\n\n \n", "\n")
    run(
        "train",
        "--order",
        "3",
        "--tokenizer",
        "space",
        "--prune",
        "0,1",
        "-o",
        "m.arpa",
        stdin=text,
    )
    written = run("lmplz", "-o", "3", "--prune", "0", "1", stdin=text).out
    assert written == (tmp_path / "m.arpa").read_text()


@pytest.mark.parametrize(
    "flags", ["", "-o 0", "-o 2 -S lots", "-o 2 --prune 1 0", "-o 2 --discount_fallback 2"]
)
def test_bad_usage(flags, run):
    assert run("lmplz", *flags.split(), stdin="a\n").status == 2
