"""Applying queries to one table, a block of rows at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import polars as pl
from followthemoney import Property, Schema, registry

from lakehouse_assets import limits
from lakehouse_assets.parallel import threaded
from lakehouse_assets.readers import cleaning
from lakehouse_assets.readers.lookups import Lookups
from lakehouse_assets.readers.rows import Checked, RowBlock, problems, value_problems, with_text
from lakehouse_assets.readers.tables import APART, Table
from lakehouse_assets.sources.mapping.entity_ids import Keys
from lakehouse_assets.sources.mapping.language import EntityRule, MappingQuery
from lakehouse_assets.sources.mapping.values import Values
from lakehouse_assets.statements import ontology

_NAMES = "namesMentioned"
_UNPAIRED = "joins columns of which one has several values: map them in a query whose `records` they are"
_IS_INVALID = pl.col("cleaned").fill_null("") == ""


@dataclass
class _Mapped:
    """What one entity rule made of a block. `ids` is null for the rows that gave no entity."""

    ids: pl.Series
    names: list[pl.DataFrame]


@dataclass
class _Result:
    frames: list[pl.DataFrame] = field(default_factory=list)
    problems: list[pl.DataFrame] = field(default_factory=list)
    spoiled: list[pl.DataFrame] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


def _is_among(table: Table, column: str, values: list[str | None]) -> pl.Expr:
    cells, texts = table.cells(column), [value for value in values if value is not None]
    found = (
        cells.str.split(APART).list.eval(pl.element().is_in(texts)).list.any()
        if table.has_lists
        else cells.is_in(texts)
    )
    return found.fill_null(None in values)


def _first(blocks: Iterable[RowBlock], count: int) -> Iterator[RowBlock]:
    for block in blocks:
        yield RowBlock(block.rows[:count], block.lines, block.problems)
        if (count := count - len(block.rows)) < 0:
            return


def _as_values(ids: pl.Series) -> pl.DataFrame:
    """Ids in the shape of a property's values. They need no cleaning."""
    return ids.to_frame("value").with_row_index("row").with_columns(cleaned="value")


def _targets(schema: Schema) -> list[str]:
    return [name for name, prop in schema.properties.items() if not prop.stub]


def _moved(schema: Schema, given: pl.DataFrame) -> Iterator[tuple[Property, pl.DataFrame]]:
    """The values that a lookup gives to other properties, each cleaned as that one's type asks."""
    for (name,), rows in given.filter(pl.col("moved_to").is_in(_targets(schema))).group_by("moved_to"):
        clean = partial(cleaning.clean, (prop := schema.properties[name]).type.name)
        yield prop, rows.with_columns(cleaned=cleaning.per_distinct(rows["looked_up"], clean))


class TableMapper:
    """The queries that read one table, or one sheet of it."""

    def __init__(self, table: Table, queries: list[MappingQuery], keys: Keys, lookups: Lookups) -> None:
        self.table, self.queries, self.keys = table, queries, keys
        self.counts: Counter[str] = Counter()
        self._values = {
            prop: Values(prop, table, rule.decimals.get(prop.prop.name), lookups, keys.are_steady)
            for query in queries
            for rule in query.entities
            for prop in rule.compiled.properties
        }

    def run(self, first_rows: int | None = None) -> Iterator[Checked]:
        blocks = self.table.blocks() if first_rows is None else _first(self.table.blocks(), first_rows)
        for block, result in threaded(self._block, blocks):
            self.counts += result.counts
            yield Checked(result.frames, with_text([block.problems, *result.problems], block.lines), result.spoiled)

    def _block(self, block: RowBlock) -> tuple[RowBlock, _Result]:
        all_rows, result = self.table.sanitised(block.rows), _Result()
        result.counts["read"] = len(block.rows)
        result.counts["rows"] = len(all_rows) + len(block.problems)
        for query in self.queries:
            tests = [_is_among(self.table, column, values) for column, values in query.filters.items()]
            tests += [~_is_among(self.table, column, values) for column, values in query.filters_not.items()]
            rows = all_rows.filter(*tests) if tests else all_rows
            result.counts["passed"] += len(rows)
            result.counts[f"rows {query.number}"] += len(all_rows)
            mapped: dict[str, _Mapped] = {}
            for rule in query.entities if len(rows) else []:
                ids = self.keys.ids(self.table, rule, label := f"{query.number} {rule.compiled.name}", rows)
                mapped[rule.compiled.name] = self._entity(label, rule, rows, ids, mapped, result)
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

        def take(prop: Property, given: pl.DataFrame, is_bad: pl.Expr, cause: pl.Expr) -> None:
            if len(bad := given.filter(is_bad & (pl.col("value").str.strip_chars() != ""))):
                bad = bad.with_columns(
                    rows["line"].gather(bad["row"]), prop=pl.lit(prop.name), prop_type=pl.lit(prop.type.name)
                )
                result.problems.append(value_problems(bad, cause))
                spoiled = bad.select(entity_id=own_id, prop=pl.col("prop").cast(ontology.PROP), value=pl.lit(""))
                result.spoiled.append(spoiled.drop_nulls())
            found[prop.name].append(given.filter(~is_bad).select("row", "value", "cleaned"))

        for prop in sorted(rule.compiled.properties, key=lambda prop: prop.prop.type != registry.country):
            if prop.entity is None:
                values = self._values[prop]
                if (is_unpaired := values.is_unpaired()) is not None:
                    reason = f"{prop.prop.name} {_UNPAIRED}"
                    result.problems.append(problems(rows.filter(is_unpaired), pl.lit(reason), is_whole=False))
                given = values.taken(values.given(rows).filter(own_id.is_not_null()), countries)
            else:
                given = _as_values(mapped[prop.entity].ids).drop_nulls()
                for names in mapped[prop.entity].names if _NAMES in schema.properties else []:
                    again = cleaning.unless_plain(names["cleaned"], registry.name.clean)
                    found[_NAMES].append(names.with_columns(value=again, cleaned=again).drop_nulls())
            is_bad, cause = _IS_INVALID, cleaning.FAULT
            if prop.prop.type == registry.entity:
                is_bad = pl.col("cleaned").eq_missing(own_id)
                cause = pl.lit("is not another entity, but this one itself")
            if "moved_to" in given:
                for target, moved in _moved(schema, given):
                    take(target, moved, _IS_INVALID, cleaning.FAULT)
                given = given.filter(~pl.col("moved_to").is_in(_targets(schema)).fill_null(False))
                is_bad |= pl.col("cleaned").is_null()
                cause = pl.coalesce("refusal", cleaning.NO_SUCH_TARGET, cause)
            take(prop.prop, given, is_bad, cause)
        return {name: pl.concat(frames) for name, frames in found.items()}

    def _entity(
        self,
        label: str,
        rule: EntityRule,
        rows: pl.DataFrame,
        ids: pl.Series,
        mapped: dict[str, _Mapped],
        result: _Result,
    ) -> _Mapped:
        compiled, schema = rule.compiled, rule.compiled.schema
        own_cells = [self.table.names[column] for prop in compiled.properties for column in prop.refs]
        is_unusable = ids.str.len_bytes().fill_null(limits.ID_BYTES + 1) > limits.ID_BYTES
        if self.table.has_lists:
            keys = (self.table.cells(column) for column in compiled.keys or [str(compiled.id_column)])
            is_unusable |= (
                rows.select(pl.any_horizontal(it.str.contains(APART) for it in keys)).to_series().fill_null(False)
            )
        if is_unusable.any():
            ids = ids.set(is_unusable, None)
            if own_cells and not any(prop.required for prop in compiled.properties):
                lost = rows.filter(is_unusable).filter(pl.any_horizontal(pl.col(set(own_cells)).is_not_null()))
                several = ", a key with several values" if self.table.has_lists else ""
                reason = pl.lit(f'the entity "{compiled.name}" has values, but an empty key{several} or too long an id')
                result.problems.append(problems(lost, reason, is_whole=False))
                result.counts[f"keyless {label}"] += len(lost)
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
        for key in ("entities", f"entities {label}"):
            result.counts[key] += len(ids) - ids.null_count()
        return _Mapped(ids, [frame.filter(is_made) for frame in names])
