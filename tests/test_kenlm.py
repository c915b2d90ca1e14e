"""KenLM as the oracle. These need its Python module, its `lmplz` on PATH, or real corpora."""

import shutil
import subprocess

import pytest
from conftest import random_lines
from oracles import arpa_rows
from pytest import approx

import tallygram as tg
from tallygram.base.options import SMOOTHINGS


def assert_as_lmplz(corpus, order, prune, tmp_path):
    if not shutil.which("lmplz"):
        pytest.skip("lmplz is not on PATH")
    command = ["lmplz", "-o", str(order), "-S", "200M", "--text", corpus, "--prune", *prune.split()]
    theirs = arpa_rows(subprocess.run(command, capture_output=True, check=True).stdout.decode())
    tg.train(corpus, order=order, tokenizer="space", prune=prune).save(tmp_path / "m.arpa")
    ours = arpa_rows((tmp_path / "m.arpa").read_text("utf-8"))
    assert ours.keys() == theirs.keys()
    assert max(abs(a - b) for g in ours for a, b in zip(ours[g], theirs[g], strict=True)) < 1e-4


@pytest.mark.parametrize(("order", "prune"), [(1, "0"), (2, "0"), (4, "0"), (4, "0 1 2"), (3, "1")])
def test_kneser_ney_is_that_of_lmplz(order, prune, write, tmp_path):
    lines = [*random_lines(0, 20_000, 30_000), "last"]
    assert_as_lmplz(write("\n".join(lines) + "\n"), order, prune, tmp_path)


@pytest.mark.parametrize("prune", ["0", "0 0 1"])
def test_so_it_is_on_the_penn_treebank(prune, data, write, tmp_path):
    assert_as_lmplz(write((data / "ptb-train.tok").read_text() + "lastword\n"), 5, prune, tmp_path)


@pytest.mark.parametrize("tokenizer", ["word", "char", "byte"])
@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_kenlm_scores_our_arpa_as_we_do(smoothing, tokenizer, tmp_path):
    kenlm = pytest.importorskip("kenlm")
    lines = [*random_lines(0), "今天 <s> 好"]
    lm = tg.train(lines, order=4, tokenizer=tokenizer, smoothing=smoothing, prune="0,0,1")
    lm.save(tmp_path / "m.arpa")
    theirs = kenlm.Model(str(tmp_path / "m.arpa"))
    for text in lines[-5:] + random_lines(1, 20, 15):
        (spaced,) = lm.tokenizer.spaced_lines(text.encode())
        for row, (score, length, unknown) in zip(
            lm.explain(text), theirs.full_scores(spaced), strict=True
        ):
            assert max(row.score, -90) == approx(max(score, -90), abs=1e-4)
            assert (row.order, row.unknown) == (length, unknown)


@pytest.mark.parametrize(
    ("corpus", "prune", "ngrams", "perplexity"),
    [
        ("ptb", "0", [10002, 264990, 586558, 717733, 737952], 141.1862),
        ("ptb", "0 0 1", 422_390, 147.400),
        ("ptb", "0 1 1", 245_882, 158.498),
        ("ptb", "0 2 2", 121_425, 176.642),
        ("zh", "0", [9429, 958119, 3303580, 4625359, 4860088], 91.0663),
        ("en", "0", [379932, 4498454, 12565803, 18173596, 19826722], 178.9536),
    ],
)
def test_counts_and_perplexities_are_kenlms(corpus, prune, ngrams, perplexity, data):
    lm = tg.train(data / f"{corpus}-train.tok", tokenizer="space", prune=prune)
    assert ngrams in (lm.info()["ngrams"], sum(lm.info()["ngrams"]))
    assert lm.evaluate(data / f"{corpus}-test.tok").perplexity == approx(perplexity, abs=1e-3)
