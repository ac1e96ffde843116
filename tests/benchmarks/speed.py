"""CPU time of each command beside vPDQ, ffmpeg's `signature` and a plain decode, in one run.

    python -m tests.benchmarks.speed SUITE WORK [--streams a,b] [--jobs "a;b"] [--runs 3]

WORK keeps the encoded streams between runs. Needs Linux, ffmpeg and the `benchmarks` extra.
"""

import argparse
import compileall
import contextlib
import ctypes
import os
import resource
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

SECONDS = 60
PR_SET_CHILD_SUBREAPER = 36
INTERLACED = "-flags +ildct+ilme -top 1"
X264 = "-c:v libx264 -preset veryfast"
VPDQ = (
    "import sys, vpdq; vpdq.computeHash(sys.argv[1], seconds_per_hash=1,"
    " downsample_width=64, downsample_height=64, thread_count=1)"
)
RERUNWATCH = [sys.executable, "-m", "rerunwatch.daemon.cli"]


class Stream(NamedTuple):
    picture: str
    encoder: str
    megabits: float
    minutes: int  # so that each takes vPDQ several seconds


STREAMS = {
    "mpeg2-576i": Stream("720:576", f"-c:v mpeg2video -g 12 -bf 2 {INTERLACED}", 4, 15),
    "mpeg2-1080i": Stream("1920:1080", f"-c:v mpeg2video -g 12 -bf 2 {INTERLACED}", 14, 4),
    "h264-1080i": Stream("1920:1080", f"{X264} -g 25 -bf 3 {INTERLACED}", 7, 2),
    "h264-720p50": Stream("1280:720,fps=50", f"{X264} -g 50 -bf 3", 4, 3),
    "h264-576-no-b": Stream("1024:576", f"{X264} -g 50 -bf 0", 2.5, 6),
    "hevc-1080p": Stream(
        "1920:1080", "-c:v libx265 -preset ultrafast -g 50 -x265-params log-level=none", 4, 2
    ),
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


def encoded(suite, work, name):
    """A minute of a suite feed with its airings, with grain to fill the bit rate; and it looped."""
    stream, minute, looped = STREAMS[name], work / f"{name}-minute.ts", work / f"{name}.ts"
    if not looped.exists():
        rate = f"{stream.megabits}M"
        filters = f"scale={stream.picture},setdar=16/9,noise=alls=4:allf=t"
        options = *stream.encoder.split(), "-b:v", rate, "-maxrate", rate, "-bufsize", rate
        cpu_s(
            ffmpeg("-i", suite / "feeds/ticker.ts", "-t", SECONDS, "-vf", filters, *options, minute)
        )
        cpu_s(ffmpeg("-stream_loop", stream.minutes - 1, "-i", minute, "-c", "copy", looped))
    return minute, looped


def libraries(suite, work):
    """The suite's references, and the same upside down: as real, but never on air."""
    known, unknown, flipped = work / "known", work / "unknown", work / "flipped"
    if not unknown.exists():
        flipped.mkdir(exist_ok=True)
        for path in (suite / "references").iterdir():
            cpu_s(ffmpeg("-i", path, "-vf", "vflip", "-preset", "ultrafast", flipped / path.name))
        cpu_s([*RERUNWATCH, "add", suite / "references"], known)
        cpu_s([*RERUNWATCH, "add", flipped], unknown)
    return known, unknown


def jobs(work, minute, looped, minutes, known, unknown):
    """Each job's command, the data folder that it starts from, and its seconds of video."""
    clip = work / f"clip-{minute.name}"
    cpu_s(ffmpeg("-i", minute, "-ss", 20, "-t", 6, "-c", "copy", clip))
    one_thread, long_s = ("-threads", 1, "-filter_threads", 1), SECONDS * minutes
    return {
        "vPDQ": ([sys.executable, "-c", VPDQ, looped], None, long_s),
        "signature": (
            ffmpeg(*one_thread, "-i", minute, "-vf", "signature", "-f", "null", "-"),
            None,
            SECONDS,
        ),
        "decode": (ffmpeg(*one_thread, "-i", minute, "-f", "null", "-"), None, SECONDS),
        "scan": ([*RERUNWATCH, "scan", "--json", looped], known, long_s),
        "scan, no skim": ([*RERUNWATCH, "scan", "--json", "--no-skim", looped], known, long_s),
        "scan, quiet": ([*RERUNWATCH, "scan", "--json", looped], unknown, long_s),
        "watch": ([*RERUNWATCH, "watch", looped], known, long_s),
        "watch, none known": ([*RERUNWATCH, "watch", looped], unknown, long_s),
        "watch, quiet": ([*RERUNWATCH, "watch", "--no-history", looped], unknown, long_s),
        "watch, clip": ([*RERUNWATCH, "watch", clip], known, None),  # nearly all start-up
        "add": ([*RERUNWATCH, "add", minute], None, SECONDS),
        "search": ([*RERUNWATCH, "search", "--json", clip], known, None),
    }


def measure(suite, work, name, wanted, runs):
    """Times real time for each job; for a clip, its seconds. The median of runs taken in turn."""
    figures, data = defaultdict(list), work / "data"
    files = encoded(suite, work, name)
    every = jobs(work, *files, STREAMS[name].minutes, *libraries(suite, work))
    for job, (command, start, seconds) in runs * list(every.items()):
        if not wanted or job in ("vPDQ", *wanted):
            shutil.rmtree(data, ignore_errors=True)
            if start:
                shutil.copytree(start, data)
            taken_s = cpu_s(command, data)
            figures[job].append(seconds / taken_s if seconds else taken_s)
    return {job: median(values) for job, values in figures.items()}


def cell(job, figures):
    if job in ("search", "watch, clip"):
        return f"{figures[job]:.2f} s"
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
    for job in ("scan", "scan, no skim", "watch", "watch, none known"):
        if with_b and job in with_b[0]:
            mean = geometric_mean(row[job] / row["vPDQ"] for row in with_b)
            print(f"{job}, H.264 and HEVC with B frames: {mean:.2f}x vPDQ (geometric mean)")


if __name__ == "__main__":
    main()
