"""A case as files. These block, and making an MP4 decodes, so a daemon leaves it to a worker."""

import tempfile
from collections.abc import Iterator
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
        try:  # PDF/A is meant for records, and refuses a letter that it would have to leave out
            return typst.compile(str(Path(folder, "main.typ")), format="pdf", pdf_standards="a-2b")
        except typst.TypstError as error:
            if "could not be displayed" not in error.message:
                raise
            raise UserError(f"install a font such as Noto: {error.message}") from None


def save_mp4(settings: Settings, case: EvidenceCase, path: Path) -> bool:
    """Whether video was kept. The file appears whole or not at all."""
    if not case.airing:
        return False
    with tempfile.TemporaryDirectory(prefix=".evidence-", dir=path.parent) as folder:
        if not (clip := KeptProof(settings).clips.file(case.airing.id, Path(folder))):
            return False
        try:
            write_mp4(clip, draft := Path(folder, "draft.mp4"))
        except MediaError as error:
            raise UserError(f"the clip of airing {case.airing.id} {error}") from None
        draft.replace(path)
    return True


def save(store: Store, settings: Settings, case: EvidenceCase, folder: Path) -> Iterator[Path]:
    """Write a case's files, and give each path as it is done."""
    folder.mkdir(parents=True, exist_ok=True)
    (sheet := folder / f"{case.name}.pdf").write_bytes(pdf(store, settings, case))
    yield sheet
    if save_mp4(settings, case, video := folder / f"{case.name}.mp4"):
        yield video
