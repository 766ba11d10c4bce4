"""Changing rows of the translog at a cost in proportion to the change, and keeping its files few."""

from collections import defaultdict
from dataclasses import dataclass, replace

import polars as pl

from lakehouse_assets.statements.files import LOG, Files
from lakehouse_assets.statements.parts import COUNTED, Part
from lakehouse_assets.statements.text import patched

AMENDABLE = ["first_seen", "last_seen", "deleted_at", "state"]
_TINY_PART_ROWS, _SMALL_PART_ROWS = 2048, 50_000
_SMALL_PARTS_KEPT = 6


@dataclass
class Amended:
    """What becomes of a part, some of whose rows change."""

    part: Part
    successor: Part | None = None
    moved: pl.DataFrame | None = None
    """The rows that go on in a new part, together with those that leave others."""
    taken_out: pl.Series | None = None
    """The positions for the successor's deletion vector, which is not yet written."""


def amend(files: Files, part: Part, changes: pl.DataFrame) -> Amended:
    """`changes` has the `position` of each row, and its new values."""
    is_few = part.rows > _TINY_PART_ROWS and (part.rows - len(changes)) * 2 > part.stored_rows
    where = pl.col("position").is_in(changes["position"].implode()) if is_few else None
    old = files.log([part], [*LOG, "position"], where=where)
    places = old["position"].search_sorted(changes["position"], "left")
    rows = old.with_columns(patched(old[name], places, changes[name]) for name in AMENDABLE)
    if is_few:
        deleted, edited, merged = (old[name].count() for name in COUNTED)
        left = replace(
            part,
            rows=part.rows - len(old),
            deleted=part.deleted - deleted,
            edited=part.edited - edited,
            merged=part.merged - merged,
        )
        return Amended(part, left, rows, pl.concat([files.taken_out(part), old["position"]]))
    return (
        Amended(part, files.write_part(part.origin, rows)) if part.rows > _TINY_PART_ROWS else Amended(part, moved=rows)
    )


class Edition:
    """The parts that one commit adds and removes."""

    def __init__(self, files: Files, parts: list[Part]) -> None:
        self.added: list[Part] = []
        self.removed: list[Part] = []
        self._files, self._parts = files, parts
        self._moved: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
        self._reduced: dict[Part, pl.Series] = {}

    def take(self, result: Part | Amended) -> None:
        if isinstance(result, Part):
            self.added.append(result)
            return
        self.removed.append(result.part)
        if result.successor and result.taken_out is not None:
            self._reduced[result.successor] = result.taken_out
        elif result.successor:
            self.added.append(result.successor)
        if result.moved is not None:
            self._moved[origin := result.part.origin].append(result.moved)
            if sum(map(len, self._moved[origin])) >= _SMALL_PART_ROWS:
                self._write(origin, pl.concat(self._moved.pop(origin)))

    def _write(self, origin: str, rows: pl.DataFrame) -> None:
        self.added.append(self._files.write_part(origin, rows.sort("entity_id", maintain_order=True)))

    def finish(self) -> None:
        for origin, moved in self._moved.items():
            self._write(origin, pl.concat(moved))
        vectors = self._files.write_vectors(list(self._reduced.values())) if self._reduced else []
        self.added += (replace(part, vector=vector) for part, vector in zip(self._reduced, vectors, strict=True))
        gone = set(self.removed)
        older = [*(part for part in self._parts if part not in gone), *(part for part in self.added if part.vector)]
        for origin in sorted({part.origin for part in self.added}):
            self._fold([part for part in older if part.origin == origin and part.rows < _SMALL_PART_ROWS])

    def _fold(self, parts: list[Part]) -> None:
        """Keep a thousand small writes from making each later one read a thousand files."""
        # Only parts of a like size are folded, so that each row is rewritten just a few times.
        by_size: defaultdict[int, list[Part]] = defaultdict(list)
        for part in parts:
            by_size[max(part.rows, 512).bit_length() // 3].append(part)
        if len(small := max(by_size.values(), key=len, default=[])[:_SMALL_PARTS_KEPT]) == _SMALL_PARTS_KEPT:
            self.removed += (part for part in small if part not in self.added)
            self.added = [part for part in self.added if part not in small]
            self._write(small[0].origin, self._files.log(small, list(LOG)))
