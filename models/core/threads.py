"""Maps over threads, for work that releases the GIL."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import count
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_ahead(
    work: Callable[[T], R], items: Iterable[T], threads: int = 2, *, wait: bool = False
) -> Generator[R]:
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
        # A dropped download gets here on the event loop or in the collector, which cannot `wait`.
        pool.shutdown(wait=wait, cancel_futures=True)


def map_in_threads(work: Callable[[T], R], tasks: Sequence[T], threads: int) -> Iterator[R]:
    """Each task's result, in order. With one thread or task, the caller's thread does the work."""
    is_serial = min(threads, len(tasks)) <= 1
    return map(work, tasks) if is_serial else map_ahead(work, tasks, threads, wait=True)


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, made in a thread while the caller works on earlier ones. None ends them.

    >>> list(read_ahead(iter("abc")))
    ['a', 'b', 'c']
    """
    with closing(map_ahead(lambda _: next(items, None), count(), threads=1)) as made:
        while (item := next(made)) is not None:
            yield item


def cut(whole: range, size: int) -> list[range]:
    return [whole[start : start + size] for start in range(0, len(whole), size)]
