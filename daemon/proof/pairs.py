"""An airing's pictures beside its reference's."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from rerunwatch.core.airing import Airing
from rerunwatch.core.pictures.images import to_rgb, to_webp
from rerunwatch.core.pictures.planes import Pictures
from rerunwatch.core.pictures.views import own_view
from rerunwatch.core.references.signatures import Signatures
from rerunwatch.daemon.proof.large_stills import LargeStill
from rerunwatch.daemon.records import DifferenceRecord, ReferenceRecord, describe_difference
from rerunwatch.daemon.store.references import References, signatures_key

FORMAT = 1
_QUALITY, _LARGE_QUALITY = 80, 60
MAX_LARGE = 3
_SAME_MOMENT_S = 0.05
MAX_DIFFERING = 3  # for one airing, at some tens of kilobytes each
_ASIDE_S = 0.4
_COLOUR_S = 1.0  # the end card is grey, so it must be this much nearer than a thumbnail


class Pair(Struct, frozen=True):
    reference_s: float  # where in the reference the feed's picture belongs
    aired: bytes  # WebP
    reference: bytes | None  # its nearest stored picture of the same shot, if it has one


class DifferingPair(Struct, frozen=True):
    """Large enough to read."""

    difference: DifferenceRecord
    aired: bytes  # WebP
    reference: bytes


class Proof(Struct, frozen=True):
    format: int
    airing: str
    pairs: list[Pair]
    differing: list[DifferingPair] = []
    large: list[Pair] = []  # at the moments of the reference's posters


_webp = partial(to_webp, quality=_QUALITY, hurried=True)


def feed_webp(picture: Pictures, aspect: float) -> bytes:
    return _webp(to_rgb(picture, own_view(aspect), 160, 90))


def reference_webp(signatures: Signatures, time: float) -> bytes:
    return _webp(signatures.thumbnail(time))


def _of_the_same_shot(signatures: Signatures, time: float) -> bytes | None:
    """A short shot has no thumbnail, and its neighbour's would make a true airing look false."""
    shot = signatures.shot_at(time)
    times = [t for t in signatures.thumbnail_times.tolist() if signatures.shot_at(t) == shot]
    away_s = min((abs(each - time) for each in times), default=math.inf)
    card_s = signatures.card_s
    if abs(card_s - time) + _COLOUR_S < away_s and signatures.shot_at(card_s) == shot:
        grey = np.minimum(signatures.card() * (255 / 219), 255)  # from studio range
        return _webp(grey.astype(np.uint8))
    return reference_webp(signatures, time) if times else None


def fetch_thumbnails(references: References, reference: ReferenceRecord) -> Signatures | None:
    """Straight from Redis, so that neither the matching thread nor its cache is troubled."""
    key = signatures_key(reference)
    parts = {name: references.part(key, name) for name in ("outline", "thumbnails", "card")}
    if not all(parts.values()):
        return None
    return Signatures(parts | {"posters": references.part(key, "posters")})


def make_pairs(
    airing: Airing, pictures: Sequence[Pictures], aspect: float, signatures: Signatures | None
) -> list[Pair]:
    def place(picture: Pictures) -> float:
        elapsed_s = max(float(picture.times[0]) - airing.start_s, 0)
        return float(airing.reference_start_s + elapsed_s * airing.speed)

    first_s, last_s = place(pictures[0]), place(pictures[-1])
    middle_s = (first_s + last_s) / 2
    if signatures:  # the reference has few thumbnails: near the middle, show the moment of one
        times = signatures.thumbnail_times.tolist()
        near = [time for time in times if abs(time - middle_s) < (last_s - first_s) / 4]
        middle_s = min(near, key=lambda time: abs(time - middle_s), default=middle_s)

    def pair(wanted_s: float) -> Pair:
        """The nearest picture; or one beside it, if only that has a counterpart."""
        nearest = sorted(pictures, key=lambda picture: abs(place(picture) - wanted_s))
        chosen, counterpart = nearest[0], None
        for picture in nearest:
            if not signatures or abs(place(picture) - place(chosen)) > _ASIDE_S:
                break
            # Rounding must not put a shot's first picture into the shot before.
            if counterpart := _of_the_same_shot(signatures, place(picture) + 0.01):
                chosen = picture
                break
        return Pair(round(place(chosen), 3), feed_webp(chosen, aspect), counterpart)

    return [pair(first_s), pair(middle_s), pair(last_s)]


def large_pairs(stills: Sequence[LargeStill], signatures: Signatures | None) -> list[Pair]:
    """Those that have a poster are preferred: the others were taken for another version."""
    posters = signatures.posters() if signatures else {}

    def poster(time: float) -> bytes | None:
        return next((p for at, p in posters.items() if abs(at - time) < _SAME_MOMENT_S), None)

    pairs = []
    for time, still in sorted(stills, key=lambda each: not poster(each.reference_s))[:MAX_LARGE]:
        known = poster(time) or (_of_the_same_shot(signatures, time) if signatures else None)
        aired = to_webp(np.asarray(still.image()), _LARGE_QUALITY, hurried=True)
        pairs.append(Pair(round(time, 3), aired, known))
    return sorted(pairs, key=lambda pair: pair.reference_s)


def differing_pairs(airing: Airing) -> list[DifferingPair]:
    """Those that make it a wrong version come first."""
    return [
        DifferingPair(describe_difference(each), aired=each.pictures[1], reference=each.pictures[0])
        for each in sorted(airing.differences, key=lambda each: each.kind == "covered")
        if each.pictures
    ]


def joined(earlier: Sequence[Pair], later: Sequence[Pair]) -> list[Pair]:
    """For an airing that a fault split in two."""
    first, *between, last = *earlier, *later
    middle_s = (first.reference_s + last.reference_s) / 2
    return [first, min(between, key=lambda pair: abs(pair.reference_s - middle_s)), last]
