"""How large a request's body may be."""

from functools import lru_cache

from starlette.types import Message, Receive

from app.access.roles import SCORING
from app.core.errors import TooLarge
from app.core.settings import Settings

UPLOAD_PATH = "/api/v1/datasets"


def limit_body(
    settings: Settings, path: str, declared_length: bytes | None, receive: Receive
) -> Receive:
    """Refuse a body that declares too great a length; otherwise count it as it comes."""
    setting = _setting_for(path)
    limit = getattr(settings, setting)
    if declared_length is not None:
        if int(declared_length) > limit:
            raise _too_large(setting, limit)
        return receive
    received = 0

    async def receive_counted() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise _too_large(setting, limit)
        return message

    return receive_counted


@lru_cache(maxsize=256)
def _setting_for(path: str) -> str:
    if SCORING.fullmatch(path):
        return "max_prediction_bytes"
    return "max_upload_bytes" if path == UPLOAD_PATH else "max_request_bytes"


def _too_large(setting: str, limit: int) -> TooLarge:
    advice = "Send less, or raise that setting."
    if setting == "max_prediction_bytes":
        advice = "Send fewer rows at a time, or upload them as a dataset and POST /batches."
    detail = f"The body is over the limit of {limit:,} bytes (ODDSMITH_{setting.upper()})."
    return TooLarge("body_too_large", f"{detail} {advice}")
