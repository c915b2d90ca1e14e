import math
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from conftest import assert_sums_to_one, model_bytes, random_lines, state_after
from oracles import backed_off, stationary
from pytest import approx

import tallygram as tg
from tallygram.base.workers import Workers
from tallygram.ngram.links import links_of
from tallygram.ngram.pruning import gains_of
from tallygram.ngram.stationary import context_frequencies
from tallygram.storage.columns import UNEVEN, Packed


def phrases(seed, lines):
    """Text in which longer contexts help."""
    stock, choose = random_lines(0, 300, 400, 4), random.Random(seed)
    weights = [1 / (i + 3) for i in range(300)]
    return [" ".join(choose.choices(stock, weights, k=3)) for _ in range(lines)]


TRAIN, TEST = phrases(1, 1500), phrases(2, 300)


@pytest.fixture(scope="module")
def lm():
    return tg.train(TRAIN, order=4, tokenizer="space")


def count(lm):
    return sum(lm.info()["ngrams"])


@pytest.mark.parametrize("order", [2, 3, 4])
def test_frequencies_and_gains_are_the_oracles(order, rows, monkeypatch):
    monkeypatch.setattr("tallygram.ngram.stationary._TOLERANCE", 1e-6)
    small = tg.train(random_lines(order, 12, 4), order=order, tokenizer="space")
    table, trie = rows(small), small.predictor.trie
    expected, links = stationary(table, order), list(links_of(trie, Workers()))
    frequencies = context_frequencies(trie, links, Workers())
    for n, gains in enumerate(gains_of(trie, links, frequencies, Workers()), 2):
        for node in range(len(gains)):
            *h, w = small.tokenizer.tokens(trie.words_of(n, node))
            assert frequencies[n - 2][links[n - 2].prefixes[node]] == approx(expected[*h], rel=1e-3)
            words = [v for v in small.vocabulary if v != "<s>"]
            p, q = ({v: 10 ** backed_off(table, (*c, v)) for v in words} for c in (h, h[1:]))
            backing = [v for v in words if v == w or (*h, v) not in table]
            weight = sum(p[v] for v in backing) / sum(q[v] for v in backing)
            moved = sum(p[v] * math.log(p[v] / (weight * q[v])) for v in backing)
            assert gains[node] == approx(expected[*h] * moved, rel=1e-2, abs=1e-7)


@pytest.mark.parametrize("ngrams", [300, 1000, 3000])
def test_pruning_keeps_so_many_with_their_probabilities(ngrams, lm, rows, monkeypatch):
    pruned, before = lm.prune(ngrams=ngrams), rows(lm)
    assert len(after := rows(pruned)) == ngrams
    assert [p for p, _ in after.values()] == approx([before[g][0] for g in after], abs=1e-6)
    assert_sums_to_one(pruned, TEST[:20])
    monkeypatch.setattr("tallygram.ngram.chunks.CHUNK", 7)
    assert model_bytes(lm.prune(ngrams=ngrams, threads=3)) == model_bytes(pruned)


def test_a_budget_beats_a_count_threshold_of_the_same_size(lm, rows):
    cut = tg.train(TRAIN, order=4, tokenizer="space", prune="0,5")
    chosen = tg.train(TRAIN, order=4, tokenizer="space", ngrams=count(cut))
    assert len(rows(chosen)) == count(cut)
    assert_sums_to_one(chosen, TEST[:20])
    for model in (chosen, lm.prune(ngrams=count(cut))):
        assert model.evaluate(TEST).perplexity < cut.evaluate(TEST).perplexity


@pytest.mark.parametrize("smoothing", ["kneser-ney", "katz", "add-k", "jelinek-mercer", "mle"])
def test_every_smoother_takes_a_budget_and_an_ample_one_changes_nothing(smoothing):
    whole = tg.train(TRAIN, order=3, smoothing=smoothing)
    for ngrams in (900, 10**9):
        for model in (
            tg.train(TRAIN, order=3, smoothing=smoothing, ngrams=ngrams),
            whole.prune(ngrams=ngrams),
        ):
            assert count(model) == min(ngrams, count(whole))
            assert_sums_to_one(model, TEST[:5])
            assert ngrams == 900 or model.score_batch(TRAIN) == approx(
                whole.score_batch(TRAIN), abs=1e-3
            )


def test_a_higher_threshold_keeps_fewer(lm):
    counts = [count(lm.prune(threshold=threshold)) for threshold in (0, 1e-5, 1e-3, 10)]
    assert count(lm) == counts[0] > counts[1] > counts[2] > counts[3] == len(lm.vocabulary)


@pytest.mark.parametrize("name", ["small.lm", "small.arpa"])
def test_a_size_is_that_of_the_file_written(name, lm, run, write):
    lm.save("whole.lm")
    for command in (
        ["prune", "whole.lm"],
        ["train", write("\n".join(TRAIN)), "--tokenizer", "space"],
    ):
        assert run(*command, "--size", "20kB", "-o", name).status == 0
        assert 19_000 < Path(name).stat().st_size <= 20_000
    assert "the vocabulary alone" in run("prune", "whole.lm", "--size", "1k", "-o", name).err


def test_a_lower_order_and_a_lexicon(lm, rows, write):
    assert rows(lm.prune(order=2)).keys() == {g for g in rows(lm) if len(g) <= 2}
    assert lm.prune(order=1, ngrams=10**6).info()["order"] == 1
    symbols = write("<eps> 0\nw0 1\nw7 2\nw1 3\nzebra 4\n#0 5\n<s> 6\n</s> 7\n")
    pruned, words = lm.prune(vocab=symbols), {"w0", "w1", "w7", "<s>", "</s>", "<unk>"}
    assert rows(pruned).keys() == {g for g in rows(lm) if set(g) <= words}
    assert_sums_to_one(pruned, TEST[:20])
    assert count(lm.prune(vocab=symbols, order=3, ngrams=20)) == 20
    assert set(tg.train(TRAIN, vocab=symbols).vocabulary) == words | {"zebra"}
    with pytest.raises(tg.TallygramError, match="differ in case"):
        lm.prune(vocab=["W0"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ngrams": 0},
        {"size": "big"},
        {"threshold": -1},
        {"order": 0},
        {"ngrams": 900, "size": 1},
    ],
)
def test_bad_limits_are_refused(options, lm):
    with pytest.raises(tg.OptionError):
        lm.prune(**options)


@pytest.mark.parametrize("options", [{}, {"prune": "0,1"}, {"ngrams": 2000}])
def test_tuned_discounts_do_better_on_other_text(options):
    usual = tg.train(TRAIN, order=4, **options)
    tuned = tg.train(TRAIN, order=4, tune=phrases(3, 600), **options)
    assert tuned.evaluate(TEST).perplexity < usual.evaluate(TEST).perplexity
    assert count(tuned) == count(usual)
    assert_sums_to_one(tuned, TEST[:20])


@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_a_compact_model_answers_as_its_own_arpa_file_does(order, tmp_path, monkeypatch):
    monkeypatch.setattr("tallygram.predictors.ngram.SMALL_VOCABULARY", 0)
    whole = tg.train(TRAIN, order=order, tokenizer="space")
    whole.quantize(6).save(tmp_path / "m.lm")
    compact = pickle.loads(pickle.dumps(tg.load(tmp_path / "m.lm")))
    compact.save(tmp_path / "m.arpa")
    plain = tg.load(tmp_path / "m.arpa")
    assert compact.score_batch(TEST) == approx(plain.score_batch(TEST), abs=1e-4)
    assert compact.evaluate(TEST).perplexity == approx(whole.evaluate(TEST).perplexity, rel=5e-3)
    assert order < 3 or compact.info()["bytes"] < 0.65 * whole.info()["bytes"]
    for seed, line in enumerate(TEST[:40]):
        ours, theirs = (
            lm.distribution(state_after(lm, line.split()[:4])) for lm in (compact, plain)
        )
        assert ours == approx(theirs, abs=1e-5)
        best = [chance for _, chance in compact.predict(" ".join(line.split()[:4]))]
        assert best == approx(10.0 ** np.sort(ours)[:-11:-1].astype(float), rel=1e-5)
        assert compact.generate(seed=seed) == plain.generate(seed=seed)
    assert count(tg.mix([compact, whole]).prune(ngrams=280)) == min(280, count(whole))


def test_rounding_keeps_what_is_impossible_so():
    compact = tg.train(TRAIN, smoothing="mle").quantize(2)
    assert np.isfinite(compact.score_batch(TRAIN)).all()
    assert compact.score("w0 w399 w0") == -np.inf


@pytest.mark.parametrize("length", [640, 1000, 1023])
def test_uneven_columns_give_back_their_values(length):
    steps = np.random.default_rng(0).integers(0, 3, length)
    steps[100:300], steps[500] = 0, 2**32 - 3000
    packed = Packed.tightest(values := np.cumsum(steps).astype(np.uint32))
    assert packed.bits == UNEVEN
    assert (packed[:] == values).all()
    with pytest.raises(ValueError, match="wrong size"):
        Packed(packed.data[:-8], UNEVEN, length)


@pytest.mark.parametrize(
    ("ngrams", "lmplz", "share"),
    [(422_390, 147.4, 1), (245_882, 158.498, 1), (121_425, 176.642, 0.96)],
)
def test_pruning_the_penn_treebank(ngrams, lmplz, share, data):
    train, test = data / "ptb-train.tok", data / "ptb-test.tok"
    assert (
        tg.train(train, tokenizer="space", ngrams=ngrams).evaluate(test).perplexity < share * lmplz
    )
    assert (
        tg.train(train, tokenizer="space").prune(ngrams=ngrams).evaluate(test).perplexity
        < 1.02 * lmplz
    )


def test_a_compact_model_stays_compact():
    whole = tg.train(phrases(0, 3000), order=4, tokenizer="space")
    compact, plain = (lm.prune(size=60_000) for lm in (whole.quantize(8), whole))
    assert compact.info()["quantize"] == 8 and compact.file_size() <= 60_000
    assert sum(compact.info()["ngrams"]) > sum(plain.info()["ngrams"])


def test_a_model_that_loses_nearly_all_its_mass_is_still_ranked(arpa):
    rows = "-5.2 a -3.3\n-3.4 b -3\n-4.3 </s>\n\\2-grams:\n-1.4 a b -3.2\n\\3-grams:\n-0.2 a b </s>"
    lm = arpa(f"\\data\\\nngram 1=3\nngram 2=1\nngram 3=1\n\\1-grams:\n{rows}\n\\end\\\n")
    assert lm.prune(ngrams=100).info()["ngrams"] == lm.info()["ngrams"]


@pytest.mark.parametrize("smoothing", ["katz", "jelinek-mercer", "witten-bell", "absolute"])
def test_a_lowered_order_is_that_of_training_where_the_orders_nest(smoothing):
    lines, test = random_lines(0, 300, 40), random_lines(1, 50, 40)
    models = [tg.train(lines, order=order, smoothing=smoothing) for order in (1, 2, 3)]
    trained = [model.evaluate(test).perplexity for model in models]
    assert [row.perplexity for row in models[2].evaluate_by_order(test)] == approx(trained, 1e-3)
    assert models[2].prune(order=2).evaluate(test).perplexity == approx(trained[1], 1e-3)


@pytest.mark.parametrize("length", [2, 3, 7, 12, 17])
def test_sentences_of_one_length_are_weighed_evenly(length):
    choose = random.Random(length)
    lines = [" ".join(f"{choose.choice('ab')}{i}" for i in range(length)) for _ in range(3000)]
    lowered, trained = tg.train(lines, order=4).prune(order=3), tg.train(lines, order=3)
    assert lowered.evaluate(lines).perplexity == approx(trained.evaluate(lines).perplexity, 5e-3)


def test_a_lexicon_in_another_case_is_refused_though_a_word_matches(tmp_path):
    tg.train(["THE CAT SAT", "A DOG RAN"], tokenizer="space").save(path := tmp_path / "m.arpa")
    lexicon = ["the", "cat", "dog", "A"]
    with pytest.raises(tg.TallygramError, match="--case upper"):
        tg.load(path).prune(vocab=lexicon)
    assert len(tg.load(path, case="upper").prune(vocab=lexicon).vocabulary) == 7
