"""Spreads batches of seeded runs over the processor's cores."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Sequence
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from robo_sim.core.errors import JobError

Result = TypeVar("Result")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(
    job: Callable[..., Result], batches: Sequence[tuple[Any, ...]], workers: int
) -> Generator[Result, None, None]:
    """Yield `job(*batch)` for each batch, in order. Closing the iterator ends the workers."""
    workers = min(workers, len(batches))
    if workers == 1:
        yield from (job(*batch) for batch in batches)
        return
    # Processes, because these jobs hold the GIL too often for threads to help.
    # Each has its own pipe and its own share: a pool's common queue hangs when a worker dies.
    pipes, processes = [], []
    try:
        for first in range(workers):
            receiver, sender = multiprocessing.Pipe(duplex=False)
            share = (job, batches[first::workers], sender)
            process = multiprocessing.Process(target=_run_worker, args=share, daemon=True)
            process.start()
            sender.close()
            pipes.append(receiver)
            processes.append(process)
        for index in range(len(batches)):
            try:
                outcome = pipes[index % workers].recv()
            except (EOFError, OSError):
                raise JobError(
                    "a worker process died, perhaps for want of memory; try --jobs 1"
                ) from None
            if isinstance(outcome, Exception):
                raise outcome
            yield outcome
    finally:
        for process in processes:
            process.kill()
            process.join()


def _run_worker(
    job: Callable[..., Any], batches: Sequence[tuple[Any, ...]], pipe: Connection
) -> None:
    """In a child process, send each batch's result down the pipe, or the first exception."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with contextlib.suppress(BrokenPipeError):
        try:
            for batch in batches:
                pipe.send(job(*batch))
        except Exception as error:
            pipe.send(error)


def _end_with_parent() -> None:
    """Exit when the parent does: if killed it can't end us, and a batch may take hours."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
