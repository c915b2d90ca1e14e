"""`complete` over HTTP, against a bare FastAPI endpoint that echoes a POST.

    python benchmarks/serving.py en.lm test.txt --seconds 60

Needs the `serve` extra and psutil. Both servers run on Uvicorn with the same settings, and get the
same requests from this process. No text is sent to a server twice.
"""

import argparse
import json
import multiprocessing
import random
import re
import selectors
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
from fastapi import FastAPI
from timing import TALLYGRAM, duration, header, megabytes, share

from tallygram.server.app import listen, run

CONNECTIONS = 32
TURN_SECONDS = 1  # the servers take turns, so that a change in the machine's pace falls on both
WARM_SECONDS = 1
MOST_RATE = 40_000  # prefixes drawn for each second
LENGTH = re.compile(rb"content-length: (\d+)\r\n")


def echo(listener):
    app = FastAPI()

    @app.post("/api/complete")
    async def same(body: dict) -> dict:
        return body

    run(app, listener)


def prefixes_of(path, most):
    """Distinct prefixes of the lines, each character as likely a cut as any, in a random order."""
    lines = [line.strip() for line in Path(path).read_text("utf-8").split("\n")]
    choose = random.Random(0)
    chosen = choose.choices(lines, map(len, lines), k=most)
    texts = list(dict.fromkeys(line[: choose.randint(1, len(line))] for line in chosen))
    choose.shuffle(texts)
    return texts


def request(text):
    body = json.dumps({"text": text, "k": 5, "max_tokens": 3}).encode()
    return (
        b"POST /api/complete HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
        b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
    )


class Load:
    """Keeps a request waiting on each of the connections to one server."""

    def __init__(self, pid, port, texts):
        self.process, self.requests = psutil.Process(pid), map(request, texts)
        address = ("127.0.0.1", port)
        self.connections = [socket.create_connection(address) for _ in range(CONNECTIONS)]
        self.errors, self.memory = 0, []
        self._drive(WARM_SECONDS)
        self.waits, self.seconds, self.cpu = [], 0, 0

    def turn(self, seconds):
        started, cpu = time.perf_counter(), sum(self.process.cpu_times()[:2])
        self.waits += self._drive(seconds)
        self.seconds += time.perf_counter() - started
        self.cpu += sum(self.process.cpu_times()[:2]) - cpu
        memory = self.process.memory_info()
        self.memory.append(memory.rss - getattr(memory, "shared", 0))  # without the mapped model

    def _drive(self, seconds):
        waits, deadline = [], time.perf_counter() + seconds
        with selectors.DefaultSelector() as selector:
            for connection in self.connections:
                selector.register(connection, selectors.EVENT_READ, [b"", time.perf_counter()])
                connection.sendall(next(self.requests))
            while selector.get_map():
                for (connection, _, _, state), _ in selector.select():
                    state[0] += (data := connection.recv(1 << 16))
                    head, gap, body = state[0].partition(b"\r\n\r\n")
                    if data and not (gap and len(body) == int(LENGTH.search(head + gap)[1])):
                        continue
                    self.errors += not (data and head.startswith(b"HTTP/1.1 200") and body[2:])
                    now = time.perf_counter()
                    waits.append(now - state[1])
                    state[:] = b"", now
                    if data and now < deadline:
                        connection.sendall(next(self.requests))
                    else:
                        selector.unregister(connection)
        return waits

    @property
    def rate(self):
        return len(self.waits) / self.seconds

    def wait(self, quantile):
        return sorted(self.waits)[int(quantile * len(self.waits))]


def report(ours, bare):
    header()
    for work, measure, show in [
        ("requests a second", lambda load: load.rate, "{:,.0f}".format),
        ("server CPU a request", lambda load: load.cpu / len(load.waits), duration),
        ("median wait", lambda load: load.wait(0.5), duration),
        ("99th percentile wait", lambda load: load.wait(0.99), duration),
    ]:
        share(work, measure(ours), "echo", measure(bare), show)
    print(f"\n{len(ours.waits):,} completions, {ours.errors} errors; echo, {bare.errors} errors")
    quarters = (ours.memory[(len(ours.memory) - 1) * n // 4] for n in range(5))
    print(
        "Private memory, at the start and after each quarter:", *map(megabytes, quarters), sep="  "
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model")
    parser.add_argument("held_out", help="lines whose prefixes are completed")
    parser.add_argument("--seconds", type=float, default=60, help="of load on each server")
    given = parser.parse_args()

    listener = listen("127.0.0.1", 0)
    rival = multiprocessing.get_context("spawn").Process(target=echo, args=[listener], daemon=True)
    rival.start()
    command = [*TALLYGRAM, "serve", given.model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            texts = prefixes_of(given.held_out, int(MOST_RATE * (given.seconds + WARM_SECONDS)))
            port = next(m[1] for line in server.stderr if (m := re.search(r":(\d+)/$", line)))
            bare = Load(rival.pid, listener.getsockname()[1], texts)
            ours = Load(server.pid, int(port), texts)
            turns = max(1, round(given.seconds / TURN_SECONDS))
            for load in [ours, bare] * turns:
                load.turn(given.seconds / turns)
        except StopIteration:
            sys.exit("the server did not start, or the prefixes ran out: give more text")
        finally:
            server.terminate()
    report(ours, bare)


if __name__ == "__main__":
    main()
