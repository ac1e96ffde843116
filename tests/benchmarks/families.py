"""What many versions of one spot cost, beside one, and whether the right ones are named.

    python -m tests.benchmarks.families [--versions 500]

The versions differ only in a telephone number on the end card, which the small pictures hardly
show. Six of them air in 100 s of MPEG-2. The time includes building the library's index.
"""

import argparse
import random
import tempfile
from io import BytesIO
from itertools import chain
from pathlib import Path
from time import process_time

from rerunwatch.core.recordings import make_signatures, scan
from rerunwatch.core.references.library import Library
from rerunwatch.core.synthetic import encode
from tests.core.studio import card, clip, hold

AIRINGS = 6


def end_card(number):
    return hold(card(("SOFA SALE", 0.2, 0.3), (f"Call 555 {number}", 0.08, 0.65)), 1.6)


def bare(pictures):
    """A stream without a container, so that two can be joined."""
    encode(pictures, stream := BytesIO(), options={"bf": "0"}, container="mpeg2video")
    return stream.getvalue()


def timed(feed, signatures):
    began, library = process_time(), Library()
    for name, each in signatures.items():
        library.add(name, 1, each)
    found = [event.airing for event in scan(feed, library) if event.type == "end"]
    return process_time() - began, [(a.reference, a.complete, a.alternatives) for a in found]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--versions", type=int, default=500)
    numbers = list(
        map(str, random.Random(1).sample(range(1000, 2000), parser.parse_args().versions))
    )
    aired, signatures, head = numbers[:: -len(numbers) // AIRINGS], {}, bare(spot := clip(1, 2))
    with tempfile.TemporaryDirectory() as folder:
        for number in numbers:
            (path := Path(folder, "spot.m2v")).write_bytes(head + bare(end_card(number)))
            signatures[number] = make_signatures(path)
        many, one, filler = Path(folder, "many.ts"), Path(folder, "one.ts"), clip(900, 13)
        encode(chain(*(spot + end_card(number) + filler for number in aired)), many)
        encode((spot + end_card(aired[0]) + filler) * len(aired), one)
        timed(one, alone := {aired[0]: signatures[aired[0]]})  # so that neither pays for imports
        (one_s, _), (many_s, found) = timed(one, alone), timed(many, signatures)
    right = sum((number, True, ()) in found for number in aired)
    print(f"One version: {one_s:.2f} s of CPU. {len(numbers)} versions: {many_s:.2f} s.")
    print(f"{right} of {len(aired)} airings were named rightly, among {len(found)} reported.")


if __name__ == "__main__":
    main()
