"""Applying a mapping's queries to a table, a block of rows at a time."""

import codecs
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import polars as pl
from followthemoney import registry

from lakehouse_assets import limits
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.parallel import threaded
from lakehouse_assets.readers import cleaning
from lakehouse_assets.readers.delimited import RowBlock
from lakehouse_assets.readers.rows import Checked, problems, quoted, with_text
from lakehouse_assets.readers.tables import Table
from lakehouse_assets.sources.mapping.entity_ids import Keys
from lakehouse_assets.sources.mapping.language import EntityRule, MappingQuery
from lakehouse_assets.sources.mapping.values import Values
from lakehouse_assets.statements import ontology

_NAMES = "namesMentioned"


@dataclass
class _Mapped:
    """What one entity rule made of a block. `ids` is null for the rows that gave no entity."""

    ids: pl.Series
    names: list[pl.DataFrame]


@dataclass
class _Result:
    frames: list[pl.DataFrame] = field(default_factory=list)
    problems: list[pl.DataFrame] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


def _is_among(column: str, values: list[str | None]) -> pl.Expr:
    return pl.col(column).is_in([value for value in values if value is not None]).fill_null(None in values)


def _as_values(ids: pl.Series) -> pl.DataFrame:
    """Ids in the shape of a property's values. They need no cleaning."""
    return ids.to_frame("value").with_row_index("row").with_columns(cleaned="value")


class TableMapper:
    """The queries that read one table, or one sheet of it."""

    def __init__(self, table: Table, queries: list[MappingQuery]) -> None:
        self.table, self.queries, self.keys = table, queries, Keys(table)
        self.counts: Counter[str] = Counter()
        self.is_exhausted = True
        self._values = {
            prop: Values(prop, table, rule.decimals.get(prop.prop.name))
            for query in queries
            for rule in query.entities
            for prop in rule.compiled.properties
        }

    def run(self, first_rows: int | None = None) -> Iterator[Checked]:
        blocks: Iterable[RowBlock] = self.table.blocks()
        if first_rows is not None:
            found = list(islice(blocks, 2))
            self.is_exhausted = sum(len(block.rows) for block in found) <= first_rows
            blocks = [RowBlock(block.rows[:first_rows], block.lines, block.problems) for block in found[:1]]
        for block, result in threaded(self._block, blocks):
            self.counts += result.counts
            yield Checked(result.frames, with_text([block.problems, *result.problems], block.lines))
        self.keys.refuse_collisions()

    def _block(self, block: RowBlock) -> tuple[RowBlock, _Result]:
        all_rows, names, result = self.table.sanitised(block.rows), self.table.names, _Result()
        result.counts["rows"] = len(all_rows) + len(block.problems)
        for number, query in enumerate(self.queries):
            tests = [_is_among(names[column], values) for column, values in query.filters.items()]
            tests += [~_is_among(names[column], values) for column, values in query.filters_not.items()]
            rows = all_rows.filter(*tests) if tests else all_rows
            result.counts["passed"] += len(rows)
            mapped: dict[str, _Mapped] = {}
            for rule in query.entities if len(rows) else []:
                ids = self.keys.ids(rule, f"{number} {rule.compiled.name}", rows)
                mapped[rule.compiled.name] = self._entity(rule, rows, ids, mapped, result)
        return block, result

    def _properties(
        self, rule: EntityRule, rows: pl.DataFrame, ids: pl.Series, mapped: dict[str, _Mapped], result: _Result
    ) -> dict[str, pl.DataFrame]:
        """For each property, its `row`, `value` as given and `cleaned`."""
        schema = rule.compiled.schema
        own_id = pl.lit(ids).gather(pl.col("row"))
        found: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)

        def countries() -> pl.DataFrame:
            props = [prop for prop in map(schema.properties.__getitem__, found) if prop.type == registry.country]
            known = [frame for prop in props if prop.matchable for frame in found[prop.name]]
            codes = pl.concat([pl.DataFrame(schema={"row": pl.UInt32, "value": str, "cleaned": str}), *known])
            return codes.group_by("row").agg(countries=pl.col("cleaned").sort().str.join(" "))

        for prop in sorted(rule.compiled.properties, key=lambda prop: prop.prop.type != registry.country):
            if prop.entity is None:
                given = self._values[prop].given(rows).filter(own_id.is_not_null())
                given = given.with_columns(cleaned=self._values[prop].cleaned(given, countries))
            else:
                given = _as_values(mapped[prop.entity].ids).drop_nulls()
                for names in mapped[prop.entity].names if _NAMES in schema.properties else []:
                    again = cleaning.unless_plain(names["cleaned"], registry.name.clean)
                    found[_NAMES].append(names.with_columns(value=again, cleaned=again).drop_nulls())
            is_bad, cause = pl.col("cleaned").fill_null("") == "", cleaning.EXPECTED.get(prop.prop.type.name, "valid")
            if prop.prop.type == registry.entity:
                is_bad, cause = pl.col("cleaned").eq_missing(own_id), "another entity, but this one itself"
            if len(bad := given.filter(is_bad & (pl.col("value").str.strip_chars() != ""))):
                bad = bad.with_columns(rows["line"].gather(bad["row"]))
                reason = pl.format(f"{prop.prop.name} {{}} is not {cause}", quoted("value"))
                result.problems.append(problems(bad, reason, is_whole=False))
            found[prop.prop.name].append(given.filter(~is_bad))
        return {name: pl.concat(frames) for name, frames in found.items()}

    def _entity(
        self, rule: EntityRule, rows: pl.DataFrame, ids: pl.Series, mapped: dict[str, _Mapped], result: _Result
    ) -> _Mapped:
        compiled, schema = rule.compiled, rule.compiled.schema
        own_cells = [self.table.names[column] for prop in compiled.properties for column in prop.refs]
        is_unusable = ids.str.len_bytes().fill_null(limits.ID_BYTES + 1) > limits.ID_BYTES
        if is_unusable.any():
            ids = ids.set(is_unusable, None)
            if own_cells and not any(prop.required for prop in compiled.properties):
                lost = rows.filter(is_unusable).filter(pl.any_horizontal(pl.col(set(own_cells)).is_not_null()))
                reason = pl.lit(f'the entity "{compiled.name}" has values, but an empty key or too long an id')
                result.problems.append(problems(lost, reason, is_whole=False))
        result.counts["keyed"] += len(ids) - ids.null_count()
        found = self._properties(rule, rows, ids, mapped, result)
        for prop in compiled.properties:
            if prop.required:
                lacks_it = pl.repeat(True, len(ids), eager=True).scatter(found[prop.prop.name]["row"].unique(), False)
                ids = ids.set(lacks_it, None)
        names = [frame for name, frame in found.items() if schema.properties[name].type == registry.name]
        is_made = pl.lit(ids).gather(pl.col("row")).is_not_null()

        found[ontology.ID] = _as_values(ids)
        statements = pl.concat(frame.with_columns(prop=pl.lit(name, ontology.PROP)) for name, frame in found.items())
        statements = (statements.filter(is_made) if ids.has_nulls() else statements).sort("row", maintain_order=True)
        statements = statements.with_columns(
            entity_id=ids.gather(statements["row"]), schema=pl.lit(schema.name, ontology.SCHEMA)
        )
        result.frames.append(cleaning.keep_original(statements).drop("row"))
        result.counts["entities"] += len(ids) - ids.null_count()
        return _Mapped(ids, [frame.filter(is_made) for frame in names])


def mappers(queries: list[MappingQuery], path: Path, name: str) -> list[TableMapper]:
    """Open the table for each sheet that the queries read, and check its header."""
    encoding, *others = {codecs.lookup(it.encoding).name: it.encoding for it in queries if it.encoding}.values() or [
        None
    ]
    if others:
        raise InvalidInput(
            f"{name}: the mapping's queries read it as {encoding} and as {others[0]}: name one encoding."
        )
    found = []
    for sheet in dict.fromkeys(query.sheet for query in queries):
        group = [query for query in queries if query.sheet == sheet]
        columns = sorted({column for query in group for column in query.columns})
        found.append(TableMapper(Table(path, name, columns, encoding=encoding, sheet=sheet), group))
    return found


def refuse_if_barren(used: list[TableMapper]) -> None:
    counts = sum((mapper.counts for mapper in used), Counter[str]())
    if counts["rows"] and not counts["entities"]:
        cause = (
            "a `required` property is empty or invalid in every row"
            if counts["keyed"]
            else "the key columns are empty in every row"
            if counts["passed"]
            else "no row is well-formed and passes the `filters`"
        )
        raise InvalidInput(
            f"{used[0].table.name}: the mapping makes no entity of its {counts['rows']:,} rows: {cause}."
        )
