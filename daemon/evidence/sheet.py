"""What a case's PDF says and shows. `sheet.typ` lays it out."""

import contextlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from io import BytesIO
from itertools import islice
from typing import Any

from rerunwatch.core.errors import FormatError
from rerunwatch.core.pictures.images import from_webp
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.evidence import wording
from rerunwatch.daemon.evidence.cases import EvidenceCase
from rerunwatch.daemon.proof import pairs
from rerunwatch.daemon.proof.kept import KeptProof
from rerunwatch.daemon.proof.snapshots import BLOCK_S, Snapshot
from rerunwatch.daemon.records import AiringRecord, DifferenceRecord
from rerunwatch.daemon.reports.doubtful_times import DoubtfulTimes
from rerunwatch.daemon.reports.findings import Finding
from rerunwatch.daemon.reports.spots import Spots
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.kinds import BREAKS
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times.moments import now, parse_length, utc

Block = dict[str, Any]  # its `kind` names a function of the layout

MAX_ROWS, MAX_SHOTS = 40, 240  # in one table, and on about three pages
_NEAR_S = 90.0  # an airing this near is a neighbour, where no break is known
_JPEG_QUALITY = 90
_EDGE_S = 1.0  # the play in a booked time, where it names an exact second


class EvidenceSheet:
    def __init__(self, store: Store, settings: Settings, case: EvidenceCase) -> None:
        self.images: dict[str, bytes] = {}  # JPEG, by the name that a block gives
        self._store, self._settings, self._case = store, settings, case
        self._proof, self._references = KeptProof(settings), References(store)

    def content(self) -> dict[str, Any]:
        case, blocks = self._case, list[Block]()
        airing, booking = case.airing, case.booking
        facts = [("Feed", case.feed), *(wording.booking_facts(booking) if booking else ())]
        if airing:
            facts += wording.airing_facts(
                airing, airing in DoubtfulTimes(self._store, airing.start)
            )
            blocks += [*_findings(airing), *self._pictures(airing)]
        title = airing.title if airing else ""
        if booking:
            title, delivered = self._booked_spot(booking)
            blocks += delivered
        if airing:
            blocks += self._neighbours(airing)
        if booking and (not airing or booking.verdict == "wrong time"):
            blocks += self._instead(booking)
        verdict, tone = wording.verdict(case)
        made = f"Made by rerunwatch on {wording.dated(now())}."
        return {
            "verdict": verdict,
            "tone": tone,
            "title": title,
            "facts": [fact for fact in facts if fact[1]],
            "blocks": blocks,
            "footer": f"{made} Airing {airing.id}." if airing else made,
        }

    def _image(self, webp: bytes | None) -> str | None:
        """None for a picture that is absent or damaged."""
        with contextlib.suppress(FormatError):
            if webp:
                from_webp(webp).save(jpeg := BytesIO(), "JPEG", quality=_JPEG_QUALITY)
                self.images[name := f"{len(self.images)}.jpg"] = jpeg.getvalue()
                return name
        return None

    def _pair(
        self, caption: str, pair: pairs.Pair | pairs.DifferingPair, at: Sequence[DifferenceRecord]
    ) -> Block:
        return {
            "kind": "pair",
            "caption": caption,
            "aired": self._image(pair.aired),
            "reference": self._image(pair.reference),
            "regions": [each.region for each in at if each.region],
        }

    def _pictures(self, airing: AiringRecord) -> Iterator[Block]:
        proof = self._proof.read(airing.id)
        found = airing.review.found if airing.review else None
        kinds = {each.kind for each in airing.differences}
        for each in proof.differing:
            # A later reading or a review may have cleared the difference.
            if each.difference.kind in kinds and each.difference.region:
                caption = "The picture that aired, with the enlarged place marked."
                yield self._pair(caption, each, [each.difference]) | {"kind": "lettering"}
        yield _heading("Pictures")
        if found and found.reference != airing.reference:
            yield _text(f"The reference shown is {found.reference}, which the monitor had found.")
        for pair in proof.large or proof.pairs:
            time = pair.reference_s
            at = [d for d in airing.differences if d.reference_start_s <= time <= d.reference_end_s]
            yield self._pair(f"{time:.1f} s into the spot", pair, at)
        if not proof.pairs:
            yield _text("No pictures of this airing are kept.")

    def _booked_spot(self, booking: Finding) -> tuple[str, list[Block]]:
        """Its title, and its pictures unless they stand beside those that aired."""
        spots, airing = Spots(self._references, []), booking.airing
        lengths_s = [booking.booked_length_s] if booking.booked_length_s else []
        meant = sorted(spots.meant(booking.spot, lengths_s, set(spots.library))[0])
        if airing and airing.reference in meant and not airing.outdated:
            return airing.title, []
        if len(meant) != 1:
            return booking.spot, []
        reference, shown = spots.library[meant[0]], dict[float, bytes]()
        with contextlib.suppress(FormatError):
            if its := pairs.fetch_thumbnails(self._references, reference):
                shown = its.posters() or {
                    time: pairs.reference_webp(its, time) for time in its.pictured_times
                }
        cells = [(self._image(webp), f"{time:.1f} s") for time, webp in shown.items()]
        heading = _heading(f"The spot that was booked: {reference.id}, version {reference.version}")
        return reference.title, [heading, _grid(cells, 3)] if cells else []

    def _neighbours(self, airing: AiringRecord) -> Iterator[Block]:
        for found in BREAKS.get(self._store, [airing.break_.id] if airing.break_ else []):
            yield _heading("The break")
            rows = [
                (
                    str(spot.position or ""),
                    wording.time_of_day(spot.start, spot.start_s),
                    f"{spot.end_s - spot.start_s:.1f} s",
                    spot.title or "A spot that is not in the library",
                )
                for spot in found.spots
            ]
            own = [spot.airing_id == airing.id for spot in found.spots]
            yield _table(("Position", "Start", "Length", "Spot"), rows, own)
            return
        if airing.start and airing.end:
            period = airing.start.timestamp() - _NEAR_S, airing.end.timestamp() + _NEAR_S
            yield _heading("Before and after")
            yield _text(f"No break is logged here. These known spots aired within {_NEAR_S:g} s.")
            yield from self._logged(*map(utc, period))

    def _logged(self, since: datetime, until: datetime) -> Iterator[Block]:
        found = Airings(self._store).find(feed=self._case.feed, since=since, until=until)
        airings = list(islice((a for a in found if a.start and not a.is_rejected), MAX_ROWS + 1))
        rows = [
            (
                f"{each.start.astimezone():%Y-%m-%d %H:%M:%S}",
                f"{(each.end_s or each.start_s) - each.start_s:.1f} s",
                each.title,
            )
            for each in airings[:MAX_ROWS]
            if each.start
        ]
        own = [each == self._case.airing for each in airings]
        yield _table(("Start", "Length", "Spot"), rows, own) if rows else _text("No known spot.")
        if len(airings) > MAX_ROWS:
            yield _text(f"Only the first {MAX_ROWS} are listed.")

    def _instead(self, booking: Finding) -> Iterator[Block]:
        assert booking.booked
        start_s, end_s = (t.timestamp() for t in (booking.booked, booking.booked_until or now()))
        if not booking.booked_until:
            slack_s = max(parse_length(self._settings.schedule_tolerance), _EDGE_S)
            start_s, end_s = start_s - slack_s, start_s + slack_s
        since, until = utc(start_s), utc(end_s)
        yield _heading("What ran in its time")
        yield _text(f"From {wording.dated(since)} to {wording.dated(until)}.")
        yield from self._logged(since, until)
        for spell in Coverage(self._store).blind_spells(booking.feed, since, until)[:MAX_ROWS]:
            ended = f"to {wording.dated(spell.end)}" if spell.end else "on"
            yield _text(f"The feed was not watched from {wording.dated(spell.start)} {ended}.")
        shots, is_all = self._shots(booking.feed, start_s, min(end_s, now().timestamp()))
        if not shots:
            yield _text("No pictures of that time are kept.")
            return
        yield _text(
            "A picture of each shot, at most one in two seconds:"
            if is_all
            else "Pictures from all through that time. There were more shots than are shown."
        )
        form = "%H:%M:%S" if since.astimezone().day == until.astimezone().day else "%d %b %H:%M"
        cells = [(self._image(s.webp), utc(s.time).astimezone().strftime(form)) for s in shots]
        yield _grid(cells, 6)

    def _shots(self, feed: str, start_s: float, end_s: float) -> tuple[list[Snapshot], bool]:
        """And whether they are all that are kept. Of a long period only some blocks are read."""
        step_s = max((end_s - start_s) / MAX_SHOTS, BLOCK_S)
        shots, first_s = list[Snapshot](), start_s
        while first_s < end_s:
            shots += self._proof.snapshots.between(feed, first_s, min(first_s + BLOCK_S, end_s))
            first_s += step_s
        count = min(len(shots), MAX_SHOTS)
        chosen = [shots[number * len(shots) // count] for number in range(count)]
        return chosen, count == len(shots) and step_s == BLOCK_S


def _findings(airing: AiringRecord) -> Iterator[Block]:
    sentences = [*wording.lacking_ends(airing), *map(wording.difference, airing.differences)]
    if not sentences:
        return
    yield _heading("What differed")
    end_s = airing.reference_end_s or airing.reference_start_s
    yield {
        "kind": "bar",
        "length": max(airing.reference_duration_s or 0, end_s, 1),
        "aired": (airing.reference_start_s, end_s),
        "marks": [
            (d.reference_start_s, d.reference_end_s) for d in airing.differences if not d.blind
        ],
    }
    yield from map(_text, sentences[:MAX_ROWS])


def _heading(text: str) -> Block:
    return {"kind": "heading", "text": text}


def _text(text: str) -> Block:
    return {"kind": "text", "text": text}


def _table(head: Sequence[str], rows: Sequence[Sequence[str]], marked: Sequence[bool]) -> Block:
    return {"kind": "table", "head": head, "rows": rows, "marked": marked}


def _grid(cells: Sequence[tuple[str | None, str]], columns: int) -> Block:
    return {"kind": "grid", "cells": cells, "columns": columns}
