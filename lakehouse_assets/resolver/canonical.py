"""The canonical ids that follow from a dataset's judgements, and the table in which they are kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from typing import TYPE_CHECKING

from lakehouse_assets.lake import judgement_files, layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.judgement_files import JudgementFile
from lakehouse_assets.lake.manifest import checksum_of

if TYPE_CHECKING:
    from lakehouse_assets.statements.links import Links

LINKS_TAG = "resolver"


@dataclass(frozen=True)
class Judged:
    """The judgements up to some moment. Equal ones give equal links, which are then worked out once."""

    dataset: DatasetFolder
    files: Sequence[JudgementFile]

    @property
    def fingerprint(self) -> str:
        return judgement_files.fingerprint_of(self.files)

    @property
    def last(self) -> str:
        return self.files[-1].name if self.files else ""

    def __hash__(self) -> int:
        return hash((self.dataset.storage.uri, self.fingerprint))

    def __eq__(self, other: object) -> bool:
        return hash(self) == hash(other)

    def links(self) -> "Links":
        return _links(self)


def _stored_links(judged: Judged) -> bytes | None:
    """None if the table is absent or damaged."""
    content = judged.dataset.storage.read(layout.links(judged.fingerprint))
    return content if content and checksum_of(content) == judged.dataset.tags.get(LINKS_TAG).get("checksum") else None


@lru_cache(maxsize=2)
def _links(judged: Judged) -> "Links":
    import polars as pl

    from lakehouse_assets.statements.links import Links

    if not judged.files:
        return Links()
    if stored := _stored_links(judged):
        return Links(pl.read_parquet(stored).rechunk())
    from lakehouse_assets.resolver import judgements

    return judgements.links_of(judgements.read(judged.files, judgements.FIELDS[:3]))


def judged(dataset: DatasetFolder) -> Judged:
    return Judged(dataset, judgement_files.of(dataset))


def store_links(judged: Judged) -> None:
    """Keep the canonical ids as a table, for other engines and to spare each reader the work."""
    storage, key = judged.dataset.storage, layout.links(judged.fingerprint)
    state = judged.dataset.tags.get(LINKS_TAG)
    if state.get("fingerprint") != judged.fingerprint or (judged.files and not _stored_links(judged)):
        counts, checksum = {"merged_ids": 0, "entities": 0}, None
        if judged.files:
            table = judged.links().table
            table.write_parquet(content := BytesIO())
            storage.write(key, content.getvalue())
            checksum = checksum_of(content.getvalue())
            counts = {"merged_ids": len(table), "entities": table["canonical_id"].n_unique()}
        storage.delete(other for other in storage.keys(layout.LINKS) if other != key)
        state = {"fingerprint": judged.fingerprint, "counts": counts, "checksum": checksum}
        judged.dataset.tags.set(LINKS_TAG, state)
