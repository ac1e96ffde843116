"""SCTE-35 and HLS's tags: reading them, putting them on the feed's clock, and making breaks."""

import base64
import io
import random
from dataclasses import replace

import pytest
import threefive

from rerunwatch.core.breaks.cued import CuedBreaks
from rerunwatch.core.pipeline import FeedPipeline
from rerunwatch.core.recordings import read
from rerunwatch.core.references.library import Library
from rerunwatch.core.sources.cues import WRAP_S
from rerunwatch.core.sources.http import playlists
from rerunwatch.core.sources.http.cue_tags import CueTags
from rerunwatch.core.sources.mpegts import tables
from rerunwatch.core.sources.mpegts.scte35 import read_cues
from rerunwatch.core.synthetic import encode, footage
from tests.core import sounds
from tests.core.cues import cancel, first_s, insert, signal, with_cues
from tests.core.streams import pictures
from tests.daemon.senders import HttpBroadcast, split


def test_sections_are_read_as_threefive_reads_them():
    rng = random.Random(1)
    for _ in range(40):
        time_s, duration_s = rng.uniform(1, WRAP_S), rng.choice([None, rng.uniform(1, 600)])
        event, adjustment = rng.getrandbits(32), rng.getrandbits(33)
        out, kind = rng.random() < 0.5, rng.choice([0x22, 0x23, 0x30, 0x31, 0x34, 0x35, 0x37])
        for data in (
            insert(event, out, time_s, duration_s, rng.random() < 0.5, adjustment),
            signal(time_s, (event, kind, duration_s), adjustment=adjustment),
        ):
            [ours], theirs = read_cues(data), threefive.Cue(data)
            stated_s = theirs.command.pts_time + theirs.info_section.pts_adjustment
            assert ours.time_s == pytest.approx(stated_s % WRAP_S, abs=1e-4)
            if theirs.descriptors:
                [segment] = theirs.descriptors
                length_s = segment.segmentation_duration
                is_out, returns = segment.segmentation_type_id % 2 == 0, False
            else:
                length_s, returns = theirs.command.break_duration, theirs.command.break_auto_return
                is_out = theirs.command.out_of_network_indicator
            assert (ours.action == "out", ours.auto_return) == (is_out, bool(returns))
            assert (ours.duration_s or 0) == pytest.approx(length_s or 0, abs=1e-4)


def test_a_damaged_section_is_never_an_error():
    rng, finder = random.Random(2), CuedBreaks()
    for _ in range(3000):
        data = bytearray(rng.choice([insert(1, True, 5, 30), signal(5, (1, 0x34, 30))])[:-4])
        for _ in range(3):
            data[rng.randrange(len(data))] = rng.getrandbits(8)
        data = bytes(data[: rng.choice([len(data), rng.randrange(len(data))])])
        assert read_cues(data + b"\0\0\0\1") is None
        for cue in read_cues(data + tables._crc(data)) or ():
            finder.push(cue)
    found = finder.first()
    assert found.start_s <= found.end_s <= found.start_s + 900


def drained(finder):
    found = []
    while each := finder.first():
        found.append((round(each.start_s, 2), round(each.end_s, 2)))
        finder.forget(each.end_s)
    return found


OUT, IN = True, False


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ({6: insert(1, OUT, 10, 30)}, [(10, 40)]),
        ({6: insert(1, OUT, 10, 30), 8: insert(1, OUT, 10, 30)}, [(10, 40)]),
        ({6: insert(1, OUT, 10, 30), 8: insert(1, OUT, 12, 30)}, [(12, 42)]),
        ({6: insert(1, OUT, 10, 30), 8: cancel(1)}, []),
        ({6: insert(1, OUT, 10, 30), 12: cancel(1)}, [(10, 40)]),
        ({6: insert(1, OUT, 10, 30), 20: insert(2, IN, 25)}, [(10, 25)]),
        ({6: insert(1, OUT, 10, 30, False), 44: insert(1, IN)}, [(10, 44)]),
        ({6: insert(1, OUT, 10, 30), 44: insert(1, IN)}, [(10, 40)]),
        ({6: insert(1, OUT), 7: insert(1, OUT), 36: insert(1, IN), 37: insert(1, IN)}, [(6, 36)]),
        ({6: insert(1, OUT, 10, 30), 36: insert(2, OUT, 40, 15)}, [(10, 55)]),
        ({6: insert(1, OUT, 10, 30), 96: insert(1, OUT, 100, 15)}, [(10, 40), (100, 115)]),
        ({6: insert(1, OUT, 10)}, [(10, 910)]),
        ({6: insert(1, OUT, 10, 9000)}, [(10, 910)]),
        ({6: insert(1, OUT, 10), 496: insert(2, OUT, 500, 30)}, [(10, 500), (500, 530)]),
        ({6: insert(1, IN, 10)}, []),
        ({6: signal(10, (1, 0x10, 1800), (2, 0x38, 10))}, []),
        ({6: signal(10, (1, 0x22, 60), (2, 0x30, 20)), 26: signal(30, (2, 0x31, 0))}, [(10, 70)]),
        ({6: signal(10, (1, 0x34, None)), 7: insert(1, OUT, 10, 30)}, [(10, 40)]),
    ],
)
def test_cues_make_breaks(sent, expected):
    finder = CuedBreaks()
    for sent_s, section in sent.items():
        for cue in read_cues(section):
            finder.push(replace(cue, time_s=cue.time_s or sent_s, sent_s=sent_s))
    assert drained(finder) == expected


def breaks_in(url):
    pipeline = FeedPipeline(Library())
    events = [event for _, outcome in read(url, pipeline) for event in outcome.breaks]
    events += pipeline.flush().breaks
    assert [event.type for event in events] == ["start", "end"] * (len(events) // 2)
    return [(each.found.start_s, each.found.end_s) for each in events[1::2]]


def test_cues_keep_their_place_through_a_wrap_and_bad_neighbours(tmp_path):
    zero_s, path = 2**33 // 90_000 - 4, tmp_path / "feed.ts"
    sounds.write(path, [sounds.spot(1, 20)], pictures(20, 1, (96, 54)), start_s=zero_s)
    stream = path.read_bytes()
    zero_s = first_s(stream) % WRAP_S
    long = signal(
        zero_s + 6, (1, 0x34, 4), (2, 0x17, None), adjustment=2**33 - 99, label=b"x" * 200
    )
    sections = [
        (0, insert(7, OUT, zero_s + 5000, 30)),  # of another clock
        (1, insert(8, OUT, zero_s + 2, 30)[:-1] + b"?"),
        (2, long),
        (14.4, insert(9, OUT, None, 3)),
    ]
    path.write_bytes(with_cues(stream, sections))
    timed, immediate = breaks_in(path)
    assert timed == pytest.approx((6, 10), abs=0.001)
    assert immediate == pytest.approx((14.4, 17.4), abs=0.13)


def oatcls(section):
    return f"#EXT-OATCLS-SCTE35:{base64.b64encode(section).decode()}"


RANGE = '#EXT-X-DATERANGE:ID="a",START-DATE="2027-01-02T00:00:13Z",'


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({1: "#EXT-X-CUE-OUT:20.000"}, [(10, 30)]),
        ({1: "#EXT-X-CUE-OUT:DURATION=20", 4: "#EXT-X-CUE-IN"}, [(10, 40)]),
        ({1: "#EXT-X-CUE-OUT", 2: "#EXT-X-CUE-OUT-CONT:10/30", 3: "#EXT-X-CUE-IN"}, [(10, 30)]),
        ({0: "#EXT-X-CUE-OUT-CONT:ElapsedTime=8,Duration=30"}, [(-8, 22)]),
        ({1: "#EXT-X-CUE-OUT:nan", 2: "#EXT-X-CUE-IN"}, [(10, 20)]),
        ({1: oatcls(insert(1, OUT, 9999, 15))}, [(10, 25)]),
        ({1: oatcls(signal(9, (1, 0x34, None))), 3: "#EXT-X-CUE-IN"}, [(10, 30)]),
        ({1: "#EXT-OATCLS-SCTE35:é?", 2: '#EXT-SCTE35: CUE="/DAIAAAA"'}, []),
        ({0: RANGE + "PLANNED-DURATION=20,SCTE35-OUT=0xFC00"}, [(13, 33)]),
        ({1: RANGE + "SCTE35-OUT=0xFC00", 4: RANGE + "DURATION=25,SCTE35-IN=0xFC"}, [(13, 38)]),
        ({1: RANGE + f"SCTE35-CMD=0x{signal(9, (1, 0x30, 15)).hex()}"}, [(13, 28)]),
        ({1: RANGE + f"SCTE35-OUT=0x{signal(9, (1, 0x10, 15)).hex()}"}, []),
        ({1: RANGE + 'CLASS="chapter",DURATION=20'}, []),
        ({1: '#EXT-X-DATERANGE:ID="a",START-DATE="soon",SCTE35-OUT=0xFC00'}, []),
    ],
)
def test_tags_make_breaks(tags, expected):
    lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:10", "#EXT-X-PROGRAM-DATE-TIME:2027-01-02T00:00:00Z"]
    reader, finder = CueTags(), CuedBreaks()
    for number in range(6):  # as a live playlist grows
        lines += [tags.get(number, ""), "#EXTINF:10,", f"{number}.ts"]
        playlist = playlists.parse("\n".join(lines).encode(), "http://localhost/", {})
        reader.note(playlist.segments[-1])
        for cue in reader.before(playlist.segments[-1], playlist):
            finder.push(replace(cue, time_s=10 * number + cue.offset_s, sent_s=10 * number))
    assert drained(finder) == expected


def test_a_tag_is_at_its_segments_first_picture():
    encode(footage(1, 12, (96, 54)), stream := io.BytesIO(), options={"g": "50", "bf": "0"})
    pieces, tags = split(stream.getvalue()), {1: "#EXT-X-CUE-OUT:30", 4: "#EXT-X-CUE-IN"}
    with HttpBroadcast() as server:
        lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:2"]
        for number in range(6):
            server.files[f"/{number}.ts"] = b"".join(pieces[50 * number : 50 * number + 50])
            lines += [tags.get(number, ""), "#EXTINF:2,", f"{number}.ts"]
        server.files["/all.m3u8"] = "\n".join([*lines, "#EXT-X-ENDLIST"]).encode()
        [found] = breaks_in(f"http://{server.url.split('/')[2]}/all.m3u8")
    assert found == pytest.approx((2, 8), abs=0.001)
