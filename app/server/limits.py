"""How large a request's body may be."""

from starlette.types import Message, Receive

from app.core.errors import TooLarge
from app.core.settings import Settings


def limit_body(
    settings: Settings, setting: str, declared_length: bytes | None, receive: Receive
) -> Receive:
    """Refuse a body that declares too great a length; otherwise count it as it comes."""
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


def _too_large(setting: str, limit: int) -> TooLarge:
    advice = "Send less, or raise that setting."
    if setting == "max_prediction_bytes":
        advice = "Send fewer rows at a time, or upload them as a dataset and POST /batches."
    detail = f"The body is over the limit of {limit:,} bytes (ODDSMITH_{setting.upper()})."
    return TooLarge("body_too_large", f"{detail} {advice}")
