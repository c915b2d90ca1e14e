"""The parser, against NLTK and against plain enumeration."""

import math
import pickle
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import nltk
import numpy as np
import pytest
from conftest import assert_sums_to_one, state_after
from pytest import approx

import tallygram as tg

WORDS = "abc"
SHORT = [" ".join(words) for n in range(5) for words in product(WORDS, repeat=n)]
COMMANDS = """#JSGF V1.0;
grammar home;
public <command> = [please] (/3/ turn on | /1/ turn off) {action} the <device> {device};
<device> = /2/ light | /1/ fan | /1/ "coffee maker";
"""


@pytest.fixture
def grammar(write):
    return lambda text, **options: tg.load(write(text, "grammar.txt"), **options)


def random_rules(seed, awkward):
    """{head: [(side, probability)]}. Awkward ones have empty rules and cycles of unit rules."""
    choose, heads, rules = random.Random(seed), "SABC", {}
    for rank, head in enumerate(heads):
        sides = {tuple(choose.choices(heads + WORDS, k=choose.randint(2, 3))) for _ in range(3)}
        sides |= {(unit,) for unit in heads[0 if awkward else rank + 1 :] if choose.random() < 0.3}
        sides |= {()} if awkward and choose.random() < 0.5 else set()
        weights = {side: choose.random() + 0.1 for side in sorted(sides)}
        weights[(choose.choice(WORDS),)] = 2.2 * sum(weights.values())
        rules[head] = [(side, w / sum(weights.values())) for side, w in weights.items()]
    return rules


def written(rules):
    return "\n".join(
        f"{head} -> {' '.join(repr(s) if s in WORDS else s for s in side)} [{chance:.17f}]"
        for head, sides in rules.items()
        for side, chance in sides
    )


def language(rules, plus, longest=3):
    """{sentence: probability}, by rewriting until nothing changes."""
    known = {word: {word: 1.0} for word in WORDS} | {head: {} for head in rules}
    for _ in range(80):
        for head, sides in rules.items():
            found = defaultdict(float)
            for side, chance in sides:
                partial = {"": chance}
                for symbol in side:
                    longer = defaultdict(float)
                    for (a, p), (b, q) in product(partial.items(), known[symbol].items()):
                        if len(a + b) <= longest:
                            longer[a + b] = plus(longer[a + b], p * q)
                    partial = longer
                for text, p in partial.items():
                    found[text] = plus(found[text], p)
            known[head] = found
    return known["S"]


def chance_of(tree, rules):
    if isinstance(tree, str):
        return 1
    side = tuple(c if isinstance(c, str) else c["label"] for c in tree["children"])
    return dict(rules[tree["label"]])[side] * math.prod(
        chance_of(c, rules) for c in tree["children"]
    )


def leaves(tree):
    return [tree] if isinstance(tree, str) else [w for c in tree["children"] for w in leaves(c)]


@pytest.mark.parametrize("seed", range(12))
def test_probabilities_are_those_of_nltk(grammar, seed):
    rules = random_rules(seed, awkward=False)
    lm, theirs = grammar(written(rules)), nltk.PCFG.fromstring(written(rules))
    inside, viterbi = nltk.InsideChartParser(theirs), nltk.ViterbiParser(theirs)
    for text in {lm.generate(max_tokens=6, seed=i) for i in range(40)}:
        total = sum(tree.prob() for tree in inside.parse(text.split()))
        best = max((tree.prob() for tree in viterbi.parse(text.split())), default=0)
        assert 10 ** lm.score(text) == approx(total, rel=1e-9)
        assert 10 ** tg.parse(lm, text).log10_probability == approx(best, rel=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_empty_rules_and_unit_cycles_are_summed_and_maximised(grammar, seed):
    rules = random_rules(seed, awkward=True)
    lm, sums, bests = grammar(written(rules)), language(rules, float.__add__), language(rules, max)
    for text in SHORT[:40]:
        key, parsed = text.replace(" ", ""), tg.parse(lm, text)
        assert 10 ** lm.score(text) == approx(sums.get(key, 0), rel=1e-8)
        assert 10**parsed.log10_probability == approx(bests.get(key, 0), rel=1e-9)
        if key in bests:
            assert leaves(parsed.tree) == text.split()
            assert chance_of(parsed.tree, rules) == approx(bests[key], rel=1e-9)


@pytest.mark.parametrize("bos", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_next_tokens_sum_to_one_and_agree_with_scores(grammar, seed, bos):
    lm = grammar(written(random_rules(seed, awkward=seed % 3)))
    for text in random.Random(seed).sample(SHORT, 40):
        state = state_after(lm, text.split(), bos)
        chances = 10.0 ** lm.distribution(state).astype(float)
        possible = (before := lm.score(text, bos, eos=False)) > -math.inf
        assert chances.sum() == approx(float(possible), abs=1e-6)
        for word in lm.vocabulary[3:] * possible:
            expected = 10 ** (lm.score(f"{text} {word}", bos, eos=False) - before)
            assert chances[lm.vocabulary.index(word)] == approx(expected, rel=1e-5)
            assert 10 ** lm.advance(state, word)[0] == approx(expected)


def test_a_fragment_is_as_likely_as_its_share_of_a_long_text(grammar):
    lm = grammar("S -> 'a' B 'a' [0.75] | 'c' [0.25]\nB -> 'b' [0.5] | [0.5]")
    tokens = 0.375 * 4 + 0.375 * 3 + 0.25 * 2
    assert 10 ** lm.score("a", bos=False, eos=False) == approx(1.5 / tokens)
    assert 10 ** lm.score("b a", bos=False) == approx(0.375 / tokens)
    assert dict(lm.predict("a", bos=False)) == approx({"</s>": 0.5, "a": 0.25, "b": 0.25})


@pytest.mark.parametrize(
    "text",
    [
        "S -> S S | 'a'",
        "S -> S '+' S | S '*' S | 'a'",
        "S -> S S S | S S | 'a' |",
        "S -> E 'a' E\nE -> E E |",
        "S -> S [0.999999] | 'a' [0.0000005] | [0.0000005]",
    ],
)
def test_grammars_at_the_edge_of_ending_sum_to_one(grammar, text):
    assert_sums_to_one(grammar(text), ["a"])


def test_a_reading_that_was_very_unlikely_can_still_win(grammar):
    rules = "S -> A 'x' | B 'y'\nA -> A 'a' [0.9] | [0.1]\nB -> B 'a' [0.001] | [0.999]"
    assert grammar(rules).score("a " * 400 + "y") == approx(-1200 + math.log10(0.999 / 2))


def test_the_verbs_work_on_a_grammar(grammar):
    lm = grammar(COMMANDS)
    assert 10 ** lm.score("turn on the light") == approx(0.5 * 0.75 * 0.5)
    assert lm.predict("please turn") == [("on", approx(0.75)), ("off", approx(0.25))]
    assert lm.complete("turn on the cof", whole=True) == [("turn on the coffee maker", approx(1))]
    lines = [lm.generate(seed=seed) for seed in range(300)]
    assert len(set(lines)) == 12 and np.isfinite(lm.score_batch(lines)).all()
    assert sum("turn on" in line for line in lines) == approx(225, abs=25)
    assert lm.evaluate(["turn on the light"]).perplexity == approx(0.1875 ** (-1 / 5))


def test_outside_the_grammar_nothing_is_possible_and_explain_says_why(grammar):
    lm = grammar(COMMANDS)
    assert lm.score("turn up the fan") == lm.score("turn on") == lm.score("") == -math.inf
    assert lm.predict("turn the") == lm.complete("turn the ") == []
    assert lm.generate("turn the") == "turn the"
    rows = lm.explain("turn up the fan\nturn on")
    assert [(row.token, row.expected) for row in rows if row.expected] == [
        ("up", ["on", "off"]),
        ("</s>", ["the"]),
    ]
    assert tg.parse(lm, "turn on").tree is None


def test_a_mixture_sums_to_one_outside_the_grammar_and_finds_it_again(grammar, tmp_path):
    rules, words = grammar(COMMANDS), tg.train(["could you open the door", "you turn left"])
    tg.mix([rules, words], weights=[0.6, 0.4]).save(tmp_path / "mixed.lm")
    lm = pickle.loads(pickle.dumps(tg.load(tmp_path / "mixed.lm")))
    assert_sums_to_one(lm, ["turn on the door", "could you turn zzz the fan fan"])
    assert [token for token, _ in lm.predict("could you turn", 1)] == ["on"]
    both = 0.6 * 0.5 + 0.4 * 10 ** words.score("turn", eos=False)
    assert 10 ** lm.score("turn", eos=False) == approx(both, rel=1e-5)
    assert lm.score("you turn on " * 400) > -math.inf


def test_a_saved_grammar_is_the_same_in_any_thread(grammar, tmp_path):
    lm = grammar(written(random_rules(1, awkward=True)))
    lm.save(tmp_path / "rules.lm")
    again = tg.load(tmp_path / "rules.lm")
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(again.score, SHORT * 3)) == list(map(lm.score, SHORT * 3))
    assert [tg.parse(again, text) for text in SHORT] == [tg.parse(lm, text) for text in SHORT]
    assert pickle.loads(pickle.dumps(lm)).predict("a") == lm.predict("a")
    with pytest.raises(tg.TallygramError, match="only an n-gram model"):
        lm.save(tmp_path / "rules.arpa")


def test_rules_that_point_outside_themselves_are_not_loaded(grammar):
    predictor = grammar(COMMANDS).predictor
    with pytest.raises(ValueError, match="inconsistent"):
        predictor.from_tree(predictor.tree() | {"symbols": predictor.rules.symbols + 99})


def test_a_long_list_of_names_shares_its_beginnings(grammar):
    names = [f"(f{i % 50} l{i}) {{{i}}}" for i in range(5000)]
    lm = grammar(f"public <call> = call <name>; <name> = {' | '.join(names)};")
    assert [chance for _, chance in lm.predict("call", 100)] == approx([1 / 50] * 50)
    assert len(lm.predictor._sentences.items(1)) == 2
    assert tg.parse(lm, "call f7 l57").roles == [("57", "f7 l57")]


def test_long_sentences_and_deep_trees_are_refused(grammar):
    lm = grammar("S -> 'a' S | 'a'")
    assert lm.score("a " * 500) == approx(500 * math.log10(0.5))
    for verb in (lm.score, lm.predict, lambda text: tg.parse(lm, text)):
        with pytest.raises(tg.TallygramError, match="501 tokens, and this grammar's limit is 500"):
            verb("a " * 501)
    assert len(leaves(tg.parse(lm, "a " * 200).tree)) == 200
    with pytest.raises(tg.TallygramError, match="200 levels"):
        tg.parse(lm, "a " * 201)
    assert len(tg.parse(grammar("public <s> = a+;"), "a " * 500).tree["children"]) == 500
    doubling = "".join(f"E{i} -> E{i + 1} E{i + 1}\n" for i in range(40)) + "E40 ->"
    with pytest.raises(tg.TallygramError, match="nodes"):
        tg.parse(grammar(doubling), "")


def test_a_full_chart_is_refused_and_leaves_the_model_sound(grammar, monkeypatch):
    monkeypatch.setattr("tallygram.predictors.grammar.chart.MAX_ITEMS", 1 << 12)
    lm = grammar("S -> S S [0.25] | 'a' [0.75]")
    with pytest.raises(tg.TallygramError, match="less ambiguous"):
        lm.score("a " * 200)
    assert 10 ** lm.score("a a a") == approx(2 * 0.25**2 * 0.75**3)
