"""Where training happens: in memory, on disk past its allowance, or on a cluster's shared disk."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tallygram.base.cluster import Cluster, ClusterWorkers, cluster_pool
from tallygram.base.options import MAX_TOKENS
from tallygram.base.workers import Workers, thread_pool
from tallygram.storage.allowance import Allowance, allowing
from tallygram.storage.atomic import FilePath
from tallygram.storage.spill import Folder
from tallygram.text.blocks import Block
from tallygram.text.corpus import Corpus, Section
from tallygram.tokenizers.numbering import Overflow

_TOKEN_BYTES = 14  # for each order, if no n-gram is seen twice
_WORD_BYTES = 120  # for the whole job
_TASK_WORD_BYTES = 30
_ROOM_SHARE = 0.75
_LEAST_ROOM = 4_000_000


@dataclass(frozen=True)
class Place:
    allowance: Allowance
    threads: Workers
    cluster: ClusterWorkers | None

    @property
    def workers(self) -> Workers:
        return self.cluster or self.threads

    def overflow(self, order: int) -> Overflow:
        """For the estimator, which can work on disk."""
        spare = self.allowance.spare(free=self.cluster.memory if self.cluster else None)
        tasks = self.cluster.threads if self.cluster else self.threads.width

        def overflow(tokens: int, words: int) -> Folder | None:
            needed = _TOKEN_BYTES * max(order, 2) * tokens + _WORD_BYTES * words
            if not self.cluster and needed <= spare and tokens <= MAX_TOKENS:
                return None
            self.allowance.require(2 * _WORD_BYTES * words, f"a vocabulary of {words:,} tokens")
            room = _ROOM_SHARE * (spare - _WORD_BYTES * words) / tasks - _TASK_WORD_BYTES * words
            folder = self.allowance.folder(max(int(room), _LEAST_ROOM))
            if self.cluster:
                self.cluster.require_shared(folder.path, "give --temp a folder that they share")
            return folder

        return overflow

    def on_disk(self, *_: int) -> Folder:
        """The `Overflow` of a corpus that is always stored."""
        return self.allowance.folder(self.allowance.spare())

    def in_memory(self, order: int, cost: float, purpose: str) -> Overflow:
        """For work that cannot, and takes `cost` times the estimator's memory."""

        def refuse(tokens: int, words: int) -> None:
            needed = cost * _TOKEN_BYTES * order * tokens + _WORD_BYTES * words
            self.allowance.require(int(needed), f"{purpose} works in memory, and on this text")

        return refuse

    def sections(self, corpus: Corpus | None, counts: bool) -> list[Section] | None:
        """For a cluster's workers to read, if the text is in files."""
        if not (self.cluster and corpus and (sections := corpus.sections(2 * self.cluster.width))):
            return None
        for path in {Path(path).resolve().parent: path for path in corpus.paths}.values():
            self.cluster.require_shared(path, "keep the text in shared storage")
        return [replace(section, counts=counts) for section in sections]

    def twice(self, blocks: Iterator[Block]) -> tuple[Iterator[Block], Iterator[Block]]:
        """The same blocks again, once they have all been read."""
        place = self.allowance.place
        copy = tempfile.SpooledTemporaryFile(self.allowance.spare() // 8, dir=place)  # noqa: SIM115

        def first() -> Iterator[Block]:
            for block in blocks:
                pickle.dump(block, copy)
                yield block

        def second() -> Iterator[Block]:
            with copy:
                end = copy.tell()
                copy.seek(0)
                while copy.tell() < end:
                    yield pickle.load(copy)

        return first(), second()


@contextmanager
def placed(
    memory: int | str | None, temp: FilePath | None, threads: int | None, cluster: Cluster | None
) -> Iterator[Place]:
    """The workers stop before the folder is removed."""
    with ExitStack() as stack:
        allowance = stack.enter_context(allowing(memory, temp))
        local = stack.enter_context(thread_pool(threads))
        remote = None if cluster is None else stack.enter_context(cluster_pool(cluster))
        yield Place(allowance, local, remote)
