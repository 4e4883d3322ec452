"""The service's errors, and how any error reads as an RFC 9457 problem."""

import errno
import os
from http import HTTPStatus
from typing import Any, ClassVar

from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from models.core.errors import BadInput, OddsmithError

RETRY_AFTER_SECONDS = 2

_SQLITE_OUT_OF_SPACE = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
_POSTGRES_DISK_FULL = "53100"
_SYSTEM_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class ServiceError(OddsmithError):
    status: ClassVar[int] = 500


class Malformed(ServiceError):
    status = 400


class Unauthorized(ServiceError):
    status = 401


class Forbidden(ServiceError):
    status = 403


class NotFound(ServiceError):
    status = 404


class Conflict(ServiceError):
    status = 409


class TooLarge(ServiceError):
    status = 413


class Unsupported(ServiceError):
    status = 415


class TooBusy(ServiceError):
    status = 429


class Unavailable(ServiceError):
    status = 503


class StorageFull(ServiceError):
    status = 507

    @classmethod
    def of_disk(cls) -> "StorageFull":
        detail = (
            "The disk is full. Delete datasets, batches or models, or add space, and try again."
        )
        return cls("storage_full", detail)


def problem(status: int, code: str, detail: str, **extra: Any) -> dict[str, Any]:
    title = HTTPStatus(status).phrase
    return {"title": title, "status": status, "code": code, "detail": detail, **extra}


def problem_of(error: BaseException) -> dict[str, Any]:
    """Only our own errors are quoted, since another's text may hold row values or a password."""
    known = error if isinstance(error, OddsmithError) else _recognize(error)
    status = 422 if isinstance(known, BadInput) else getattr(known, "status", 500)
    extra = {"errors": known.faults} if known.faults else {}
    return problem(status, known.code, known.detail, **extra)


def _recognize(error: BaseException) -> ServiceError:
    if is_disk_full(error):
        return StorageFull.of_disk()
    was_cut_off = isinstance(error, DBAPIError) and error.connection_invalidated
    if was_cut_off or isinstance(error, OperationalError | InterfaceError | PoolTimeout):
        return Unavailable("database_unavailable", "The database is not answering. Try again soon.")
    return ServiceError("internal_error", f"An unexpected {type(error).__name__} was logged.")


def is_disk_full(error: BaseException) -> bool:
    cause = error.orig if isinstance(error, DBAPIError) else error
    return (
        getattr(cause, "sqlite_errorname", None) in _SQLITE_OUT_OF_SPACE
        or getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL
        # By its text, since Polars passes the system's error on without its number.
        or any(os.strerror(number) in str(cause) for number in _SYSTEM_OUT_OF_SPACE)
    )
