"""What passes between the analyser and the pipeline."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from rerunwatch.core.analysis.pieces import Piece
from rerunwatch.core.decoding.joins import Join
from rerunwatch.core.decoding.stills import Still, StillRequest
from rerunwatch.core.pictures.planes import Pictures, Times
from rerunwatch.core.sound.levels import Sound
from rerunwatch.core.sources.cues import Cue
from rerunwatch.core.spans import Span


class Pace(NamedTuple):
    """How closely the matcher wants a feed decoded."""

    skim_s: float = 0.0  # key frames this far apart will do; 0 for the whole pipeline
    replay_s: float = 0.0  # where that takes up again, if the feed was being skimmed
    relaxed: bool = False  # an airing is well in hand, so fewer pictures will do


@dataclass(frozen=True)  # slots would make it several times slower to pickle
class Feedback:
    """What the analyser is to decode next."""

    review: list[Span] = field(default_factory=list)  # every picture of these stretches
    pace: Pace = field(default_factory=Pace)
    stills: list[StillRequest] = field(default_factory=list)
    joins: list[Span] = field(default_factory=list)  # where one spot may give way to another
    listen_s: float | None = None  # the sound is needed from this time on
    all_sound: bool = False  # and all the rest, as on radio
    urgent: bool = False  # an `end` waits for these, so the next batch is due at once


@dataclass(frozen=True)
class Batch:
    """A second or so of one feed. It may have no pictures."""

    pictures: Pictures
    aspect: float  # the display aspect that the stream states
    picture_s: float  # how long the stream shows one picture
    newest_s: float  # the newest packet read
    pieces: list[Piece] = field(default_factory=list)  # closed by these pictures
    reviewed: Pictures = field(default_factory=lambda: Pictures.blank(0))  # that feedback asked for
    stills: dict[StillRequest, Still] = field(default_factory=dict)  # and these, if decodable
    joins: dict[Span, Join | None] = field(default_factory=dict)  # and these
    cues: tuple[Cue, ...] = ()
    last: bool = False  # the packets have ended; any further batch only answers feedback
    skimmed: bool = False  # its pictures are lone key frames, which may come again among the rest
    shots: int = 0  # closed by these pictures
    decode_errors: int = 0
    black: bool = False
    frozen: bool = False
    has_sound: bool = False  # the feed lists a sound track
    silent: bool = False  # and nothing can be heard on any
    sound: tuple[Sound, ...] = ()  # a run for each track, while sound is being decoded
    all_sound: bool = False  # no sound is skipped, so history keeps it
    radio: range | None = None  # the frames of sound that are new, if the feed has sound alone

    @cached_property
    def times(self) -> Times:
        """The moments that it shows: those of its pictures, or on radio of its sound."""
        if self.radio is None:
            return self.pictures.times
        return self.sound[0].between(self.radio.start, self.radio.stop).heard_times()
