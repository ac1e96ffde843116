"""The spots that `breaks` airs: their sound and lettering, their versions and their mishaps."""

import random
import subprocess
import wave
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tests.benchmarks.suite.make import FPS, Span, ffmpeg

RATE = 48_000
SAMPLES = RATE // FPS  # in one frame
TAG_FRAMES = 3 * FPS
MASTER = "-c:v libx264 -preset veryfast -crf 19 -pix_fmt yuv420p -c:a aac -b:a 128k"
# How two versions of a spot may differ, and what the product should call that.
VERSIONS = {
    "voice": "sound",
    "tag": "sound",
    "price": "lettering",
    "legal": "lettering",
    "phone": "lettering",
}
# What a station may do to one airing, and what the product should call that.
MISHAPS = {
    "banner": (
        "covered",
        "drawbox=0:ih*.72:iw:ih:darkred:fill,"
        "drawtext=text=BREAKING NEWS:fontcolor=white:fontsize=h*.1:x=20:y=h*.8",
    ),
    "lower third": (
        "covered",
        "drawbox=iw*.06:ih*.66:iw*.66:ih*.16:navy@0.9:fill,"
        "drawtext=text=Next - The Late Show:fontcolor=white:fontsize=h*.07:x=50:y=h*.7",
    ),
    "frozen": ("missing", "split[a][b];[a][b]freezeframes=first=100:last=190:replace=100"),
}


@dataclass(frozen=True)
class Clip:
    """A spot, a slide (no `span`) or programme (no lettering). Sound is a place in a pool."""

    frames: int
    span: Span | None = None
    music: int | None = None
    voice: int | None = None
    tag: int | None = None  # what is said in the last three seconds
    price: str = ""
    legal: str = ""
    phone: str = ""
    place: tuple[float, float] = (0.5, 0.3)
    heading: str = ""
    mishap: str = "null"  # a filter
    skipped: int = 0  # frames left off the front, by a cut-down that is a straight lift

    @property
    def aired(self) -> int:
        return self.frames - self.skipped


class Pool:
    """Sound that is handed out once."""

    def __init__(self, files: list[Path]) -> None:
        raw = b"".join(
            ffmpeg("-i", file, "-ac", 1, "-ar", RATE, "-f", "f32le", "-") for file in files
        )
        self.samples, self.used = np.frombuffer(raw, np.float32), 0

    def take(self, frames: int) -> int:
        self.used += frames * SAMPLES
        if self.used > len(self.samples):
            raise SystemExit("too little sound for this footage")
        return self.used - frames * SAMPLES

    def cut(self, first: int, frames: int, level: float) -> np.ndarray:
        part = self.samples[first : first + frames * SAMPLES]
        return part * (level / (part.std() + 1e-4))


class Studio:
    def __init__(self, sound: Path, rng: random.Random) -> None:
        self.music, self.speech = (
            Pool(sorted(sound.glob(f"{kind}-*"))) for kind in ("music", "speech")
        )
        self.rng = rng

    def digits(self, pattern: str) -> str:
        return "".join(str(self.rng.randint(1, 9)) if c == "#" else c for c in pattern)

    def spot(self, span: Span | None, heading: str = "") -> Clip:
        frames = span.frames if span else 10 * FPS
        return Clip(
            frames,
            span,
            self.music.take(frames),
            self.speech.take(frames),
            self.speech.take(TAG_FRAMES),
            self.digits("$##.99"),
            self.digits("Representative ##.# APR. Offer ends 1# March. Terms apply."),
            self.digits("Call 555 01## ###"),
            (self.rng.random(), self.rng.random()),
            heading,
        )

    def version(self, spot: Clip, kind: str) -> Clip:
        """Another voice-over, another closing line, or one other digit."""
        if kind == "voice":
            return replace(
                spot, voice=self.speech.take(spot.frames), tag=self.speech.take(TAG_FRAMES)
            )
        if kind == "tag":
            return replace(spot, tag=self.speech.take(TAG_FRAMES))
        text = getattr(spot, kind)
        at = self.rng.choice([i for i, c in enumerate(text) if c.isdigit()])
        return replace(
            spot,
            **{
                kind: text[:at]
                + self.rng.choice("0123456789".replace(text[at], ""))
                + text[at + 1 :]
            },
        )

    def mix(self, clip: Clip) -> np.ndarray:
        if clip.voice is None:
            return np.zeros(clip.frames * SAMPLES, np.float32)
        voice = self.speech.cut(clip.voice, clip.frames, 0.07)
        if clip.tag is not None:
            voice[-TAG_FRAMES * SAMPLES :] = self.speech.cut(clip.tag, TAG_FRAMES, 0.07)
        if clip.music is not None:
            voice += self.music.cut(clip.music, clip.frames, 0.04)
        return voice[clip.skipped * SAMPLES :]


def lettering(clip: Clip) -> list[str]:
    def text(words: str, size: float, x: float, y: float, during: str) -> str:
        style = f"fontcolor=white:borderw=1:fontsize=h*{size}:expansion=none"
        return f"drawtext=text='{words}':{style}:x=w*.06+(w*.88-tw)*{x}:y=h*{y}:enable='{during}'"

    if not clip.price:
        return []
    end_s, (x, y) = clip.frames / FPS, clip.place
    if not clip.span:
        lines = (clip.heading, f"From {clip.price}", clip.phone)
        return [text(line, 0.09, 0.5, 0.25 + 0.18 * row, "1") for row, line in enumerate(lines)]
    return [
        text(clip.price, 0.1, x, 0.18 + 0.5 * y, f"between(t,{end_s * 0.3},{end_s * 0.3 + 2.5})"),
        text(clip.legal, 0.04, 0.5, 0.9, f"between(t,{end_s * 0.2},{end_s * 0.2 + 4})"),
        text(clip.phone, 0.06, 1 - x, 0.78, f"gte(t,{end_s - 3})"),
    ]


def write_sound(samples: np.ndarray, path: Path) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())


def render(clip: Clip, sound: np.ndarray, path: Path) -> None:
    colour = f"color={'darkblue' if clip.heading else 'black'}:640x360:{FPS}"
    source = (
        ["-ss", max(0, clip.span.first - 0.5) / FPS, "-i", clip.span.video]
        if clip.span
        else ["-f", "lavfi", "-i", colour]
    )
    whole = f"trim=end_frame={clip.frames},settb=1/{FPS},setpts=N,setsar=1"
    filters = ",".join(
        [whole, *lettering(clip), clip.mishap, f"trim=start_frame={clip.skipped},setpts=N"]
    )
    command = [
        "ffmpeg",
        "-v",
        "error",
        "-y",
        *source,
        "-f",
        "f32le",
        "-ar",
        RATE,
        "-i",
        "-",
        "-vf",
        filters,
        "-r",
        FPS,
    ]
    command += [*MASTER.split(), path]
    subprocess.run(list(map(str, command)), input=sound.tobytes(), check=True)


@dataclass(frozen=True)
class Slot:
    """A place in a break. `reference` is the spot that it is, or is a version of."""

    kind: str
    clip: Clip
    reference: str | None
    differs: str | None = None


def cast(spans: list[Span], studio: Studio) -> tuple[dict[str, Clip], dict[str, list[Slot]]]:
    """The library, and everything that may air, by kind."""
    studio.rng.shuffle(spans)
    spans.sort(key=lambda span: span.frames < 10 * FPS)
    library: dict[str, Clip] = {}
    slots: dict[str, list[Slot]] = {}

    def offer(kind: str, clip: Clip, name: str | None, differs: str | None = None) -> None:
        slots.setdefault(kind, []).append(Slot(kind, clip, name, differs))
        if name and not differs:
            library[name] = clip

    for _ in range(2):
        long = max(spans, key=lambda span: span.frames)
        spans.remove(long)
        spot, name = studio.spot(long), f"spot-{len(library):03}"
        offer("parent of a lift", spot, name)
        offer("lift", replace(spot, skipped=spot.frames // 2), f"{name}-lift")
    for kind in [*VERSIONS] * 2:
        spot, name = studio.spot(spans.pop(0)), f"spot-{len(library):03}"
        offer(f"known {kind}", spot, name)
        offer(f"known {kind}", studio.version(spot, kind), f"{name}-{kind}")
        spot, name = studio.spot(spans.pop(0)), f"spot-{len(library):03}"
        offer("plain", spot, name)
        offer(f"unknown {kind}", studio.version(spot, kind), name, VERSIONS[kind])
        mishap = [*MISHAPS][len(slots["plain"]) % len(MISHAPS)]
        offer(mishap, replace(spot, mishap=MISHAPS[mishap][1]), name, MISHAPS[mishap][0])
    for _ in range(4):
        spot, name = studio.spot(spans.pop()), f"spot-{len(library):03}"
        offer("plain", spot, name)
        offer("silent", replace(spot, voice=None), name, "silent")
        offer("stranger", studio.spot(spans.pop(0)), None)
    for number, heading in enumerate(("Hill Street Tyres", "Harbour Dental", "Oak Lane Roofing")):
        offer("slide", studio.spot(None, heading), f"slide-{number}")
        offer("sound only", studio.spot(None), f"radio-{number}")
    offer("stranger slide", studio.spot(None, "Mill Road Bakery"), None)
    return library, slots
