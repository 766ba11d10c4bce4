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
        spellings = {spelling for name in names for spelling in _spellings(name)}
        self._names = "|".join(map(re.escape, sorted(spellings)))
        whole_ids = "|".join(re.escape(spelling) for id_ in sorted(ids) for spelling in _spellings(id_))
        self._pattern = re.compile(
            "|".join(filter(None, [self._names, rf'(?:^|["\',;\t])(?-i:{whole_ids})(?:$|[\\"\',;\t\r])'])), re.I | re.M
        )

    def is_in_value(self) -> pl.Expr:
        lowered = [name.lower() for name in self.names]
        return pl.col("value").str.to_lowercase().str.contains_any(lowered) if lowered else pl.col("value").is_null()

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
