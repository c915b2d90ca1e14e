from itertools import product

import numpy as np
import pytest
from conftest import random_lines, state_after
from pytest import approx

import tallygram as tg
from tallygram.predictors.predictor import best_of
from tallygram.tasks.documents import prompted
from tallygram.tasks.sampling import _nucleus

LINES = random_lines(0, 400, 7)


@pytest.fixture(scope="module", params=["ngram", "class", "ensemble", "mix", "lstm", "transformer"])
def lm(request):
    kind = "feedforward" if request.param == "mix" else request.param
    lm = tg.train(LINES, kind=kind, order=3, tokenizer="space", threads=1)
    return tg.mix([lm, tg.train(["w1 w2 w9"], tokenizer="space")]) if request.param == "mix" else lm


@pytest.mark.parametrize("cache", [False, True])
def test_completions_are_those_of_trying_everything(lm, cache):
    prompt, chances = "w5 w6 w5 w6\nw5", {}
    predictor = prompted(lm.tokenizer, lm.predictor, prompt) if cache else lm.predictor
    for length in range(4):
        for more in product(lm.vocabulary[3:], repeat=length):
            scores, _ = predictor.score(
                lm.tokenizer.sentence_ids(" ".join(["w5", *more]), length < 3)
            )
            chances[" ".join([prompt, *more])] = 10 ** float(scores[2:].sum())
    found = lm.complete(f"{prompt} ", 40, cache=cache)
    assert [chance for _, chance in found] == approx(sorted(chances.values())[:-41:-1], 1e-3)
    assert all(chance == approx(chances[text.strip()], 1e-3) for text, chance in found)


def test_no_token_passes_the_ceiling(lm):
    for predictor in (lm.predictor, lm.predictor.reader.after(np.array([1, 5, 6, 5, 2], "u4"))):
        for line in LINES[:30]:
            state = predictor.follow(predictor.start(), lm.tokenizer.prompt_ids(line))
            assert predictor.distribution(state).max() <= predictor.ceiling(state) + 1e-6


def test_preparing_changes_no_distribution(lm):
    before = state_after(lm, ["w1"])
    lm.distribution(before)
    together, alone = ([lm.advance(before, t)[1] for t in range(3, 9)] for _ in range(2))
    lm.predictor.prepare(together)
    for a, b in [*zip(together, alone, strict=True)] * 2:
        assert lm.distribution(a) == approx(lm.distribution(b), abs=1e-5)


@pytest.mark.parametrize("distinct", [2, 50, 10**6])
def test_rankings_are_those_of_a_stable_sort(distinct):
    random = np.random.default_rng(distinct)
    weights = (random.integers(0, distinct, 9000) / np.sqrt(np.arange(9000) // 900 + 1)).astype(
        "f4"
    )
    ranked = np.argsort(-weights, kind="stable")
    for k in (1, 7, 60):
        assert best_of(weights, k).tolist() == ranked[:k].tolist()
    sums = np.cumsum(weights[ranked], dtype=float)
    for share in (0.001, 0.5, 0.93):
        size = np.searchsorted(sums, share * float(weights.sum())) + 1
        assert _nucleus(weights, share).tolist() == sorted(ranked[:size])
