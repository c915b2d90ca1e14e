"""Tallygram beside KenLM, on any corpus: python benchmarks/ngram.py TRAIN TEST.

Both files are tokenised text, one sentence a line. KenLM's `lmplz` and `build_binary` must be on
PATH, and its Python module installed.
"""

import argparse
import random
import shutil
import sys
import tempfile
from pathlib import Path

from timing import TALLYGRAM, Process, call, call_anew, faster, header, megabytes, race, share

import tallygram as tg

PARTS = ("training", "scoring", "starting")


def training(options, folder):
    def train(corpus, tokenizer, output):
        flags = ["--order", options.order, "--tokenizer", tokenizer, "-o", folder / output]
        return Process(*TALLYGRAM, "train", corpus, *flags, writes=folder / output)

    arpa, binary, converted = folder / "kenlm.arpa", folder / "kenlm.bin", folder / "converted.lm"
    lmplz = ["lmplz", "-o", options.order, "-S", "4G", "-T", folder, "--discount_fallback"]
    runners = {
        "lmplz": Process(*lmplz, "--text", options.train, "--arpa", arpa, writes=arpa),
        "build": Process("build_binary", arpa, binary, writes=binary),
        "model": train(options.train, "space", "model.lm"),
        "arpa": train(options.train, "space", "model.arpa"),
        "convert": Process(*TALLYGRAM, "convert", arpa, converted, writes=converted),
    }
    if options.raw:
        runners["raw"] = train(options.raw, "word", "raw.lm")
    train(options.test, "space", "warm.arpa")()  # compiles the kernels
    Process(*TALLYGRAM, "convert", folder / "warm.arpa", folder / "warm.lm")()
    times = race(runners, options.rounds)

    both = times["lmplz"] + times["build"]
    faster("`train` to a model file", times["model"], "`lmplz` + `build_binary`", both)
    faster("`train` to ARPA", times["arpa"], "`lmplz`", times["lmplz"])
    faster("ARPA to a model file", times["convert"], "`build_binary`", times["build"])
    if options.raw:
        share("`train` on raw text, `word`", times["raw"], "`space`", times["model"])
    facts = tg.load(folder / "model.lm").info()
    share("model file", facts["bytes"], "KenLM probing", binary.stat().st_size, megabytes)
    budget = 200e6 + 26 * sum(facts["ngrams"])
    peak = runners["model"].peak_bytes
    share("peak memory in training", peak, "200 MB + 26 bytes an n-gram", budget, megabytes)


def scoring(options, folder):
    import kenlm

    ours, theirs = tg.load(folder / "model.lm"), kenlm.Model(str(folder / "kenlm.bin"))
    lines = [line for line in tg.read(options.test) if line.strip()]
    gap = max(abs(ours.score(line) / theirs.score(line) - 1) for line in lines)
    if gap > 1e-4:
        sys.exit(f"the two models disagree by up to {gap:.2%} of a line's score")
    tokens = ours.evaluate(options.test).tokens
    runners = {
        "kenlm": lambda lines: [theirs.score(line) for line in lines],
        "`score_batch`, one thread": lambda lines: ours.score_batch(lines, threads=1),
        "`score_batch`, two threads": lambda lines: ours.score_batch(lines, threads=2),
        "`score`, a sentence a call": lambda lines: [ours.score(line) for line in lines],
    }
    runners = {name: call_anew(work, lines, tokens) for name, work in runners.items()}
    times = race(runners, 3 * options.rounds)
    loop = times.pop("kenlm")
    for work, seconds in times.items():
        faster(f"{work}, a token", seconds, "a loop of `Model.score`, probing", loop)

    choose, vocabulary = random.Random(0), ours.vocabulary[:]
    sentences = [line.split() for line in choose.sample(lines, min(5000, len(lines)))]
    prefixes = [" ".join(words[: choose.randint(1, len(words))]) for words in sentences]

    def rank_with_kenlm(prefix):
        state, after = kenlm.State(), kenlm.State()
        theirs.BeginSentenceWrite(state)
        for word in prefix.split():
            theirs.BaseScore(state, word, after)
            state, after = after, state
        return [theirs.BaseScore(state, word, after) for word in vocabulary]

    def predict():
        for prefix in prefixes:
            ours.predict(prefix, k=10)

    few = prefixes[:20]
    runners = {
        "ours": call(predict, len(prefixes)),
        "kenlm": call(lambda: [max(rank_with_kenlm(prefix)) for prefix in few], len(few)),
    }
    times = race(runners, options.rounds)
    faster("`predict`, k = 10", times["ours"], "`BaseScore` over the vocabulary", times["kenlm"])


def starting(options, folder):
    line, small = folder / "line.txt", folder / "small.lm"
    line.write_text("one line to score\n")
    tg.train(options.test, order=3).save(small)
    runners = {
        "numba": Process(sys.executable, "-c", "import numba"),
        "score": Process(*TALLYGRAM, "score", small, line),
        "demo": Process(
            *TALLYGRAM,
            "demo",
            environment=lambda: {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)},
        ),
    }
    runners["score"]()
    times = race(runners, options.rounds)
    share("`score` of one line, whole process", times["score"], "`import numba`", times["numba"])
    share("the first `demo`, compiling included", times["demo"], "`import numba`", times["numba"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--raw", type=Path, help="TRAIN before it was tokenised")
    parser.add_argument("--order", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of these")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--keep", type=Path, help="a folder for the models, which scoring reuses")
    options = parser.parse_args()
    if "training" in options.only and not (shutil.which("lmplz") and shutil.which("build_binary")):
        parser.error("lmplz and build_binary must be on PATH")
    if "scoring" in options.only and "training" not in options.only and not options.keep:
        parser.error("scoring needs training's models: run both, or --keep a folder")
    header()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for part in (training, scoring, starting):
            if part.__name__ in options.only:
                part(options, folder)


if __name__ == "__main__":
    main()
