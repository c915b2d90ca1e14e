import itertools
import math
import string
from collections import Counter

import numpy as np
import pytest
from conftest import A, in_new_process, random_lines, state_after
from pytest import approx

import tallygram as tg
from tallygram.base.options import SMOOTHINGS
from tallygram.tasks.tabulating import line_of

PHRASES = {"processing": 50, "inference": 30, "understanding": 20}


@pytest.fixture(scope="module")
def lm():
    return tg.train(random_lines(0, 300, 12), order=3)


@pytest.fixture(scope="module")
def phrases():
    return tg.train([f"natural language {end}" for end, n in PHRASES.items() for _ in range(n)])


@pytest.mark.parametrize(("bos", "eos"), list(itertools.product([True, False], repeat=2)))
def test_every_way_to_score_agrees(lm, bos, eos):
    texts = [*random_lines(1, 200, 14), "", " ", " ".join(random_lines(2, 400))]
    stepped = []
    for text in texts:
        state, total = lm.start(bos), 0
        for token in text.split() + ["</s>"] * eos:
            score, state = lm.advance(state, token)
            total += score
        stepped.append(total)
    assert [lm.score(text, bos, eos) for text in texts] == approx(stepped)
    assert lm.score_batch(texts * 9, bos=bos, eos=eos, threads=2) == approx(stepped * 9)
    assert lm.score_batch(iter(texts), bos=bos, eos=eos, threads=2) == approx(stepped)
    assert [sum(row.score for row in lm.explain(text, bos, eos)) for text in texts] == approx(
        stepped
    )


def test_a_text_of_several_lines_has_one_slot(lm):
    both, documents = lm.score("w0 w1") + lm.score("w2"), ["w0 w1\r\n\nw2\n", "\n", "w2"]
    assert lm.score(documents[0]) == approx(both)
    assert lm.score_batch(documents) == approx([both, lm.score(""), lm.score("w2")])
    expected = [10 ** (-both / 5), math.nan, lm.evaluate(["w2"]).perplexity]
    assert lm.perplexity_batch(documents) == approx(expected, nan_ok=True)
    assert lm.score_batch([]).shape == (0,)


def test_explain_tells_each_token(arpa):
    rows = arpa().explain(" red  owl")
    assert [(r.token, r.span, r.order, r.unknown) for r in rows] == [
        ("red", (1, 4), 2, False),
        ("owl", (6, 9), 1, True),
        ("</s>", (9, 9), 1, False),
    ]
    assert [row.score for row in rows] == approx([-0.2, -1.2, -0.6])


def test_states_compare_by_the_history_that_matters(lm):
    assert state_after(lm, ["w5", "w0", "w1"]) == state_after(lm, ["w2", "w0", "w1"])
    assert state_after(lm, ["w0", "new"]) == lm.start(bos=False)
    assert len({lm.start(), lm.start(), state_after(lm, ["w0"])}) == 2


def test_bad_arguments_are_refused(lm):
    for call in [
        lambda: lm.advance(lm.start(), 10**6),
        lambda: lm.advance(None, "w0"),
        lambda: lm.score_batch("w0 w1"),
        lambda: lm.predict("", 0),
        lambda: lm.complete("", 0),
        lambda: lm.generate(temperature=-1),
        lambda: lm.generate(top_p=0),
        lambda: lm.generate(beam=2, top_k=3),
    ]:
        with pytest.raises(tg.TallygramError):
            call()
    with pytest.raises(TypeError, match="bytes"):
        lm.score(b"w0")
    assert len(lm.distribution(b"\x7f" * 64)) == len(lm.vocabulary)  # a foreign state is harmless


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_predict_is_the_brute_force_top_k(smoothing):
    model = tg.train(random_lines(5, 9000, 20_000), order=3, smoothing=smoothing)
    tokens = model.vocabulary[:]
    for text in ["", "new", "w0", "w1 w0", *random_lines(6, 4, 20, 3)]:
        scores = model.distribution(state_after(model, text.split())).tolist()
        ranked = sorted((-score, i) for i, score in enumerate(scores) if score > -np.inf)
        for k in (1, 10, 300, 10**6):
            assert model.predict(text, k) == [(tokens[i], 10.0**-cost) for cost, i in ranked[:k]]


def test_students_opened_their_books():
    others = ["".join(pair) for pair in itertools.product(string.ascii_lowercase, repeat=2)][:500]
    lines = [f"students opened their {x}" for x in ["books"] * 400 + ["exams"] * 100 + others]
    model = tg.train(lines, order=4, smoothing="mle")
    assert model.predict("students opened their", 2) == [
        ("books", approx(0.4)),
        ("exams", approx(0.1)),
    ]
    assert tg.count(lines, prefix="students opened their")[0][1] == 400


@pytest.mark.parametrize("text", ["natural language ", "natural lang", "natural language"])
def test_complete_ranks_phrases_and_finishes_words(phrases, text):
    assert [text for text, _ in phrases.complete(text, 3)] == [
        f"natural language {e}" for e in PHRASES
    ]


def test_complete_keeps_what_was_typed():
    lower = tg.train(["natural language, too"] * 9, case="lower")
    assert lower.complete("Natural  Lang", 1)[0].text == "Natural  Language, too"
    assert lower.complete("Qq", 1, 1)[0].text.startswith("Qq")
    chinese = tg.train(["北京天安门"] * 9 + ["北京天气预报查询"] * 5)
    assert chinese.complete("北京天", 1, 1)[0].text == "北京天安"
    assert [c.text for c in chinese.complete("北京天", 2, whole=True)] == [
        "北京天安门",
        "北京天气预报查询",
    ]


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize("tokenizer", ["word", "space", "char", "byte", "bpe", "jieba"])
def test_every_prefix_of_a_line_completes_to_it(tokenizer, once):
    lines = ["I don't know", "the drawing-room--yes...", "pay $3.50 at 10:30", "www.baidu.com"]
    lines += ["wi-fi密码", "C++教程", "snake_case", "สวัสดีครับ", "ok 👍🏽", "l'été"]
    lines += ["中华人民共和国最高人民法院关于审理民间借贷案件适用法律若干问题的规定"]
    for line in lines:
        lm = tg.train([line] * 20, tokenizer=tokenizer, order=9)
        written = lm.generate("", 200, temperature=0).lstrip()
        assert written == line or tokenizer == "jieba"
        for end in range(1, len(line)) if written == line else ():
            assert lm.complete(line[:end], 1, 200, whole=True)[0].text == line, line[:end]
            short = lm.complete(line[:end], 1, once=once)[0].text
            assert line.startswith(short)
            assert len(short) > end or tokenizer == "byte"


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("typed", ["", "w3 ", "w0 w1"])
def test_complete_is_the_brute_force_top_k(lm, typed, whole):
    *context, half = typed.split(" ")
    words, start = lm.vocabulary[3:], " ".join(context)
    firsts = [word for word in words if word.startswith(half)]
    given = sum(10 ** lm.score(f"{start} {w}", eos=False) for w in firsts)
    given = given if half else 10 ** lm.score(start, eos=False)
    paths = [()] * (not half) + [
        (first, *rest)
        for first in firsts
        for n in range(3)
        for rest in itertools.product(words, repeat=n)
    ]
    lines = {" ".join([*context, *path]) or typed: whole or len(path) < 3 for path in paths}
    chances = {line: 10 ** lm.score(line, eos=eos) / given for line, eos in lines.items()}
    found = lm.complete(typed, 20, 3, whole=whole)
    assert [c.probability for c in found] == approx(sorted(chances.values())[::-1][:20], rel=1e-5)
    assert [chances[c.text.strip()] for c in found] == approx(
        [c.probability for c in found], rel=1e-5
    )


def test_generation_shows_its_steps():
    model, steps = tg.train(["自回归生成是"], order=3, tokenizer="char", smoothing="mle"), []
    assert model.generate() == model.generate("自", trace=steps.append) == "自回归生成是"
    assert [step.context for step in steps] == ["<s> 自", "自回", "回归", "归生", "生成", "成是"]
    assert steps[-1] == ("成是", 1.0, "</s>")


@pytest.mark.parametrize(
    ("options", "kept", "power"),
    [
        ({}, 13, 1),
        ({"temperature": 0.5}, 13, 2),
        ({"temperature": 0}, 1, 1),
        ({"top_k": 3}, 3, 1),
        ({"top_p": 0.5}, None, 1),
        ({"min_p": 0.3}, None, 1),
    ],
)
def test_sampling_follows_the_reshaped_distribution(lm, options, kept, power):
    ranked = [(token, p**power) for token, p in lm.predict("w4", 99) if token != "<unk>"]
    weights = np.array([p for _, p in ranked])
    if "top_p" in options:
        kept = np.argmax(np.cumsum(weights) >= 0.5 * weights.sum()) + 1
    elif "min_p" in options:
        kept = np.count_nonzero(weights >= 0.3 * weights[0])
    random, draws = np.random.default_rng(0), 4000
    seen = Counter(lm.generate("w4", 1, seed=random, **options)[3:] or "</s>" for _ in range(draws))
    assert set(seen) <= {token for token, _ in ranked[:kept]}
    shares = [seen[token] / draws for token, _ in ranked[:kept]]
    assert shares == approx(weights[:kept] / weights[:kept].sum(), abs=0.025)


@pytest.mark.parametrize("smoothing", ["kneser-ney", "katz", "mle"])
@pytest.mark.parametrize(("history", "power"), [([], 1.0), (["w0"], 0.5), (["w1", "w0"], 2.0)])
def test_quick_draws_follow_the_whole_distribution(smoothing, history, power, monkeypatch):
    monkeypatch.setattr("tallygram.predictors.ngram.SMALL_VOCABULARY", 0)
    model, draws = tg.train(random_lines(7, 3000, 600), order=3, smoothing=smoothing), 30_000
    state, seeds = (
        state_after(model, history),
        np.random.default_rng(0).integers(1 << 63, size=draws),
    )
    weights = 10.0 ** (power * model.distribution(state))
    tokens = [model.predictor.draw(state, power, seed) for seed in seeds.tolist()]
    seen, expected = np.bincount(tokens, minlength=len(weights)), draws * weights / weights.sum()
    assert not seen[expected == 0].any()
    assert (abs(seen - expected) <= 4.5 * np.sqrt(expected) + 2).all()
    assert abs(np.cumsum(seen - expected)).max() < 2 * np.sqrt(draws)
    assert "<" not in "".join(model.generate(seed=seed, temperature=5) for seed in range(50))


def test_sampling_reaches_all_of_a_large_vocabulary():
    model, random = tg.train([f"w{i}" for i in range(2000)], order=2), np.random.default_rng(0)
    assert len({model.generate(max_tokens=1, seed=random) for _ in range(3000)}) > 1300


def test_a_seed_repeats(lm):
    assert lm.generate(seed=3) == lm.generate(seed=3)
    assert len({lm.generate(seed=seed) for seed in range(20)}) > 10


def test_a_wide_beam_finds_the_likeliest_line():
    model = tg.train(["a x", "a y", "a z", "b c", "b c"], order=2, smoothing="mle")
    assert model.generate(temperature=0) == model.generate(beam=1) == "a x"
    assert model.generate(beam=4) == "b c"


def test_the_repetition_penalty_breaks_a_loop():
    model = tg.train(["a a a a a a a a b"], order=2)
    assert model.generate("a", 5, temperature=0) == "a a a a a a"
    for options in ({"temperature": 0}, {"min_p": 1}, {"beam": 1}):
        assert model.generate("a", 5, repetition_penalty=20, **options) in ("a", "a b")


def test_markers_and_half_characters_are_never_written():
    unknown = tg.train(["<unk> <unk> a"] * 5, tokenizer="space")
    chinese = tg.train(["今天不下雨", "明天下雪😀"], order=2, tokenizer="byte")
    for model, bad in [(unknown, "<"), (chinese, "\ufffd")]:
        texts = [model.generate("", 1 + seed % 9, temperature=3, seed=seed) for seed in range(200)]
        texts += [model.generate("", 4, beam=3), *(c.text for c in model.complete("", 30, 2))]
        assert any(texts)
        assert not any(bad in text or "\n" in text for text in texts)


@pytest.mark.parametrize("tokenizer", ["word", "space", "char", "byte", "bpe", "jieba"])
@pytest.mark.parametrize(
    ("options", "bos", "eos"),
    [({}, True, True), ({"smoothing": "mle"}, True, False), ({"case": "upper"}, False, True)],
)
def test_explanations_of_a_block_are_those_of_each_text(tokenizer, options, bos, eos):
    lm = tg.train(random_lines(0), tokenizer=tokenizer, **options)
    texts = [
        "",
        *random_lines(1, 30, 20),
        " \t",
        "w1 天气\x1b é\n\nw2 <unk> <s> w1",
        "w0 " + "x" * 99,
        "",
    ]
    lines = [line for part in lm.explain_lines(texts, bos=bos, eos=eos) for line in part]
    assert lines == [line_of(lm.explain(text, bos, eos), lm.tokenizer) for text in texts]


def test_a_model_works_until_the_program_ends():
    program = """
import atexit, numpy as np
atexit.register(lambda: print([np.zeros(n) for n in range(99)] and lm.score("a b") == before))
import tallygram
before = (lm := tallygram.train(["a b"])).score("a b")
"""
    assert in_new_process("-c", program).stdout.strip() == b"True"


def test_huge_scores_are_explained_in_full(arpa):
    lm = arpa(A.replace("-1.0\t<unk>", "-1e30\t<unk>"))
    assert list(lm.explain_lines(["red zz"])) == [[line_of(lm.explain("red zz"), lm.tokenizer)]]


@pytest.mark.parametrize(
    "options",
    [
        {"min_p": 0.3},
        {"repetition_penalty": 1.5, "temperature": 0.7},
        {"repetition_penalty": 2, "min_p": 0.2},
    ],
    ids=str,
)
def test_quick_draws_follow_the_penalty_and_min_p(options, monkeypatch):
    monkeypatch.setattr("tallygram.predictors.ngram.SMALL_VOCABULARY", 0)
    lm, random = tg.train(random_lines(0, 300), order=2), np.random.default_rng(0)
    steps = [next(lm.stream("w0 w1", seed=random, **options)).step for _ in range(4000)]
    drawn = Counter(step.token for step in steps)
    expected = dict(next(lm.stream("w0 w1", k=99, **options)).choices)
    assert drawn.keys() <= expected.keys()
    assert {token: drawn[token] / len(steps) for token in expected} == approx(expected, abs=0.025)
