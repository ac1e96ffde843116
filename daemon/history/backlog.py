"""The one thread that touches the history, and the work that waits for it."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

MAX_WAITING = 2_000  # batches of all feeds together: about half an hour of one feed
Result = TypeVar("Result")


class HistoryThread:
    """Work is done in the order asked, so a look back sees every batch that came before it."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "history")
        self._waiting: set[asyncio.Future[Any]] = set()

    def __len__(self) -> int:
        return len(self._waiting)

    def do(self, work: Callable[[], Result]) -> asyncio.Future[Result]:
        future = asyncio.get_running_loop().run_in_executor(self._executor, work)
        self._waiting.add(future)
        future.add_done_callback(self._waiting.discard)
        return future

    def give_up(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)


class _Asked(NamedTuple):
    at: float
    answer: asyncio.Future[Any]
    take: Callable[[Any], None]


class Backlog:
    """What one feed has asked of the history, which the feed need not wait for."""

    def __init__(self, thread: HistoryThread) -> None:
        self._thread, self._asked = thread, deque[_Asked]()

    def __len__(self) -> int:
        return len(self._asked)

    @property
    def is_full(self) -> bool:
        return len(self._thread) >= MAX_WAITING

    @property
    def age_s(self) -> float:
        """Of the oldest question."""
        return time.monotonic() - self._asked[0].at if self._asked else 0.0

    def ask(
        self, work: Callable[[], Result], take: Callable[[Result], None] = lambda _: None
    ) -> None:
        """`work` runs on the history's thread. `collect` gives its result to `take`."""
        self._asked.append(_Asked(time.monotonic(), self._thread.do(work), take))

    def collect(self) -> None:
        """Take the answers that have come, in order."""
        asked = self._asked
        while asked and asked[0].answer.done():
            result = asked[0].answer.result()  # a failure stays, to be raised in the feed's task
            asked.popleft().take(result)

    async def wait(self, timeout_s: float | None) -> None:
        """Collect, once every answer has come or the time is up."""
        if self._asked and (timeout_s is None or timeout_s > 0):
            await asyncio.wait([self._asked[-1].answer], timeout=timeout_s)
        self.collect()

    def give_up(self) -> None:
        """The work is still done, but its answers go unread."""
        self._asked.clear()
