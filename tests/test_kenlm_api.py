import copy
import gzip
import math
import pickle
from pathlib import Path

import pytest
from conftest import A, in_new_process, random_lines
from pytest import approx

import tallygram as tg
from tallygram import kenlm

FOLDER = Path(__file__).parent / "binaries"
TEXTS = [
    *random_lines(1, 30, 30),
    *(
        "",
        " \t",
        "w0\nw1\r\nw2",
        "<s> w0 </s>",
        "w0 </s> <s> w1",
        "<unk> w0",
        "今天 好",
        "w0\xa0w1",
    ),
    "w1 w0 " * 600,
]
DECODING = """
import multiprocessing, sys, tempfile
import numpy as np
if sys.argv[1] == "ours":
    import tallygram.kenlm
    tallygram.kenlm.install()
from pyctcdecode import BeamSearchDecoderCTC, build_ctcdecoder

labels = [*"w0123456789 ", ""]
decoder = build_ctcdecoder(labels, sys.argv[2], unigrams=[f"w{i}" for i in range(25)])
logits = np.random.default_rng(0).normal(0, 1.5, (4, 17, len(labels)))
logits[:, range(17), [labels.index(c) for c in "w0 w1 w2 w0 w3 w1"]] += 3
with multiprocessing.get_context("fork").Pool(2) as pool, tempfile.TemporaryDirectory() as folder:
    print(decoder.decode_batch(pool, list(logits)))
    decoder.save_to_dir(folder)
    for one in (decoder, BeamSearchDecoderCTC.load_from_dir(folder)):
        print([(b[0], round(b[-1], 2)) for row in logits for b in one.decode_beams(row)[:3]])
"""


@pytest.fixture
def model(write):
    return kenlm.Model(write(A, "a.arpa"))


def walk(module, model, words, bos):
    state, steps = module.State(), []
    (model.BeginSentenceWrite if bos else model.NullContextWrite)(state)
    for word in words:
        full, after = model.BaseFullScore(state, word, module.State()), module.State()
        steps += [model.BaseScore(state, word, after), full.log_prob, full.ngram_length, full.oov]
        state = after
    return steps


@pytest.mark.parametrize("name", ["model.arpa.gz", "probing.bin", "quantised-array.bin"])
def test_every_call_gives_what_kenlm_gives(name, write):
    real, path = pytest.importorskip("kenlm"), FOLDER / name
    if path.suffix == ".gz":
        path = write(gzip.decompress(path.read_bytes()), "m.arpa")
    ours, theirs = kenlm.LanguageModel(bytes(path)), real.Model(str(path))
    assert (ours.order, ours.path) == (theirs.order, theirs.path)
    for text in TEXTS:
        assert ours.perplexity(text) == approx(theirs.perplexity(text), rel=1e-4)
        assert (text in ours) == (text in theirs) == (text.encode() in ours)
        for ends in ((True, True), (True, False), (False, True), (False, False)):
            assert ours.score(text, *ends) == approx(theirs.score(text, *ends), rel=1e-4)
            assert ours.score(text.encode(), *ends) == ours.score(text, *ends)
            flat = [[x for row in m.full_scores(text, *ends) for x in row] for m in (ours, theirs)]
            assert flat[0] == approx(flat[1], abs=1e-5)
            words = text.split()[:20]
            assert walk(kenlm, ours, words, ends[0]) == approx(
                walk(real, theirs, words, ends[0]), abs=1e-5
            )


def test_scores_words_and_pickles(model):
    assert model
    assert pickle.loads(pickle.dumps(model)).score("red fox") == approx(-0.9)
    assert model.score("fox red", bos=False, eos=False) == approx(-1.3)
    assert [word in model for word in ("red", "<s>", "<unk>", "owl", "")] == [1, 1, 0, 0, 0]
    for call in (
        lambda: model.score(None),
        lambda: model.BaseScore(kenlm.State(), 1, kenlm.State()),
    ):
        with pytest.raises(TypeError):
            call()


def test_states_are_values(model):
    empty, null, red, again = (kenlm.State() for _ in range(4))
    model.NullContextWrite(null)
    model.BaseScore(empty, "red", red)
    model.BeginSentenceWrite(again)
    model.BaseScore(again, "fox", again)
    model.BaseScore(again, "red", again)
    assert len({empty, null, red, again, copy.copy(red), copy.deepcopy(red)}) == 2
    assert empty == kenlm.State() != red
    assert (empty < red) != (empty > red)
    assert red <= again <= red


@pytest.mark.parametrize("tokenizer", ["word", "char", "byte", "bpe"])
@pytest.mark.parametrize("mixture", [False, True])
def test_tokens_are_looked_up_as_tokenize_spells_them(tokenizer, mixture):
    lm = tg.train(["The fox, 今天.", "<s> the hen"], tokenizer=tokenizer, case="lower")
    lm = tg.mix([lm, lm], exact=True) if mixture else lm
    model, text = pickle.loads(pickle.dumps(kenlm.Model(lm))), "THE hen, 今 <s>!"
    (spaced,) = lm.tokenizer.spaced_lines(text.encode())
    assert model.score(spaced) == approx(lm.score(text), abs=1e-4)
    assert sum(walk(kenlm, model, spaced.split(), False)[::4]) == approx(
        lm.score(text, False, False), abs=1e-4
    )
    assert "THE" not in model


@pytest.mark.parametrize("name", ["probing.bin", "trie.bin"])
def test_short_fragments_and_whole_documents_score_as_in_kenlm(name):
    """As pycorrector and cc_net call it."""
    ours, theirs = (m.Model(str(FOLDER / name)) for m in (kenlm, pytest.importorskip("kenlm")))
    words = " ".join(random_lines(3, 200, 30)).split()
    for text in (" ".join(words[at : at + n]) for at in range(50) for n in (2, 3)):
        assert ours.score(text, bos=False, eos=False) == approx(theirs.score(text, False, False))
    assert ours.score(" ".join(words)) == approx(theirs.score(" ".join(words)), rel=1e-5)


def test_a_file_that_cannot_be_read_is_an_os_error(write, tmp_path):
    config = kenlm.Config()
    config.load_method, config.arpa_complain = 2, kenlm.ARPALoadComplain.NONE
    for path in (write("no model"), tmp_path / "absent"):
        with pytest.raises(OSError, match=path.name):
            kenlm.Model(path, config)


def test_install_is_found_or_says_that_it_is_late():
    install = "import tallygram.kenlm as k; k.install(); k.install()\n"
    found = "import kenlm, importlib.util as u; print(kenlm is k, bool(u.find_spec('kenlm')))"
    assert in_new_process("-c", install + found).stdout == b"True True\n"
    for name in ("kenlm", "pyctcdecode.language_model"):
        late = in_new_process("-c", f"import sys; sys.modules[{name!r}] = sys\n{install}")
        assert b"comes too late" in late.stderr


@pytest.mark.parametrize("name", ["probing.bin", "trie.bin"])
def test_pyctcdecode_decodes_as_through_kenlm(name):
    pytest.importorskip("kenlm"), pytest.importorskip("pyctcdecode")
    ours, theirs = (
        in_new_process("-c", DECODING, side, FOLDER / name) for side in ("ours", "theirs")
    )
    assert ours.returncode == 0, ours.stderr
    assert ours.stdout == theirs.stdout


def test_kaldilm_makes_an_fst_of_our_arpa_files(tmp_path):
    kaldilm = pytest.importorskip("kaldilm")
    first, second = (tg.train(random_lines(seed), order=3 + seed) for seed in (0, 1))
    for lm in (first, tg.mix([first, second]), second.prune(ngrams=80)):
        lm.save(tmp_path / "m.arpa")
        table = tmp_path / "words.txt"
        fst = kaldilm.arpa2fst(str(tmp_path / "m.arpa"), write_symbol_table=str(table))
        words = {number: word for word, number in map(str.split, table.read_text().splitlines())}
        lines = [line.split() for line in fst.strip().splitlines()]
        arcs = {(r[0], words[r[2]]): (r[1], float(*r[4:] or [0])) for r in lines if len(r) > 3}
        for text in random_lines(5, 20):
            state, cost = lines[0][0], 0
            for word in ["<s>", *text.split(), "</s>"]:
                while (state, word) not in arcs:
                    state, cost = arcs[state, "<eps>"][0], cost + arcs[state, "<eps>"][1]
                state, cost = arcs[state, word][0], cost + arcs[state, word][1]
            assert -cost / math.log(10) == approx(lm.score(text), abs=1e-3)
