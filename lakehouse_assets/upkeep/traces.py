"""Finding where an entity is still named: in other entities, in tables, in files that were dropped."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

import polars as pl

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.readers import streams

_OVERLAP = 4096


class Traces:
    def __init__(self, ids: Collection[str], names: Collection[str]) -> None:
        self.ids, self.names = set(ids), set(names)
        # JSON may escape a name, and a reject holds JSON inside JSON.
        found = [_pattern(spelling, name) for name in sorted(names) for spelling in _spellings(name)]
        whole_ids = "|".join(re.escape(spelling) for id_ in sorted(ids) for spelling in _spellings(id_))
        found.append(rf"""(?:^|["',;\t])(?-i:{whole_ids})(?:$|[\\"',;\t\r])""")
        self._pattern = re.compile("|".join(found), re.I | re.M)

    def is_in_value(self) -> pl.Expr:
        patterns = "|".join(_pattern(name, name) for name in self.names)
        return pl.col("value").str.contains(f"(?i){patterns}") if patterns else pl.col("value").is_null()

    def is_in(self, text: str) -> bool:
        return bool(self._pattern.search(text))

    def is_in_file(self, storage: Storage, key: str) -> bool:
        with Scratch() as scratch, suppress(InvalidInput, pl.exceptions.PolarsError):
            path = storage.fetch(key, scratch.file)
            with path.open("rb") as stream:
                head, content = streams.peek(streams.blocks(stream, key))
                if head.startswith(b"PAR1"):
                    (path := scratch.file()).write_bytes(b"".join(content))
                    batches = pl.scan_parquet(path, glob=False).collect_batches()
                    return any(self.is_in(str(batch.rows())) for batch in batches)
                return any(map(self.is_in, _texts(head, content)))
        # What can't be read can't be cleared.
        return True


def _pattern(spelling: str, name: str) -> str:
    """A name may be broken over lines. One of a single word must stand alone, or "Al" would erase every "also"."""
    words = (
        re.sub(r"([^\w\s<>]|_)", lambda char: f"\\x{ord(char[0]):02x}" if char[0].isascii() else char[0], word)
        for word in spelling.split()
    )
    pattern = r"\s+".join(words) or "$^"
    is_one_word = len(name.split()) == 1 and max(name) < "\u0e00"
    return rf"(?:^|\W|\\[nrt]){pattern}(?:$|\W)" if is_one_word else pattern


def _spellings(text: str) -> Iterator[str]:
    yield text
    for ascii_only in (True, False):
        escaped = json.dumps(text, ensure_ascii=ascii_only)[1:-1]
        yield from (escaped, json.dumps(escaped, ensure_ascii=False)[1:-1])


def _texts(head: bytes, content: Iterator[bytes]) -> Iterator[str]:
    from lakehouse_assets.readers.delimited import encoding_of

    encoding, tail = encoding_of([head]), b""
    for block in content:
        yield (tail + block).decode(encoding, "replace")
        tail = block[-_OVERLAP:]
