"""Which ids are one entity: a sorted table from each merged id to its canonical id."""

from collections.abc import Sequence
from functools import cached_property
from itertools import count

import polars as pl

from lakehouse_assets.statements.ranges import Range
from lakehouse_assets.statements.text import patched

COLUMNS = {"id": pl.String, "canonical_id": pl.String}


def weight(ids: pl.Expr) -> pl.Expr:
    """nomenklatura's rank of an id: Wikidata's, then its own `NK-`, then any other."""
    return pl.when(ids.str.contains(r"^Q\d+$")).then(3).when(ids.str.starts_with("NK-")).then(2).otherwise(1)


def _find(column: pl.Series, wanted: pl.Series, side: str = "left") -> pl.Series:
    return column.search_sorted(wanted, side)  # type: ignore[call-overload,no-any-return]


class Links:
    def __init__(self, table: pl.DataFrame | None = None, concealed: pl.Series | None = None) -> None:
        self.table = pl.DataFrame(schema=COLUMNS) if table is None else table
        self.concealed = concealed

    @classmethod
    def of_pairs(cls, pairs: pl.DataFrame, preferred: pl.Series | None = None) -> "Links":
        """Join `left` and `right` into clusters, each named by its highest id as nomenklatura does."""
        if pairs.is_empty():
            return cls()
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ends = pl.concat([pairs["left"], pairs["right"]])
        numbers = ends.rank("dense") - 1
        ids = ends.gather(numbers.arg_unique()).sort().rename("id")
        left, right = numbers[: len(pairs)].to_numpy(), numbers[len(pairs) :].to_numpy()
        graph = coo_array((left >= 0, (left, right)), shape=(len(ids), len(ids)))
        nodes = (
            ids.to_frame().with_row_index("place").with_columns(cluster=connected_components(graph, directed=False)[1])
        )
        rank = weight(pl.col("id")).cast(pl.Int64) * 2
        if preferred is not None:
            rank += pl.col("id").is_in(preferred.implode())
        best = (rank * len(ids) + pl.col("place")).max().over("cluster") % len(ids)
        table = nodes.select("id", canonical_id=pl.col("id").gather(best))
        return cls(table.filter(pl.col("id") != pl.col("canonical_id")).rechunk())

    def including(self, own: pl.DataFrame) -> "Links":
        """Add the canonical ids that imported statements brought along."""
        pairs = pl.concat([self.table, own]).rename({"id": "left", "canonical_id": "right"})
        return Links.of_pairs(pairs, own["canonical_id"].filter(~own["canonical_id"].is_in(own["id"].implode())))

    def concealing(self, ids: Sequence[str]) -> "Links":
        """The same clusters, of which none is named by one of these ids or lists it among its referents."""
        concealed = pl.Series(ids, dtype=pl.String)
        is_open = ~pl.col("id").is_in(concealed.implode())
        named = self.table.filter(pl.col("canonical_id").is_in(concealed.implode()), is_open)
        heirs = named.group_by("canonical_id").agg(heir=pl.col("id").sort_by(weight(pl.col("id")), "id").last())
        table = self.table.join(heirs, on="canonical_id", how="left")
        table = table.select("id", canonical_id=pl.coalesce("heir", "canonical_id"))
        table = pl.concat([table, heirs.select(id="canonical_id", canonical_id="heir")])
        return Links(table.filter(pl.col("id") != pl.col("canonical_id")).sort("id").rechunk(), concealed)

    def referents(self, canonical_ids: pl.Series) -> pl.DataFrame:
        members = self.members(canonical_ids)
        return members if self.concealed is None else members.filter(~pl.col("id").is_in(self.concealed.implode()))

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def _by_canonical(self) -> pl.DataFrame:
        return self.table.sort("canonical_id", "id")

    @cached_property
    def _by_hash(self) -> tuple[int, pl.Series, pl.Series]:
        """A seed under which no two ids collide, their sorted hashes, and the row of each."""
        ids = self.table["id"]
        seed = next(seed for seed in count() if ids.hash(seed).n_unique() == len(ids))
        return seed, ids.hash(seed).sort(), ids.hash(seed).arg_sort()

    def canonical(self, ids: pl.Series) -> pl.Series:
        """By binary search on hashes: a join would read the whole table again for every range."""
        if not len(self) or ids.is_empty():
            return ids
        seed, hashes, order = self._by_hash
        wanted = ids.hash(seed)
        near = _find(hashes, wanted).clip(upper_bound=len(self) - 1)
        places = (hashes.gather(near) == wanted).arg_true()
        found = self.table[order.gather(near.gather(places))]
        is_same = found["id"] == ids.gather(places)
        return patched(ids, places.filter(is_same), found["canonical_id"].filter(is_same))

    def arriving(self, within: Range) -> pl.Series:
        """The merged ids whose canonical id lies in the range."""
        return within.of(self._by_canonical, "canonical_id")["id"]

    def members(self, canonical_ids: pl.Series) -> pl.DataFrame:
        """The other ids of these entities."""
        table = self._by_canonical
        if not len(self) or canonical_ids.is_empty():
            return table.clear()
        spans = pl.int_ranges(*(_find(table["canonical_id"], canonical_ids, side) for side in ("left", "right")))
        return table[pl.select(spans.explode(empty_as_null=False)).to_series()]
