"""Answers that say no."""


class Refusal(Exception):
    """The message becomes the `error` of the answer."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers or {}
