"""What `Source` costs beside a bare PyAV demuxer.

python -m tests.benchmarks.sources FILE...
"""

import sys
import time
from pathlib import Path

import av

from rerunwatch.core.sources.probe import probe
from rerunwatch.core.sources.source import Source

RUNS = 9
LENIENT = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


def bare(path, service):
    start = time.process_time()
    with av.open(path, **LENIENT) as container:
        opened = time.process_time()
        videos = container.streams.video
        stream = next((video for video in videos if video.id == service.pid), videos[0])
        count = sum(1 for _ in container.demux(stream))
    return opened - start, time.process_time() - opened, count


def ours(path, service):
    start = time.process_time()
    with open_service(path, service) as source:
        opened = time.process_time()
        count = sum(1 for _ in source.packets())
    return opened - start, time.process_time() - opened, count


def open_service(path, service):
    return Source(path, services=[] if service.number is None else [service.number])


def main():
    print(f"{'':40} {'opening, ms':>17} {'packet, us':>17}")
    print(f"{'':40}" + f" {'bare':>8} {'Source':>8}" * 2)
    for path in sys.argv[1:]:
        for service in probe(path):
            if not service.watchable:
                continue
            # Taking turns, and the best of each, keeps a busy machine from favouring either.
            runs = [(bare(path, service), ours(path, service)) for _ in range(RUNS)]
            sides = list(zip(*runs, strict=True))
            opening = [min(run[0] for run in side) * 1e3 for side in sides]
            packet = [min(run[1] / run[2] for run in side) * 1e6 for side in sides]
            name = f"{Path(path).name} {service.number or ''}"
            print(f"{name:40}" + "".join(f" {figure:8.1f}" for figure in opening + packet))


if __name__ == "__main__":
    main()
