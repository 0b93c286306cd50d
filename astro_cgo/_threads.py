"""A thread pool that lives for one call. Work is split by the data alone, so results never depend on it."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from .errors import InputError

T = TypeVar("T")

STRIP_PIXELS = 1 << 17  # a few strips of float32 fit a core's cache
STRIP_STEP = 16  # strips start at multiples of this many rows, so that they hold whole blocks


def all_cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Threads:
    """Run independent pieces of work on ``count`` threads, the caller's among them; None means all cores.

    An image of few ``pixels`` gets one thread, as handing its work over would cost more than it saves.
    """

    def __init__(self, count: int | None = 1, pixels: int = STRIP_PIXELS) -> None:
        if count is not None and count < 1:
            raise InputError(f"n_threads must be a positive integer, not {count!r}")
        self.count = 1 if pixels < STRIP_PIXELS else count or all_cores()
        self._pool = ThreadPoolExecutor(self.count - 1) if self.count > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown()

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """Return function(item) for each item, in order."""
        pieces = list(items)
        if self._pool is None or len(pieces) < 2:
            return [function(piece) for piece in pieces]
        results: list[Any] = [None] * len(pieces)
        waiting = list(range(len(pieces)))[::-1]

        def work() -> None:
            while True:
                try:
                    index = waiting.pop()
                except IndexError:
                    return
                results[index] = function(pieces[index])

        helpers = [self._pool.submit(work) for _ in range(min(self.count, len(pieces)) - 1)]
        try:
            work()
        finally:
            waiting.clear()
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        return results

    def strips(self, function: Callable[[int, int], T], shape: tuple[int, ...]) -> list[T]:
        """Return function(y0, y1) for each strip of rows of an image, from the first row on."""
        height, width = shape
        if 0 < height * width <= STRIP_PIXELS:
            return [function(0, height)]
        rows = max(STRIP_PIXELS // max(width, 1) // STRIP_STEP, 1) * STRIP_STEP
        return self.map(lambda y0: function(y0, min(y0 + rows, height)), range(0, height, rows))


SERIAL = Threads()
