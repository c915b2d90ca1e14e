import math
import random
from collections import Counter

import numpy as np
import pytest
from conftest import model_bytes, random_lines, state_after
from oracles import Oracle, ngrams
from pytest import approx

import tallygram as tg
from tallygram.base.options import SMOOTHINGS


def train(text, **options):
    return tg.train(text.splitlines(), **{"tokenizer": "space"} | options)


def chance(lm, word, *history):
    return 10 ** lm.advance(state_after(lm, history, bos=False), word)[0]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_each_smoother_agrees_with_the_oracle_and_sums_to_one(smoothing, seed):
    choose, order = random.Random(seed), 1 + seed % 4
    lines = random_lines(seed, choose.choice([2, 20, 120]), choose.choice([3, 12, 40]))
    lines += ["w0 <unk> w1"] * (seed % 3 == 0)
    prune = sorted(choose.choices([0, 0, 1, 2], k=order)) if seed >= 6 else [0] * order
    lm = tg.train(lines, order=order, tokenizer="space", smoothing=smoothing, prune=prune)
    facts = lm.info()
    oracle = Oracle(lines, order, smoothing, prune, facts.get("add_k"), facts.get("weights"))
    assert sorted(set(lm.vocabulary) - {"<s>"}) == oracle.V

    for line in lines[:5] + random_lines(seed + 100, 5):
        tokens = [w if w in oracle.V else "<unk>" for w in line.split()]
        for end in range(len(tokens) + 1):
            history = ("<s>", *tokens[:end])[max(0, end + 2 - order) :]
            ours = 10.0 ** lm.distribution(state_after(lm, tokens[:end])).astype(float)
            expected = [0 if w == "<s>" else oracle.p(w, history) for w in lm.vocabulary]
            assert ours == approx(expected, rel=2e-4 if smoothing == "katz" else 2e-5, abs=1e-12)
            assert smoothing == "stupid-backoff" or ours.sum() == approx(1, abs=1e-5)


@pytest.mark.parametrize(("smoothing", "k"), [("mle", 0), ("add-one", 1), ("add-k", 0.25)])
def test_bigrams_agree_with_nltk(smoothing, k):
    from nltk.lm import Lidstone

    lines = random_lines(1)
    sentences = [["<s>", *line.split(), "</s>"] for line in lines]
    theirs = Lidstone(k, 2)
    theirs.fit([ngrams(s, 2) for s in sentences], [w for s in sentences for w in s[1:]])
    options = {"add_k": k} if smoothing == "add-k" else {}
    ours = tg.train(lines, order=2, smoothing=smoothing, **options)
    for h in ("w0", "w3"):
        for w in ("w0", "w7", "</s>", "new"):
            assert chance(ours, w, h) == approx(theirs.score(w, [h]), rel=1e-5)


def test_add_one_counts_the_whole_vocabulary():
    assert chance(train("a b\na c", order=2, smoothing="add-one"), "b", "a") == approx(2 / 7)


def test_stupid_backoff_scores_but_has_no_perplexity(tmp_path):
    lm = train("a b\nb a c", order=2, smoothing="stupid-backoff")
    assert [chance(lm, "c", "a"), chance(lm, "c", "b")] == approx([1 / 2, 0.4 / 7])
    lm.save(tmp_path / "m.arpa")
    for model in (lm, tg.load(tmp_path / "m.arpa")):
        result = model.evaluate(["a b"])
        assert (
            result.perplexity is result.perplexity_without_unknown is result.bits_per_byte is None
        )
        with pytest.raises(tg.TallygramError, match="not probabilities"):
            model.perplexity_batch(["a b"])


def test_a_discount_of_zero_falls_back():
    lm = train("a\na\na\na b\nb\nc", order=2)
    assert chance(lm, "a", "b") == approx(0.1)
    assert lm.score("b a") == approx(-2.00278, abs=1e-5)


def test_orders_longer_than_the_text_are_empty():
    lm = train("a", order=5)
    assert lm.info()["ngrams"] == [4, 2, 1, 0, 0]
    assert lm.score("a") == approx(-0.21822, abs=1e-5)


@pytest.mark.parametrize("tokenizer", ["word", "char", "byte"])
@pytest.mark.parametrize("text", ["red fox\nred hen\n", "a b\nb a\na a\nb b\n" * 50])
def test_tiny_and_regular_corpora_train_with_no_flag(text, tokenizer):
    lm = train(text, order=3, tokenizer=tokenizer)
    assert len(lm.info()["discounts"]) == 3
    for first in lm.vocabulary[:12]:
        for second in lm.vocabulary[:12]:
            scores = lm.distribution(state_after(lm, [first, second]))
            assert (10.0**scores).sum() == approx(1, abs=1e-5)


def test_katz_keeps_mass_for_the_unseen():
    assert train("a b\n" * 100, order=3, smoothing="katz").score("b a new") > -20


def test_fitted_weights_are_the_best_on_the_held_out_text():
    lines, held_out = random_lines(1, 40, 6), random_lines(2, 30, 8)
    options = {"order": 2, "smoothing": "jelinek-mercer"}
    lm = tg.train(lines, tune=held_out, **options)

    def likelihood(weights):
        oracle = Oracle(lines, 2, "jelinek-mercer", weights=weights)
        known = ([w if w in oracle.V else "<unk>" for w in line.split()] for line in held_out)
        pairs = (pair for words in known for pair in ngrams(["<s>", *words, "</s>"], 2))
        return sum(math.log10(oracle.p(w, (h,))) for h, w in pairs)

    fitted = np.array(lm.info()["weights"])
    assert likelihood(fitted) == approx(lm.evaluate(held_out).log10_probability)
    for nudge in ([0.02, 0], [-0.02, 0], [0, 0.02], [0, -0.02]):
        assert likelihood(np.clip(fitted + nudge, 1e-4, 1 - 1e-4)) <= likelihood(fitted) + 1e-3


@pytest.mark.parametrize("order", [1, 7, 20, 64])
def test_any_order_trains_saves_loads_and_exports(order, tmp_path):
    lines = random_lines(order, 30, 4, 90)
    lm = tg.train(lines, order=order, tokenizer="space")
    long = " ".join(lines)
    stepped, state = 0, lm.start()
    for token in [*long.split(), "</s>"]:
        score, state = lm.advance(state, token)
        stepped += score
    for name in ("m.lm", "m.arpa"):
        lm.save(tmp_path / name)
        assert tg.load(tmp_path / name).score(long) == approx(stepped, abs=1e-3)
    assert max(row.order for row in lm.explain(max(lines, key=len))) == order


@pytest.mark.parametrize(("tokenizer", "prune"), [("space", 0), ("char", "0,0,1"), ("space", 1)])
def test_shards_chunks_and_threads_change_nothing(tokenizer, prune, monkeypatch):
    lines, options = random_lines(3, 2000, 300), {"tokenizer": tokenizer, "prune": prune}
    whole = model_bytes(tg.train(lines, threads=1, **options))
    monkeypatch.setattr("tallygram.ngram.sharding.SHARD_ROWS", 100)
    monkeypatch.setattr("tallygram.ngram.chunks.CHUNK", 70)
    assert model_bytes(tg.train(lines, threads=3, **options)) == whole
    assert model_bytes(tg.train(lines[::-1], threads=2, **options)) == whole


@pytest.mark.parametrize("order", [1, 2, 4])
def test_counts_equal_a_counter(order):
    lines = random_lines(4, 12_000, 3000)
    expected = Counter(g for line in lines for g in ngrams(["<s>", *line.split(), "</s>"], order))
    rows = tg.count(lines, order=order)
    assert dict(rows) == expected
    assert [times for _, times in rows] == sorted(expected.values(), reverse=True)
    assert tg.count(lines, order=order, k=7) == rows[:7]
    assert tg.count(lines, order=order, prefix="w1") == [r for r in rows if r[0][0] == "w1"]
    assert tg.count(lines, order=order, prefix="new") == []


def test_a_line_with_a_count_is_that_many_lines():
    weighted = tg.train(["red fox\t0.3e1", "red hen\t 1.0 ", "owl\t0", ""], counts=True)
    assert model_bytes(weighted) == model_bytes(tg.train(["red fox"] * 3 + ["red hen"]))


def test_counts_past_32_bits_are_right_or_refused():
    lines = [f"a b\t{3 << 32}", f"a c\t{1 << 32}", "a b\t1"]
    assert tg.count(lines, prefix="a", counts=True)[0] == (("a", "b"), (3 << 32) + 1)
    assert chance(tg.train(lines, counts=True, smoothing="mle"), "b", "a") == approx(0.75)
    with pytest.raises(tg.TallygramError, match="limit"):
        tg.train([f"a\t{1 << 53}"], counts=True)


@pytest.mark.parametrize(
    "line", ["red fox", "red\t-1", "red\t1.5", "red\t1.000", "3", "red\t" + "9" * 30]
)
def test_a_bad_count_names_its_line(line):
    with pytest.raises(tg.TallygramError, match="line 2: --counts"):
        tg.train(["a\t1", line], counts=True)


def test_vocabulary_limits_make_a_real_unknown_token(write):
    text = "a a a b b c\na d b\n"
    same = train(text.replace("c", "<unk>").replace("d", "<unk>"))
    listed = write("<s>\n</s>\nb 7\r\na 9\n\n", "words.txt")
    for limit in ({"vocab_size": 5}, {"min_count": 2}, {"vocab": listed}, {"vocab": ["a", "b"]}):
        lm = train(text, **limit)
        assert lm.vocabulary == ["<unk>", "<s>", "</s>", "a", "b"]
        assert lm.score("a zzz b") == same.score("a <unk> b")


def test_a_listed_word_that_the_corpus_lacks_is_known():
    lm = train("a b", vocab=["a", "B", "z"], case="lower")
    assert lm.evaluate(["z b"]).unknown == 0
    assert (10.0 ** lm.distribution(lm.start())).sum() == approx(1)


@pytest.mark.parametrize(
    "options",
    [
        *({"order": order} for order in (0, 65)),
        *({"prune": prune} for prune in ("1,0", "a", -1, [0] * 6, 0.5)),
        *({name: "other"} for name in ("smoothing", "tokenizer", "case", "normalize", "kind")),
        *(
            {"add_k": 1},
            {"add_k": 0, "smoothing": "add-k"},
            {"tune": ["a"], "smoothing": "katz"},
            {"threads": 0},
        ),
        *({"vocab_size": 3}, {"min_count": 0}, {"vocab": []}),
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(tg.OptionError):
        tg.train(["a b"], **options)
