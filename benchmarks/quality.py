"""Perplexities of the count-based models: python benchmarks/quality.py TRAIN TUNE TEST.

The files are tokenised text, or see --tokenizer. TUNE may be - for none.
KenLM's programs must be on PATH, and for `speed` its module installed.
"""

import argparse
import tempfile
import time
from pathlib import Path

from timing import TALLYGRAM, Process, call, faster, header, race, share

import tallygram as tg

PARTS = ("pruning", "kinds", "speed")


def pruning(options):
    def perplexity(lm):
        return f"{lm.evaluate(options.test).perplexity:.1f}"

    whole = tg.train(options.train, tokenizer="space")
    tuned = tg.train(options.train, tokenizer="space", tune=options.tune)
    print(f"Kneser-Ney {perplexity(whole)}, with `--tune` {perplexity(tuned)}\n")
    print("| `lmplz --prune` | N-grams | Its perplexity | `train --ngrams` | `prune --ngrams` |")
    print("|---|---|---|---|---|")
    for thresholds in ("0 0 1", "0 1 1", "0 2 2"):
        with tempfile.TemporaryDirectory() as folder:
            arpa = Path(folder, "kenlm.arpa")
            flags = ["-o", 5, "-S", "1G", "--prune", *thresholds.split()]
            Process("lmplz", *flags, "--text", options.train, "--arpa", arpa)()
            theirs = tg.load(arpa)
        size = sum(theirs.info()["ngrams"])
        ours = tg.train(options.train, tokenizer="space", ngrams=size), whole.prune(ngrams=size)
        print(f"| {thresholds} | {size:,} | {' | '.join(map(perplexity, (theirs, *ours)))} |")


def kinds(options):
    print("| Kind | Perplexity | With `--cache` | Training | File |\n|---|---|---|---|---|")
    for kind in ("ngram", "class", "ensemble"):
        tune = options.tune if kind != "ngram" and options.tune.name != "-" else None
        started = time.perf_counter()
        lm = tg.train(options.train, tokenizer=options.tokenizer, kind=kind, tune=tune)
        cost = f"{time.perf_counter() - started:.1f} s | {lm.file_size() / 1e6:.0f} MB"
        plain, cached = (lm.evaluate(options.test, cache=c).perplexity for c in (False, True))
        print(f"| `{kind}` | {plain:.1f} | {cached:.1f} | {cost} |")


def speed(options):
    import kenlm

    with tempfile.TemporaryDirectory() as folder:
        model, arpa, binary = (Path(folder, name) for name in ("model.lm", "k.arpa", "k.bin"))
        flags = ["--kind", "ensemble", "--tokenizer", "space", "-o", model]
        Process(*TALLYGRAM, "train", options.test, *flags)()  # compiles the kernels
        ours = Process(*TALLYGRAM, "train", options.train, *flags, writes=model)()
        flags = ["-o", 5, "-S", "4G", "-T", folder, "--text", options.train, "--arpa", arpa]
        theirs = Process("lmplz", *flags)() + Process("build_binary", arpa, binary)()
        Process("build_binary", "trie", arpa, binary, writes=binary)()
        lm, trie, lines = tg.load(model), kenlm.Model(str(binary)), list(tg.read(options.test))
        result = lm.evaluate(options.test)
        runners = {
            "ours": call(lambda: lm.score_batch(lines, threads=2), result.tokens),
            "trie": call(lambda: [trie.score(line) for line in lines], result.tokens),
        }
        times = race(runners, 5)
        plain = 10 ** (-sum(trie.score(line) for line in lines if line.strip()) / result.tokens)
    header()
    share("`train --kind ensemble`", ours, "`lmplz` + `build_binary`", theirs)
    share("its perplexity", result.perplexity, "KenLM", plain, "{:.1f}".format)
    work = "its `score_batch`, two threads, a token"
    faster(work, times["ours"], "a loop of `Model.score`, trie", times["trie"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "tune", "test"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--tokenizer", default="space")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    options = parser.parse_args()
    for part in options.only:
        globals()[part](options)


if __name__ == "__main__":
    main()
