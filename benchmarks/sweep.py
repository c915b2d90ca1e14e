"""Every feature on shapes of text that nothing was tuned to: python benchmarks/sweep.py TEXT.

TEXT is raw English of 10 million words or more. The parts look for what is slow for its size, or
grows faster than its input. `peers.py` and the other scripts have the peers.
"""

import argparse
import gc
import http.client
import json
import random
import string
import subprocess
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from timing import TALLYGRAM, Process, duration

import tallygram as tg

GRAMMAR = "public <s> = [please] (call | text) <name>+ [now]; <name> = ann | bob | the office;"


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def head(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def regrouped(lines, size):
    words = " ".join(lines).split()
    return [" ".join(words[at : at + size]) for at in range(0, len(words), size)]


def respelled(lines, first, blank=" "):
    letters = {ord(c): first + i % 26 for i, c in enumerate(string.ascii_letters)}
    return "\n".join(lines).translate(letters | {32: blank}).split("\n")


def numbered(lines, words):
    choose = random.Random(0).choices
    return [" ".join(map(str, choose(range(words), k=line.count(" ") + 1))) for line in lines]


SHAPES = {
    "as it is": list,
    "Cyrillic": lambda lines: respelled(lines, 0x430),
    "Thai": lambda lines: respelled(lines[::3], 0xE01, ""),
    "two words a line": lambda lines: regrouped(lines, 2),
    "one line": lambda lines: [" ".join(lines)],
    "one line repeated": lambda lines: lines[:1] * len(lines),
    "4 words": lambda lines: numbered(lines, 4),
    "5 M words": lambda lines: numbered(lines, 5_000_000),
}


def shapes(lines, folder):
    """The time a megabyte of the whole text, and in brackets against that of a tenth."""
    works = {
        "order 2": lambda path: tg.train(path, order=2),
        "order 10": lambda path: tg.train(path, order=10),
        "`char`": lambda path: tg.train(path, tokenizer="char"),
        "`bpe`": lambda path: tg.train(path, tokenizer="bpe"),
        "`eval`": lambda path: lm.evaluate(path),
        "`count`": lambda path: tg.count(path, order=3, k=10),
    }
    head("Text", *works)
    for name, shape in SHAPES.items():
        paths = [folder / "tenth.txt", folder / "whole.txt"]
        for path, some in zip(paths, (lines[:25_000], lines[:250_000]), strict=True):
            path.write_text("\n".join(shape(some)) + "\n", "utf-8")
        lm, cells = tg.train(paths[0]), []
        for work in works.values():
            work(paths[0])
            small, large = (seconds(lambda: work(p)) / p.stat().st_size for p in paths)  # noqa: B023
            cells.append(f"{duration(1e6 * large)} ({large / small:.1f})")
        row(name, *cells)


def jobs(lines, folder):
    text, records, arpa = folder / "a.txt", folder / "a.jsonl", folder / "a.arpa"
    held_out = lines[-2000:]
    works = {
        "`train`": lambda: tg.train(text),
        "`train`, Katz": lambda: tg.train(text, smoothing="katz"),
        "`train --tune`": lambda: tg.train(text, tune=held_out),
        "`train --size`": lambda: tg.train(text, size=lm.file_size() * 2 // 3 + 60_000),
        "`train`, `byte`": lambda: tg.train(text, tokenizer="byte"),
        "`train`, `jieba`": lambda: tg.train(text, tokenizer="jieba"),
        "`train --normalize ccnet`": lambda: tg.train(text, normalize="ccnet"),
        "`train --counts`": lambda: tg.train(counted, counts=True),
        "`train --kind ensemble`": lambda: tg.train(text, kind="ensemble"),
        "`classes`": lambda: tg.classes(text),
        "`count`, all": lambda: tg.count(text, order=2),
        "to ARPA": lambda: lm.save(arpa),
        "from ARPA": lambda: tg.load(arpa, tokenizer="word"),
        "`mix --tune`": lambda: tg.mix([lm, other], tune=held_out),
        "`prune`": lambda: lm.prune(threshold=1e-7),
        "`--quantize`": lambda: lm.quantize(),
        "`eval --cache`": lambda: lm.evaluate(text, cache=True),
        "`eval --by-order`": lambda: lm.evaluate_by_order(held_out),
        "`explain`": lambda: sum(map(len, lm.explain_stream(some[::10]))),
        "`filter --keep`": lambda: tg.filter(lm, records, folder / "b.jsonl", keep="30%"),
        "`filter`, lines": lambda: tg.filter(lm, text, folder / "b.txt"),
        "`tokenizer compare`": lambda: tg.compare_tokenizers(text, ["word", "char", "bpe"]),
    }
    other, columns = tg.train(held_out), []
    for size in (100, 100, 25_000, 250_000):
        some = lines[:size]
        text.write_text("\n".join(some), "utf-8")
        records.write_text("".join(json.dumps({"text": line}) + "\n" for line in some))
        lm, counted = tg.train(text), [f"{line}\t2" for line in some]
        columns.append([seconds(work) for work in works.values()])
    head("Job", "100 lines", "25,000", "250,000")
    for name, *times in zip(works, *columns[1:], strict=True):
        row(name, *map(duration, times))


def models(lines, folder):
    (folder / "g.jsgf").write_text(GRAMMAR)
    some = lines[:50_000]
    yield "n-gram", (lm := tg.train(some))
    yield "n-gram, ten times the text", tg.train(lines[:500_000])
    yield "compact", lm.quantize()
    for tokenizer in ("char", "byte", "bpe", "jieba"):
        yield f"`{tokenizer}`", tg.train(some, tokenizer=tokenizer)
    yield "`--exact` mix", tg.mix([lm, tg.train(lines[-20_000:])], exact=True)
    yield "grammar mix", tg.mix([lm, folder / "g.jsgf"])
    for kind in ("class", "ensemble"):
        yield kind, tg.train(some, kind=kind)
    for kind in ("feedforward", "lstm", "transformer"):
        yield kind, tg.train(some, kind=kind, tokenizer="bpe", vocab_size=8000, minutes=0.15)


def verbs(lines, folder):
    """The mean time of a call, on the first halves of unseen lines."""
    works = {
        "`score`": lambda lm, text: lm.score(text),
        "`explain`": lambda lm, text: lm.explain(text),
        "`predict`": lambda lm, text: lm.predict(text),
        "`complete`": lambda lm, text: lm.complete(text),
        "`--whole`": lambda lm, text: lm.complete(text, whole=True),
        "`--cache`": lambda lm, text: lm.complete(text, cache=True),
        "`generate`": lambda lm, text: lm.generate(text, 10, seed=0),
        "`--top-p`": lambda lm, text: lm.generate(text, 10, top_p=0.9, seed=0),
        "`--beam 4`": lambda lm, text: lm.generate(text, 10, beam=4),
    }
    texts = [line[: min(len(line) // 2, 60)] for line in lines[600_000:600_500]]
    head("Model", *works)
    for name, lm in models(lines, folder):
        cells = []
        for work in works.values():
            work(lm, "the end .")
            gc.collect()  # with PyTorch loaded, one pause would outlast all the calls
            times = []
            while len(times) < len(texts) and sum(times) < 0.3:
                times.append(seconds(lambda: work(lm, texts[len(times)])))  # noqa: B023
            cells.append(duration(sum(times) / len(times)))
        row(name, *cells)


def commands(lines, folder):
    """Whole processes on a tiny input, with their kernels cached."""
    text, lm, out = folder / "a.txt", folder / "a.lm", folder / "b.lm"
    text.write_text("\n".join(lines[:100]), "utf-8")
    (folder / "g.jsgf").write_text(GRAMMAR)
    head("Command", "Time")
    for command in (
        ["--help"],
        ["train", text, "-o", lm],
        *([verb, lm, text] for verb in ("score", "eval", "tokenize")),
        *([verb, lm, "The"] for verb in ("predict", "complete", "generate")),
        ["info", lm],
        ["count", text],
        ["classes", text, "-o", out],
        ["tokenizer", "train", text, "-o", out],
        ["convert", lm, folder / "a.arpa"],
        ["mix", lm, lm, "-o", out],
        ["prune", lm, "--order", 2, "-o", out],
        ["filter", lm, text, "-o", folder / "b.txt"],
        ["parse", folder / "g.jsgf", "call bob"],
        ["parse", "zh", "小明昨天买了一本书"],
        ["parse", "en", "Ann bought a book"],
    ):
        process = Process(*TALLYGRAM, *command)
        shown = " ".join(part for part in command if isinstance(part, str))
        row(f"`{shown}`", duration(min(process() for _ in range(3))))


def server(lines, folder, port=8799):
    """One request at a time."""
    tg.train(lines[:50_000]).save(folder / "a.lm")
    command = [*TALLYGRAM, "serve", folder / "a.lm", "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if b"Serving" in line)
        connection = http.client.HTTPConnection("127.0.0.1", port)

        def ask(verb, text):
            body, kind = json.dumps({"text": text}), {"Content-Type": "application/json"}
            connection.request("POST", f"/api/{verb}", body, kind)
            response = connection.getresponse()
            assert response.status == 200, response.read()
            response.read()

        head("Verb", "10 characters", "1,000", "100,000")
        for verb in ("score", "explain", "predict", "complete", "generate", "tokenize"):
            texts = ["".join(islice(cycle(" ".join(lines[-999:])), n)) for n in (10, 1000, 10**5)]
            times = [min(seconds(lambda: ask(verb, t)) for _ in range(5)) for t in texts]  # noqa: B023
            row(f"`{verb}`", *map(duration, times))
        process.terminate()


def main(description, parts):
    names = [part.__name__ for part in parts]
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("text", type=Path)
    parser.add_argument("--only", choices=names, nargs="+", default=names)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        lines = list(islice(tg.read(options.text), 700_000))
        for name in options.only:
            parts[names.index(name)](lines, Path(folder))


if __name__ == "__main__":
    main(__doc__, [shapes, jobs, verbs, commands, server])
