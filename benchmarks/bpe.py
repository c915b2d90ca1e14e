"""Tallygram's BPE beside its peers, on any raw text: python benchmarks/bpe.py TRAIN TEST.

It needs gigatoken, sentencepiece, rustbpe, and a version of tokenizers that has trainers.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from timing import TALLYGRAM, Process, faster, header, megabytes, race, share

import tallygram as tg

# Each is a whole program, given the text, the number of tokens, and a name for what it writes.
TRAINERS = {
    "gigatoken": "import gigatoken, pathlib; gigatoken.train_bpe(pathlib.Path(text), size, [])",
    "sentencepiece": """
import sentencepiece
sentencepiece.SentencePieceTrainer.train(
    input=text, model_prefix=out, vocab_size=size, model_type="bpe", byte_fallback=True
)""",
    "rustbpe": "import rustbpe; rustbpe.Tokenizer().train_from_iterator(open(text), size)",
    "tokenizers": """
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
tokenizer = Tokenizer(models.BPE())
tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
tokenizer.decoder = decoders.ByteLevel()
alphabet = pre_tokenizers.ByteLevel.alphabet()
trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
tokenizer.train_from_iterator((line.rstrip("\\n") for line in open(text)), trainer)
tokenizer.save(out)""",
}
ARGUMENTS = "import sys; text, size, out = sys.argv[1], int(sys.argv[2]), sys.argv[3]\n"


def training(options, folder):
    def peer(name):
        program = ARGUMENTS + TRAINERS[name]
        return Process(sys.executable, "-c", program, options.train, options.size, folder / name)

    def ours(text):
        flags = ["--vocab-size", options.size, "-o", folder / "ours"]
        return Process(*TALLYGRAM, "tokenizer", "train", text, *flags)

    ours(options.test)()  # compiles the kernels
    runners = {"ours": ours(options.train)} | {name: peer(name) for name in options.peers}
    times = race(runners, options.rounds)
    for name in options.peers:
        faster("training, whole process", times["ours"], name, times[name])
    fastest = min(options.peers, key=times.get)
    peaks = runners["ours"].peak_bytes, runners[fastest].peak_bytes
    share("peak memory in training", peaks[0], fastest, peaks[1], megabytes)
    if "tokenizers" not in options.peers:
        peer("tokenizers")()


def encoding(options, folder):
    """Each run has a new tokenizer and new strings, so that nothing is cached already."""
    import gigatoken

    def timed(load, lines):
        def run():
            tokenizer, copies = load(), [line.encode().decode() for line in lines]
            tokenizer.encode_batch(["warm"])
            started = time.perf_counter()
            tokenizer.encode_batch(copies)
            return time.perf_counter() - started

        return run

    loaders = {
        "ours": lambda: tg.load_tokenizer(folder / "ours"),
        "gigatoken": lambda: gigatoken.Tokenizer.from_json((folder / "tokenizers").read_bytes()),
    }
    for path in (options.train, options.test):
        lines = list(tg.read(path))
        runners = {name: timed(load, lines) for name, load in loaders.items()}
        times = race(runners, 3 * options.rounds)
        work = f"`encode_batch`, {megabytes(path.stat().st_size)} of lines"
        faster(work, times["ours"], "gigatoken", times["gigatoken"])

    size = sum(len(line.encode()) for line in lines)
    ours, theirs = (
        size / len(tg.load_tokenizer(folder / name).encode_batch(lines).ids)
        for name in ("ours", "tokenizers")
    )
    share("bytes a token, on TEST", ours, "tokenizers", theirs, "{:.3f}".format)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--size", type=int, default=32_000)
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of these")
    parser.add_argument("--peers", choices=TRAINERS, nargs="+", default=list(TRAINERS))
    options = parser.parse_args()
    header()
    with tempfile.TemporaryDirectory() as folder:
        training(options, Path(folder))
        encoding(options, Path(folder))


if __name__ == "__main__":
    main()
