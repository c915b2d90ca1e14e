"""Compact models, decoding, mixing and pruning: python benchmarks/pipelines.py FOLDER TRAIN TEST.

FOLDER holds the models that `ngram.py --keep FOLDER` made of TRAIN. pyctcdecode must be installed.
"""

import argparse
import importlib
import sys
from collections import Counter
from pathlib import Path

import kenlm
import numpy as np
from timing import TALLYGRAM, Process, call, faster, header, megabytes, race, share

import tallygram as tg
import tallygram.kenlm

PARTS = ("compact", "decoding", "reworking")


def compact(options, lines):
    ours, theirs = options.folder / "compact.lm", options.folder / "compact.bin"
    if not theirs.exists():
        flags = ["-a", 22, "-q", 8, "-b", 8, "trie"]
        Process("build_binary", *flags, options.folder / "kenlm.arpa", theirs)()
    Process(*TALLYGRAM, "convert", options.folder / "model.lm", ours, "--quantize", 8)()
    peer = "KenLM `-a 22 -q 8 -b 8 trie`"
    share("`--quantize 8`, the file", ours.stat().st_size, peer, theirs.stat().st_size, megabytes)
    lm, model = tg.load(ours), kenlm.Model(str(theirs))
    rounded, whole = lm.evaluate(lines), tg.load(options.folder / "model.lm").evaluate(lines)
    share("its perplexity", rounded.perplexity, "unrounded", whole.perplexity, "{:.2f}".format)
    runners = {
        "ours": call(lambda: lm.score_batch(lines, threads=1), whole.tokens),
        "kenlm": call(lambda: [model.score(line) for line in lines], whole.tokens),
    }
    times = race(runners, 3 * options.rounds)
    faster("its `score_batch`, one thread, a token", times["ours"], peer, times["kenlm"])


def decoding(options, lines):
    sentences = [line.split() for line in lines]
    words = sum(map(len, sentences))
    binary, own = str(options.folder / "kenlm.bin"), str(options.folder / "model.lm")
    sides = {
        "kenlm": (kenlm, kenlm.Model(binary)),
        "a model file": (tallygram.kenlm, tallygram.kenlm.Model(own)),
        "KenLM's file": (tallygram.kenlm, tallygram.kenlm.Model(binary)),
    }

    def walk(module, model):
        state, after = module.State(), module.State()
        for sentence in sentences:
            model.BeginSentenceWrite(state)
            for word in sentence:
                model.BaseScore(state, word, after)
                state, after = after, state

    def score(_, model):
        return [model.score(line) for line in lines]

    for work, task in (("`BaseScore`", walk), ("`Model.score`", score)):
        runners = {name: call(lambda s=s, t=task: t(*s), words) for name, s in sides.items()}
        report(f"{work}, a word", race(runners, 3 * options.rounds))

    logits, labels = speech([" ".join(words) for words in sentences])
    known = [word for word, _ in Counter(" ".join(lines).split()).most_common(20_000)]
    decoders = {name: decoder(*side, labels, known) for name, side in sides.items()}
    runners = {
        name: lambda one=one: [one.decode(frames) for frames in logits]
        for name, one in decoders.items()
    }
    if len({tuple(run()) for run in runners.values()}) > 1:
        sys.exit("the decoders disagree")
    runners = {name: call(run, len(logits)) for name, run in runners.items()}
    report("pyctcdecode, a sentence", race(runners, options.rounds))


def report(work, times):
    theirs = times.pop("kenlm")
    for name, seconds in times.items():
        share(f"{work}, on {name}", seconds, "KenLM probing", theirs)


def speech(lines):
    """Noisy log probabilities that spell 30 of the lines, with a blank after each character."""
    lines = [line for line in lines if 40 < len(line) < 120][:30]
    labels, random = [*sorted(set("".join(lines))), ""], np.random.default_rng(0)
    logits = []
    for line in lines:
        path = [label for c in line for label in (labels.index(c), len(labels) - 1)]
        logits.append(random.normal(0, 1.5, (len(path), len(labels))))
        logits[-1][range(len(path)), path] += 7
    return logits, labels


def decoder(module, model, labels, unigrams):
    """Each gets its own copy of the library, which binds `kenlm` as it is imported."""
    for name in [name for name in sys.modules if name.startswith("pyctcdecode")]:
        del sys.modules[name]
    sys.modules["kenlm"] = module
    library = importlib.import_module("pyctcdecode")
    alphabet = library.Alphabet.build_alphabet(labels)
    return library.BeamSearchDecoderCTC(alphabet, library.LanguageModel(model, unigrams))


def reworking(options, lines):
    folder, text = options.folder, options.train.read_text("utf-8").splitlines()
    model, output = folder / "model.lm", folder / "reworked.lm"
    parts = [folder / "first.lm", folder / "second.lm"]
    for part, portion in zip(parts, (text[::2], text[1::2]), strict=True):
        tg.train(portion, tokenizer="space").save(part)
    tenth = sum(tg.load(model).info()["ngrams"]) // 10
    commands = {
        "train": ["train", options.train, "--tokenizer", "space"],
        "`mix` of its two halves": ["mix", *parts],
        "`mix` of it and one half": ["mix", model, parts[0]],
        "`prune` to a tenth": ["prune", model, "--ngrams", tenth],
    }
    runners = {n: Process(*TALLYGRAM, *c, "-o", output, writes=output) for n, c in commands.items()}
    times = race(runners, options.rounds)
    training = times.pop("train")
    for work, seconds in times.items():
        share(work, seconds, "`train`", training)
    merged, exact = (tg.mix(parts, exact=e).evaluate(lines).perplexity for e in (False, True))
    share("perplexity of the merged halves", merged, "`--exact`", exact, "{:.2f}".format)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("folder", "train", "test"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of these")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    options = parser.parse_args()
    lines = [line for line in tg.read(options.test) if line.strip()]
    header()
    for part in (compact, decoding, reworking):
        if part.__name__ in options.only:
            part(options, lines)


if __name__ == "__main__":
    main()
