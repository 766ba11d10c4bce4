"""What lies inside what among a dataset's documents, now or at any time that is kept."""

from collections.abc import Collection, Mapping
from datetime import datetime

import polars as pl

from lakehouse_assets.lake.archive import is_checksum
from lakehouse_assets.statements import ontology, schema
from lakehouse_assets.statements.snapshot import Snapshot

PARTS = ["Page", "Mention"]


def ever(snapshot: Snapshot, where: pl.Expr) -> pl.DataFrame:
    """The statements that match, retracted ones too."""
    return pl.concat([schema.empty(), *snapshot.scan(list(schema.REQUIRED), where, since=datetime.min)])


def ancestors(parents: Mapping[str, str], id_: str) -> list[str]:
    """The nearest first. Parents that form a circle are followed once around."""
    found = [id_]
    while (parent := parents.get(found[-1])) and parent not in found:
        found.append(parent)
    return found[1:]


class Tree:
    def __init__(self, snapshot: Snapshot) -> None:
        is_inner = ontology.by_schema(lambda kind: kind.is_a("Document") or kind.name in PARTS)
        self._inside = ever(snapshot, pl.col("prop").is_in(["document", "parent"]) & is_inner)
        files = ever(snapshot, pl.col("prop").is_in(["contentHash", "csvHash", "fileName"]))
        self._hashes = files.remove(prop="fileName")
        self._workbooks = files.filter(schema="Workbook")["entity_id"]
        self.names = dict(files.filter(prop="fileName").select("entity_id", "value").iter_rows())
        self._parents = dict(self._inside.filter(prop="parent").select("entity_id", "value").iter_rows())

    def path(self, id_: str) -> str:
        return "/".join(self.names.get(each, each) for each in reversed([id_, *ancestors(self._parents, id_)]))

    def checksums(self, ids: Collection[str], *, of_others: bool = False) -> set[str]:
        is_one = pl.col("entity_id").is_in(list(ids))
        return set(filter(is_checksum, self._hashes.filter(~is_one if of_others else is_one)["value"]))

    def holders(self, checksums: Collection[str]) -> set[str]:
        return set(self._hashes.filter(pl.col("value").is_in(list(checksums)))["entity_id"])

    def homes(self, ids: Collection[str]) -> dict[str, str]:
        """The document of each page, sheet and mention among the ids."""
        is_sheet = (pl.col("schema") == "Table") & pl.col("value").is_in(self._workbooks.implode())
        rows = self._inside.filter(pl.col("entity_id").is_in(list(ids)), (pl.col("prop") == "document") | is_sheet)
        return dict(rows.select("entity_id", "value").iter_rows())

    def with_contents(self, ids: set[str]) -> set[str]:
        """With their pages, their mentions and the documents inside them."""
        while inner := set(self._inside.filter(pl.col("value").is_in(list(ids)))["entity_id"]) - ids:
            ids = ids | inner
        return ids

    def containers(self, ids: Collection[str]) -> set[str]:
        """The checksums of the packages and mails that these documents were taken out of."""
        return self.checksums({parent for id_ in ids for parent in ancestors(self._parents, id_)} - set(ids))
