import io
import shutil
from datetime import UTC, datetime
from fractions import Fraction

import av
import numpy as np
import pypdfium2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from rerunwatch.core.decoding.mp4 import write_mp4
from rerunwatch.core.errors import MediaError
from rerunwatch.core.pictures.planes import Pictures
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.evidence.cases import EvidenceCase, find_case
from rerunwatch.daemon.evidence.files import pdf
from rerunwatch.daemon.proof.snapshots import RawSnapshot, SnapshotFolder
from rerunwatch.daemon.records import BookingRecord, BreakPlace, BreakRecord, SpotRecord
from rerunwatch.daemon.reports.findings import Finding
from rerunwatch.daemon.store.kinds import write_record
from tests.daemon.logs import write_airing
from tests.daemon.senders import channel
from tests.daemon.test_history import dated
from tests.daemon.test_store import airing as logged

TITLE = '#panic() *$x$* "Café" Καλοκαίρι Лето'


def read(path):
    """A PDF's text, and the widths of its pictures."""
    pages = list(pypdfium2.PdfDocument(path))
    text = " ".join(" ".join(page.get_textpage().get_text_range().split()) for page in pages)
    found = [each for page in pages for each in page.get_objects()]
    return text, [e.get_px_size()[0] for e in found if isinstance(e, pypdfium2.PdfImage)]


def test_an_airing_and_a_missed_booking_get_their_files(
    product, commands, http, tmp_path, monkeypatch
):
    stream = channel((1, 4), "cola", (2, 22), size=(160, 90))
    product.settings["clips"] = "true"
    product.run("watch", "one=" + dated(http, stream, "2020-01-02"))
    (tape := tmp_path / "tape.ts").write_bytes(stream)  # as only a scan makes it count as watched
    commands.run("scan", tape, "--store", "--feed", "one", "--start", "2020-01-02T18:00Z")
    monkeypatch.setenv("RERUNWATCH_DATA_DIR", str(tmp_path / "data"))
    [airing] = commands.json("airings")
    commands.run("edit", "cola", "--title", TITLE)
    commands.run("review", airing["id"], "--confirm", "--by", "Zoë", "--note", "]#x <b>")

    commands.run("evidence", airing["id"].upper(), "--out", out := tmp_path / "new/out")
    video, sheet = sorted(out.iterdir())
    assert sheet.name.startswith("one_2020-01-02_18-00-0") and video.stem == sheet.stem
    text, widths = read(sheet)
    for words in "Aired in full", "2 January 2020, 18:00:0", "UTC+00:00", "by Zoë", "]#x <b>":
        assert words in text
    assert TITLE.replace(" ", "") in text.replace(" ", "")
    assert len(widths) == 6 and widths[::2] == [640] * 3 and min(widths) >= 320
    with av.open(video) as opened:
        assert 14 < sum(1 for _ in opened.decode(video=0)) / 25 < 22

    shutil.rmtree(out)
    (schedule := tmp_path / "order.csv").write_text("feed,spot,start\none,bank,2020-01-02 18:00:12")
    commands.run("reconcile", schedule, "--tolerance", "9s", "--evidence", out)
    [sheet] = out.iterdir()
    text, widths = read(sheet)
    assert "Did not air" in text and "The spot that was booked: bank" in text
    assert "Лето" in text and widths.count(128) >= 3  # what ran instead
    with pytest.raises(UserError, match="no airing or booking"):
        commands.run("evidence", "nothing")


def test_a_published_booking_is_found_by_its_id(store, commands, tmp_path):
    booked = datetime(2020, 1, 2, tzinfo=UTC)
    empty = dict.fromkeys(BookingRecord.__struct_fields__) | {"note": "", "booking": "", "line": 2}
    own = {"id": "b1", "feed": "one", "verdict": "missed", "spot": "gone", "booked": booked}
    rest = {"decided": booked, "value": 1250.0, "currency": "€", "columns": {}}
    write_record(store.redis, BookingRecord(**empty | own | rest))
    commands.run("evidence", "b1", "--out", tmp_path, "--timezone", "Asia/Kolkata")
    text, _ = read(tmp_path / f"{find_case(store, 'b1').name}.pdf")
    for words in "Did not air", "05:30:00 (IST, UTC+05:30)", "€ 1,250.00", "No pictures of that":
        assert words in text


def test_a_letter_that_no_font_has_is_never_left_out(store, commands, tmp_path):
    write_airing(store.redis, replace(logged("a", 1.6e9), title="Sale \U000107c0"))
    with pytest.raises(AssertionError, match="install a font"):  # it exits with an error
        commands.run("evidence", "a", "--out", tmp_path)
    assert not list(tmp_path.glob("*.pdf"))


def test_a_partial_airing_names_what_it_lacks_and_its_neighbours(store, tmp_path):
    ends = {"reference_start_s": 2, "reference_end_s": 7, "reference_duration_s": 10}
    place = {"break_": BreakPlace("b", 2), "blind_ends": ("tail",), "interrupted": True}
    airing = replace(logged("a", 1.6e9), complete=False, **ends, **place)
    times = {"start": None, "end": None, "start_s": 0, "end_s": 5}
    spots = SpotRecord(position=1, **times), SpotRecord(position=2, title="Ours", **times)
    rest = {"clock": None, "timeline": "", "cued": False, "cue_offset_s": None}
    write_record(
        store.redis, BreakRecord(id="b", feed="x", interrupted=False, spots=spots, **times, **rest)
    )
    text, _ = read(pdf(store, Settings(proof_dir=tmp_path), EvidenceCase(airing.feed, airing)))
    assert "The first 2.0 s did not air. The last 3.0 s were not watched." in text
    assert "1 0.00 s 5.0 s A spot that is not in the library 2 0.00 s 5.0 s Ours" in text


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(max_size=200), st.sampled_from(["../../x", "-rf", "a\\b:c", "é" * 200, "\u202e"]))
def test_a_name_is_one_safe_file_name(feed, spot):
    booked = datetime(2020, 1, 2, tzinfo=UTC)
    name = EvidenceCase.of(Finding(verdict="missed", feed=feed, spot=spot, booked=booked)).name
    assert len(name.encode()) < 240 and name.isprintable() and name[0] not in "-."
    assert not set(name) & set('/\\:*?"<>|. ')


def test_snapshots_span_files_and_survive_a_cut_one(tmp_path):
    folder = SnapshotFolder(tmp_path, ".shots")
    for times in (590, 598, 604), (610,):
        folder.add("a/b", [RawSnapshot(time, Pictures.blank(1), 16 / 9) for time in times])
    assert [each.time for each in folder.between("a/b", 595, 700)] == [598, 604, 610]
    assert folder.between("a", 0, 700) == []
    (last := folder.path("a/b/1")).write_bytes(last.read_bytes()[:-5])
    assert [each.time for each in folder.between("a/b", 0, 700)] == [590, 598, 604]


def broadcast(start_s, layout, pictures=True):
    """Two seconds of anamorphic MPEG-2 and AC-3, with a flash and a tone after one."""
    with av.open(file := io.BytesIO(), "w", "mpegts") as output:
        video = output.add_stream("mpeg2video", 25, width=96, height=72) if pictures else None
        sound = output.add_stream("ac3", 48_000, layout=layout)
        if video:
            video.codec_context.sample_aspect_ratio = Fraction(4, 3)
        for number in range(50):
            level = 200 * (number >= 25)
            if video:
                frame = av.VideoFrame.from_ndarray(np.full((72, 96, 3), level, np.uint8))
                frame.pts = 25 * start_s + number
                output.mux(video.encode(frame))
            tone = np.sin(np.arange(1920) / 8, dtype=np.float32) * level / 800
            frame = av.AudioFrame.from_ndarray(
                np.tile(tone, (sound.codec_context.channels, 1)), "fltp", layout
            )
            frame.sample_rate, frame.pts = 48_000, 48_000 * start_s + 1920 * number
            output.mux(sound.encode(frame))
        for stream in filter(None, (video, sound)):
            output.mux(stream.encode(None))
    return file.getvalue()


@pytest.mark.parametrize("pictures", [True, False])
def test_a_clip_that_a_fault_split_becomes_one_mp4_in_step(tmp_path, pictures):
    clip, video = tmp_path / "clip.ts", tmp_path / "a.mp4"
    clip.write_bytes(broadcast(500, "5.1(side)", pictures) + broadcast(100, "stereo", pictures))
    write_mp4(clip, video)
    data = video.read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    with av.open(video) as opened:
        codecs = [stream.codec_context.name for stream in opened.streams]
        frames = list(opened.decode())
    assert codecs == ["h264", "aac"][not pictures :]
    for kind, threshold in [(av.AudioFrame, 0.05), (av.VideoFrame, 160)][: 1 + pictures]:
        own = [frame for frame in frames if isinstance(frame, kind)]
        on = np.array([frame.to_ndarray().max() > threshold for frame in own])
        onsets = [own[n + 1].time for n in np.flatnonzero(on[1:] & ~on[:-1])]
        assert onsets == pytest.approx([1, 3], abs=0.2)
    assert not pictures or (own[0].width, own[0].height) == (128, 72)


def test_a_damaged_clip_is_refused(tmp_path):
    (clip := tmp_path / "clip.ts").write_bytes(bytes(4000))
    with pytest.raises(MediaError):
        write_mp4(clip, tmp_path / "a.mp4")
