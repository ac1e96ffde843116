"""What waits for the broker: events in order, and each topic's latest retained state."""

import asyncio
from collections import deque
from collections.abc import Collection, Sequence

import msgspec

from rerunwatch.daemon.journal.transactions import Message

WINDOW = 10_000


class Outbox:
    """Redis holds every waiting message, and this the oldest of them, to serve without Redis."""

    def __init__(self, delivered: int, last: int) -> None:
        self.delivered = delivered  # the number of the last message that the broker acknowledged
        self.window: deque[Message] = deque()
        self.window_end = delivered
        self.retained: dict[str, bytes] = {}
        self.unsent: dict[str, None] = {}  # the retained topics that have changed, in order
        self.changed = asyncio.Event()
        self._last = self._released = last

    def __len__(self) -> int:
        return len(self.window) + self._last - self.window_end

    def add(self, topic: str, payload: bytes) -> Message:
        self._last += 1
        message = Message(self._last, topic, msgspec.Raw(payload))
        if self.window_end == self._last - 1 and len(self.window) < WINDOW:
            self.refill([message], self._last)
        return message

    def retain(self, topic: str, payload: bytes) -> None:
        if self.retained.get(topic) != payload:
            self.retained[topic], self.unsent[topic] = payload, None
            self.changed.set()

    def refill(self, messages: Sequence[Message], end: int) -> None:
        self.window.extend(messages)
        self.window_end = end
        self.changed.set()

    def release(self, number: int) -> None:
        """Let messages up to this one go: they are stored, or Redis is not there to store them."""
        if number > self._released:
            self._released = number
            self.changed.set()

    def recall(self, numbers: Collection[int]) -> None:
        """Take back those of these messages that have not been let go."""
        kept = (m for m in self.window if m.number <= self._released or m.number not in numbers)
        self.window = deque(kept)

    def next(self) -> Message | None:
        return self.window[0] if self.window and self.window[0].number <= self._released else None

    def acknowledge(self) -> None:
        self.delivered = self.window.popleft().number
