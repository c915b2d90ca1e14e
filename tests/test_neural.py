import json
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from conftest import assert_sums_to_one, in_new_process, model_bytes, random_lines, state_after
from pytest import approx

import tallygram as tg
from tallygram.base.options import NETWORKS
from tallygram.predictors.neural import learning, predictor, schedule


def agreeing(seed, count):
    """The last word is settled by the first, with two random ones between."""
    choose = random.Random(seed)
    rows = ([choose.randrange(4) for _ in range(3)] for _ in range(count))
    return [f"a{a} b{b} c{c} d{a}" for a, b, c in rows]


TRAIN, TEST = agreeing(0, 1000), agreeing(1, 50)
RAGGED = ["a0", "a1 b2 zebra d1", "", " ".join(TEST[:20]), "d3 d3"]


@pytest.fixture(scope="module", params=NETWORKS)
def lm(request):
    return tg.train(TRAIN, kind=request.param, tokenizer="space", threads=1)


@pytest.fixture(scope="module")
def lstm():
    return tg.train(TRAIN, kind="lstm", tokenizer="space", threads=1)


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(schedule, "_LEAST_STEPS", 20)
    monkeypatch.setattr(schedule, "_USUAL_PASSES", 1)


def test_it_comes_near_the_true_perplexity(lm):
    true = (4**3) ** (1 / 5)
    assert 0.95 * true < lm.evaluate(TEST).perplexity < 1.1 * true
    assert lm.predict("a2 b0 c1", 1)[0][0] == "d2"
    assert lm.complete("a3 b1 c1 d", 1)[0].text == "a3 b1 c1 d3"
    assert lm.generate("a1 b1 c0", temperature=0) == "a1 b1 c0 d1"


def test_distributions_sum_to_one(lm):
    assert_sums_to_one(lm, RAGGED[:2])


@pytest.mark.parametrize("bos", [True, False])
def test_batches_score_as_steps_do(lm, bos, monkeypatch):
    monkeypatch.setattr(predictor, "_STRETCH", 7)
    expected = []
    for line in RAGGED:
        state, total = lm.start(bos), 0
        for token in [*line.split(), "</s>"]:
            row = lm.distribution(state)
            score, state = lm.advance(state, token)
            assert score == approx(row[lm.tokenizer.token_id(token)], abs=1e-4)
            total += score
        expected.append(total)
    assert lm.score_batch(RAGGED, bos=bos) == approx(expected, abs=2e-3)
    assert [lm.score(line, bos) for line in RAGGED] == approx(expected, abs=2e-3)


def test_the_cache_is_the_networks_own_state(lm):
    state, expected = lm.start(), []
    for line in TEST[:12]:
        expected.append(0)
        for token in [*line.split(), "</s>"]:
            score, state = lm.advance(state, token)
            expected[-1] += score
    assert lm.score_batch(TEST[:12], cache=True) == approx(expected, abs=1e-3)
    explained = lm.explain_stream(TEST[:12], cache=True)
    assert [sum(row.score for row in rows) for rows in explained] == approx(expected, abs=1e-3)
    prompt = "\n".join([*TEST[:12], ""])
    assert lm.predict(prompt, 1, cache=True)[0][1] == approx(
        10 ** lm.distribution(state).max(), 1e-4
    )


def test_a_step_reads_only_the_new_token(lstm):
    state, read = state_after(lstm, TEST[0].split() * 5), []
    lstm.distribution(state)
    hook = lstm.predictor._network.register_forward_hook(lambda _, i, o: read.append(i[0].shape[1]))
    with hook:
        lstm.distribution(lstm.advance(state, "a0")[1])
    assert read == [1]


def test_files_and_pickles_keep_it(lm, tmp_path):
    lm.save(tmp_path / "m.lm")
    state = state_after(lm, ["a1", "b1"])
    for other in (tg.load(tmp_path / "m.lm"), pickle.loads(pickle.dumps(lm))):
        assert other.score_batch(TEST).tolist() == lm.score_batch(TEST).tolist()
        assert other.info()["kind"] == lm.predictor.kind and other.curve == lm.curve
        again = pickle.loads(pickle.dumps(state))
        assert again == state and hash(again) == hash(state)
        assert other.distribution(again) == approx(lm.distribution(state), abs=1e-5)


@pytest.mark.parametrize("cache", [False, True])
def test_a_mixture_is_the_sum_of_its_parts(lstm, cache, tmp_path):
    counted = tg.train(TRAIN, order=2, tokenizer="space")
    tg.mix([lstm, counted], weights=[0.7, 0.3]).save(tmp_path / "m.lm")
    mixed, text = tg.load(tmp_path / "m.lm"), "\n".join(TEST[:5])
    a, b, both = (
        10 ** np.array([row.score for row in model.explain(text, cache=cache)])
        for model in (lstm, counted, mixed)
    )
    assert both == approx(0.7 * a + 0.3 * b, 1e-3)
    assert mixed.score(text, cache=cache) == approx(np.log10(both).sum(), abs=1e-3)
    assert mixed.predict(f"{text}\na2 b0 c0", 1, cache=cache)[0][0] == "d2"


def test_a_sampled_softmax_learns_what_the_whole_one_does(monkeypatch):
    lines, test = random_lines(0, 4000, 1500), random_lines(1, 400, 1500)
    monkeypatch.setattr(schedule, "_USUAL_PASSES", 2)
    whole = tg.train(lines, kind="feedforward", threads=1).evaluate(test).perplexity
    monkeypatch.setattr(learning, "_SAMPLES", 100)
    monkeypatch.setattr(learning, "_ROUND", 32)
    sampled = tg.train(lines, kind="feedforward", threads=1).evaluate(test).perplexity
    assert sampled != whole and sampled == approx(whole, 0.03)


@pytest.mark.parametrize("tokenizer", ["word", "char", "byte", "bpe", "jieba"])
def test_any_tokenizer_will_do(tokenizer, brief):
    lm = tg.train(["北京天气很好", "the red fox"] * 5, kind="lstm", tokenizer=tokenizer, threads=1)
    assert_sums_to_one(lm, ["北京 red"])
    assert lm.embeddings.shape == (len(lm.vocabulary), lm.info()["width"])
    assert lm.complete("the r", 1)[0].text.startswith("the r")


def test_the_seed_settles_it_and_torch_is_left_as_it_was(brief):
    before = torch.get_num_threads(), torch.get_rng_state()
    a, b, c = (model_bytes(tg.train(TEST, kind="lstm", seed=s, threads=1)) for s in (1, 1, 2))
    assert a == b != c
    assert before[0] == torch.get_num_threads() and before[1].equal(torch.get_rng_state())


def test_the_schedule_fits_the_minutes(monkeypatch):
    """On a clock that a step moves by a second."""
    paces, step = [], learning.Learner.step
    monkeypatch.setattr(learning.Learner, "step", lambda s, p, d: paces.append(p) or step(s, p, d))
    monkeypatch.setattr(schedule.time, "monotonic", lambda: len(paces))
    tg.train(TRAIN, kind="feedforward", minutes=2, threads=1)
    assert 115 <= len(paces) <= 120 and max(paces) == 1 and paces[-1] < 0.02


def test_slow_reading_leaves_half_the_minutes(monkeypatch):
    ticks, step = [], learning.Learner.step
    monkeypatch.setattr(learning.Learner, "step", lambda *given: ticks.append(1) or step(*given))
    monkeypatch.setattr(schedule.time, "monotonic", lambda: len(ticks))
    tg.train((ticks.append(1) or line for line in TRAIN), kind="lstm", minutes=1, threads=1)
    assert len(ticks) - len(TRAIN) == approx(30, abs=1)


def test_the_callers_settings_of_torch_do_not_matter(brief):
    def answers_of(lm):
        return lm.score(TEST[0]), lm.predict("a0")[0][1], lm.advance(lm.start(), "a0")[0]

    plain = tg.train(TEST, kind="lstm", seed=2**40, threads=1)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            lm = tg.train(TEST, kind="lstm", seed=np.int64(2**40), threads=1)
        with torch.autocast("cpu", torch.bfloat16):
            answers = answers_of(lm)
    finally:
        torch.set_default_dtype(torch.float32)
    assert answers == approx(answers_of(plain), abs=1e-5)


def test_threads_may_share_states(lstm):
    states = [lstm.advance(lstm.start(), "a0")[1] for _ in range(2000)]
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda _: [lstm.advance(s, "b0")[0] for s in states], range(4)))
    assert np.ptp(rows) < 1e-5


def test_a_chart_cannot_replace_the_model(run, write):
    result = run("train", write("a b"), "--kind", "lstm", "-o", "m.png", "--plot", "m.png")
    assert "another name" in result.err


def test_held_out_text_stops_it_at_its_best():
    other = [line[:-1] + str((int(line[-1]) + 1) % 4) for line in TEST]
    lm = tg.train(TRAIN, kind="feedforward", tokenizer="space", tune=other, threads=1)
    losses = [point["tune_loss"] for point in lm.curve]
    assert np.log(lm.evaluate(other, cache=True).perplexity) == approx(min(losses), abs=0.01)
    assert min(losses) < losses[-1] and lm.info()["passes"] < schedule._USUAL_PASSES / 2


def test_a_stopped_run_resumes(run, write, monkeypatch, tmp_path):
    steps, step = [], learning.Learner.step

    def interrupted(learner, *arguments):
        steps.append(learner.steps)
        if len(steps) == 300:
            raise KeyboardInterrupt
        return step(learner, *arguments)

    monkeypatch.setattr(learning.Learner, "step", interrupted)
    monkeypatch.setattr(schedule, "_SAVING", 0)
    command = "train", write("\n".join(TRAIN)), "-o", "m.lm", "--threads", 1, "--kind"
    assert run(*command, "lstm").status and not (tmp_path / "m.lm").exists()
    saved = (tmp_path / "m.lm.checkpoint").read_bytes()
    assert "no checkpoint of this text" in run(*command, "transformer").err
    assert (tmp_path / "m.lm.checkpoint").read_bytes() == saved
    assert not run(*command, "lstm", "--plot", "curve.png").status
    assert 0 < steps[300] < 300 and not (tmp_path / "m.lm.checkpoint").exists()
    assert (tmp_path / "curve.png").stat().st_size
    assert tg.load("m.lm").predict("a2 b0 c1", 1)[0][0] == "d2"


def test_embeddings(lstm, run, tmp_path):
    assert {word[0] for word, _ in lstm.neighbours("b0", 3)} == {"b"}
    lstm.save("m.lm")
    shown = json.loads(run("embeddings", "m.lm", "b0", "-k", 3, "--json", "-o", "w.vec").out)
    assert [tuple(row.values()) for row in shown] == lstm.neighbours("b0", 3)
    head, *rows = map(str.split, (tmp_path / "w.vec").read_text().splitlines())
    assert head == ["16", "64"] and len(rows) == 16
    for word, *vector in rows:
        own = lstm.embeddings[lstm.tokenizer.token_id(word)]
        assert list(map(float, vector)) == approx(own, 1e-4)
    assert "not one of the model's tokens" in run("embeddings", "m.lm", "zebra").err
    with pytest.raises(tg.TallygramError, match="only a neural model"):
        tg.train(TEST).neighbours("a0")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "lstm", "minutes": 0}, "minutes must be"),
        ({"kind": "lstm", "seed": 0.5}, "seed must be"),
        ({"kind": "lstm", "device": "abacus"}, "cannot be used here"),
        ({"kind": "lstm", "smoothing": "katz"}, "takes no smoothing"),
        ({"kind": "lstm", "arpa": True}, "ARPA cannot"),
        ({"minutes": 1}, "for the neural kinds"),
    ],
)
def test_options_that_do_not_fit(options, message):
    with pytest.raises(tg.TallygramError, match=message):
        tg.train(TEST, **options)


def test_a_forked_child_can_score(lstm, tmp_path):
    lstm.save(tmp_path / "m.lm")
    script = """
import multiprocessing, sys, tallygram
lm, lines = tallygram.load(sys.argv[1]), ["a0 b0 c0 d0"] * 2000
here = lm.score_batch(lines)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(abs(pool.apply_async(lm.score_batch, [lines]).get(30) - here).max())
"""
    assert float(in_new_process("-c", script, tmp_path / "m.lm", check=True).stdout) < 1e-4


def test_nothing_else_imports_torch():
    script = """
import pkgutil, sys, tallygram
for module in pkgutil.walk_packages(tallygram.__path__, "tallygram.", lambda name: None):
    if not any(part in module.name for part in ("neural", "networks", "__main__")):
        __import__(module.name)
try:
    tallygram.train(["a b"], kind="lstm")
except tallygram.TallygramError as error:
    print(error)
"""
    result = in_new_process("-c", "import sys; sys.modules['torch'] = None" + script, text=True)
    assert "tallygram[neural]" in result.stdout, result.stderr
