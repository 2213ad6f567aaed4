"""Indexes shards (parts of a capture file) in parallel: on local cores, or on a Dask cluster that shares the cache."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from capsift import progress
from capsift.errors import ConfigurationError, DependencyMissing, ExecutionError, NetworkError
from capsift.settings import Settings

from .byte_ranges import sample_digest
from .shard import Shard, ShardResult, index_shard

_MAX_CORES = 8
_POLL_S = 0.2


def local_width() -> int:
    """Return how many shards this machine indexes at once."""
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), _MAX_CORES)
    return min(os.cpu_count() or 1, _MAX_CORES)


# Shared by all calls, so that many captures opened at once take no more memory than one.
_local_threads = ThreadPoolExecutor(local_width(), thread_name_prefix="shard")


class _SubmittedShard(NamedTuple):
    shard: Shard
    job: progress.Job
    """Reports its progress and cancels it, unless it runs on a cluster."""
    future: Future[ShardResult]

    def frames_done(self) -> float:
        if self.future.done():
            return self.shard.frames
        return self.job.fraction * self.shard.frames


class Workers:
    """Indexes shards and counts the frames that are done. Several threads may use it."""

    def __init__(self, executor: Executor, width: int, dask_client: Any = None) -> None:
        self.width = width
        """How many shards run at once."""
        self._executor = executor
        self._dask_client = dask_client
        self._remote = dask_client is not None
        self._frames_done = 0.0
        self._lock = threading.Lock()

    def cluster_sees(self, file: Path) -> bool:
        """Return whether the workers are a cluster's, and each finds this very file under its path."""
        if not self._remote:
            return False
        digest_by_worker = self._dask_client.run(sample_digest, file, on_error="ignore")
        return set(digest_by_worker.values()) == {sample_digest(file)}

    def count_done(self, frames: float) -> None:
        with self._lock:
            self._frames_done += frames

    def index(self, shards: Sequence[Shard], total_frames: int) -> list[ShardResult]:
        """Index the shards and return their results. The first failure is raised, and cancels the other shards."""
        submitted = [self._submit(shard) for shard in shards]
        futures = [each.future for each in submitted]
        counted = 0.0
        try:
            while True:
                finished, pending = wait(futures, _POLL_S, FIRST_EXCEPTION)
                for future in finished:
                    self._raise_failure(future)
                done = sum(each.frames_done() for each in submitted)
                self.count_done(done - counted)
                counted = done
                progress.report("indexing", self._frames_done / max(total_frames, 1))
                if not pending:
                    return [future.result() for future in futures]
        finally:
            _cancel(submitted)

    def _submit(self, shard: Shard) -> _SubmittedShard:
        job = progress.Job()
        if self._remote:
            return _SubmittedShard(shard, job, self._executor.submit(index_shard, shard))
        return _SubmittedShard(shard, job, self._executor.submit(_index_as_job, shard, job))

    def _raise_failure(self, future: Future[ShardResult]) -> None:
        error = future.exception()
        if error is None:
            return
        if self._remote and isinstance(error, FileNotFoundError):
            raise ConfigurationError(
                "A worker of the cluster cannot see the cache. Set --db-path to a folder that all of them share with "
                "this machine, under the same path."
            )
        if self._remote and not type(error).__module__.startswith("capsift"):
            raise ExecutionError(
                f"The cluster failed ({type(error).__name__}). Check that its workers run this version of capsift."
            )
        raise error


def _index_as_job(shard: Shard, job: progress.Job) -> ShardResult:
    with job.active():
        return index_shard(shard)


def _cancel(submitted: list[_SubmittedShard]) -> None:
    """End the shards that are not done, and wait for them, since their folder is about to be removed."""
    running = [each.future for each in submitted if not each.future.cancel()]
    for each in submitted:
        each.job.cancel()
    wait(running)


@contextmanager
def workers(settings: Settings) -> Iterator[Workers]:
    """Yield the cluster's workers if a scheduler is set, or else this machine's.

    Raises NetworkError if the scheduler does not answer or has no worker.
    """
    if not settings.scheduler:
        yield Workers(_local_threads, local_width())
        return
    try:
        import distributed
    except ImportError:
        raise DependencyMissing("--scheduler needs Dask. Install it with: pip install 'capsift[cluster]'") from None
    timeout_s = settings.timeout_ms / 1000
    client_type: Any = distributed.Client
    with ExitStack() as stack:
        try:
            client = stack.enter_context(client_type(settings.scheduler, timeout=timeout_s, set_as_default=False))
            client.wait_for_workers(1, timeout=timeout_s)
        except (OSError, ValueError):
            raise NetworkError(
                f"No Dask scheduler with a worker answers at {settings.scheduler}. Start one, or leave out --scheduler."
            ) from None
        width = max(sum(client.nthreads().values()), 1)
        yield Workers(client.get_executor(pure=False), width, client)
