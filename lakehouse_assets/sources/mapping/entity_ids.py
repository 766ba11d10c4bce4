"""Entity ids from key columns, as followthemoney makes them, and the collisions that this can hide."""

import polars as pl

from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.readers.tables import Table
from lakehouse_assets.sources.mapping.language import EntityRule
from lakehouse_assets.statements import engine, hashing

_APART = "\x1f"
# One rule must not give an id to two tuples, nor two rules to different sets of values.
_COLLISION = """
    WITH keys AS (FROM read_parquet($files, hive_partitioning = false)),
    suspects AS (SELECT id FROM keys GROUP BY id HAVING min(hash(cells)) <> max(hash(cells))),
    firsts AS (
        SELECT id, rule, cells, sorted, min((file, line)) AS line FROM keys SEMI JOIN suspects USING (id) GROUP BY ALL
    )
    SELECT a.rule, a.line, a.cells, b.line, b.cells FROM firsts a JOIN firsts b USING (id)
    WHERE (a.line, a.cells) < (b.line, b.cells) AND (a.sorted <> b.sorted OR (a.rule = b.rule AND a.cells <> b.cells))
    ORDER BY b.line, a.line LIMIT 1
"""


class Keys:
    """Of all tables that are mapped together."""

    def __init__(self, *, are_steady: bool) -> None:
        """If they `are_steady`, 101.0 is the key 101, so that an edition from another program keeps the ids."""
        self.are_steady = are_steady
        self._scratch = Scratch()

    def ids(self, table: Table, rule: EntityRule, label: str, rows: pl.DataFrame) -> pl.Series:
        """Null where all key cells are empty."""
        compiled, names = rule.compiled, table.names
        if self.are_steady:
            columns = {compiled.id_column} if compiled.id_column else set(compiled.keys)
            rows = rows.with_columns(table.without_point_zero(rows[names[it]], [it]) for it in columns)
        if compiled.id_column is not None:
            return rows[names[compiled.id_column]]
        cells = [pl.col(names[column]) for column in compiled.keys]
        if len(cells) == 1:
            return hashing.sha1(rows.select(pl.lit(rule.seed) + cells[0]).to_series())
        keys = rows.select(
            "line",
            cells=pl.concat_str([cell.fill_null("") for cell in cells], separator=_APART),
            sorted=pl.concat_list(cells).list.drop_nulls().list.sort().list.join(_APART),
        )
        joined = pl.col("cells" if rule.key_separator else "sorted").str.replace_all(
            _APART, (rule.key_separator or "").replace("$", "$$")
        )
        ids = hashing.sha1(keys.select(pl.when(pl.col("sorted") != "").then(pl.lit(rule.seed) + joined)).to_series())
        keys.with_columns(id=ids, rule=pl.lit(label), file=pl.lit(table.name)).drop_nulls("id").write_parquet(
            self._scratch.file(".parquet"), compression="lz4"
        )
        return ids

    def collision(self) -> str | None:
        """A sentence on the first two rows whose different keys give one id."""
        files = [engine.literal_path(path) for path in self._scratch.path.iterdir()]
        if not files:
            return None
        with engine.connect(memory_limit="512MB", temp_directory=str(self._scratch.file())) as connection:
            collision = connection.execute(_COLLISION, {"files": files}).fetchone()
        if not collision:
            return None
        label, (file, first_line), first, (second_file, second_line), second = collision
        other = "" if second_file == file else f" of {second_file}"
        return (
            f"{file}: the keys ({first.replace(_APART, ', ')}) in line {first_line} and "
            f"({second.replace(_APART, ', ')}) in line {second_line}{other} give the same id, which merges their "
            f'entities: add `key_separator: "|"` to the entity "{label.partition(" ")[2]}".'
        )
