"""The one training loop: its size, its pace, its checkpoints, and when it stops."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

import numpy as np
import torch
import xxhash

from tallygram.base.arrays import Doubles, Ids
from tallygram.base.errors import OptionError, TallygramError, require
from tallygram.base.progress import track
from tallygram.predictors.neural import checkpoints
from tallygram.predictors.neural.learning import Learner
from tallygram.predictors.neural.networks import Shape
from tallygram.predictors.neural.predictor import NeuralPredictor
from tallygram.storage.atomic import FilePath, check_writable
from tallygram.storage.container import Tree
from tallygram.tokenizers.lookup import START

_WARM_STEPS, _COOLING = 30, 0.7  # the rate falls to 0 over this share of the run
_USUAL_TOKENS, _USUAL_PASSES, _MOST_PASSES, _LEAST_STEPS = 6_000_000, 12, 40, 200
_FORGETFUL_PASSES = 3  # dropout nears its limit as the text is seen again
_POINTS = 20  # of the curve
_PATIENCE, _HASTE = 3, 6
_JUDGED = 2_000, 20_000  # tokens of the held-out text, the fewer for a larger vocabulary
_JUDGED_SCORES = 200_000_000
_JUDGING = 0.1  # the most of the minutes that it may take
_SAVING = 20  # seconds between checkpoints, at least


@dataclass
class Run:
    """What the user chose."""

    kind: str
    order: int
    minutes: float | None
    device: str
    seed: int
    checkpoint: FilePath | None
    started: float  # the `time.monotonic` from which the minutes count

    def __post_init__(self) -> None:
        require(self.minutes is None or 0 < self.minutes < 1e9, "minutes must be more than 0")
        whole = isinstance(self.seed, int | np.integer) and 0 <= int(self.seed) < 1 << 63
        require(whole, "seed must be a whole number, 0 or more")
        self.seed, self.device = int(self.seed), _device_for(self.device)
        if self.checkpoint is not None:
            check_writable(self.checkpoint)


@dataclass
class _Progress:
    done: float = 0.0  # the share of the schedule
    worse: int = 0  # checks of the held-out text since the best
    best: float | None = None  # the held-out perplexity
    curve: list[Tree] = field(default_factory=list)


def fit(
    text: Ids, counts: Doubles, held_out: Ids | None, run: Run, threads: int
) -> NeuralPredictor:
    with _torch_set_to(run.seed, threads):
        return _Loop(text, counts, held_out, run).finish()


def _device_for(name: str) -> str:
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OptionError(f"device {name!r} cannot be used here; give auto, cpu or cuda") from error
    return name


def _sizes(run: Run, tokens: int) -> tuple[Shape, int, int]:
    """The network, and the lanes and time of a batch."""
    fast = torch.device(run.device).type != "cpu"
    width = 64 if tokens < 30_000 else 128 if tokens < 300_000 else 256
    width *= 2 if fast and tokens > 3_000_000 else 1
    layers = {"transformer": 6 if width > 256 else 2, "lstm": 2 if width > 256 else 1}
    span, time = run.order - 1 if run.kind == "feedforward" else 128 if width > 256 else 32, 32
    lanes = int(np.clip(tokens // 4000, 4, 256 if width > 256 else 32))
    hidden = width * 3 // 2 if run.kind == "lstm" else 2 * width
    return (
        Shape(run.kind, width, hidden, layers.get(run.kind, 1), span),
        lanes,
        max(time, span // 2),
    )


class _Loop:
    def __init__(self, text: Ids, counts: Doubles, held_out: Ids | None, run: Run) -> None:
        self._run, self._size = run, len(text)
        self._shape, lanes, time = _sizes(run, len(text))
        self._learner = Learner(self._shape, text, counts, run.device, lanes, time, run.seed)
        enough = np.clip(_JUDGED_SCORES // len(counts), *_JUDGED)
        self._held_out, self._judging = None if held_out is None else held_out[:enough], 0.0
        passes = (
            _MOST_PASSES if run.minutes else np.clip(_USUAL_TOKENS / len(text), 1, _USUAL_PASSES)
        )
        self._steps = max(passes * len(text) / (lanes * time), _LEAST_STEPS)
        self._progress, self._best, self._status = _Progress(), Tree(), ""
        judged = b"" if self._held_out is None else self._held_out.tobytes()
        facts = counts.tobytes(), text[: 1 << 20].tobytes(), judged, repr(self._shape).encode()
        self._name = xxhash.xxh3_64_hexdigest(b"".join(facts))
        if run.checkpoint and (state := checkpoints.load(run.checkpoint, self._name)):
            self._learner.restore(state["learner"])
            self._progress, self._best = _Progress(**state["progress"]), state["best"]

    def finish(self) -> NeuralPredictor:
        progress = self._progress
        for _ in track(self._train(), lambda: self._status, 1, lambda: progress.done):
            pass
        record = {"passes": round(self._learner.tokens / self._size, 2), "curve": progress.curve}
        record |= {"tune_perplexity": progress.best} if progress.best else {}
        return self._predictor(self._best or self._learner.weights(), record)

    def _train(self) -> Iterator[None]:
        """Each step takes its share of the steps or of the minutes, whichever is more."""
        learner, progress, minutes = self._learner, self._progress, self._run.minutes
        last, losses = time.monotonic(), []
        seconds = (
            max(59.7 * minutes - (last - self._run.started), 30 * minutes) if minutes else math.inf
        )
        saved, since, timed, stepped = last, (last, learner.tokens), 0.0, 0.0
        while progress.done < 1:
            pace = min((learner.steps + 1) / _WARM_STEPS, 1, (1 - progress.done) / _COOLING)
            dropout = -math.expm1(-learner.tokens / self._size / _FORGETFUL_PASSES)
            losses.append(learner.step(pace, dropout))
            now, before = time.monotonic(), max(timed, stepped)
            timed, stepped, last = timed + (now - last) / seconds, stepped + 1 / self._steps, now
            progress.done += (max(timed, stepped) - before) * (
                _HASTE if progress.worse >= _PATIENCE else 1
            )
            marking = progress.done >= (len(progress.curve) + 1) / _POINTS
            if marking or not len(losses) % 10:
                speed = (learner.tokens - since[1]) / (now - since[0])
                loss = float(torch.stack(losses[-200:]).mean())
                self._status = f"Training: loss {loss:.3f}, {speed:,.0f} tokens a second"
                yield
            if marking:
                affordable = self._judging <= _JUDGING * seconds * progress.done
                self._mark(loss, affordable or progress.done >= 1)
                self._judging += time.monotonic() - now
                losses.clear()
            if self._run.checkpoint and now > saved + _SAVING:
                state = {
                    "learner": learner.state(),
                    "progress": asdict(progress),
                    "best": self._best,
                }
                checkpoints.save(self._run.checkpoint, self._name, state)
                saved = now + 50 * (time.monotonic() - now)

    def _mark(self, loss: float, judge: bool) -> None:
        """Add a point to the curve. While held-out text gains nothing, the schedule hurries on."""
        if not math.isfinite(loss):
            raise TallygramError("training diverged; try another --seed")
        progress, point = self._progress, {"tokens": self._learner.tokens, "loss": round(loss, 4)}
        if judge and self._held_out is not None:
            weights = self._learner.weights()
            total = self._predictor(weights, {}).reader.total(self._held_out)
            perplexity = round(10 ** (-total / np.count_nonzero(self._held_out != START)), 2)
            point["tune_loss"] = round(math.log(perplexity), 4)
            if progress.best is None or perplexity < progress.best:
                self._best, progress.best, progress.worse = weights, perplexity, 0
            else:
                progress.worse += 1
        progress.curve.append(point)

    def _predictor(self, weights: Tree, record: Tree) -> NeuralPredictor:
        return NeuralPredictor(self._shape, {k: w.numpy() for k, w in weights.items()}, record)


@contextmanager
def _torch_set_to(seed: int, threads: int) -> Iterator[None]:
    """The caller's own settings and random numbers are left as they were."""
    theirs, dtype = torch.get_num_threads(), torch.get_default_dtype()
    with torch.random.fork_rng(), torch.inference_mode(False), torch.enable_grad():
        torch.set_default_dtype(torch.float32)
        torch.manual_seed(seed)
        torch.set_num_threads(threads)
        try:
            yield
        finally:
            torch.set_num_threads(theirs)
            torch.set_default_dtype(dtype)
