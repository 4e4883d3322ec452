"""The requests that wait for a shadow."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from app.core.errors import TooLarge
from app.core.settings import MIB
from app.serving import shadows
from app.serving.call import Call

SHADOW = ("loans", 2, None)


@pytest.fixture
def runtime(monkeypatch):
    monkeypatch.setattr(shadows, "GATHER_SECONDS", 0)
    return Mock(**{"settings.monitor_buffer_bytes": 2 * MIB})


def send(runtime, rounds, headers, failure=None):
    """Order so many requests in each round. Returns how many rows were left unshadowed."""

    async def order_all():
        queue = shadows.Shadows(runtime)
        queue.run = AsyncMock(side_effect=failure)
        for requests in rounds:
            for _ in range(requests):
                queue.order(SHADOW, 1, Mock(), Call(b"", headers, b"", runtime.settings), [b"{}"])
            await asyncio.sleep(0.01)

    asyncio.run(order_all())
    return runtime.shared().note.call_count


def test_headers_take_up_the_room_and_give_it_back(runtime):
    """Half the buffer holds 35 requests of 30 KB."""
    assert send(runtime, [100, 35], {b"cookie": b"x" * 30_000}) == 65


def test_shadowing_goes_on_after_its_process_passes_the_memory_cap(runtime):
    assert send(runtime, [1, 1], {}, TooLarge("too_large", "It inflates.")) == 2
