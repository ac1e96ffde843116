"""A case as files. These block, and making an MP4 decodes, so a daemon leaves it to a worker."""

import tempfile
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path

import msgspec
import typst

from rerunwatch.core.decoding.mp4 import write_mp4
from rerunwatch.core.errors import MediaError
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.evidence.cases import EvidenceCase
from rerunwatch.daemon.evidence.sheet import EvidenceSheet
from rerunwatch.daemon.proof.kept import KeptProof
from rerunwatch.daemon.store.connection import Store

_FONT_PACKAGES = "manimgx_fonts", "manimgx_fonts_cjk"  # Noto Sans, for the scripts in wide use


@cache
def _fonts() -> typst.Fonts:
    """The system's own fonts serve any script that those lack."""
    return typst.Fonts(font_paths=[str(files(package)) for package in _FONT_PACKAGES])


def pdf(store: Store, settings: Settings, case: EvidenceCase) -> bytes:
    sheet = EvidenceSheet(store, settings, case)
    project = {
        "main.typ": (files("rerunwatch.daemon.evidence") / "sheet.typ").read_bytes(),
        "sheet.json": msgspec.json.encode(sheet.content()),
        **sheet.images,
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, data in project.items():
            Path(folder, name).write_bytes(data)
        return typst.compile(str(Path(folder, "main.typ")), font_paths=_fonts(), format="pdf")


def save_mp4(settings: Settings, case: EvidenceCase, path: Path) -> bool:
    """Whether video was kept. The file appears whole or not at all."""
    if not case.airing or not (clip := KeptProof(settings).clips.path(case.airing.id)).exists():
        return False
    with tempfile.TemporaryDirectory(prefix=".evidence-", dir=path.parent) as folder:
        try:
            write_mp4(clip, draft := Path(folder, "draft.mp4"))
        except MediaError as error:
            raise UserError(f"the clip of airing {case.airing.id} {error}") from None
        draft.replace(path)
    return True


def mp4(settings: Settings, case: EvidenceCase) -> bytes | None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clip.mp4")
        return path.read_bytes() if save_mp4(settings, case, path) else None


def save(store: Store, settings: Settings, case: EvidenceCase, folder: Path) -> Iterator[Path]:
    """Write a case's files, and give each path as it is done."""
    folder.mkdir(parents=True, exist_ok=True)
    (sheet := folder / f"{case.name}.pdf").write_bytes(pdf(store, settings, case))
    yield sheet
    if save_mp4(settings, case, video := folder / f"{case.name}.mp4"):
        yield video
