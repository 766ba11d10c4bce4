"""Which entities two versions of a translog disagree on. Only files that one of them lacks are read."""

from collections.abc import Iterator

import polars as pl

from lakehouse_assets.statements.files import LOG, Files
from lakehouse_assets.statements.parts import Part
from lakehouse_assets.statements.translog import Translog

# A row's `file` and `row` stand for its id and size.
_COMPARED = ["origin", *(name for name in LOG if name != "size")]
_ROWS_IN_MEMORY = 1_000_000


def _outline(part: Part) -> tuple[str, int, str, str]:
    return part.origin, part.rows, part.first, part.last


def touched(before: Translog, after: Translog) -> Iterator[pl.Series | None]:
    """The ids of the entities whose rows differ, file by file. None stands for too many to tell."""
    files = Files(after.storage, after.manifest)
    gone, come = set(before.parts) - set(after.parts), set(after.parts) - set(before.parts)
    kept = {part.path: part for part in gone}
    for part in [part for part in come if part.path in kept]:
        # Only its deletion vector has grown, by rows that were amended.
        gone.remove(kept[part.path])
        come.remove(part)
        is_new = pl.col("position").is_in(files.taken_out(part).implode())
        yield files.log([kept[part.path]], ["entity_id", "position"], where=is_new)["entity_id"].unique()
    # A file that was rewritten keeps its rows in their places, so it is compared with its successor alone.
    earlier, later = ({_outline(part): part for part in parts} for parts in (gone, come))
    pairs = [(earlier[outline], later[outline]) for outline in earlier.keys() & later.keys()]
    others = list((gone | come).difference(*pairs))
    if sum(part.rows for part in others) > _ROWS_IN_MEMORY:
        yield None
        return
    sides = [files.log([part for part in others if part in side], _COMPARED) for side in (gone, come)]
    counted = pl.concat(rows.with_columns(sign=sign) for rows, sign in zip(sides, (-1, 1), strict=True))
    yield counted.group_by(_COMPARED).sum().filter(pl.col("sign") != 0)["entity_id"].unique()
    for pair in pairs:
        old, new = (files.log([part], _COMPARED) for part in pair)
        places = new.select(pl.any_horizontal(pl.col(name).ne_missing(old[name]) for name in _COMPARED)).to_series()
        yield pl.concat([old["entity_id"].filter(places), new["entity_id"].filter(places)]).unique()
