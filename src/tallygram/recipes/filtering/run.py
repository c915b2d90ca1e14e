"""`filter`. One pass scores and writes, unless the run needs all the scores first."""

import os
import tempfile
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tallygram import __version__
from tallygram.base.cluster import Cluster, ClusterWorkers, cluster_pool
from tallygram.base.errors import require
from tallygram.base.progress import track
from tallygram.base.workers import Workers, thread_pool
from tallygram.model import LanguageModel
from tallygram.recipes.filtering.documents import Reader
from tallygram.recipes.filtering.layout import Layout, lay_out
from tallygram.recipes.filtering.ranking import settled
from tallygram.recipes.filtering.report import Report, Tally
from tallygram.recipes.filtering.rules import Rule
from tallygram.recipes.filtering.scoring import Models
from tallygram.recipes.filtering.stages import Source, Stages, Target, key_of
from tallygram.recipes.loading import load
from tallygram.storage.atomic import FilePath
from tallygram.text.corpus import Corpus
from tallygram.text.files import open_input
from tallygram.text.places import Place, Remote, place_of


def filter(
    model: LanguageModel | FilePath,
    files: FilePath | Iterable[FilePath] | Corpus,
    output: FilePath,
    *,
    max_perplexity: float | None = None,
    keep: str | float | None = None,
    cutoffs: str | Sequence[str | float] | None = None,
    against: LanguageModel | FilePath | None = None,
    encoding: str | None = None,
    field: str | None = None,
    threads: int | None = None,
    cluster: Cluster | None = None,
) -> Report:
    """Copy documents to a file or a folder, each with its perplexity.

    `files` are paths, globs or fsspec URLs of text, JSONL or Parquet. Only the documents within
    `max_perplexity` are kept, or the best share `keep` of all, as in "30%". Two `cutoffs` label
    them head, middle and tail. With a model to measure `against`, `keep` and `cutoffs` go by the
    difference of cross-entropies. A run that was stopped resumes when it is asked for again.
    """
    rule = Rule.of(against is not None, max_perplexity, keep, cutoffs)
    if isinstance(files, Corpus):
        encoding, field = encoding or files.encoding, files.field if field is None else field
        files = files.paths
    given = [each for each in (model, against) if each is not None]
    lms = [m if isinstance(m, LanguageModel) else load(m, threads=threads) for m in given]
    models, reader = Models(lms), Reader(encoding, field, rule.added)
    patterns = [files] if isinstance(files, str | os.PathLike) else list(files)
    layout = lay_out(patterns, output, [lm.path for lm in lms if lm.path])
    job = key_of(__version__, models.identity, encoding, field)

    with ExitStack() as stack:
        scratch = place_of(stack.enter_context(tempfile.TemporaryDirectory(prefix="tallygram-")))
        state = layout.state or scratch
        work = state.inside("work") if layout.in_folder else state
        stack.callback(state.remove_if_empty)
        stack.callback(work.remove_if_empty)
        if cluster is None:
            threads = 1 if any(lm.predictor.threaded for lm in lms) else threads
            workers = Workers()
            stages = Stages(models, reader, stack.enter_context(thread_pool(threads)))
        else:
            workers = pool = stack.enter_context(cluster_pool(cluster))
            _require_shared(pool, layout, lms)
            stages = Stages(models.shared(work), reader, Workers())

        places = layout.inputs
        if rule.has_shares:
            places = [_rereadable(p, scratch.inside(str(i))) for i, p in enumerate(places)]
        saving = rule.has_shares or len(layout.outputs) < len(places)
        sources = [_source(place, job, work if saving else None) for place in places]
        resumed = sum(bool(source.saved) for source in sources)
        if rule.has_shares or (saving and cluster is not None):
            deque(track(workers.map(stages.score, sources), "Scoring", len(sources)), maxlen=0)
        if rule.has_shares:
            rule, ties = settled(rule, [s.scores for s in sources if s.scores], workers)
            sources = [s._replace(ties=count) for s, count in zip(sources, ties, strict=True)]
        targets = _targets(layout, sources, state)
        tallies = workers.map(partial(stages.write, rule), targets)
        tally = sum(track(tallies, "Writing", len(targets)), Tally())
        tally.resumed = max(tally.resumed, resumed)
        work.remove_folder()
    return tally.report(len(sources), rule)


def _source(place: Place, job: str, work: Place | None) -> Source:
    """A file whose changes cannot be told gets a key that no other run has."""
    stamp = place.stamp()
    key = key_of(job, place.path, stamp or os.urandom(16))
    return Source(place, stamp, key, work.inside(f"{key}.scores") if work else None)


def _targets(layout: Layout, sources: list[Source], state: Place) -> list[Target]:
    if not layout.in_folder:
        return [Target(layout.outputs[0], sources, None)]
    return [
        Target(output, [source], state.inside(f"{key_of(output.parts)}.done"))
        for output, source in zip(layout.outputs, sources, strict=True)
    ]


def _rereadable(place: Place, copy: Place) -> Place:
    """A pipe is saved, since it is read twice."""
    if not place.is_stream:
        return place
    with open_input(place.path) as pipe, Path(copy.path).open("wb") as file:
        file.writelines(pipe.chunks())
    return Place(pipe.name, copy.path)


def _require_shared(pool: ClusterWorkers, layout: Layout, models: list[LanguageModel]) -> None:
    ends = [*layout.inputs, *layout.outputs]
    require(not any(place.is_stream for place in ends), "a cluster needs files, not pipes")
    folders = {
        str(Path(p.path).parent)
        for p in (*layout.inputs, layout.outputs[0])
        if not isinstance(p, Remote)
    }
    for path in folders | {lm.path for lm in models if lm.path}:
        pool.require_shared(path, "put it in storage that they share")
