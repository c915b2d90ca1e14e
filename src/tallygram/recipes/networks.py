"""The neural kinds: from a numbered corpus to a trained network."""

from dataclasses import dataclass

from tallygram.base.arrays import Ids
from tallygram.base.errors import require
from tallygram.predictors.neural.predictor import NeuralPredictor
from tallygram.predictors.neural.schedule import Run, device_for, fit
from tallygram.storage.atomic import FilePath, check_writable
from tallygram.storage.spill import discard, mapped, pieces_of, spool_over
from tallygram.tokenizers.lookup import START
from tallygram.tokenizers.numbering import NumberedCorpus


@dataclass(frozen=True)
class Network:
    kind: str
    order: int
    minutes: float | None
    device: str
    seed: int
    checkpoint: FilePath | None
    started: float  # by `time.monotonic`

    def __post_init__(self) -> None:
        require(self.minutes is None or 0 < self.minutes < 1e9, "minutes must be more than 0")
        require(self.seed in range(1 << 63), "seed must be a whole number, 0 or more")
        device_for(self.device)
        if self.checkpoint is not None:
            check_writable(self.checkpoint)

    def train(self, corpus: NumberedCorpus, held_out: Ids | None, threads: int) -> NeuralPredictor:
        """A stored corpus is read through a memory map."""
        text = spool_over(corpus.ids)
        for piece in pieces_of(corpus.ids):
            text.append(piece[piece != START])
        discard(corpus.ids)
        device = device_for(self.device)
        run = Run(self.kind, self.order, self.minutes, device, self.seed, self.checkpoint, threads)
        return fit(mapped(text.array), corpus.counts, held_out, run, self.started)
