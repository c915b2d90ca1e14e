"""`Workers` that are a Dask cluster's. Tasks name their data, which lies in shared storage."""

import os
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tallygram.base.errors import TallygramError
from tallygram.base.extras import optional
from tallygram.base.workers import Workers

Cluster = Any  # a scheduler's address, or a Dask client

_PATIENCE = 10  # seconds


@dataclass(frozen=True)
class ClusterWorkers(Workers):
    """A task must be picklable, and safe to run twice: that of a dead worker is run again."""

    remote = True
    client: Any = None
    threads: int = 1  # in a worker, at most
    memory: int | None = None  # of a worker, at least

    def require_shared(self, path: str | os.PathLike[str], cure: str) -> None:
        if not all(self.client.run(os.path.exists, str(Path(path).resolve())).values()):
            raise TallygramError(f"{path}: some of the cluster's workers cannot see it; {cure}")


@contextmanager
def cluster_pool(cluster: Cluster) -> Iterator[ClusterWorkers]:
    """A client that is given stays open. An error waits for running tasks; Ctrl-C does not."""
    distributed = optional("distributed", "cluster")
    with ExitStack() as stack:
        try:
            client = cluster
            if not isinstance(cluster, distributed.Client):
                client = distributed.Client(cluster, timeout=_PATIENCE, set_as_default=False)
                stack.callback(client.close)
            client.wait_for_workers(1, timeout=6 * _PATIENCE)
        except (OSError, ValueError) as error:
            raise TallygramError(
                f"no Dask scheduler with workers answers at {cluster}; "
                "start them with dask scheduler and dask worker"
            ) from error
        facts = client.scheduler_info(n_workers=-1)["workers"].values()
        threads, limits = [f["nthreads"] for f in facts], [f["memory_limit"] for f in facts]
        executor = _Opaque(client.get_executor(pure=False))
        stack.callback(executor.inner.shutdown, wait=False)
        least = min(filter(None, limits), default=None)
        try:
            yield ClusterWorkers(executor, sum(threads), client, max(threads), least)
        except CancelledError as error:
            raise TallygramError(f"the Dask scheduler at {cluster} went away; run again") from error
        except Exception:
            executor.inner.shutdown()  # Dask cannot stop a task, which might write over a later run
            raise


class _Opaque(Executor):
    """Sends each call as bytes, so that Dask does not search its arguments, nor the scheduler
    import our code. Our own errors come back as results, which workers do not log."""

    def __init__(self, inner: Executor) -> None:
        self.inner = inner

    def submit(self, task: Callable[..., Any], /, *items: Any, **_: Any) -> Future[Any]:
        outer: Future[Any] = Future()

        def finish(done: Future[Any]) -> None:
            try:
                result = done.result()
                failed = isinstance(result, TallygramError | OSError)
                outer.set_exception(result) if failed else outer.set_result(result)
            except BaseException as error:
                outer.set_exception(error)

        self.inner.submit(_run, pickle.dumps((task, items))).add_done_callback(finish)
        return outer


def _run(call: bytes) -> Any:
    task, items = pickle.loads(call)
    try:
        return task(*items)
    except (TallygramError, OSError) as error:
        return error
