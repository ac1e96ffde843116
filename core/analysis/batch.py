"""What passes between the analyser and the matcher."""

from dataclasses import dataclass
from typing import NamedTuple

from rerunwatch.core.analysis.pieces import Piece
from rerunwatch.core.pictures.planes import Pictures


class Pace(NamedTuple):
    """How closely the matcher wants a feed decoded."""

    skim_s: float = 0.0  # key frames this far apart will do; 0 for the whole pipeline
    replay_s: float = 0.0  # where that takes up again, if the feed was being skimmed
    relaxed: bool = False  # an airing is well in hand, so fewer pictures will do

    def for_history(self) -> "Pace":
        """History needs every shot, but no more of a known video than its matcher does."""
        return self._replace(skim_s=0)


@dataclass(frozen=True, slots=True)
class Batch:
    """A second or so of one feed."""

    pictures: Pictures
    pieces: list[Piece]  # closed by these pictures
    reviewed: Pictures  # earlier pictures that the matcher asked for
    skimmed: bool  # its pictures are lone key frames, which may come again with their pieces
    aspect: float  # the display aspect that the stream states
    picture_s: float  # how long the stream shows one picture
    newest_s: float  # the newest packet read
    shots: int  # closed by these pictures
    decode_errors: int
    black: bool
    frozen: bool
