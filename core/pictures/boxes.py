"""Rectangles in a picture."""

from typing import NamedTuple


class Box(NamedTuple):
    """A rectangle, in pixels."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return max(self.right - self.left, 0)

    @property
    def height(self) -> int:
        return max(self.bottom - self.top, 0)

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    def __and__(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def __or__(self, other: "Box") -> "Box":
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def grown(self, across: int, down: int) -> "Box":
        return Box(self.left - across, self.top - down, self.right + across, self.bottom + down)

    def times(self, factor: int) -> "Box":
        return Box(*(edge * factor for edge in self))

    def within(self, outer: "Box", step: int = 1) -> "Box":
        """Where it lies in a cut of `outer` that keeps one pixel in `step`."""
        return Box(*((edge - at) // step for edge, at in zip(self, outer[:2] * 2, strict=True)))
