"""Training past memory, and on Dask: python benchmarks/scale.py TRAIN.

TRAIN is tokenised text of about 25 million words. KenLM's programs must be on PATH.
"""

import argparse
import filecmp
import multiprocessing
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
from timing import TALLYGRAM, Process, faster, header, megabytes, race, share

PARTS = ("memory", "tenfold", "cluster")


def training(text, model, *flags):
    return Process(
        *TALLYGRAM, "train", text, "--tokenizer", "space", "-o", model, *flags, writes=model
    )


def same(folder, name):
    if not filecmp.cmp(folder / "free.lm", folder / name, shallow=False):
        sys.exit(f"{name} differs from the model made in memory")


def memory(options, folder):
    arpa, flags = folder / "kenlm.arpa", ["-o", 5, "-S", "500M", "-T", folder]
    ours = training(options.train, folder / "cramped.lm", "--memory", "500M")
    seconds = race({"ours": ours}, options.rounds)["ours"]
    theirs = Process("lmplz", *flags, "--text", options.train, "--arpa", arpa)()
    theirs += Process("build_binary", arpa, folder / "kenlm.bin")()
    same(folder, "cramped.lm")
    faster("`--memory 500M`", seconds, "`lmplz -S 500M` + `build_binary`", theirs)
    share("its peak memory", ours.peak_bytes, "the limit", 500e6, megabytes)
    for name, source, target in (("from", arpa, "a.lm"), ("to", folder / "free.lm", "a.arpa")):
        (convert := Process(*TALLYGRAM, "convert", source, folder / target, "--memory", "600M"))()
        share(
            f"peak memory, converting {name} ARPA",
            convert.peak_bytes,
            "the limit",
            600e6,
            megabytes,
        )
        (folder / target).unlink()


def multiply(text, path):
    """Ten copies, each with all but the commonest words swapped for others about as common."""
    tokens, numbers = text.read_bytes().replace(b"\n", b" \0 ").split(), {}
    ids = np.array([numbers.setdefault(token, len(numbers)) for token in tokens])
    words = np.array([b"\n" if word == b"\0" else word for word in numbers], object)
    ranked, random = np.argsort(-np.bincount(ids)), np.random.default_rng(0)
    with path.open("wb") as file:
        for _ in range(10):
            ranks = np.arange(len(words))
            blurred = np.where(ranks < 10, ranks, 10 + ranks * random.uniform(1, 1.5, len(ranks)))
            swapped = words.copy()
            swapped[ranked] = words[ranked[np.argsort(blurred)]]
            file.write(b" ".join(swapped[ids].tolist()))
    return len(ids)


def tenfold(options, folder):
    with multiprocessing.Pool(1) as pool:  # a child's peak memory starts from its parent's
        tokens = pool.apply(multiply, (options.train, folder / "ten.tok"))
    small = training(options.train, folder / "small.lm", "--memory", "4G")
    large = training(folder / "ten.tok", folder / "ten.lm", "--memory", "4G", "--temp", folder)
    with DiskWatch(folder) as disk:
        seconds = large()
    usual = race({"small": small}, options.rounds)["small"]
    work = "ten times the text, `--memory 4G`, a token"
    share(work, seconds / 10 / tokens, "TRAIN", usual / tokens)
    share("its peak memory", large.peak_bytes, "the limit", 4e9, megabytes)
    share(
        "its peak disk space", disk.peak, "its model", (folder / "ten.lm").stat().st_size, megabytes
    )
    for name in ("ten.tok", "ten.lm"):
        (folder / name).unlink()


class DiskWatch(threading.Thread):
    def __init__(self, folder):
        super().__init__()
        self.used, self.peak, self.done = (
            lambda: psutil.disk_usage(folder).used,
            0,
            threading.Event(),
        )

    def run(self):
        before = self.used()
        while not self.done.wait(0.2):
            self.peak = max(self.peak, self.used() - before)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.done.set()


def cluster(options, folder):
    address, dask = f"tcp://127.0.0.1:{options.port}", [sys.executable, "-m", "dask"]
    commands = [["scheduler", "--host", "127.0.0.1", "--port", str(options.port), "--no-dashboard"]]
    commands += [
        [
            "worker",
            address,
            "--nthreads",
            "1",
            "--no-nanny",
            "--no-dashboard",
            "--host",
            "127.0.0.1",
        ]
    ] * 2
    with ExitStack() as stack:
        for command in commands:
            last = subprocess.Popen([*dask, *command], stderr=subprocess.DEVNULL)
            stack.callback(last.kill)
        time.sleep(5)
        runners = {
            "dask": training(options.train, folder / "dask.lm", "--cluster", address),
            "threads": training(options.train, folder / "free.lm", "--threads", 2),
        }
        times = race(runners, options.rounds)
        same(folder, "dask.lm")
        share("two Dask workers", times["dask"], "two threads", times["threads"])
        threading.Timer(times["dask"] / 2, last.kill).start()
        share("one of them killed midway", runners["dask"](), "two threads", times["threads"])
        same(folder, "dask.lm")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--port", type=int, default=8786)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        training(options.train, Path(folder, "free.lm"))()
        header()
        for part in options.only:
            globals()[part](options, Path(folder))


if __name__ == "__main__":
    main()
