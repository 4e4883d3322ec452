"""What serving needs before the first request, and after the last."""

from collections.abc import Iterator
from contextlib import contextmanager

from app.core.runtime import Runtime
from app.serving.cache import ModelCache
from app.serving.scoring_process import Helper
from models.core.jit import load_kernels


@contextmanager
def serving(runtime: Runtime) -> Iterator[None]:
    load_kernels(serving_only=True)
    runtime.shared(ModelCache)
    runtime.shared(Helper).start()
    try:
        yield
    finally:
        runtime.shared(Helper).stop()
