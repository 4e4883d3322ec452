"""Works on the next items in threads, for work that releases the GIL."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import count
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_ahead(work: Callable[[T], R], items: Iterable[T], threads: int = 2) -> Generator[R]:
    """As `Executor.map`, but takes only a few items ahead, which bounds memory.

    >>> list(map_ahead(abs, range(-3, 1)))
    [3, 2, 1, 0]
    """
    started: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > 2 * threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        # This may run on the event loop or in the collector, once a download has been dropped.
        pool.shutdown(wait=False, cancel_futures=True)


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, made in a thread while the caller works on earlier ones. None ends them.

    >>> list(read_ahead(iter("abc")))
    ['a', 'b', 'c']
    """
    with closing(map_ahead(lambda _: next(items, None), count(), threads=1)) as made:
        while (item := next(made)) is not None:
            yield item
