"""Build advert breaks with sound, lettering, versions of spots and cues, with exact ground truth.

    python -m tests.benchmarks.suite.breaks FOOTAGE SOUND OUT [--seed N] [--chains a,b]

Writes OUT/references/*, OUT/feeds/<chain>.ts and OUT/truth.json, as `make` does.
SOUND holds files called music-* and speech-*, with about half an hour of each.
"""

import argparse
import json
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.benchmarks.suite.chains import H264, LOGO, MPEG2, TICKER
from tests.benchmarks.suite.cues import add_cues
from tests.benchmarks.suite.make import FPS, ffmpeg, split_footage
from tests.benchmarks.suite.spots import (
    MISHAPS,
    VERSIONS,
    Clip,
    Slot,
    Studio,
    cast,
    render,
    write_sound,
)

BREAKS, PROGRAMME_FRAMES = 5, 40 * FPS
SQUASH = "acompressor=threshold=-24dB:ratio=6:makeup=4,equalizer=3000:o:2:5,highpass=90"


@dataclass(frozen=True)
class Chain:
    """In `picture`, {programme} is true outside the breaks. Radio has no picture."""

    picture: str | None
    sound: str
    encoders: str
    cues: str | None = None
    gap: int = 0  # black, silent frames around each spot
    speed: float = 1.0
    hides: tuple[str, ...] = ()  # versions that this chain makes impossible to tell apart


RADIO = ("price", "legal", "phone")
CHAINS = {
    "dvb-sd": Chain(
        f"scale=720:576,{LOGO}:enable='{{programme}}',setdar=16/9,setfield=tff",
        "[1:a]anull",
        f"{MPEG2} -flags +ildct+ilme -c:a mp2 -ac 2 -b:a 192k",
        gap=4,
    ),
    "atsc": Chain(
        f"scale=720:480,framerate=30000/1001,{LOGO},setdar=16/9",
        "[1:a]pan=5.1|FC=c0|FL=.2*c0|FR=.2*c0,volume=-9dB",
        f"{MPEG2} -c:a ac3 -b:a 384k",
        "splice_insert",
    ),
    "iptv-late-sound": Chain(
        f"scale=960:540,{LOGO}",
        f"[1:a]{SQUASH},adelay=120",
        H264.replace("-bf 3", "-bf 0") + " -c:a aac -b:a 48k",
        "time_signal",
    ),
    "sped-up": Chain(
        "setpts=PTS/1.04,fps=25", "[1:a]atempo=1.04", f"{H264} -c:a aac -b:a 96k", gap=2, speed=1.04
    ),
    # The first sound track is another language: here, the same one backwards.
    "ticker-two-tracks": Chain(
        f"{LOGO},{TICKER}",
        "[1:a]asplit[a][b];[a]areverse;[b]anull",
        f"{H264} -c:a eac3 -b:a 96k",
        hides=("legal",),
    ),
    "radio": Chain(
        None, f"[1:a]{SQUASH},lowpass=9000", "-c:a libmp3lame -ar 44100 -b:a 48k", hides=RADIO
    ),
    "radio-pitched-up": Chain(
        None, "[1:a]asetrate=48960,aresample=48000", "-c:a mp2 -b:a 64k", speed=1.02, hides=RADIO
    ),
}


def plan_breaks(slots: dict[str, list[Slot]], chain: Chain, rng: random.Random) -> list[list[Slot]]:
    def pick(kind: str, count: int = 1) -> list[list[Slot]]:
        return [[slot] for slot in rng.sample(slots[kind], count)]

    runs = pick("plain", 3) + pick("stranger", 2) + pick("parent of a lift") + pick("lift")
    for kind in (kind for kind in VERSIONS if kind not in chain.hides):
        runs += pick(f"known {kind}") + pick(f"unknown {kind}")
    if chain.picture:
        runs += [*pick("silent"), *pick("stranger slide"), rng.sample(slots["slide"], 2)]
        runs += [run for mishap in MISHAPS for run in pick(mishap)]
    else:
        runs += pick("sound only", 3)
    rng.shuffle(runs)
    return [[slot for run in runs[number::BREAKS] for slot in run] for number in range(BREAKS)]


def plan_feed(
    breaks: list[list[Slot]], programme: list[Clip], chain: Chain
) -> tuple[list[Clip], dict]:
    order: list[Clip] = []
    truth: dict = {
        "tier": "television" if chain.picture else "radio",
        "cues": chain.cues,
        "slots": [],
        "breaks": [],
    }
    gap = [Clip(chain.gap)] if chain.gap else []

    def now_s() -> float:
        return sum(clip.aired for clip in order) / FPS / chain.speed

    def resume() -> None:
        frames = 0
        while frames < PROGRAMME_FRAMES:
            order.append(programme.pop())
            frames += order[-1].frames

    for slots in breaks:
        resume()
        break_start_s = now_s()
        for position, slot in enumerate(slots, 1):
            order += gap
            start_s = now_s()
            order.append(slot.clip)
            truth["slots"].append({
                "kind": slot.kind, "reference": slot.reference, "differs": slot.differs,
                "start_s": start_s, "end_s": now_s(), "position": position,
            })  # fmt: skip
        order += gap
        truth["breaks"].append({"start_s": break_start_s, "end_s": now_s(), "spots": len(slots)})
    resume()
    return order, truth | {"seconds": now_s()}


def transmit(
    files: list[Path], sound: np.ndarray, chain: Chain, breaks: list[dict], path: Path
) -> None:
    playlist, track = path.with_suffix(".txt"), path.with_suffix(".wav")
    playlist.write_text("".join(f"file '{file.resolve()}'\n" for file in files))
    write_sound(sound, track)
    graph = chain.sound
    if chain.picture:
        inside = "+".join(
            f"between(t,{b['start_s'] - 0.02:.2f},{b['end_s'] - 0.02:.2f})" for b in breaks
        )
        picture = chain.picture.format(programme=f"not({inside})")
        graph = f"[0:v]settb=1/{FPS},setpts=N,settb=AVTB,{picture};{graph}"
    inputs = ["-f", "concat", "-safe", 0, "-i", playlist] if chain.picture else ["-i", track]
    ffmpeg(*inputs, "-i", track, "-filter_complex", graph, *chain.encoders.split(), path)
    playlist.unlink()
    track.unlink()
    if chain.cues:
        add_cues(path, breaks, chain.cues)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for folder in ("footage", "sound", "out"):
        parser.add_argument(folder, type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--chains", default=",".join(CHAINS))
    args = parser.parse_args()
    for folder in ("references", "feeds", "clips"):
        (args.out / folder).mkdir(parents=True, exist_ok=True)

    rng = random.Random(args.seed)
    studio = Studio(args.sound, rng)
    spots, fillers = split_footage(sorted(args.footage.glob("*.mp4")), rng)
    library, slots = cast(spots, studio)
    # A third of the programme has a spot's own music under other speech, and a third has none.
    programme = []
    for number, span in enumerate(rng.sample(fillers, len(fillers))):
        if sum(clip.frames for clip in programme) < (BREAKS + 1) * (PROGRAMME_FRAMES + 16 * FPS):
            music = (rng.choice([*library.values()]).music, studio.music.take(span.frames), None)[
                number % 3
            ]
            programme.append(Clip(span.frames, span, music, studio.speech.take(span.frames)))

    files = {clip: args.out / "references" / f"{name}.mp4" for name, clip in library.items()}
    for slot in slots["sound only"]:
        write_sound(studio.mix(slot.clip), files.pop(slot.clip).with_suffix(".wav"))
    orders, truth = {}, {}
    for name in args.chains.split(","):
        chain, own = CHAINS[name], random.Random(f"{args.seed}{name}")
        orders[name], truth[name] = plan_feed(
            plan_breaks(slots, chain, own), own.sample(programme, len(programme)), chain
        )
        for clip in orders[name] if chain.picture else ():
            files.setdefault(clip, args.out / "clips" / f"{len(files)}.mp4")

    def transmit_feed(name: str) -> None:
        order, chain = orders[name], CHAINS[name]
        sound = np.concatenate([studio.mix(clip) for clip in order])
        clips = [files[clip] for clip in order] if chain.picture else []
        transmit(clips, sound, chain, truth[name]["breaks"], args.out / "feeds" / f"{name}.ts")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda clip: render(clip, studio.mix(clip), files[clip]), files))
        list(pool.map(transmit_feed, orders))
    (args.out / "truth.json").write_text(json.dumps(truth, indent=1))
    print(f"{len(library)} references, {sum(len(t['slots']) for t in truth.values())} slots")


if __name__ == "__main__":
    main()
