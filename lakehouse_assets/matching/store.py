"""The lake as a nomenklatura Store, for its matchers, enrichers and screens."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import polars as pl
from followthemoney import Dataset, StatementEntity
from nomenklatura.duck import STATEMENT_COLUMNS
from nomenklatura.resolver import Linker
from nomenklatura.store import DuckDBBatchStore, Store

from lakehouse_assets.entities.assembly import Entities, listed
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.resolver.scope import Scope
from lakehouse_assets.statements import engine
from lakehouse_assets.statements.links import Links
from lakehouse_assets.statements.snapshot import Section

LakeStore = Store[Dataset, StatementEntity]


class LakeLinker(Linker[StatementEntity]):
    """nomenklatura's Linker, with the canonical ids that the exports have."""

    def __init__(self, links: Links) -> None:
        self._clusters: dict[str, tuple[str, ...]] = {}
        self._links = Links()
        super().__init__(self._clusters)
        self.follow(links)

    def follow(self, links: Links) -> set[str]:
        """Take on newer links. Gives the ids whose cluster has changed."""
        changed = pl.concat([self._links.table, links.table]).unique(keep="none")
        ids = pl.concat([changed["id"], changed["canonical_id"]]).unique()
        for id_ in ids:
            self._clusters.pop(id_, None)
        members = links.members(links.canonical(ids).unique())
        for canonical, merged in members.group_by("canonical_id").agg("id").iter_rows():
            cluster = (canonical, *merged)
            self._clusters.update(dict.fromkeys(cluster, cluster))
        self._links = links
        return set(ids)


class _Everything(Dataset):
    """A scope that takes in every statement, whichever dataset it names as its own."""

    leaf_names: set[str] = set()


def statements_of(section: Section) -> pl.DataFrame:
    """As they are stored, since a Store applies its linker itself. It can't take a schema that lost a conflict."""
    rows = listed(Entities(section).statements).with_columns(value="stored_value")
    rows = rows.select(*STATEMENT_COLUMNS).with_columns(pl.col("schema", "prop").cast(pl.String))
    return rows.unique("id", keep="first", maintain_order=True)


@contextmanager
def over(name: str, linker: LakeLinker, statements: Iterable[pl.DataFrame]) -> Iterator[LakeStore]:
    with Scratch() as scratch, engine.connect(str(scratch.file(".duckdb")), memory_limit="2GB") as connection:
        columns = ", ".join(f'"{column}" {kind}' for column, kind in STATEMENT_COLUMNS.items())
        connection.execute(f"CREATE TABLE statements ({columns})")
        for rows in statements:
            connection.from_arrow(rows.to_arrow()).insert_into("statements")
        everything = _Everything({"name": name, "title": name})
        named = connection.sql("SELECT DISTINCT dataset FROM statements").fetchall()
        everything.leaf_names = {name, *(row[0] for row in named)}
        yield DuckDBBatchStore[Dataset, StatementEntity](everything, linker, connection, "statements")


@contextmanager
def store(dataset: DatasetFolder, others: Sequence[str] = ()) -> Iterator[LakeStore]:
    """A read-only copy of the dataset and any others as they are now, with the dataset's merges applied."""
    scope = Scope(dataset, others)
    with over(dataset.name, LakeLinker(scope.links), scope.snapshot.sweep(statements_of)) as opened:
        yield opened
