"""Where tasks run."""

import logging
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
import distributed
import psutil
from tqdm import tqdm

from .._quiet import own_warning_filters
from .._threads import Threads, all_cores
from ..errors import InputError, WorkerError

WORKER_BYTES = 1.5e9  # what a worker may need, by which their default number is limited
TASKS_A_THREAD = 2  # in flight at once: enough to keep each busy, and few, as each may carry pixels
LOOPBACK = "127.0.0.1"


def default_workers() -> int:
    """Return how many workers the cores and the free memory allow."""
    return max(min(all_cores(), int(psutil.virtual_memory().available / WORKER_BYTES)), 1)


@contextmanager
def cluster(workers: int | None = None, scheduler: str | None = None) -> Iterator[distributed.Client]:
    """Run a block with an active Dask client.

    Parameters
    ----------
    workers : int, optional
        How many local workers to start, each of one thread. They listen on 127.0.0.1 only.
        The default is one for each core, as far as there are 1.5 GB of memory for each.
    scheduler : str, optional
        The address of an existing cluster, to use instead.

    Yields
    ------
    `distributed.Client`
        It is closed when the block ends, with any local workers.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If both are given, or the scheduler cannot be reached.

    Examples
    --------
    >>> from astro_cgo import CGODetector
    >>> from astro_cgo.survey import cluster, detect_mosaic
    >>> with cluster(8):  # doctest: +SKIP
    ...     detect_mosaic(CGODetector(), ["g.fits", "r.fits"], "out")
    """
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
    make_task: Callable[[Any], Any],
    items: Sequence[Any],
    name: str | None,
    on_death: Callable[[Any], Any] | None = None,
) -> list[Any]:
    """Compute the task that ``make_task`` gives for each item, on the active client or else on threads.

    A ``name`` shows a progress bar. ``on_death`` gives the result of an item whose task keeps killing its workers.
    """
    client = active_client()
    with tqdm(total=len(items), desc=name, disable=None if name else True, delay=1, leave=False) as bar:
        if client is not None:
            return _compute_on_client(client, make_task, items, on_death, bar)

        def run(item: Any) -> Any:
            result = make_task(item).compute(scheduler="synchronous")
            bar.update()
            return result

        with Threads(default_workers()) as threads:
            return threads.map(run, items)


def _compute_on_client(
    client: distributed.Client,
    make_task: Callable[[Any], Any],
    items: Sequence[Any],
    on_death: Callable[[Any], Any] | None,
    bar: tqdm,
) -> list[Any]:
    results: list[Any] = [None] * len(items)
    waiting = deque(range(len(items)))
    running: dict[distributed.Future, int] = {}
    finished = distributed.as_completed(loop=client.loop)
    try:
        while waiting or running:
            while waiting and len(running) < TASKS_A_THREAD * max(sum(client.nthreads().values()), 1):
                index = waiting.popleft()
                with own_warning_filters():
                    warnings.filterwarnings("ignore", "Sending large graph")
                    future = client.compute(make_task(items[index]))
                running[future] = index
                finished.add(future)
            future = next(finished)
            index = running.pop(future)
            try:
                results[index] = future.result()
            except distributed.KilledWorker as error:
                if on_death is None:
                    raise WorkerError("workers keep dying, perhaps for lack of memory: try a smaller --tile") from error
                results[index] = on_death(items[index])
            bar.update()
    finally:
        client.cancel(list(running))
    return results
