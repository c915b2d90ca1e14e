import json
import math
import pickle
import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from conftest import assert_sums_to_one, model_bytes, random_lines, state_after
from pytest import approx

import tallygram as tg
from tallygram.recipes import ensembles

KINDS = ("class", "ensemble")


def grammatical(seed, lines, words=25):
    """The first letters follow patterns, and the numbers are random."""
    choose = random.Random(seed)
    patterns = choose.choices(["d n v", "d a n v d n", "n v p d a n", "d n v p n"], k=lines)
    weights = [1 / (i + 2) for i in range(words)]
    return [
        " ".join(f"{kind}{choose.choices(range(words), weights)[0]}" for kind in pattern.split())
        for pattern in patterns
    ]


TRAIN, TUNE, TEST = grammatical(0, 700), grammatical(1, 80), grammatical(2, 80)


@pytest.fixture(scope="module", params=KINDS)
def lm(request):
    return tg.train(TRAIN, kind=request.param, tokenizer="space", tune=TUNE)


def likelihood(lines, classes):
    """Of a class bigram model, less what does not depend on the classes."""
    rows = [["<s>", *map(classes.get, line.split()), "</s>"] for line in lines]
    pairs, singles = Counter(p for r in rows for p in pairwise(r)), Counter(sum(rows, []))  # noqa: RUF017
    return sum(n * math.log(n) for n in pairs.values()) - 2 * sum(
        n * math.log(n) for n in singles.values()
    )


def test_clustering_finds_the_parts_of_speech():
    found = tg.classes(TRAIN, count=5, tokenizer="space")
    assert len({(word[0], number) for word, number in found.items()}) == 5
    assert sorted(set(found.values())) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("seed", range(3))
def test_no_single_move_improves_the_classes_much(seed):
    lines = grammatical(seed, 100, 6)
    found = tg.classes(lines, count=4, tokenizer="space")
    best = max(likelihood(lines, found | {word: c}) for word in found for c in range(4))
    assert best - likelihood(lines, found) < 1


def test_classes_do_not_depend_on_threads_or_line_order():
    lines = random_lines(0, 3000, 400)
    tables = [tg.classes(lines[::step], count=30, threads=n) for step, n in ((1, 1), (-1, 3))]
    assert list(tables[0].items()) == list(tables[1].items())


def test_classes_beat_words_alone(lm):
    words = tg.train(TRAIN, tokenizer="space")
    assert lm.evaluate(TEST).perplexity < 0.95 * words.evaluate(TEST).perplexity


def test_every_distribution_sums_to_one(lm):
    assert_sums_to_one(lm, [*TEST[:8], "d0 zebra v1"])


@pytest.fixture(scope="module")
def every_part():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ensembles, "_SMALL", ensembles._SMALL._replace(worth=-0.5))
        return tg.train(TRAIN, kind="ensemble", tokenizer="space")


@pytest.mark.parametrize("bos", [True, False])
def test_every_way_to_score_agrees(every_part, bos):
    lm, lines = every_part, [*TRAIN[:5], *TEST[:100], "zebra d0 zebra"]
    assert any(name.startswith("factored") for name in lm.info()["parts"])
    assert_sums_to_one(lm, lines[:8])
    for line, total in zip(lines, lm.score_batch(lines, bos=bos), strict=True):
        state, scores = lm.start(bos), []
        for token in [*line.split(), "</s>"]:
            expected = lm.distribution(state)[lm.vocabulary.id(token)]
            score, state = lm.advance(state, token)
            assert score == approx(expected, abs=1e-5)
            scores.append(score)
        assert total == approx(sum(scores), abs=1e-4) == lm.score(line, bos)


def test_the_file_has_every_verb(every_part, tmp_path):
    every_part.save(tmp_path / "model.lm")
    for lm in (tg.load(tmp_path / "model.lm"), pickle.loads(pickle.dumps(every_part))):
        assert lm.info()["kind"] == "ensemble"
        assert lm.score(TEST[0]) == every_part.score(TEST[0])
        assert lm.predict("d0 a1", 1)[0][0].startswith("n")
        assert lm.complete("d0 a1 n") == every_part.complete("d0 a1 n")
        assert lm.generate(seed=1) == every_part.generate(seed=1) != ""


def test_a_slice_that_was_held_out_is_trained_on_in_the_end():
    lines = [f"{line} end{i}" for i, line in enumerate(TRAIN)]
    lm = tg.train(lines, kind="ensemble", tokenizer="space")
    assert min(lm.explain(line)[-2].order for line in lines) >= 4
    assert model_bytes(lm) == model_bytes(
        tg.train(lines, kind="ensemble", tokenizer="space", threads=1)
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("lines", [["a"], ["a b", "b a c"], ["a " * 5000], ["a b c"] * 2000])
def test_tiny_and_odd_corpora(kind, lines):
    lm = tg.train(lines, kind=kind, order=3)
    assert_sums_to_one(lm, ["a b zebra"])
    assert lm.score("zebra a") > -math.inf


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "listing",
    [
        "猫 狗\n",
        "\ufeff猫，狗\r\n",
        "猫\t1\n狗\t1\n在\t2\n",
        "猫 N\n狗 N\n",
        "Bi06A01= 猫 狗\n",
        "01\t猫\t4\n01\t狗\t2\n",
    ],
)
def test_a_synonym_gets_the_contexts_of_its_class(kind, listing, write):
    lm = tg.train(
        ["猫 在 睡觉", "桌子 很 大"], kind=kind, tokenizer="space", classes=write(listing)
    )
    assert lm.score("狗 在 睡觉") > max(lm.score("桌子 在 睡觉"), lm.score("鱼 在 睡觉")) + (
        0.3 if kind == "class" else 0
    )
    assert not {"1", "N", "01", "Bi06A01="} & set(lm.vocabulary)
    assert_sums_to_one(lm, ["狗 在 睡觉"])


def test_the_table_that_classes_writes_trains_a_model(run, write):
    write("\n".join(TRAIN))
    assert run("classes", "text.txt", "--count", 5, "-o", "table.txt").status == 0
    assert (
        run("train", "text.txt", "--kind", "class", "--classes", "table.txt", "-o", "m.lm").status
        == 0
    )
    assert json.loads(run("info", "m.lm", "--json").out)["parts"] == ["ngram", "class-5"]
    given = tg.train(TRAIN, kind="class", classes=tg.classes(TRAIN, count=5))
    assert given.score(TEST[0]) == tg.load("m.lm").score(TEST[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": [["a", "b"]]}, "is for the kinds"),
        ({"kind": "class", "classes": [["猫咪", "小狗"]]}, "jieba"),
        ({"kind": "class", "ngrams": 9}, "no ngrams"),
        ({"kind": "class", "arpa": True}, "ARPA cannot"),
        ({"kind": "ensemble", "order": 1}, "order of 2"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(tg.TallygramError, match=message):
        tg.train(TRAIN, **options)


def test_each_order_is_about_a_model_trained_at_it(run, write):
    whole = tg.train(TRAIN, order=4, tokenizer="space")
    rows = whole.evaluate_by_order(TEST)
    assert rows[-1] == whole.evaluate(TEST) and rows[0].matched_length == 1
    for n, row in enumerate(rows[:-1], 1):
        trained = tg.train(TRAIN, order=n, tokenizer="space").evaluate(TEST)
        assert row.perplexity == approx(trained.perplexity, rel=0.04)
        assert row.matched_length == trained.matched_length
        assert whole.prune(order=n).evaluate(TEST) == row
    whole.save("m.lm")
    shown = run("eval", "m.lm", write("\n".join(TEST)), "--by-order", "--json", "--plot", "o.svg")
    assert [row["perplexity"] for row in json.loads(shown.out)] == [row.perplexity for row in rows]


def test_any_model_can_look_less_far_back(every_part):
    rows = every_part.evaluate_by_order(TEST)
    assert rows[-1].perplexity == approx(every_part.evaluate(TEST).perplexity)
    assert rows[0].perplexity > 2 * rows[1].perplexity
    stupid = tg.train(TRAIN, order=3, tokenizer="space", smoothing="stupid-backoff")
    tokens = ["<s>", *TEST[0].split(), "</s>"]
    pairs = [(state_after(stupid, [a], False), b) for a, b in pairwise(tokens)]
    expected = np.sum([stupid.advance(*pair)[0] for pair in pairs])
    assert stupid.evaluate_by_order(TEST[:1])[1].log10_probability == approx(expected, abs=1e-5)


def test_a_bad_row_does_not_turn_a_table_into_synonyms(write):
    table, lines = "fox\t1\nhen\t1\nran\t2\nsat\t2\n", ["fox ran", "hen sat"]

    def trained(text):
        return model_bytes(tg.train(lines, kind="class", classes=write(text)))

    assert trained(f"My word classes\n{table}New York\t2\n") == trained(table)
    with pytest.raises(tg.TallygramError, match=r"line 5: expected a word and its class"):
        trained(f"{table}owl\tn/a\n")
