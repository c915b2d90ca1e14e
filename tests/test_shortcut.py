"""The compiled completion, against the search that serves every other model."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import random_lines
from pytest import approx

import tallygram as tg

MARKS = ['"', "'", ",", ".", "(", ")", "-", "是", "它", "cats", "café", "<", "3.5", "<unk>"]
MARKS += ["...", "--", "w1's", "w2-w0", "ส", "สั"]


def lines(seed, count):
    choose = random.Random(seed)
    words = (line.split() for line in random_lines(seed, count, 3000))
    return [
        " ".join(choose.choice(MARKS) if choose.random() < 0.2 else word for word in line)
        for line in words
    ]


def prefixes(count):
    choose = random.Random(1)
    cut = [line[: choose.randint(0, len(line))] for line in lines(2, count)]
    return [
        *cut,
        "w0 w",
        "w0 w123",
        "w0 <",
        "qq",
        " ",
        "w0\nw1 w",
        "<s> w",
        "w1 </s>",
        "cafe\u0301",
    ]


@pytest.mark.parametrize(
    ("training", "compact"),
    [
        ({}, False),
        ({}, True),
        ({"order": 1}, False),
        ({"tokenizer": "space", "order": 2, "case": "upper"}, False),
        ({"tokenizer": "char"}, False),
        ({"smoothing": "mle", "order": 3}, False),
    ],
    ids=str,
)
def test_it_finds_what_the_general_search_does(training, compact):
    lm = tg.train(lines(0, 4000), **training)
    lm = lm.quantize(12) if compact else lm
    choose, answered, texts = random.Random(0), 0, prefixes(60)
    for text in texts:
        k, max_tokens, bos = choose.choice([1, 5, 12]), choose.randint(1, 3), choose.random() < 0.7
        if quick := lm.complete_at_once(text, k, max_tokens, bos=bos):
            general = lm.complete(text, k, max_tokens, bos=bos, once=True)
            assert [p for _, p in quick] == approx([p for _, p in general], rel=1e-5), text
            untied = 1.001 * general[-1].probability
            assert {t for t, p in quick if p > untied} == {t for t, p in general if p > untied}
            answered += 1
    assert answered > len(texts) / 2


def test_no_word_is_lost_among_ties():
    """As unigrams these tie, and their ids run against the alphabet."""
    lm = tg.train([f"a x{i:02}" for i in range(30) for _ in range(i + 1)], order=2)
    assert {text for text, _ in lm.complete_at_once("x", 30, 2)} == {f"x{i:02}" for i in range(30)}


def test_it_gives_up_where_it_has_no_room():
    flat = tg.train([f"a{i}" for i in range(3000)], order=1, smoothing="add-one")
    assert flat.complete_at_once("", 5, 1)
    for text, k, max_tokens in [("a", 60, 8), ("", 65, 1), ("", 1, 9), ("a1 " * 700, 1, 1)]:
        assert flat.complete_at_once(text, k, max_tokens) is None
    assert len(flat.complete("a", 65, 1)) == 65


def test_threads_share_it():
    lm, texts = tg.train(lines(0, 1000)), prefixes(300)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lm.complete, texts)) == list(map(lm.complete, texts))
