"""CPU time of each command beside vPDQ, ffmpeg's `signature` and a plain decode, in one run.

    python -m tests.benchmarks.speed BREAKS WORK [--streams a,b] [--jobs "a;b"] [--runs 3]

BREAKS is a suite of advert breaks. Each stream has sound and does not repeat, and a fifth of it is
known spots. Each command also runs on the stream's first seconds, and that start-up is taken off.
WORK keeps the encoded streams between runs. Needs Linux, ffmpeg and the `benchmarks` extra.
"""

import argparse
import compileall
import contextlib
import ctypes
import json
import os
import resource
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

SOURCE = "dvb-sd"  # the feed that the streams are cut from
SPOT_S, PROGRAMME_TIMES = 10, 4  # the shortest spot taken, and the programme for each second of it
OPENING_S = 2
SOUND = "-ac 2 -b:a 128k -c:a"
PR_SET_CHILD_SUBREAPER = 36
INTERLACED = "-flags +ildct+ilme -top 1"
X264 = "-c:v libx264 -preset superfast"
VPDQ = (
    "import sys, vpdq; vpdq.computeHash(sys.argv[1], seconds_per_hash=1,"
    " downsample_width=64, downsample_height=64, thread_count=1)"
)
RERUNWATCH = [sys.executable, "-m", "rerunwatch.daemon.cli"]


class Stream(NamedTuple):
    picture: str
    encoder: str
    megabits: float
    sound: str
    spots: int  # so that each takes vPDQ several seconds


MPEG2 = f"-c:v mpeg2video -g 12 -bf 2 {INTERLACED}"
X265 = "-c:v libx265 -preset ultrafast -g 50 -x265-params log-level=none"
STREAMS = {
    "mpeg2-576i": Stream("720:576", MPEG2, 4, "mp2", 5),
    "mpeg2-1080i": Stream("1920:1080", MPEG2, 14, "ac3", 2),
    "h264-1080i": Stream("1920:1080", f"{X264} -g 25 -bf 3 {INTERLACED}", 7, "eac3", 1),
    "h264-720p50": Stream("1280:720,fps=50", f"{X264} -g 50 -bf 3", 4, "aac", 1),
    "h264-576-no-b": Stream("1024:576", f"{X264} -g 50 -bf 0", 2.5, "aac", 2),
    "hevc-1080p": Stream("1920:1080", X265, 4, "aac", 1),
}


def ffmpeg(*arguments):
    return ["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, arguments)]


def cpu_s(command, data=None):
    """Of the command and every process that it starts."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("RERUNWATCH_")}
    environment |= {"RERUNWATCH_DATA_DIR": str(data), "RERUNWATCH_PRIVATE_MQTT_PORT": "0"}
    # The daemon's fork server outlives it, and holds the workers' time: adopt it, to count that.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, command)), check=True, capture_output=True, env=environment)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cpu_from(command, start, data):
    """With a new data folder, which is a copy of `start` if there is one."""
    shutil.rmtree(data, ignore_errors=True)
    if start:
        shutil.copytree(start, data)
    return cpu_s(command, data)


def plan(suite, spots):
    """The source's shortest known spots, and all the spans to take, programme included."""
    feed = json.loads((suite / "truth.json").read_text())[SOURCE]
    known = {s["reference"]: s for s in feed["slots"] if s["reference"] and not s["differs"]}
    lengths = {n: round(s["end_s"] - s["start_s"]) for n, s in known.items() if "spot" in n}
    names = sorted((name for name in lengths if lengths[name] >= SPOT_S), key=lengths.get)[:spots]
    spans = [(known[name]["start_s"], known[name]["end_s"]) for name in names]
    left_s = PROGRAMME_TIMES * sum(lengths[name] for name in names)
    ends = [0, *(b[end] for b in feed["breaks"] for end in ("start_s", "end_s")), feed["seconds"]]
    for start_s, end_s in zip(ends[::2], ends[1::2], strict=True):
        if (taken_s := min(end_s - start_s, left_s)) > 0:
            spans.append((start_s, start_s + taken_s))
            left_s -= taken_s
    return names, sorted(spans)


def encoded(suite, work, name):
    """A stream, with grain to fill the bit rate, and its length."""
    stream, path = STREAMS[name], work / f"{name}.ts"
    spans = plan(suite, stream.spots)[1]
    if not path.exists():
        rate, source = f"{stream.megabits}M", suite / "feeds" / f"{SOURCE}.ts"
        # A transport stream is entered at a key frame, so each span is read from before it.
        leads = [min(start_s, 2) for start_s, _ in spans]
        inputs, trims, parts = [], "", ""
        for n, ((start_s, end_s), lead_s) in enumerate(zip(spans, leads, strict=True)):
            inputs += ["-ss", start_s - lead_s, "-t", end_s - start_s + lead_s, "-i", source]
            trims += f"[{n}:v]trim={lead_s},setpts=PTS-STARTPTS[v{n}];"
            trims += f"[{n}:a]atrim={lead_s},asetpts=PTS-STARTPTS[a{n}];"
            parts += f"[v{n}][a{n}]"
        graph = f"{trims}{parts}concat={len(spans)}:1:1[v][a];[a]anull;[v]noise=alls=4:allf=t,"
        graph += f"fps=25,scale={stream.picture},setdar=16/9"
        options = f"{stream.encoder} -b:v {rate} -maxrate {rate} -bufsize {rate} {SOUND}".split()
        part = path.with_suffix(".part.ts")
        cpu_s(ffmpeg(*inputs, "-filter_complex", graph, *options, stream.sound, part))
        part.rename(path)
    return path, sum(end_s - start_s for start_s, end_s in spans)


def libraries(suite, work):
    """Spots that are upside down, so as real but never on air; and those with the ones that air.

    The suite's programme is cut from its spots' own scenes, which no real programme is.
    """
    known, unknown, flipped = work / "known", work / "unknown", work / "flipped"
    if not known.exists():
        flipped.mkdir(exist_ok=True)
        for path in sorted((suite / "references").glob("spot-???.mp4"))[::2]:
            options = "-vf", "vflip", "-preset", "ultrafast", "-c:a", "copy"
            cpu_s(ffmpeg("-i", path, *options, flipped / f"flipped-{path.name}"))
        cpu_s([*RERUNWATCH, "add", flipped], unknown)
        shutil.copytree(unknown, known)
        aired = plan(suite, max(stream.spots for stream in STREAMS.values()))[0]
        cpu_s([*RERUNWATCH, "add", *(suite / "references" / f"{n}.mp4" for n in aired)], known)
    return known, unknown


def jobs(known, unknown):
    """Each job's command for a file, and the data folder that it starts from."""
    one_thread = "-threads", 1, "-filter_threads", 1

    def ours(*words):
        return lambda path: [*RERUNWATCH, *words, path]

    def decode(*filters):
        return lambda path: ffmpeg(*one_thread, "-i", path, "-an", *filters, "-f", "null", "-")

    return {
        "vPDQ": (lambda path: [sys.executable, "-c", VPDQ, path], None),
        "signature": (decode("-vf", "signature"), None),
        "decode": (decode(), None),
        "scan": (ours("scan", "--json"), known),
        "scan, no skim": (ours("scan", "--json", "--no-skim"), known),
        "scan, quiet": (ours("scan", "--json"), unknown),
        "watch": (ours("watch"), known),
        "watch, quiet": (ours("watch"), unknown),
        "watch, quiet, no history": (ours("watch", "--no-history"), unknown),
        "add": (ours("add"), None),
    }


def measure(suite, work, name, wanted, runs):
    """Times real time for each job. The median of runs taken in turn."""
    figures, data = defaultdict(list), work / "data"
    (whole, seconds), opening = encoded(suite, work, name), work / "opening.ts"
    cpu_s(ffmpeg("-i", whole, "-t", OPENING_S, "-c", "copy", opening))

    for job, (command, start) in runs * list(jobs(*libraries(suite, work)).items()):
        if not wanted or job in ("vPDQ", *wanted):
            whole_s, idle_s = (cpu_from(command(each), start, data) for each in (whole, opening))
            figures[job].append((seconds - OPENING_S) / (whole_s - idle_s))
    return {job: median(values) for job, values in figures.items()}


def cell(job, figures):
    ratio = "" if job == "vPDQ" else f" ({figures[job] / figures['vPDQ']:.1f}x)"
    return f"{figures[job]:.0f}{ratio}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--streams", default=",".join(STREAMS))
    parser.add_argument("--jobs", help="separated by semicolons; all by default")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for package in ("core", "daemon"):  # as an installation has them
        compileall.compile_dir(Path(__file__).parents[2] / package, quiet=1)
    wanted, rows = arguments.jobs and arguments.jobs.split(";"), {}
    for name in arguments.streams.split(","):
        work = arguments.work.absolute()
        figures = rows[name] = measure(arguments.suite, work, name, wanted, arguments.runs)
        if len(rows) == 1:
            print("| Stream |", " | ".join(figures), "|\n|---" + "|---" * len(figures) + "|")
        print(f"| {name} |", " | ".join(cell(job, figures) for job in figures), "|", flush=True)
    with_b = [row for name, row in rows.items() if name[0] == "h" and "no-b" not in name]
    for job in ("scan", "scan, no skim", "watch", "watch, quiet"):
        if with_b and job in with_b[0]:
            mean = geometric_mean(row[job] / row["vPDQ"] for row in with_b)
            print(f"{job}, H.264 and HEVC with B frames: {mean:.2f}x vPDQ (geometric mean)")


if __name__ == "__main__":
    main()
