"""A case in sentences, for a reader who does not know the product."""

from datetime import datetime
from typing import Literal

from rerunwatch.daemon.evidence.cases import EvidenceCase
from rerunwatch.daemon.records import AiringRecord, DifferenceRecord, ReviewRecord
from rerunwatch.daemon.reports.findings import TIME_IN_DOUBT, Finding
from rerunwatch.daemon.reports.spreadsheets import differences_of, review_of

Tone = Literal["good", "bad", "unsure"]
Facts = list[tuple[str, str]]

NOTICEABLE_S = 0.25  # less than this is the play in an airing's ends
_BOOKINGS: dict[str, tuple[str, Tone]] = {
    "aired": ("Aired as booked", "good"),
    "covered": ("Aired, but partly covered", "unsure"),
    "partial": ("Aired only in part", "bad"),
    "silent": ("Aired without its sound", "bad"),
    "wrong version": ("The wrong version aired", "bad"),
    "wrong length": ("Aired at the wrong length", "bad"),
    "wrong time": ("Aired at the wrong time", "bad"),
    "missed": ("Did not air", "bad"),
    "not watched": ("Not known: the monitor could not tell", "unsure"),
}
_DIFFERENCES = {
    "lettering": "The lettering is not the reference's",
    "sound": "The sound is not the reference's",
    "silent": "The sound is absent",
    "missing": "The spot was frozen, black or lost",
    "covered": "The station's graphics hide part of the picture",
}
_CLOCKS = {
    "programme": "The dates that the stream itself carries",
    "arrival": "The monitor's clock, when the stream arrived",
    "given": "The start that was given for the recording",
}


def verdict(case: EvidenceCase) -> tuple[str, Tone]:
    airing = case.airing
    if airing and airing.is_rejected:
        return "Rejected by a reviewer", "unsure"
    if case.booking:
        return _BOOKINGS[case.booking.verdict]
    assert airing
    if airing.review and not airing.review.found:
        return "Entered by hand, and not found by the monitor", "unsure"
    if airing.is_wrong_version:
        return _BOOKINGS["wrong version"]
    if airing.outdated:
        return "A replaced version aired", "bad"
    if "silent" in airing.faults:
        return _BOOKINGS["silent"]
    if not airing.complete:
        return ("Seen only in part", "unsure") if airing.interrupted else _BOOKINGS["partial"]
    return _BOOKINGS["covered"] if airing.differences else ("Aired in full", "good")


def dated(moment: datetime) -> str:
    local = moment.astimezone()
    offset = f"UTC{local:%z}"
    zone = f"{local:%Z}, " * (local.strftime("%Z").isalpha() and f"{local:%Z}" != "UTC")
    return f"{local:%A} {local.day} {local:%B %Y, %H:%M:%S} ({zone}{offset[:6]}:{offset[6:8]})"


def time_of_day(moment: datetime | None, feed_s: float) -> str:
    return f"{moment.astimezone():%H:%M:%S.%f}"[:-4] if moment else f"{feed_s:.2f} s"


def booking_facts(booking: Finding) -> Facts:
    assert booking.booked
    until, late_s = booking.booked_until, booking.late_s
    watched = None if booking.airing else booking.watched
    price = "" if booking.value is None else f"{booking.currency} {booking.value:,.2f}".strip()
    return [
        ("Booked spot", booking.spot),
        ("Booked from" if until else "Booked for", dated(booking.booked)),
        ("Booked until", dated(until) if until else ""),
        ("Booked length", f"{booking.booked_length_s:g} s" if booking.booked_length_s else ""),
        ("Booking", booking.booking),
        ("Rate", price),
        ("Timing", f"{abs(late_s):.0f} s {'late' if late_s > 0 else 'early'}" if late_s else ""),
        ("Watched", "" if watched is None else f"{watched:.1%} of its time"),
        ("Note", _unsaid(booking)),
    ]


def _unsaid(booking: Finding) -> str:
    """Its note, less what the sheet gives a place of its own."""
    note = booking.note.replace(TIME_IN_DOUBT, "")
    for said in (
        (differences_of(booking.airing), review_of(booking.airing)) if booking.airing else ()
    ):
        note = note.replace(said, "")
    return "; ".join(filter(None, note.split("; ")))


def airing_facts(airing: AiringRecord, is_time_in_doubt: bool) -> Facts:
    start, end_s = airing.start, airing.end_s or airing.start_s
    span = f"{time_of_day(start, airing.start_s)} to {time_of_day(airing.end, end_s)}"
    length = f" of {airing.reference_duration_s:.2f} s" if airing.reference_duration_s else ""
    loudness = airing.loudness_lufs
    return [
        ("Aired", dated(start) if start else "In a recording that has no date"),
        ("Exact time", f"{span}, which is {end_s - airing.start_s:.2f} s"),
        ("Timed by", _CLOCKS[airing.clock] if airing.clock else ""),
        ("In doubt", "The monitor cannot vouch for these times." if is_time_in_doubt else ""),
        ("Reference", f"{airing.reference}, version {airing.version}"),
        ("Tags", ", ".join(airing.tags)),
        ("Seen", f"{airing.coverage:.0%}{length}" if airing.evidence else ""),
        ("Compared", ", ".join(airing.checked).capitalize() if airing.evidence else ""),
        ("Loudness", "" if loudness is None else f"{loudness:.1f} LUFS"),
        ("Could also be", ", ".join(airing.alternatives)),
        ("Review", _review(airing.review) if airing.review else ""),
    ]


def _review(review: ReviewRecord) -> str:
    was = review.found.reference if review.found and review.decision == "reassigned" else ""
    text = f"{review.decision.capitalize()} by {review.by} on {dated(review.at)}."
    return " ".join(filter(None, [text, was and f"The monitor had found {was}.", review.note]))


def difference(each: DifferenceRecord) -> str:
    what = "The feed was not watched" if each.blind else _DIFFERENCES[each.kind]
    return f"{what} from {each.reference_start_s:.1f} s to {each.reference_end_s:.1f} s."


def lacking_ends(airing: AiringRecord) -> list[str]:
    """An end that a blind spell may hide is never held against the broadcaster."""
    if airing.whole:
        return []
    length_s, end_s = airing.reference_duration_s, airing.reference_end_s
    ends = (
        ("head", "first", airing.reference_start_s),
        ("tail", "last", length_s - end_s if length_s and end_s else 0),
    )
    blind = airing.blind_ends or (("head", "tail") if airing.interrupted else ())
    return [
        f"The {word} {lacking_s:.1f} s {'were not watched' if end in blind else 'did not air'}."
        for end, word, lacking_s in ends
        if lacking_s > NOTICEABLE_S
    ]
