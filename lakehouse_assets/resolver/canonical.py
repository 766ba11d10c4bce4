"""The canonical ids that follow from a dataset's judgements, and the table in which they are kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO

from lakehouse_assets import resolver, statements
from lakehouse_assets.lake import judgement_files, layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.judgement_files import JudgementFile
from lakehouse_assets.lake.manifest import checksum_of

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

    def stored_links(self) -> bytes | None:
        """None if the table is absent or damaged."""
        content = self.dataset.storage.read(layout.links(self.fingerprint))
        return content if content and checksum_of(content) == self.dataset.tags.get(LINKS_TAG).get("checksum") else None

    @lru_cache(maxsize=2)  # noqa: B019
    def links(self) -> "statements.links.Links":
        import polars as pl

        if not self.files:
            return statements.links.Links()
        if stored := self.stored_links():
            return statements.links.Links(pl.read_parquet(stored).rechunk())
        return resolver.judgements.links_of(resolver.judgements.verdicts(self.files))


def judged(dataset: DatasetFolder) -> Judged:
    return Judged(dataset, judgement_files.of(dataset))


def store_links(judged: Judged) -> None:
    """Keep the canonical ids as a table, for other engines and to spare each reader the work."""
    storage, key = judged.dataset.storage, layout.links(judged.fingerprint)
    state = judged.dataset.tags.get(LINKS_TAG)
    if state.get("fingerprint") != judged.fingerprint or (judged.files and not judged.stored_links()):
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
