import json
import pickle

import pytest
from conftest import random_lines
from pytest import approx

import tallygram as tg
from tallygram.ngram.recency import WINDOW

TRAIN = random_lines(0, 400, 60)
TOPICAL = ["w50 w41 w57", "w0 w50 w41 w57 w1", "", "w41 w57 zebra w50 w41"] * 3


@pytest.fixture(scope="module", params=["ngram", "ensemble"])
def lm(request):
    return tg.train(TRAIN, kind=request.param, order=3, tokenizer="space")


def test_it_is_off_unless_asked_for(lm):
    plain, cached = lm.score_batch(TOPICAL), lm.score_batch(TOPICAL, cache=True)
    assert plain[0] == plain[4] == plain[8]
    assert cached[0] < cached[4] - 2 and cached[4] < cached[8]


def test_steps_distributions_and_batches_agree_past_the_window(lm):
    lines = random_lines(3, WINDOW // 4, 70)
    reader, ids = lm.predictor.reader, lm.tokenizer.sentence_ids("\n".join(lines), True)
    scores, last = reader.score(ids)[0], ids.tolist()[::-1].index(1) + 1
    reader = pickle.loads(pickle.dumps(reader.read(ids[:-last])[2]))
    state = reader.start()
    for token, expected in zip(ids[1 - last :].tolist(), scores[1 - last :], strict=True):
        distribution = reader.distribution(state).astype(float)
        assert (10**distribution).sum() == approx(1, abs=1e-5)
        score, state = reader.advance(state, token)
        assert score == approx(expected, abs=1e-5) == distribution[token]


def test_a_file_or_a_record_is_a_document(lm, write, run):
    text = "\n".join(TOPICAL)
    whole = lm.score(text, cache=True)
    one, records = write(text), write(f"{json.dumps({'text': text})}\n" * 2, "two.jsonl")
    for source in (tg.read(one, one), records):
        assert lm.evaluate(source, cache=True).log10_probability == approx(2 * whole, abs=1e-3)
    alone = lm.evaluate(TOPICAL, cache=True).perplexity
    assert lm.perplexity_batch([text, "", text], cache=True)[::2] == approx([alone, alone])
    lm.save("m.lm")
    expected = lm.score_batch(TOPICAL, cache=True)
    for flags in ([], ["--explain"]):
        shown = run("score", "m.lm", one, "--cache", *flags).lines
        assert [float(line.split()[0]) for line in shown] == approx(expected, abs=1e-4)


def test_a_long_file_is_one_document_whatever_the_blocks(write):
    lm, lines = tg.train(TRAIN, tokenizer="space"), random_lines(5, 40_000, 50)
    from_file = lm.score_batch(tg.read(write("\n".join(lines))), cache=True)
    assert from_file == approx(lm.score_batch(lines, cache=True))
    assert from_file.sum() == approx(lm.score("\n".join(lines), cache=True))


def test_prompts_use_their_earlier_lines(lm):
    prompt = "\n".join([*TOPICAL, "w50"])
    assert lm.predict(prompt, 1, cache=True)[0][0] == "w41" != lm.predict(prompt, 1)[0][0]
    assert lm.complete(f"{prompt} ", 1, 2, cache=True)[0].text == f"{prompt} w41 w57"
    assert lm.generate(prompt, 2, temperature=0, cache=True) == f"{prompt} w41 w57"


def test_unknown_words_do_not_make_each_other_likely(lm):
    nonsense = " ".join(f"x{i}" for i in range(200))
    assert lm.score(nonsense, cache=True) == approx(lm.score(nonsense), abs=1e-3)


@pytest.mark.parametrize(
    "choices", [{"kind": "class"}, {"kind": "ensemble"}, {"smoothing": "katz"}]
)
def test_unknown_recurs_only_if_training_had_it(choices):
    lines, nonsense = random_lines(0, 2000, 3000), " ".join(f"x{i}" for i in range(200))
    for vocab_size in (None, 1000):
        lm = tg.train(lines, order=3, vocab_size=vocab_size, **choices)
        gain = lm.score(nonsense, cache=True) - lm.score(nonsense)
        assert gain > 10 if vocab_size else gain == approx(0, abs=1e-3)


def test_it_costs_little_where_nothing_recurs():
    lm, test = tg.train(random_lines(0, 5000, 30), order=2), random_lines(1, 2000, 30)
    assert lm.evaluate(test, cache=True).perplexity < 1.02 * lm.evaluate(test).perplexity
