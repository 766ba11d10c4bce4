"""Opening Word, Excel and PowerPoint files that have a password."""

from contextlib import suppress
from pathlib import Path

import msoffcrypto

from lakehouse_assets.sources.ingest.content import LOCKED, Hindered
from lakehouse_assets.sources.ingest.reading import Reading

# Office encrypts with these when a file is only protected against changes.
_BUILT_IN = ["VelvetSweatshop", "/01Hannes Ruescher/01"]


def decrypted(reading: Reading) -> Path:
    target = reading.new_file()
    for password in [*reading.passwords, *_BUILT_IN]:
        # A wrong password shows as an error of any kind.
        with suppress(Exception), reading.path.open("rb") as stream, target.open("wb") as copy:
            office = msoffcrypto.OfficeFile(stream)
            office.load_key(password=password)
            office.decrypt(copy)
            return target
    raise Hindered(LOCKED)
