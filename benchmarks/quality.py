"""Perplexities of the count-based models: python benchmarks/quality.py TRAIN TUNE TEST.

All three files are tokenised text. KenLM's `lmplz` must be on PATH.
"""

import argparse
import tempfile
from pathlib import Path

from timing import Process

import tallygram as tg

PARTS = ("pruning",)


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "tune", "test"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    options = parser.parse_args()
    for part in options.only:
        globals()[part](options)


if __name__ == "__main__":
    main()
