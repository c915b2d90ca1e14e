import json
import math
import pickle
from itertools import product

import pytest
from conftest import A, assert_sums_to_one, model_bytes, random_lines, state_after
from oracles import mixed
from pytest import approx

import tallygram as tg

TEST = [*random_lines(9, 20, 24), "x1 w0 x2 zebra w1"]
WEIGHTS = [0.5, 0.3, 0.2]


@pytest.fixture(scope="module")
def parts():
    """Of three orders and vocabularies. One has real n-grams of <unk>."""
    renamed = [line.replace("w3", "x1").replace("w5", "x2") for line in random_lines(1)]
    return [
        tg.train(random_lines(0, 200, 20), order=3, tokenizer="space", vocab_size=14),
        tg.train(renamed, order=4, tokenizer="space", smoothing="katz"),
        tg.train(random_lines(2, 30, 22), order=1, tokenizer="space"),
    ]


def test_a_merged_mix_has_every_n_gram_at_the_mixtures_probability(parts, rows, monkeypatch):
    merged, tables = tg.mix(parts, weights=WEIGHTS), list(map(rows, parts))
    found = rows(merged)
    assert found.keys() == set().union(*tables)
    for gram in found.keys() - {("<s>",)}:
        assert found[gram][0] == approx(math.log10(mixed(tables, WEIGHTS, gram)), abs=1e-5)
    assert_sums_to_one(merged, TEST)
    monkeypatch.setattr("tallygram.ngram.chunks.CHUNK", 7)
    assert model_bytes(tg.mix(parts, weights=WEIGHTS, threads=3)) == model_bytes(merged)


def test_an_exact_mix_is_the_weighted_sum_through_every_verb(parts, rows, tmp_path):
    tg.mix(parts, weights=WEIGHTS, exact=True).save(tmp_path / "m.lm")
    lm, tables = pickle.loads(pickle.dumps(tg.load(tmp_path / "m.lm"))), list(map(rows, parts))
    for line in TEST:
        words = ("<s>", *(w if w in lm.vocabulary else "<unk>" for w in line.split()), "</s>")
        chances = [mixed(tables, WEIGHTS, words[:end]) for end in range(2, len(words) + 1)]
        assert [10**row.score for row in lm.explain(line)] == approx(chances, rel=1e-4)
        assert lm.score(line) == approx(sum(map(math.log10, chances)), abs=1e-4)
        assert 10 ** lm.advance(state_after(lm, words[1:-1]), "</s>")[0] == approx(
            chances[-1], rel=1e-4
        )
    token, chance = lm.predict("w0 x1", k=1)[0]
    assert chance == approx(mixed(tables, WEIGHTS, ("<s>", "w0", "x1", token)), rel=1e-4)
    assert lm.complete("w0 x", k=1)[0].text.startswith("w0 x")
    assert lm.generate("w0", seed=0) == lm.generate("w0", seed=0)
    assert_sums_to_one(lm, TEST)
    with pytest.raises(tg.TallygramError, match="only an n-gram model can be written as ARPA"):
        lm.save(tmp_path / "m.arpa")


def test_a_mixture_can_be_a_part(parts):
    nested = tg.mix(
        [tg.mix(parts[:2], weights=[0.625, 0.375], exact=True), parts[2]], weights="0.8,0.2"
    )
    flat = tg.mix(parts, weights=WEIGHTS, exact=True)
    assert nested.score_batch(TEST) == approx(flat.score_batch(TEST), abs=1e-4)


def test_fitted_weights_are_the_best_on_the_held_out_text(parts):
    def perplexity(weight):
        return tg.mix(parts[1:], weights=[weight, 1 - weight], exact=True).evaluate(TEST).perplexity

    best = tg.mix(parts[1:], tune=TEST).info()["weights"][0]
    assert perplexity(best) < min(perplexity(best - 0.01), perplexity(best + 0.01))


def test_a_part_with_no_weight_changes_nothing(parts):
    assert tg.mix(parts[:2], weights=[1, 0]).score_batch(TEST) == approx(parts[0].score_batch(TEST))


def test_models_that_do_not_sum_to_one_mix_to_one_that_does(arpa):
    odd = A.replace("ngram 2=3", "ngram 2=5").replace(
        "-0.3\tred fox", "0\tred fox\n0\tred red\n0\t</s> <s>"
    )
    assert_sums_to_one(tg.mix([arpa(), arpa(odd)]), ["red fox red", "fox owl"])


@pytest.mark.parametrize("tokenizer", ["word", "char", "bpe"])
def test_domain_adaptation_is_two_commands(tokenizer, run, write):
    general, domain = (
        write("The fox ran.\nA hen sat.\n", "g.txt"),
        write("The owl flew.\n", "d.txt"),
    )
    run("train", general, "-o", "general.lm", "--tokenizer", tokenizer, "--case", "lower")
    run("convert", "general.lm", "general.arpa")
    assert run("train", domain, "-o", "d.lm", "--like", "general.lm").status == 0
    for name in ("general.lm", "general.arpa"):
        assert "weights: " in run("mix", name, "d.lm", "--tune", general, "-o", f"{name}.mix").err
    scores = [tg.load(f"general.{end}.mix").explain("the OWL sat.") for end in ("lm", "arpa")]
    assert not any(row.unknown for row in scores[0])
    assert [row.score for row in scores[0]] == approx([row.score for row in scores[1]], abs=1e-4)


def test_like_follows_an_arpa_files_case_and_notices_other_tokens(tmp_path):
    words = [a + b for a in "ABCDEFGHIJKLMNOPQRSTUVWXYZ" for b in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
    tg.train([" ".join(words)], order=2).save(path := tmp_path / "general.arpa")
    assert tg.train(["go, on"], like=path).vocabulary[3:] == ["GO,", "ON"]
    assert tg.train(["go, on"], like=path, tokenizer="space").vocabulary[3:] == ["GO,", "ON"]
    tg.train(["今天不下雨"]).save(path)
    with pytest.raises(tg.TallygramError, match="--tokenizer char"):
        tg.train(["今天下雨"], like=path)
    assert "雨" in tg.train(["今天下雨"], like=path, tokenizer="char").vocabulary


@pytest.mark.parametrize("weights", ["0.5", "0.7,0.4", "1.5,-0.5", "a,b", "nan,1", "0,0"])
def test_bad_weights_are_refused(weights, parts):
    with pytest.raises(tg.OptionError, match="weights"):
        tg.mix(parts[:2], weights=weights)


def test_models_that_cannot_be_mixed_are_refused(parts):
    for options, cause in [
        ({"tokenizer": "char"}, "--like"),
        ({"tokenizer": "space", "case": "upper"}, "--like"),
        ({"tokenizer": "space", "smoothing": "stupid-backoff"}, "not probabilities"),
    ]:
        with pytest.raises(tg.TallygramError, match=cause):
            tg.mix([parts[0], tg.train(TEST, **options)])


def test_weights_line_up_with_the_models(parts):
    for exact in (False, True):
        assert tg.mix(parts, weights=[0.5, 0, 0.5], exact=exact).info()["weights"] == [0.5, 0, 0.5]


def test_an_arpa_file_that_spells_words_another_way_is_refused(tmp_path):
    lines = random_lines(0, 300, 150)
    for old, new in (("w", "W"), ("w", "Ġw"), ("w1", "mr.")):
        respelled = [line.replace(old, new) for line in lines]
        tg.train(respelled, order=2, tokenizer="space").save(tmp_path / "other.arpa")
        with pytest.raises(tg.TallygramError, match="model 2 spells words another way"):
            tg.mix([tg.train(lines, order=2), tmp_path / "other.arpa"])


def test_the_options_for_arpa_leave_model_files_alone(run):
    words = tg.train(random_lines(0), order=2, tokenizer="char")
    words.save("a.lm")
    words.save("a.arpa")
    assert run("mix", "a.lm", "a.arpa", "--tokenizer", "a.lm", "-o", "b.lm").status == 0
    assert tg.load("b.lm").score("w1 w2") == approx(words.score("w1 w2"), abs=1e-4)


def test_like_takes_the_case_of_nearly_all_the_words(tmp_path):
    words = ["".join(letters) for letters in product("ABCDEFGHI", repeat=3)]
    tg.train([*words, "CAFé"], tokenizer="space").save(tmp_path / "m.arpa")
    assert tg.train(["abc"], like=tmp_path / "m.arpa").info()["case"] == "upper"
    assert tg.train(["abc"], like=tmp_path / "m.arpa", tokenizer="word").info()["case"] == "upper"


def test_weights_are_not_fitted_on_text_in_another_case(run, write):
    for seed in (0, 1):
        tg.train(random_lines(seed), case="upper").save(f"{seed}.arpa")
    command = "mix", "0.arpa", "1.arpa", "-o", "m.arpa", "--json", "--tune"
    write("\n".join(random_lines(0)))
    assert "--case" in run(*command, "text.txt").err
    assert json.loads(run(*command, "text.txt", "--case", "upper").out)["weights"][0] > 0.9
