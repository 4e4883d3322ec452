"""How many bytes all the bodies and replies that one process holds may add up to."""

from dataclasses import dataclass

from app.core.errors import TooBusy
from app.core.runtime import Runtime
from app.core.settings import MIB

#: Bodies of each kind may add up to this many of the largest allowed, and replies likewise.
BODIES, REPLIES = 8, 2
LEAST_ROOM_BYTES = 32 * MIB
#: So much of each is not counted, so that large requests cannot shut small ones out.
FREE_BYTES = 2**16


@dataclass(slots=True)
class Room:
    free: int


class Rooms:
    def __init__(self, runtime: Runtime) -> None:
        def room(setting: str, times: int) -> Room:
            return Room(max(times * getattr(runtime.settings, setting), LEAST_ROOM_BYTES))

        kinds = ("max_prediction_bytes", "max_upload_bytes", "max_request_bytes")
        #: By the setting that bounds one such body.
        self.bodies = {setting: room(setting, BODIES) for setting in kinds}
        self.replies = room("max_reply_bytes", REPLIES)

    def admit_reply(self, size: int) -> None:
        if self.replies.free <= 0 and size > FREE_BYTES:
            raise no_room("replies")


@dataclass(slots=True)
class Claim:
    """What one body or reply holds of a room."""

    room: Room
    size: int = 0

    def grow(self, more: int) -> bool:
        """Whether there was room for so many more bytes."""
        fits = more <= self.room.free or self.size + more <= FREE_BYTES
        if fits:
            self.force(more)
        return fits

    def force(self, more: int) -> None:
        self.room.free -= self._counted(self.size + more) - self._counted(self.size)
        self.size += more

    def release(self) -> None:
        self.force(-self.size)

    @staticmethod
    def _counted(size: int) -> int:
        return max(size - FREE_BYTES, 0)


def no_room(what: str) -> TooBusy:
    return TooBusy("too_busy", f"Too many large {what} are under way. Try again soon.")
