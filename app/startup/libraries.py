"""The numerical libraries, which a process loads once for all those that are forked from it."""

import importlib
import os
import pkgutil

_BLAS_THREAD_VARIABLES = (
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def limit_blas_threads(threads: int) -> None:
    """Only a process that has yet to import NumPy is bound by it."""
    os.environ.update(dict.fromkeys(_BLAS_THREAD_VARIABLES, str(threads)))


def import_numerical_core() -> None:
    """All but the ONNX writer, which is slow to import and seldom needed."""
    import models

    for module in pkgutil.walk_packages(models.__path__, "models."):
        if not module.name.startswith("models.onnx_export"):
            importlib.import_module(module.name)
