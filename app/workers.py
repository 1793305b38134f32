"""The worker processes. A worker imports this before torch, so it can be stopped at once."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from ..engine.cores import usable_cpus

Result = TypeVar("Result")

_ATTEMPTS = 3


class WorkerError(Exception):
    """Every worker that took a piece of work died."""


def _exit_when_closed(lifeline: Connection) -> None:
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(0)


def _set_up(lifeline: Connection, threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the server's to handle.
    threading.Thread(target=_exit_when_closed, args=(lifeline,), daemon=True).start()
    if hasattr(os, "nice"):  # The web process computes what a slider asks for, and goes first.
        os.nice(5)
    import torch

    from ..engine.warm import warm_up, warm_up_workers

    torch.set_num_threads(threads)
    warm_up()
    warm_up_workers()


class Workers:
    """Spawned processes that take work in turn, and that end with the server, however it ends."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.threads = max(1, usable_cpus() // count)
        self.turn = asyncio.Semaphore(count)
        """Hold it while calling. It is fair, so runs share the workers slice by slice."""
        self._context = multiprocessing.get_context("spawn")
        self._lifeline, self._held_end = self._context.Pipe(duplex=False)
        self._pool = self._start()

    def _start(self) -> ProcessPoolExecutor:
        pool = ProcessPoolExecutor(
            self.count, self._context, _set_up, (self._lifeline, self.threads)
        )
        for _ in range(self.count):  # The pool spawns a process only when there is work for it.
            pool.submit(os.getpid)
        return pool

    async def call(self, function: Callable[..., Result], *args: Any) -> Result:
        """Run `function` in a worker. If a worker dies, start new ones and try again."""
        for _ in range(_ATTEMPTS):
            pool = self._pool
            try:
                return await asyncio.wrap_future(pool.submit(function, *args))
            except BrokenExecutor:
                if self._pool is pool:
                    pool.shutdown(wait=False)
                    self._pool = self._start()
        raise WorkerError(f"A worker process died {_ATTEMPTS} times on this run.")

    def close(self) -> None:
        self._held_end.close()
        self._pool.shutdown(cancel_futures=True)
        self._lifeline.close()
