"""Where shards are indexed: on this machine's cores, or on a Dask cluster that shares the cache folder."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Any

from capsift import progress
from capsift.errors import ConfigurationError, DependencyMissing, ExecutionError, NetworkError
from capsift.settings import Settings

from .shard import Indexed, Shard, index_shard

_MOST_CORES = 8
_POLL_S = 0.2


def local_width() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_CORES)


# Shared by all calls, so that many captures opened at once take no more memory than one.
_local = ThreadPoolExecutor(local_width(), thread_name_prefix="shard")


class Workers:
    """Indexes shards and counts the frames that are done. Several threads may use it."""

    def __init__(self, executor: Executor, width: int, *, remote: bool) -> None:
        self._executor, self.width, self._remote = executor, width, remote
        self.frames_done = 0.0
        self._lock = threading.Lock()

    def count(self, frames: float) -> None:
        with self._lock:
            self.frames_done += frames

    def index(self, shards: Sequence[Shard], total_frames: int) -> list[Indexed]:
        jobs = [progress.Job() for _ in shards]
        futures = [self._submit(shard, job) for shard, job in zip(shards, jobs, strict=True)]
        counted = 0.0
        try:
            while True:
                finished, pending = wait(futures, _POLL_S, FIRST_EXCEPTION)
                for future in finished:
                    self._result(future)
                shares = (1 if future in finished else job.fraction for future, job in zip(futures, jobs, strict=True))
                done = sum(share * shard.size for share, shard in zip(shares, shards, strict=True))
                self.count(done - counted)
                counted = done
                progress.report("indexing", self.frames_done / max(total_frames, 1))
                if not pending:
                    return [future.result() for future in futures]
        finally:
            running = [future for future in futures if not future.cancel()]
            for job in jobs:
                job.cancel()
            wait(running)  # their folder is about to be removed

    def _submit(self, shard: Shard, job: progress.Job) -> Future[Indexed]:
        return self._executor.submit(index_shard, shard) if self._remote else self._executor.submit(_run, shard, job)

    def _result(self, future: Future[Indexed]) -> None:
        error = future.exception()
        if self._remote and isinstance(error, FileNotFoundError):
            raise ConfigurationError(
                "The cluster's workers cannot see the cache. Set --db-path to a folder that they share with this "
                "machine, under the same path."
            )
        if self._remote and error and not type(error).__module__.startswith("capsift"):
            raise ExecutionError(
                f"The cluster failed ({type(error).__name__}). Check that its workers run this version of capsift."
            )
        future.result()


def _run(shard: Shard, job: progress.Job) -> Indexed:
    with job.active():
        return index_shard(shard)


@contextmanager
def workers(settings: Settings) -> Iterator[Workers]:
    if not settings.scheduler:
        yield Workers(_local, local_width(), remote=False)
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
        yield Workers(client.get_executor(pure=False), sum(client.nthreads().values()) or 1, remote=True)
