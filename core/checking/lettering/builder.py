"""Collecting a reference's lettering while its pictures stream by once."""

from collections import deque
from dataclasses import dataclass, field, replace
from functools import cache
from math import inf

import av
import numpy as np

from rerunwatch.core.airing import PROGRAMME_S
from rerunwatch.core.checking.lettering import lines, texts
from rerunwatch.core.checking.lettering.fitting import Template
from rerunwatch.core.checking.lettering.lines import Edges, TextLine
from rerunwatch.core.checking.lettering.planes import cut, detail, mean_along
from rerunwatch.core.checking.lettering.texts import Lettering, Text
from rerunwatch.core.decoding.geometry import AS_CODED, Geometry
from rerunwatch.core.decoding.stills import CHROMA_STEP, FRAME, Still
from rerunwatch.core.pictures.planes import Bytes, Floats, Mask
from rerunwatch.core.pictures.views import View
from rerunwatch.core.references.signatures import LETTERING
from rerunwatch.core.spans import overlap_s, uncovered

SAMPLE_S = 0.4
STEADY_SAMPLES = 3  # so a text that stays for 1.2 s is always found
EARLY_SAMPLES = 6  # a text is pictured this soon, so that it can be checked while it is on
MAX_TRACKS = 48  # the boldest lines that are followed at one time
BYTES_PER_S, MIN_BYTES, MAX_BYTES = 1600, 40_000, 160_000
MAX_SCENERY = 0.3  # the share of the bytes that lines which may be scenery can take
MAP_SHARE = 0.04  # and the most that the map of detail does
RESTLESS = 0.7  # unrest, in units of contrast, that could hide another digit
FADED = 0.5  # the share of its edges below which a line is no longer the same
REPLACED = 0.05  # the share of a glyph's pixels that lose, and that gain, an edge when it changes
UNCHANGED = 12  # luma levels by which coding alone moves a pixel of a picture that is held


@dataclass(slots=True, eq=False)
class _Sample:
    number: int
    still: Still
    backdrop: bytes = b""


@dataclass(slots=True, eq=False)
class _Track:
    """A line that is still on."""

    line: TextLine
    edges: Edges
    samples: list[_Sample] = field(default_factory=list)  # its first, until it is pictured
    end_s: float = 0.0
    text: Text | None = None


class LetteringBuilder:
    """Takes every picture of a reference in the order shown, and looks at a few."""

    def __init__(self) -> None:
        self._held: Bytes | None = None  # the luma that the last samples all have
        self._held_since = 0
        self._first_s = inf
        self._number = -1
        self._samples: deque[_Sample] = deque(maxlen=STEADY_SAMPLES)
        self._edges: deque[list[Edges]] = deque(maxlen=STEADY_SAMPLES)
        self._tracks: list[_Track] = []
        self._texts: list[Text] = []
        self._detailed: dict[int, Mask] = {}
        self._too_long, self._whole = False, True

    def push(
        self, frame: av.VideoFrame, time: float, view: View, geometry: Geometry = AS_CODED
    ) -> None:
        """The first picture is the reference's first; times may count from anywhere."""
        self._first_s = min(self._first_s, time)
        time -= self._first_s
        self._too_long |= time > PROGRAMME_S
        if self._too_long or (number := int(time / SAMPLE_S + 0.05)) <= self._number:
            return
        # A slide show may hold one picture for many samples.
        for held in range(self._number + 1, number if self._samples else 0):
            last = self._samples[-1].still
            self._add(held, replace(last, time=held * SAMPLE_S))
        self._add(number, Still.of(frame, view, geometry, time))

    def parts(self) -> dict[str, bytes]:
        """For the signatures. A programme has none."""
        if self._too_long or not self._samples:
            return {}
        for track in self._tracks:
            self._close(track)
        self._tracks = []
        budget = min(max(BYTES_PER_S * (self._number + 1) * SAMPLE_S, MIN_BYTES), MAX_BYTES)
        self._keep_within(budget)
        detailed = np.array(list(self._detailed.values()))
        return {LETTERING: Lettering(sorted(self._texts), detailed, self._whole).pack()}

    def _add(self, number: int, still: Still) -> None:
        self._number = number
        self._samples.append(_Sample(number, still))
        if self._held is None or np.ptp([still.luma, self._held], axis=0).max() > UNCHANGED:
            self._held, self._held_since = still.luma, number
        self._edges.append(
            lines.edges(still.luma) if self._held_since == number else self._edges[-1]
        )
        second = int(number * SAMPLE_S + 0.01)
        self._detailed[second] = self._detailed.get(second, False) | texts.detailed_cells(
            still.luma
        )
        if number - self._held_since >= STEADY_SAMPLES:  # nothing can have come or gone
            self._extend(self._tracks)
        elif len(self._samples) == STEADY_SAMPLES:
            self._follow(lines.steady(self._edges))

    def _extend(self, tracks: list[_Track]) -> None:
        for track in tracks:
            track.end_s = self._samples[-1].still.time
            if not track.text:
                track.samples.append(self._samples[-1])
                if len(track.samples) == EARLY_SAMPLES:
                    track.text, track.samples = _picture(track), []

    def _follow(self, steady: list[Edges]) -> None:
        tracks = []
        for track in self._tracks:
            if _has_changed(track.edges, _edges_of(track.line, steady)):
                self._close(track)
            else:
                tracks.append(track)
        self._extend(tracks)
        for line in sorted(lines.find_lines(steady), key=lambda line: -line.boldness):
            if len(tracks) < MAX_TRACKS and not any(_holds(t.line, line) for t in tracks):
                edges, end_s = _edges_of(line, steady).copy(), self._samples[-1].still.time
                tracks.append(_Track(line, edges, list(self._samples), end_s))
        self._tracks = tracks

    def _close(self, track: _Track) -> None:
        self._texts.append((track.text or _picture(track))._replace(end_s=track.end_s))
        if sum(text.size for text in self._texts) > 3 * MAX_BYTES:
            self._keep_within(MAX_BYTES)

    def _keep_within(self, budget: float) -> None:
        """Keep the texts that are most worth their bytes."""
        ranked, self._texts, backdrops = _ranked(self._texts), [], set[bytes]()
        left, scenery = budget * (1 - MAP_SHARE), budget * MAX_SCENERY
        for text in ranked:
            size = text.size + (text.backdrop not in backdrops) * (len(text.backdrop) + 2)
            if size > (left if text.plain else min(left, scenery)):
                self._whole &= not text.plain
                continue
            self._texts.append(text)
            backdrops.add(text.backdrop)
            left, scenery = left - size, scenery - size * (not text.plain)


def _ranked(found: list[Text]) -> list[Text]:
    """The worthiest first, without those that others take in.

    A text that follows another in the very same place is likely to be it again, after a cut, and
    so it comes after every plain text that is new.
    """
    new: list[Text] = []
    again: list[Text] = []
    for text in sorted(found, key=lambda text: -text.worth / text.size**0.5):
        holders = [other for other in (*new, *again) if _holds(other, text)]
        alone = uncovered(text.span, (holder.span for holder in holders))
        if sum(end_s - start_s for start_s, end_s in alone) < 1.5 * SAMPLE_S:
            continue
        near = text.start_s - 1.5 * SAMPLE_S, text.end_s + 1.5 * SAMPLE_S
        repeats = any(overlap_s(t.span, near) and _holds(text, t) for t in holders)
        (again if repeats else new).append(text)
    return sorted([*new, *again], key=lambda text: not text.plain)


def _edges_of(line: TextLine, steady: list[Edges]) -> Edges:
    return steady[lines.STEPS.index(line.step)][line.box.within(FRAME, line.step).slices]


def _holds(outer: TextLine | Text, inner: TextLine | Text) -> bool:
    """Whether what is compared of one line takes in the other, in as much detail."""
    big, small = (each.box if isinstance(each, TextLine) else each.line for each in (outer, inner))
    reach = big.grown(big.height // 2 + 4 * outer.step, big.height // 4)
    fits = reach.left <= small.left and small.right <= reach.right
    return fits and outer.step <= 2 * inner.step and (reach & small).area >= 0.85 * small.area


def _has_changed(before: Edges, now: Edges) -> bool:
    """Whether the line has faded in or out, or a glyph has been replaced.

    A background that changes takes strong edges away or adds them, but seldom both in one spot.
    """
    strong, missed = np.percentile(np.abs(before), 95) / 2, []
    for one, other in ((before, now), (now, before)):
        marked, kept = np.abs(one) > strong, other * np.sign(one)
        if kept[marked].sum() <= FADED * np.abs(one[marked]).sum():
            return True
        missed.append(mean_along((marked & (kept < strong / 4)).mean(axis=0, dtype="f"), 9, 0))
    return bool(np.minimum(*missed).max() > REPLACED)


def _picture(track: _Track) -> Text:
    """Picture a line at a calm moment, and a round one, which other lines are apt to share."""
    (line, step, boldness), samples = track.line, track.samples
    inner = range(len(samples) // 3, len(samples) - 1)
    box = texts.with_margin(line, step)
    width, height = box.width // step, box.height // step

    @cache
    def luma(index: int) -> Floats:
        return cut(samples[index].still.luma, box, width, height)

    @cache
    def unrest(index: int) -> Floats:
        template = Template(detail(luma(index)), box, line, step)
        misfits = [template.compare(luma(index + side), box, FRAME).misfit for side in (-1, 1)]
        return np.asarray(np.max(misfits, axis=(0, 1)).reshape(-1, texts.UNREST_COLUMNS).max(1))

    roundest = sorted(inner, key=lambda index: -(samples[index].number & -samples[index].number))
    at = next((index for index in roundest if unrest(index).max() < RESTLESS), None)
    at = min(roundest, key=lambda index: unrest(index).max()) if at is None else at
    sample = samples[at]
    chroma = texts.cut_chroma(sample.still, box, width // CHROMA_STEP, height // CHROMA_STEP)
    sample.backdrop = sample.backdrop or texts.encode(
        np.vstack(list(texts.backdrop(sample.still))), texts.BACKDROP_QUALITY
    )
    return Text(
        start_s=samples[0].still.time,
        end_s=track.end_s,
        at_s=sample.still.time,
        line=line,
        step=step,
        boldness=min(round(boldness), 255),
        picture=texts.encode(Text.join_planes(luma(at), chroma), texts.TEXT_QUALITY),
        unrest=np.minimum(unrest(at) * texts.UNREST_LEVELS, 255).astype(np.uint8).tobytes(),
        backdrop=sample.backdrop,
    )
