"""Best parses against NLTK's ViterbiParser, and prediction from a list of 100,000 names.

    pip install "nltk>=3.10.4" && python benchmarks/grammar.py

The grammars are drawn with a fixed seed, and the sentences from the grammars.
"""

import math
import random
import statistics
import string
import tempfile
import time
from itertools import count, islice
from pathlib import Path

import nltk
from timing import duration, faster, header

import tallygram as tg

WORDS, SENTENCES, NAMES = 20, 2, 100_000


def random_grammar(phrases, phrase_rules, tags, words):
    """Phrases of two or three phrases and tags, and words that each have two tags."""
    choose = random.Random(1)
    heads, parts = [f"P{i}" for i in range(phrases)], [f"T{i}" for i in range(tags)]
    sides = {head: {choose.choice(parts)} for head in heads} | {tag: set() for tag in parts}
    for _ in range(phrase_rules):
        side = [choose.choice(heads if choose.random() < 0.4 else parts) for _ in range(3)]
        sides[choose.choice(heads)].add(" ".join(side[: choose.choice((2, 2, 3))]))
    for word in range(words):
        for tag in choose.sample(parts, 2):
            sides[tag].add(f"'w{word}'")
    lines = []
    for head, own in sides.items():
        weights = {side: choose.random() + 0.1 for side in sorted(own)}
        lines += [f"{head} -> {s} [{w / sum(weights.values()):.15f}]" for s, w in weights.items()]
    return "\n".join(lines)


def timed(function, *arguments):
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


def loaded(text):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "grammar").write_text(text)
        return tg.load(Path(folder, "grammar"))


def best_parses(*shape):
    lm, rules = loaded(text := random_grammar(*shape)), nltk.PCFG.fromstring(text)
    viterbi = nltk.ViterbiParser(rules, max_time=None)
    drawn = (lm.generate(max_tokens=WORDS + 1, seed=seed) for seed in count())
    warm, *sentences = islice((s for s in drawn if len(s.split()) == WORDS), SENTENCES + 1)
    ours = theirs = 0
    for sentence in sentences:
        laps = []
        for _ in range(5):
            tg.parse(lm, warm)  # so that the chart keeps nothing of the sentence
            seconds, parsed = timed(tg.parse, lm, sentence)
            laps.append(seconds)
        seconds, (tree,) = timed(lambda words: list(viterbi.parse(words)), sentence.split())
        assert math.isclose(parsed.log10_probability, math.log10(tree.prob()))
        ours, theirs = ours + statistics.median(laps), theirs + seconds
    work = f"best parse, {len(rules.productions()):,} rules, {shape[1]:,} of phrases"
    faster(work, ours / SENTENCES, "NLTK's `ViterbiParser`", theirs / SENTENCES)


def names():
    choose = random.Random(1)

    def word():
        return "".join(choose.choices(string.ascii_lowercase, k=7))

    firsts = [word() for _ in range(5000)]
    lists = {
        "one word": [word() for _ in range(NAMES)],
        "two words": [f"{choose.choice(firsts)} {word()}" for _ in range(NAMES)],
    }
    print("\n| Names of | Load, and first call | `predict` a name | `complete`, slowest key |")
    print("|---" * 4 + "|")
    for kind, listed in lists.items():
        text = f"public <call> = [please] call <name> [at home]; <name> = {' | '.join(listed)};"
        reading, lm = timed(loaded, text)
        first = reading + timed(lm.predict, "")[0]
        prompts = ["call", "please call"] * 5
        predicting = statistics.median(timed(lm.predict, prompt)[0] for prompt in prompts)
        line = f"call {listed[0]} at home"
        lm.complete("call a")
        completing = max(timed(lm.complete, line[:end])[0] for end in range(len(line)))
        print(f"| {kind} | {' | '.join(map(duration, (first, predicting, completing)))} |")


if __name__ == "__main__":
    header()
    best_parses(15, 300, 20, 1350)
    best_parses(30, 2000, 20, 500)
    names()
