"""What the analyser hands to the matcher."""

from dataclasses import dataclass

from rerunwatch.core.analysis.pictures import Pictures
from rerunwatch.core.analysis.pieces import Piece


@dataclass(frozen=True, slots=True)
class Batch:
    """A second or so of one feed."""

    pictures: Pictures
    pieces: list[Piece]  # closed by these pictures
    reviewed: Pictures  # earlier pictures that the matcher asked for
    aspect: float  # the display aspect that the stream states
    picture_s: float  # how long the stream shows one picture
    newest_s: float  # the newest packet read
    shots: int  # closed by these pictures
    decode_errors: int
    black: bool
    frozen: bool
