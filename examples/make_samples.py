"""Writes the made-up spots, recording and bookings that docs/getting-started.md uses."""

from itertools import chain
from pathlib import Path

from rerunwatch.core.synthetic import encode, footage

SPOT_S = 7
SPOTS = {"fizz-cola": 101, "northern-bank": 102, "summer-sale": 103}  # and their seeds
# Each seed that airs, and for how many seconds. The other seeds are programme.
RUNNING_ORDER = (1, 3), (SPOTS["fizz-cola"], 7), (2, 2), (SPOTS["northern-bank"], 5), (3, 10)
BOOKINGS = """\
Channel,Spot,Date,Time
one,fizz-cola,2026-01-05,18:00:03
one,northern-bank,2026-01-05,18:00:12
one,summer-sale,2026-01-05,18:00:17
"""

Path("spots").mkdir(exist_ok=True)
for name, seed in SPOTS.items():
    encode(footage(seed, SPOT_S), f"spots/{name}.mp4", "h264")
encode(chain.from_iterable(footage(*part) for part in RUNNING_ORDER), "recording.ts")
Path("bookings.csv").write_text(BOOKINGS)
print("Wrote spots/, recording.ts and bookings.csv")
