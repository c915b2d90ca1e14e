"""The neural kinds, given equal time: python benchmarks/neural.py TRAIN TUNE TEST --minutes 15.

The files are tokenised text. `mix` is the LSTM with the ensemble. `plain` is an ordinary PyTorch
loop over one tied LSTM layer.
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

import torch
from torch import nn

import tallygram as tg

PARTS = ("lstm", "mix", "feedforward", "transformer", "plain")


def trained(options, kind):
    path, started = options.keep / f"{kind}.lm", time.perf_counter()
    neural = {} if kind == "ensemble" else {"minutes": options.minutes, "device": options.device}
    lm = tg.train(options.train, tokenizer="space", kind=kind, tune=options.tune, **neural)
    lm.save(path)
    return lm, time.perf_counter() - started


def ours(options, kind):
    if kind == "mix":
        lm = tg.mix([options.keep / "lstm.lm", trained(options, "ensemble")[0]], tune=options.tune)
        cost = " | "
    else:
        lm, seconds = trained(options, kind)
        cost = f"{seconds / 60:.1f} | {lm.curve[-1]['tokens'] / seconds:,.0f}"
    alone, cached = (lm.evaluate(options.test, cache=c).perplexity for c in (False, True))
    return f"{cached:.1f} | {alone:.1f} | {cost}"


class Plain(nn.Module):
    def __init__(self, words, width=256):
        super().__init__()
        self.embed, self.out = nn.Embedding(words, width), nn.Linear(width, words)
        self.lstm, self.drop = nn.LSTM(width, width, batch_first=True), nn.Dropout(0.3)
        self.out.weight = nn.init.uniform_(self.embed.weight, -0.1, 0.1)

    def forward(self, ids, state):
        hidden, state = self.lstm(self.drop(self.embed(ids[:, :-1])), state)
        scores = self.out(self.drop(hidden)).flatten(0, 1)
        loss = nn.functional.cross_entropy(scores, ids[:, 1:].flatten())
        return loss, [part.detach() for part in state]


def plain(options, lanes=32, steps=32):
    numbers, device = {}, "cuda" if options.device != "cpu" and torch.cuda.is_available() else "cpu"
    train, test = (
        torch.tensor([numbers.setdefault(word, len(numbers)) for word in words], device=device)
        for path in (options.train, options.test)
        for words in [path.read_text("utf-8").replace("\n", " </s> ").split()]
    )
    model, text = Plain(len(numbers)).to(device), train[: len(train) // lanes * lanes]
    optimizer, text = torch.optim.AdamW(model.parameters(), weight_decay=0.1), text.view(lanes, -1)
    seconds, started, state, at = 60 * options.minutes, time.perf_counter(), None, 0
    while (done := (time.perf_counter() - started) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = 0.004 * (1 - done)
        loss, state = model(text[:, at % (text.shape[1] - steps) :][:, : steps + 1], state)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        at += steps
    total, state = 0, None
    with torch.no_grad():
        for start in range(0, len(test) - 1, 1000):
            loss, state = model.eval()(ids := test[None, start : start + 1001], state)
            total += loss.item() * (ids.shape[1] - 1)
    perplexity = math.exp(total / (len(test) - 1))
    return f"{perplexity:.1f} | | {options.minutes:.1f} | {at * lanes / seconds:,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "tune", "test"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--keep", type=Path, help="a folder for the models; mix needs lstm's")
    options = parser.parse_args()
    print(
        "| Model | With `--cache` | Lines alone | Minutes | Tokens a second |"
        + "\n"
        + "|---" * 5
        + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        options.keep = options.keep or Path(folder)
        for part in options.only:
            row = plain(options) if part == "plain" else ours(options, part)
            print(f"| `{part}` | {row} |", flush=True)


if __name__ == "__main__":
    main()
