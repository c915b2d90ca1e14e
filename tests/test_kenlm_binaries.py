import gzip
import pickle
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import A, needs_program, random_lines, state_after
from pytest import approx

import tallygram as tg

FOLDER = Path(__file__).parent / "binaries"
BINARIES = sorted(path.name for path in FOLDER.glob("*.bin"))
TEXTS = [*random_lines(0, 30, 25), *random_lines(1, 30, 30), "今天 好", ""]
FLAGS = ["", "-p 1.01", "trie", "-q 8 trie", "-a 64 trie", "-a 1 trie", "-a 22 -q 10 -b 3 trie"]


@pytest.fixture(scope="module")
def source():
    return tg.load(FOLDER / "model.arpa.gz")


def assert_as_kenlm(path, texts):
    ours, theirs = tg.load(path, tokenizer="space"), pytest.importorskip("kenlm").Model(str(path))
    for text in texts:
        for ends in ((True, True), (False, False)):
            expected = [score for score, _, _ in theirs.full_scores(text, *ends)]
            assert [row.score for row in ours.explain(text, *ends)] == approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", BINARIES)
def test_every_type_scores_as_in_kenlm(name):
    assert_as_kenlm(FOLDER / name, TEXTS)


@pytest.mark.parametrize("name", ["probing.bin", "rest.bin", "trie.bin", "array.bin"])
def test_a_binary_answers_as_the_arpa_file_behind_it(name, source, write):
    zipped = write(gzip.compress((FOLDER / name).read_bytes()), "model.klm.gz")
    for path in (FOLDER / name, zipped):
        lm = pickle.loads(pickle.dumps(tg.load(path)))
        assert lm.info()["ngrams"] == source.info()["ngrams"]
        assert lm.score_batch(TEXTS) == approx(source.score_batch(TEXTS), abs=1e-5)
    by_source = [lm.vocabulary.index(word) for word in source.vocabulary]
    for words in map(str.split, TEXTS):
        ours, theirs = (m.distribution(state_after(m, words[:3])) for m in (lm, source))
        assert ours[by_source] == approx(theirs, abs=1e-5)
    assert lm.complete("w0 w1", k=1)[0].text == source.complete("w0 w1", k=1)[0].text


@pytest.mark.parametrize("name", ["trie.bin", "array.bin"])
def test_a_trie_gives_its_n_grams_back(name, source, rows):
    assert rows(tg.load(FOLDER / name)) == rows(source)


def test_a_probing_file_says_why_it_cannot_be_listed(run, source):
    path = FOLDER / "probing.bin"
    for command in (
        ["convert", path, "out.arpa"],
        ["convert", path, "out.lm"],
        ["prune", path, "--ngrams", "99", "-o", "out.lm"],
        ["mix", path, path, "-o", "out.lm"],
    ):
        result = run(*command)
        assert (result.status, "only hashes" in result.err) == (1, True)
        assert not list(Path().glob("out*"))
    assert tg.mix([path, source]).score_batch(TEXTS) == approx(source.score_batch(TEXTS), abs=1e-4)
    assert run("tokenize", path, stdin="a  b").lines == ["a b"]


@pytest.mark.parametrize("name", BINARIES)
def test_a_damaged_binary_is_refused_or_harmless(name, write):
    whole, choose = (FOLDER / name).read_bytes(), random.Random(0)
    for size in (20, 100, 130, len(whole) // 2, len(whole) - 5, len(whole) - 1):
        with pytest.raises(tg.TallygramError, match="cut short"):
            tg.load(write(whole[:size], "cut.bin"))
    for attempt in range(100):
        changed = bytearray(whole)
        changed[choose.randrange(88, 150 if attempt % 2 else len(whole))] ^= 1 << choose.randrange(
            8
        )
        try:
            scores = tg.load(write(bytes(changed), f"{attempt}.bin")).score_batch(TEXTS)
        except tg.TallygramError:
            continue
        assert scores.shape == (len(TEXTS),)


@pytest.mark.parametrize(
    ("at", "patch", "cause"),
    [
        (49, b"4", "another version"),
        (100, b"\0", "without -v"),
        (34, b"incomplete\n", "not finish"),
    ],
)
def test_other_binaries_are_named(at, patch, cause, write):
    whole = (FOLDER / "trie.bin").read_bytes()
    with pytest.raises(tg.TallygramError, match=cause):
        tg.load(write(whole[:at] + patch + whole[at + len(patch) :], "m.bin"))


def built(arpa, flags, folder):
    command = ["build_binary", "-S", "50M", "-T", folder, *flags.split(), arpa, folder / "m.bin"]
    (folder / "m.bin").unlink(missing_ok=True)
    return None if subprocess.run(command, capture_output=True).returncode else folder / "m.bin"


@needs_program("build_binary")
@pytest.mark.parametrize("flags", FLAGS)
def test_fresh_binaries_of_any_shape(flags, write, tmp_path):
    for order, lines in ((2, 3000), (3, 3), (6, 3000)):
        tg.train(random_lines(order, lines, 255), order=order).save(tmp_path / "m.arpa")
        assert_as_kenlm(built(tmp_path / "m.arpa", flags, tmp_path), TEXTS)
    no_unknown = A.replace("-1.0\t<unk>\t0\n", "").replace("ngram 1=5", "ngram 1=4")
    for text in (no_unknown, A.replace("<unk>", "<UNK>")):
        assert_as_kenlm(built(write(text, "m.arpa"), flags, tmp_path), ["red fox", "fox owl red"])


@needs_program("build_binary")
def test_other_tools_files_and_their_binaries(data, tmp_path):
    kenlm, compared = pytest.importorskip("kenlm"), 0
    for path in sorted((data / "arpa").glob("*.arpa")):
        lm, random = tg.load(path, tokenizer="space"), np.random.default_rng(0)
        words = [word for word in lm.vocabulary[3:] if word.isascii() and "<" not in word]
        texts = [" ".join(random.choice([*words, "zebra"], 6)) for _ in range(30)]
        texts += filter(str.isascii, (lm.generate(seed=seed, max_tokens=9) for seed in range(30)))
        texts = [text for text in texts if "<0x" not in text]
        for flags in ("", "trie", "-a 22 -q 8 trie"):
            if binary := built(path, flags, tmp_path):
                assert_as_kenlm(binary, texts)
        try:
            kenlm.Model(str(path))
        except OSError:
            continue
        assert_as_kenlm(path, texts)
        compared += 1
    assert compared
