"""Times rivals in turn, and prints the rows of a Markdown table."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TALLYGRAM = [sys.executable, "-m", "tallygram"]


class Process:
    """A command to time. What it `writes` is deleted before each run, outside the timing."""

    def __init__(self, *command, writes=None, environment=dict):
        self.command, self.writes, self.environment = list(map(str, command)), writes, environment
        self.peak_bytes = 0

    def __call__(self):
        if self.writes:
            Path(self.writes).unlink(missing_ok=True)
        os.sync()  # so that no one pays for another's writing
        with tempfile.TemporaryFile() as log:
            started = time.perf_counter()
            process = subprocess.Popen(
                self.command,
                stdout=subprocess.DEVNULL,
                stderr=log,
                env=os.environ | self.environment(),
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            if status:
                log.seek(0)
                sys.exit(f"{' '.join(self.command)} failed:\n{log.read().decode(errors='replace')}")
        self.peak_bytes = max(
            self.peak_bytes, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        )
        return seconds


def call(function, per=1):
    """A function to time in this process, run once now to warm it. Times are divided by `per`."""
    function()

    def timed():
        started = time.perf_counter()
        function()
        return (time.perf_counter() - started) / per

    return timed


def call_anew(function, texts, per=1):
    """`call`, on new copies of some strings each time: Python keeps a string's UTF-8 once asked."""
    function(texts)

    def timed():
        copies = [text.encode().decode() for text in texts]
        started = time.perf_counter()
        function(copies)
        return (time.perf_counter() - started) / per

    return timed


def race(runners, rounds):
    """The median time of each runner, taking turns."""
    times = [{name: run() for name, run in runners.items()} for _ in range(rounds)]
    return {name: statistics.median(lap[name] for lap in times) for name in runners}


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.0f} ns"


def header():
    print("| Work | Tallygram | Against | Its figure | Ratio |\n|---|---|---|---|---|")


def faster(work, ours, peer, theirs):
    ratio = f"{theirs / ours:,.{0 if theirs > 100 * ours else 1}f}x faster"
    print(f"| {work} | {duration(ours)} | {peer} | {duration(theirs)} | {ratio} |", flush=True)


def share(work, ours, peer, theirs, show=duration):
    print(
        f"| {work} | {show(ours)} | {peer} | {show(theirs)} | {ours / theirs:.2f} of it |",
        flush=True,
    )


def megabytes(count):
    return f"{count / 1e6:,.0f} MB"
