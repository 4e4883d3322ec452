"""Runs tasks on this process's threads, and tells how far they are."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from threading import Lock
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

from models.core.threads import map_in_threads
from models.family import Context

#: Takes how many steps are done, how many there are, and the name of the current one.
Progress = Callable[[int, int, str], None]

_PERCENT = 100
# Finding the loaded libraries takes longer than a small fit, so children inherit the result.
_THREAD_POOLS = ThreadpoolController()


class FitTask(NamedTuple):
    """`run` is given the threads that it may use, and where to report its own progress."""

    step: str
    run: Callable[[Context], Any]


def run_tasks(
    tasks: Sequence[FitTask], at_once: int, threads: int, progress: Progress | None
) -> list[Any]:
    """The tasks' results, in order. A lone task's progress is counted in hundredths."""
    report = progress or (lambda done, total, step: None)
    if len(tasks) == 1:
        return [_run_alone(tasks[0], threads, report)]
    at_once = max(1, min(at_once, len(tasks)))
    done, counting = 0, Lock()

    def counted(task: FitTask) -> Any:
        nonlocal done
        with counting:
            report(done, len(tasks), task.step)
        result = task.run(Context(threads=threads // at_once))
        with counting:
            done += 1
            if done == len(tasks):
                report(done, done, tasks[-1].step)
        return result

    return list(map_in_threads(counted, tasks, at_once))


def _run_alone(task: FitTask, threads: int, report: Progress) -> Any:
    def advance(share: float) -> None:
        report(int(share * _PERCENT), _PERCENT, task.step)

    advance(0)
    result = task.run(Context(threads=threads, progress=advance))
    advance(1)
    return result


def one_blas_thread() -> AbstractContextManager[Any]:
    """A threaded BLAS adds in another order, which would tie a model to its thread count."""
    return _THREAD_POOLS.limit(limits=1, user_api="blas")
