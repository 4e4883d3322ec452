"""Train, serve and watch Oddsmith's classifiers from Python."""

from oddsmith_client.client import Client
from oddsmith_client.errors import (
    AccessDenied,
    Conflict,
    InvalidRequest,
    NotFound,
    OddsmithError,
    OddsmithWarning,
    Unavailable,
)

__all__ = [
    "AccessDenied",
    "Client",
    "Conflict",
    "InvalidRequest",
    "NotFound",
    "OddsmithError",
    "OddsmithWarning",
    "Unavailable",
]
