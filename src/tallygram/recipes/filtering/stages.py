"""The tasks of a run: score a file, and write an output. Threads or a cluster's workers run them.

Each is safe to run twice, and skips what was finished from the same inputs, models and options.
"""

from collections import Counter, deque
from collections.abc import Callable, Generator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
import xxhash

from tallygram.base.arrays import Doubles
from tallygram.base.errors import TallygramError
from tallygram.base.workers import Workers
from tallygram.recipes.filtering.documents import Batch, Reader, Writer
from tallygram.recipes.filtering.report import Tally
from tallygram.recipes.filtering.rules import Rule
from tallygram.recipes.filtering.scoring import Models
from tallygram.text.places import Place

Batches = Generator[tuple[Batch, Doubles], None, None]


class Source(NamedTuple):
    place: Place
    stamp: str | None
    key: str  # of all that its scores depend on
    scores: Place | None = None  # where they wait for a second pass, or a later run
    ties: int = 0  # how many documents at the very threshold it keeps

    @property
    def saved(self) -> Place | None:
        return self.scores if self.scores and self.scores.exists() else None


class Target(NamedTuple):
    place: Place
    sources: list[Source]
    receipt: Place | None  # what the output was made from, once it is whole


@dataclass(frozen=True)
class Stages:
    models: Models
    reader: Reader
    workers: Workers  # for the batches of one file

    def score(self, source: Source) -> None:
        if not source.saved:
            deque(self._scored(source), maxlen=0)

    def write(self, rule: Rule, target: Target) -> Tally:
        key = key_of(rule, [(source.key, source.ties) for source in target.sources])
        if target.receipt:
            if tally := _finished(target.receipt, key, target.place):
                return tally
            target.place.make_parents()
        tally = Tally()
        with target.place.writing() as file, Writer(file, target.place, rule) as writer:
            for source in target.sources:
                self._copy(source, rule, writer, tally)
        if target.receipt:
            facts = key, target.place.stamp(), tally.documents, tally.kept, [*tally.bins.items()]
            with target.receipt.creating() as file:
                file.write(orjson.dumps(facts))
        return tally

    def _copy(self, source: Source, rule: Rule, writer: Writer, tally: Tally) -> None:
        ties, saved, width = source.ties, source.saved, len(rule.measures)
        with closing(
            self._recalled(source, saved, width) if saved else self._scored(source)
        ) as batches:
            for batch, scores in batches:
                verdict = rule.judge(scores, ties)
                writer.write(batch, verdict, source.place)
                tally.count(scores, len(verdict.fields[0]))
                ties -= verdict.ties

    def _scored(self, source: Source) -> Batches:
        def score(parse: Callable[[], Batch]) -> tuple[Batch, Doubles]:
            batch = parse()
            return batch, self.models.scores(batch.texts)

        saving = source.scores.creating() if source.scores else nullcontext()
        with saving as file, source.place.reading() as path:
            for batch, scores in self.workers.map(score, self.reader.batches(source.place, path)):
                if file:
                    file.write(scores.tobytes())
                yield batch, scores
            _require_unchanged(source)

    def _recalled(self, source: Source, saved: Place, width: int) -> Batches:
        reader = self.reader._replace(scoring=False)
        with (
            saved.reading() as stored,
            Path(stored).open("rb") as file,
            source.place.reading() as path,
        ):
            for parse in reader.batches(source.place, path):
                batch = parse()
                size = 8 * width * len(batch.rows)
                if len(data := file.read(size)) < size:
                    _require_unchanged(source, False)
                yield batch, np.frombuffer(data).reshape(-1, width)
            _require_unchanged(source, not file.read(1))


def key_of(*facts: object) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(facts).encode())


def _finished(receipt: Place, key: str, output: Place) -> Tally | None:
    if not receipt.exists():
        return None
    with receipt.reading() as path:
        try:
            made_from, stamp, documents, kept, bins = orjson.loads(Path(path).read_bytes())
        except ValueError:  # as a power cut may leave it
            return None
    if made_from != key or stamp is None or stamp != output.stamp():
        return None
    return Tally(documents, kept, 1, Counter(dict(bins)))


def _require_unchanged(source: Source, same_length: bool = True) -> None:
    if not same_length or source.place.stamp() != source.stamp:
        raise TallygramError(f"{source.place.name} changed while it was read; run again")
