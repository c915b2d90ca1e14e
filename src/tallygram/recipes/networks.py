"""The neural kinds: from a numbered corpus to a trained network."""

from tallygram.base.arrays import Ids
from tallygram.predictors.neural.predictor import NeuralPredictor
from tallygram.predictors.neural.schedule import Run, fit
from tallygram.storage.spill import discard, mapped, pieces_of, spool_over
from tallygram.tokenizers.lookup import START
from tallygram.tokenizers.numbering import NumberedCorpus


def train_network(
    corpus: NumberedCorpus, held_out: Ids | None, run: Run, threads: int
) -> NeuralPredictor:
    """A stored corpus is read through a memory map."""
    text = spool_over(corpus.ids)
    for piece in pieces_of(corpus.ids):
        text.append(piece[piece != START])
    discard(corpus.ids)
    return fit(mapped(text.array), corpus.counts, held_out, run, threads)
