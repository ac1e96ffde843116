"""The transmission chains through which `make` airs its feeds."""

from dataclasses import dataclass

MPEG2 = "-c:v mpeg2video -b:v 2500k -g 12 -bf 2"
H264 = "-c:v libx264 -preset veryfast -crf 27 -g 50 -bf 3"
LOGO = "drawbox=iw*.86:ih*.06:iw*.09:ih*.09:white@0.7:fill"
TICKER = (
    "drawbox=0:ih*.86:iw:ih*.14:navy:fill,"
    "drawtext=text='MARKETS CLOSE HIGHER - STORM WARNING FOR THE COAST - LATE WINNER IN THE CUP'"
    ":fontcolor=white:fontsize=h*.08:y=h*.89:x=w-mod(t*90\\,w+tw)"
)


@dataclass(frozen=True)
class Chain:
    """What a broadcaster does to the picture between the master and the viewer.

    In `filters`, {size} and {place} are values from 0 to 1 that depend on the seed, {odd} is true
    during every other clip, and {background} is a file of fillers.
    """

    # "broadcast" is everyday, "hard" deliberate or rare, and "obscured" hides some of the centre.
    tier: str
    filters: str
    encoder: str = H264
    speed: float = 1.0
    packet_loss: float = 0.0


CHAINS = {
    "mpeg2-576i": Chain(
        "broadcast", f"scale=720:576,{LOGO},setdar=16/9,setfield=tff", f"{MPEG2} -flags +ildct+ilme"
    ),
    "mpeg2-480-2997": Chain("broadcast", "scale=720:480,fps=30000/1001,setdar=16/9", MPEG2),
    "h264-720p50": Chain(
        "broadcast", f"scale=1280:720,fps=50,{LOGO}", H264.replace("veryfast", "superfast")
    ),
    "h264-starved": Chain(
        "broadcast", "scale=426:240", "-c:v libx264 -preset veryfast -b:v 120k -g 100 -bf 0"
    ),
    "hevc": Chain(
        "broadcast", LOGO, "-c:v libx265 -preset ultrafast -crf 30 -x265-params log-level=none"
    ),
    "ticker": Chain("broadcast", f"{LOGO},{TICKER}"),
    "letterbox": Chain("broadcast", f"pad=640:480:0:60,{LOGO}"),
    "centre-cut": Chain("broadcast", f"crop=480:360,{LOGO}"),
    "levels": Chain("broadcast", "eq=gamma=1.35:contrast=1.15:saturation=0.6,noise=alls=8:allf=t"),
    "sped-up": Chain("broadcast", "setpts=PTS/1.04,fps=25", speed=1.04),
    "packet-loss": Chain("broadcast", "scale=720:576,setdar=16/9", MPEG2, packet_loss=0.002),
    "squeeze-back": Chain(
        "hard",
        "scale=32*trunc(14+4*{size}):-2,pad=640:360:(ow-iw)*round({place}):0:darkred," + TICKER,
    ),
    "mirror": Chain("hard", "hflip"),
    "inset": Chain(
        "hard",
        "scale=32*trunc(8+4*{size}):-2[small];movie={background}:loop=0,setpts=N/25/TB[back];"
        "[back][small]overlay='(W-w)*if({odd},.9,.1+.5*{place})':30:shortest=1",
    ),
    "switching-bars": Chain(
        "hard",
        "split[a][b];[b]scale=480:270,pad=640:360:80:44[boxed];[a][boxed]overlay=enable='{odd}'",
    ),
    "banner": Chain("obscured", "drawbox=0:ih*(.65+.15*{size}):iw:ih:darkred:fill," + TICKER),
    "zoomed": Chain(
        "obscured",
        "crop=iw*(.75+.15*{size}):ih*(.75+.15*{size}):(iw-ow)*{place}:(ih-oh)/2,scale=640:360",
    ),
    "interpreter": Chain(
        "obscured",
        "null[main];movie={background}:loop=0,setpts=N/25/TB,crop=180:250[person];"
        "[main][person]overlay=(W-w)*round({place}):H-h:shortest=1",
    ),
    "blurred-sides": Chain(
        "obscured",
        "crop=2*trunc(140+60*{size}):360,split[a][b];"
        "[a]scale=640:-2,crop=640:360,boxblur=12[back];[back][b]overlay=(W-w)/2",
    ),
}
