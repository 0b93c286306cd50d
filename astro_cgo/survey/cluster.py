"""Where tasks run."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
import distributed
import psutil
from tqdm import tqdm

from .._threads import Threads, all_cores
from ..errors import InputError, WorkerError

WORKER_BYTES = 1.5e9  # what a worker may need, by which their default number is limited
LOOPBACK = "127.0.0.1"


def default_workers() -> int:
    return max(min(all_cores(), int(psutil.virtual_memory().available / WORKER_BYTES)), 1)


@contextmanager
def cluster(workers: int | None = None, scheduler: str | None = None) -> Iterator[distributed.Client]:
    """Yield an active client: of a scheduler's address, or of new local workers that listen on loopback only."""
    if workers is not None and (workers < 1 or scheduler is not None):
        raise InputError("give a positive number of workers, or the address of a scheduler, but not both")
    with ExitStack() as stack:
        # A tile's kernels keep a worker busy for seconds, which is no cause for a warning.
        stack.enter_context(dask.config.set({"distributed.admin.tick.limit": "1h", "logging.distributed": "critical"}))
        address = scheduler or stack.enter_context(
            distributed.LocalCluster(
                n_workers=workers or default_workers(),
                threads_per_worker=1,
                host=LOOPBACK,
                dashboard_address=f"{LOOPBACK}:0",
                worker_dashboard_address=f"{LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = stack.enter_context(distributed.Client(address))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach the scheduler at {scheduler}: {error}") from error
        yield client


def active_client() -> distributed.Client | None:
    """Return the caller's client; inside a task there is none, as a task must not wait for others."""
    with suppress(ValueError):
        distributed.get_worker()
        return None
    try:
        return distributed.default_client()
    except ValueError:
        return None


def compute(
    make: Callable[[Any], Any], items: Sequence[Any], name: str | None, on_death: Callable[[Any], Any] | None = None
) -> list[Any]:
    """Compute the task that ``make`` gives for each item, on the active client or else on threads.

    Few tasks are in flight at once, as each may carry pixels. A ``name`` shows a progress bar.
    ``on_death`` gives the result of a task that keeps killing its workers.
    """
    client, results = active_client(), [None] * len(items)
    with tqdm(total=len(items), desc=name, disable=None if name else True, delay=1, leave=False) as bar:
        if client is None:
            with Threads(default_workers()) as threads:
                return threads.map(lambda item: (make(item).compute(scheduler="synchronous"), bar.update())[0], items)
        running: dict[Any, int] = {}
        waiting, queue = list(range(len(items)))[::-1], distributed.as_completed(loop=client.loop)
        try:
            while waiting or running:
                while waiting and len(running) < 2 * max(sum(client.nthreads().values()), 1):
                    with warnings.catch_warnings():
                        warnings.filterwarnings("ignore", "Sending large graph")
                        future = client.compute(make(items[waiting[-1]]))
                    running[future] = waiting.pop()
                    queue.add(future)
                future = next(queue)
                index = running.pop(future)
                try:
                    results[index] = future.result()
                except distributed.KilledWorker as error:
                    if on_death is None:
                        raise WorkerError(
                            "workers keep dying, perhaps for lack of memory: try a smaller --tile"
                        ) from error
                    results[index] = on_death(items[index])
                bar.update()
        finally:
            client.cancel(list(running))
    return results
