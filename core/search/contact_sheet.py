"""A ranking as a picture, like the first paper's figures 6 and 7: the clip, then its matches."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rerunwatch.core.analysis import files
from rerunwatch.core.pictures import images
from rerunwatch.core.pictures.planes import Bytes
from rerunwatch.core.search.ranking import Ranking, Result

COLUMNS, MAX_ROWS = 5, 50
TILE_WIDTH, TILE_HEIGHT, GAP, CAPTION = 160, 90, 6, 26
MAX_NAME = 60
PAPER, INK, ABSENT = "white", "#202020", "#e4e4e4"


def save_contact_sheet(ranking: Ranking, path: files.Path) -> None:
    """Each column is one moment of the clip. The suffix gives the format; without one, PNG."""
    clip, (start_s, end_s) = ranking.clip, ranking.looked_up
    times = (start_s + (np.arange(COLUMNS) + 0.5) / COLUMNS * (end_s - start_s)).tolist()
    query: list[Bytes | None] = [
        images.to_rgb(clip.pictures.nearest(time), clip.views[0], TILE_WIDTH, TILE_HEIGHT)
        for time in times
    ]
    rows = [(f"Query ({ranking.method}), {start_s:.2f} to {end_s:.2f} s", query)]
    for number, result in enumerate(ranking.results[:MAX_ROWS], 1):
        name = " ".join(result.reference.split())
        name = name if len(name) <= MAX_NAME else name[: MAX_NAME - 3] + "..."
        place = f"{result.start_s:.2f} to {result.end_s:.2f} s"
        caption = f"#{number}  {name}, {place}, distance {result.distance:.3f}"
        rows.append((caption, [_thumbnail(result, time) for time in times]))
    _draw(rows).save(path, None if Path(path).suffix else "PNG")


def _thumbnail(result: Result, time: float) -> Bytes | None:
    signatures, time = result.place.reference.signatures, result.place.line.to_reference(time)
    return signatures.thumbnail(time) if 0 <= time <= signatures.duration_s else None


def _draw(rows: list[tuple[str, list[Bytes | None]]]) -> Image.Image:
    size = GAP + COLUMNS * (TILE_WIDTH + GAP), GAP + len(rows) * (CAPTION + TILE_HEIGHT)
    sheet = Image.new("RGB", size, PAPER)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for row, (caption, tiles) in enumerate(rows):
        top = CAPTION + row * (CAPTION + TILE_HEIGHT)
        draw.text((GAP, top - 19), caption, INK, font)
        for column, pixels in enumerate(tiles):
            tile = Image.new("RGB", (1, 1), ABSENT) if pixels is None else Image.fromarray(pixels)
            corner = GAP + column * (TILE_WIDTH + GAP), top
            sheet.paste(tile.resize((TILE_WIDTH, TILE_HEIGHT)), corner)
    return sheet
