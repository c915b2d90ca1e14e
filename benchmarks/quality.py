"""Perplexities of the count-based models: python benchmarks/quality.py TRAIN TUNE TEST.

The files are tokenised text, or see --tokenizer. TUNE may be - for none.
KenLM's `lmplz` must be on PATH.
"""

import argparse
import tempfile
import time
from pathlib import Path

from timing import Process

import tallygram as tg

PARTS = ("pruning", "kinds")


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
