"""Indexes shards (parts of a capture file) in parallel: on local cores, or on a Dask cluster that shares the cache."""

import hashlib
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
from capsift.threads import usable_cores

from .shard_indexer import Shard, ShardResult, index_shard

_MAX_CORES = 8
_POLL_S = 0.2
_SAMPLE_BYTES = 1 << 16


def local_shards_at_once() -> int:
    """Return how many shards this machine indexes at once."""
    return min(usable_cores(), _MAX_CORES)


# Shared by all calls, so that many captures opened at once take no more memory than one.
_local_threads = ThreadPoolExecutor(local_shards_at_once(), thread_name_prefix="shard")


class _SubmittedShard(NamedTuple):
    shard: Shard
    job: progress.Job
    """Gives the shard's progress and cancels it. It has no effect on a shard that runs on a cluster."""
    future: Future[ShardResult]

    def frames_done(self) -> float:
        if self.future.done():
            return self.shard.frames
        return self.job.fraction * self.shard.frames


class Workers:
    """Indexes shards and counts the frames that are done. Several threads may use it."""

    def __init__(self, executor: Executor, shards_at_once: int, dask_client: Any = None) -> None:
        self.shards_at_once = shards_at_once
        self._executor = executor
        self._dask_client = dask_client
        self._remote = dask_client is not None
        self._frames_done = 0.0
        self._lock = threading.Lock()

    def cluster_sees(self, file: Path) -> bool:
        """Return whether the workers are a cluster's, and each worker finds this same file at the same path."""
        if not self._remote:
            return False
        digest_by_worker = self._dask_client.run(sample_digest, file, on_error="ignore")
        return set(digest_by_worker.values()) == {sample_digest(file)}

    def count_done(self, frames: float) -> None:
        """Add frames to the progress. A negative number takes back frames that must be done again."""
        with self._lock:
            self._frames_done += frames

    def index(self, shards: Sequence[Shard], total_frames: int) -> list[ShardResult]:
        """Index the shards and return their results. The first failure is raised, and cancels the other shards."""
        submitted = [self._submit(shard) for shard in shards]
        try:
            self._wait_for(submitted, total_frames)
            return [submission.future.result() for submission in submitted]
        finally:
            _cancel(submitted)

    def _wait_for(self, submitted: list[_SubmittedShard], total_frames: int) -> None:
        """Report the progress until all these shards are done, or raise the first failure."""
        futures = [submission.future for submission in submitted]
        frames_counted = 0.0  # what this call has added to `_frames_done`, to which other threads add too
        while True:
            finished, pending = wait(futures, _POLL_S, FIRST_EXCEPTION)
            for future in finished:
                self._raise_failure(future)
            frames_done = sum(submission.frames_done() for submission in submitted)
            self.count_done(frames_done - frames_counted)
            frames_counted = frames_done
            progress.report("indexing", self._frames_done / max(total_frames, 1))
            if not pending:
                return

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
        is_capsift_error = type(error).__module__.startswith("capsift")
        if self._remote and not is_capsift_error:
            raise ExecutionError(
                f"The cluster failed ({type(error).__name__}). Check that its workers run this version of capsift."
            )
        raise error


def sample_digest(file: Path) -> str | None:
    """Return a hash of the file's size, start and end, or None if it cannot be read.

    It tells whether two machines mean the same file by a path.
    """
    try:
        with file.open("rb") as stream:
            start = stream.read(_SAMPLE_BYTES)
            size = stream.seek(0, os.SEEK_END)
            stream.seek(max(size - _SAMPLE_BYTES, 0))
            return hashlib.sha256(b"%d %b%b" % (size, start, stream.read(_SAMPLE_BYTES))).hexdigest()
    except OSError:
        return None


def _index_as_job(shard: Shard, job: progress.Job) -> ShardResult:
    with job.active():
        return index_shard(shard)


def _cancel(submitted: list[_SubmittedShard]) -> None:
    """End the shards that are not done, and wait for them, since their folder is about to be removed."""
    started = []
    for submission in submitted:
        was_still_queued = submission.future.cancel()
        if not was_still_queued:
            started.append(submission.future)
    # The running shards are stopped only now, so that their threads find no queued shard to start.
    for submission in submitted:
        submission.job.cancel()
    wait(started)


@contextmanager
def workers(settings: Settings) -> Iterator[Workers]:
    """Yield the cluster's workers if a scheduler is set, or else this machine's.

    Raises NetworkError if the scheduler does not answer or has no worker.
    """
    if not settings.scheduler:
        yield Workers(_local_threads, local_shards_at_once())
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
        shards_at_once = max(sum(client.nthreads().values()), 1)
        yield Workers(client.get_executor(pure=False), shards_at_once, client)
