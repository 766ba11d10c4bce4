"""Delta's deletion vectors: the rows of a translog file that no longer count, so that it need not be rewritten."""

import base64
import string
import struct
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from uuid import UUID, uuid4

from pyroaring import BitMap64

from lakehouse_assets.lake import layout

PREFIX = f"{layout.TRANSLOG}/deletion_vector_"
_VERSION, _MAGIC = b"\x01", struct.pack("<I", 1681511377)
# Python 3.11 has Z85 only as base 85 under another alphabet.
_B85 = string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~"
_Z85 = string.digits + string.ascii_lowercase + string.ascii_uppercase + ".-:+=^!/*?&<>()[]{}@%$#"
FIELDS = ("pathOrInlineDv", "offset", "sizeInBytes", "cardinality")
"""What Delta calls the fields of a `Vector`."""


class Vector(NamedTuple):
    """Where one lies."""

    file: str
    offset: int
    size: int
    rows: int

    @property
    def key(self) -> str:
        return key_of(self.file)

    def positions(self, content: bytes) -> Sequence[int]:
        """Raises ValueError if the file's content is damaged."""
        stored = content[self.offset : self.offset + self.size + 8]
        if stored != _framed(stored[4:-4]) or not stored.startswith(_MAGIC, 4):
            raise ValueError("its checksum is wrong")
        return BitMap64.deserialize(stored[8:-4]).to_array()


def key_of(file: str) -> str:
    return f"{PREFIX}{UUID(bytes=base64.b85decode(file.translate(str.maketrans(_Z85, _B85))))}.bin"


def _framed(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data + struct.pack(">I", zlib.crc32(data))


def pack(positions: Iterable[Iterable[int]]) -> tuple[bytes, list[Vector]]:
    """One file with a vector for each set of row numbers."""
    file = base64.b85encode(uuid4().bytes).decode().translate(str.maketrans(_B85, _Z85))
    content, vectors = bytearray(_VERSION), []
    for bitmap in map(BitMap64, positions):
        bitmap.run_optimize()
        data = _MAGIC + bitmap.serialize()
        vectors.append(Vector(file, len(content), len(data), len(bitmap)))
        content += _framed(data)
    return bytes(content), vectors
