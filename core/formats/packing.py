"""The framing of stored signatures: a format version, then chunks that open one at a time."""

import struct
import zlib
from collections.abc import Sequence

from rerunwatch.core.errors import FormatError

FORMAT = 1
_HEAD = struct.Struct("<BI")  # format, chunks; then each chunk's end, then the chunks


def pack(chunks: Sequence[bytes]) -> bytes:
    ends, end = [], 0
    for chunk in chunks:
        ends.append(end := end + len(chunk))
    return b"".join(
        [_HEAD.pack(FORMAT, len(chunks)), struct.pack(f"<{len(ends)}I", *ends), *chunks]
    )


def unpack(blob: bytes, number: int) -> bytes:
    """One chunk of what `pack` made."""
    try:
        version, count = _HEAD.unpack_from(blob)
        if version != FORMAT:
            raise FormatError(f"signatures have format {version}; this release reads {FORMAT}")
        ends = (0, *struct.unpack_from(f"<{count}I", blob, _HEAD.size))
        body = _HEAD.size + 4 * count
        if len(blob) == body + ends[-1]:
            return blob[body + ends[number] : body + ends[number + 1]]
    except (struct.error, IndexError):
        pass
    raise FormatError("signatures are damaged")


def chunk_count(blob: bytes) -> int:
    """Of what `pack` made, and `unpack` has accepted."""
    return int(_HEAD.unpack_from(blob)[1])


def compressor() -> "zlib._Compress":
    # Small numbers among runs of zeros: looking for longer repeats only costs bits.
    return zlib.compressobj(9, strategy=zlib.Z_RLE)


def deflate(data: bytes) -> bytes:
    stream = compressor()
    return stream.compress(data) + stream.flush()


def inflate(data: bytes) -> bytes:
    try:
        return zlib.decompress(data)
    except zlib.error as error:
        raise FormatError("signatures are damaged") from error
