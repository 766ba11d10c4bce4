"""A three-way merge of edited entities: as checked out, as edited, and as they are now."""

from collections import defaultdict
from dataclasses import dataclass, field

import polars as pl
from followthemoney import model

from lakehouse_assets.entities.assembly import Entities
from lakehouse_assets.errors import Conflict, InvalidInput
from lakehouse_assets.readers import rows as checks
from lakehouse_assets.sources.edits import deletes
from lakehouse_assets.sources.edits.log import Difference
from lakehouse_assets.statements import ontology, schema
from lakehouse_assets.statements.snapshot import Snapshot, is_orphaned

COLUMNS = dict.fromkeys(["entity_id", "schema", "prop", "value", "lang"], pl.String)
Value = tuple[str, str]
"""A property and one of its values."""
_Addition = tuple[str, str, str, str, str | None]
"""An entity, its schema, a property, a value, and the merged id to file it under if that matters."""


@dataclass
class _Values:
    """One state of an entity. It has no schemata if the entity does not exist."""

    schemata: set[str] = field(default_factory=set)
    values: set[Value] = field(default_factory=set)

    def of(self, prop: str) -> list[str]:
        return sorted(value for name, value in self.values if name == prop)


def editable(entities: Entities) -> pl.DataFrame:
    """Entities as an editor sees them: a row for each value, and one with prop `id` for the entity itself."""
    rows = entities.rows.filter(~schema.is_id).select("n", "canonical_id", "entity_schema", "prop", "value", "lang")
    heads = entities.heads.select(
        "n", canonical_id="id", entity_schema="schema", prop=pl.lit("id", ontology.PROP), value="id"
    )
    both = pl.concat([heads, rows.unique(["n", "prop", "value"], keep="first", maintain_order=True)], how="diagonal")
    return (
        both.sort("n", maintain_order=True)
        .drop("n")
        .cast(pl.String)
        .rename({"canonical_id": "entity_id", "entity_schema": "schema"})
    )


def _states(rows: pl.DataFrame, snapshot: Snapshot) -> defaultdict[str, _Values]:
    """By today's canonical ids, since entities may have been merged after the checkout."""
    rows = rows.cast({"schema": ontology.SCHEMA, "prop": ontology.PROP}, strict=False)
    canonical = snapshot.links.canonical
    is_reference = ontology.prop_type("schema") == "entity"
    rows = rows.with_columns(
        canonical(rows["entity_id"]), value=pl.when(is_reference).then(canonical(rows["value"])).otherwise("value")
    )
    states: defaultdict[str, _Values] = defaultdict(_Values)
    for id_, kind, prop, value in rows.select("entity_id", "schema", "prop", "value").iter_rows():
        states[id_].schemata.add(kind)
        if prop != ontology.ID:
            states[id_].values.add((prop, value))
    return states


def _checked(base: pl.DataFrame, edited: pl.DataFrame) -> pl.DataFrame:
    """The edited rows, each under its entity's one schema, and cleaned as an import would."""
    before = base.select("entity_id", was="schema").unique("entity_id")
    edited = edited.join(before, on="entity_id", how="left")
    given = pl.col("schema").filter(pl.col("schema").ne_missing(pl.col("was"))).drop_nulls()
    if len(torn := edited.filter(given.n_unique().over("entity_id") > 1)):
        raise InvalidInput(
            f'The entity "{torn["entity_id"][0]}" was given several schemata: give all its rows the same.'
        )
    edited = edited.with_columns(schema=pl.coalesce(given.first().over("entity_id"), "was")).drop("was")
    edited = edited.with_columns(line=pl.int_range(pl.len(), dtype=pl.Int64))
    checked = checks.check(checks.Raw(edited.select("line", text=pl.col("entity_id").fill_null("")), [], [edited], []))
    if len(checked.rejects):
        first = checked.rejects.row(0, named=True)
        raise InvalidInput(
            f'Entity "{first["text"]}": {first["reason"]}. Nothing was stored: mend it and commit again.'
        )
    return schema.complete(pl.concat([schema.empty(), *checked.frames], how="diagonal"), "")


def _conflicts(id_: str, base: _Values, mine: _Values, now: _Values) -> list[str]:
    if now in (base, mine):
        return []
    if not mine.schemata or not now.schemata:
        their_step, our_step = ("changed" if state.schemata else "deleted" for state in (now, mine))
        return [f'"{id_}" was {their_step} by someone else, and {our_step} here']
    found = []
    if mine.schemata not in (now.schemata, base.schemata) and now.schemata != base.schemata:
        found.append(f'"{id_}" is now a {min(now.schemata)}, but a {min(mine.schemata)} here')
    # Two people who replace one value in different ways can't both be right. Additions never clash.
    for prop in sorted({prop for prop, _ in base.values - mine.values - now.values}):
        theirs, ours = (set(state.of(prop)) - set(base.of(prop)) for state in (now, mine))
        if theirs != ours:
            found.append(f'{prop} of "{id_}" is now {now.of(prop)}, but {mine.of(prop)} here')
    return found


def difference(snapshot: Snapshot, base_rows: pl.DataFrame, edited_rows: pl.DataFrame) -> Difference:
    """What to store so that the entities become as edited, keeping what others have changed since."""
    edited_rows = _checked(base_rows, edited_rows)
    bases, edits = _states(base_rows, snapshot), _states(edited_rows, snapshot)
    section = snapshot.lookup(bases.keys() | edits.keys())
    current = _states(editable(Entities(section)), snapshot)
    changed = [id_ for id_ in sorted(bases.keys() | edits.keys()) if bases[id_] != edits[id_]]
    if clashes := [text for id_ in changed for text in _conflicts(id_, bases[id_], edits[id_], current[id_])]:
        more = f", and {len(clashes) - 5} more" if len(clashes) > 5 else ""
        raise Conflict(f"{'; '.join(clashes[:5])}{more}. Nothing was stored: check out again and redo this change.")

    added: list[_Addition] = []
    removed: list[tuple[str, str, str]] = []
    deleted: list[str] = []
    created: list[str] = []
    retyped: dict[str, tuple[str, set[Value]]] = {}
    for id_ in changed:
        base, mine, now = bases[id_], edits[id_], current[id_]
        if not mine.schemata:
            deleted.append(id_)
            continue
        kind = min(mine.schemata if mine.schemata != base.schemata else now.schemata)
        gone, new, kept = base.values - mine.values, mine.values - base.values - now.values, set[Value]()
        if now.schemata and not model[kind].is_a(min(now.schemata)):
            # The sources' statements would outvote a schema that they don't fit, so the editor's replace them.
            deleted.append(id_)
            gone, kept = set(), {value for value in now.values - gone if value[0] in model[kind].properties}
            new = {value for value in new if value[0] in model[kind].properties}
        if not now.schemata:
            created.append(id_)
            new |= {(ontology.ID, id_)}
        elif {kind} != now.schemata:
            retyped[id_] = kind, kept
        removed += [(id_, *value) for value in gone]
        added += [(id_, kind, *value, None) for value in new]
    stored = _to_store([*added, *_restated(retyped, section.rows)], edited_rows, snapshot)
    stored = pl.concat([stored, _referents({id_: retyped[id_][0] for id_ in deleted if id_ in retyped}, section.rows)])
    suppressed = [_to_suppress(removed, deleted, section.rows, snapshot), _left_behind(created, snapshot)]
    return Difference(stored, pl.concat(suppressed), snapshot.clusters(retyped).to_list())


def _restated(retyped: dict[str, tuple[str, set[Value]]], stored: pl.DataFrame) -> set[_Addition]:
    """The new schema and the values that are kept, under each merged id that had them, so none depends on another."""
    rows = stored.filter(pl.col("canonical_id").is_in(list(retyped)))
    found: set[_Addition] = set()
    for id_, member, prop, value in rows.select("canonical_id", "entity_id", "prop", "value").iter_rows():
        kind, kept = retyped[id_]
        found.add((id_, kind, ontology.ID, id_, member))
        found.update([(id_, kind, prop, value, member)] if (prop, value) in kept else [])
    return found


def _referents(schemata: dict[str, str], stored: pl.DataFrame) -> pl.DataFrame:
    """The former ids of the entities whose statements make way for these schemata."""
    rows = stored.filter(schema.is_referent, pl.col("canonical_id").is_in(list(schemata)))
    kinds = pl.Series([schemata[id_] for id_ in rows["canonical_id"]], dtype=ontology.SCHEMA)
    return rows.with_columns(schema=kinds).select("entity_id", "schema", "prop", "value", "lang", "original_value")


def _left_behind(created: list[str], snapshot: Snapshot) -> pl.DataFrame:
    """The corrections of a delisted entity, which would show again in one that is created with its id."""
    rows = snapshot.history(created).filter(is_orphaned, ~schema.is_id)
    return rows.select("entity_id", "schema", "prop", value="stored_value")


def _to_store(added: list[_Addition], edited: pl.DataFrame, snapshot: Snapshot) -> pl.DataFrame:
    shape = {name: schema.REQUIRED[name] for name in ("entity_id", "schema", "prop", "value")} | {"member": pl.String}
    key = ["entity_id", "prop", "value"]
    details = edited.select(*key, "lang", "original_value").unique(key)
    rows = pl.DataFrame(added, shape, orient="row").join(details, on=key, how="left")
    # A canonical id lasts only as long as its merge, so an edit is filed under one of the members.
    is_id = ontology.prop_type("schema").is_in(["entity", ontology.ID])
    merged = pl.concat([rows["entity_id"], rows.filter(is_id)["value"]]).unique()
    stored = snapshot.lookup(snapshot.links.members(merged)["canonical_id"]).rows
    member = dict(stored.group_by("canonical_id").agg(pl.col("entity_id").min()).iter_rows())
    holder = pl.coalesce("member", pl.col("entity_id").replace(member))
    value = pl.when(schema.is_id).then(holder).when(is_id).then(pl.col("value").replace(member)).otherwise("value")
    return rows.with_columns(entity_id=holder, value=value).drop("member")


def _to_suppress(
    removed: list[tuple[str, str, str]], deleted: list[str], stored: pl.DataFrame, snapshot: Snapshot
) -> pl.DataFrame:
    values = pl.DataFrame(removed, {"canonical_id": pl.String, "prop": ontology.PROP, "value": pl.String}, orient="row")
    rows = stored.join(values, on=values.columns, how="semi").select(
        "canonical_id", "entity_id", "schema", "prop", "prop_type", "value", "stored_value"
    )
    exact = rows.select("entity_id", "schema", "prop", value="stored_value")
    if len(snapshot.links):
        # Any member's source may come to say it too, and may name its target by any of that one's ids.
        is_reference = pl.col("prop_type") == "entity"
        ids = snapshot.known(snapshot.clusters([*rows["canonical_id"], *rows.filter(is_reference)["value"]]))
        merged = pl.DataFrame({"id": ids, "canonical": snapshot.links.canonical(ids)})
        rows = rows.unique(["canonical_id", "prop", "value"]).join(merged, left_on="canonical_id", right_on="canonical")
        rows = rows.select(
            "schema", "prop", "value", "stored_value", entity_id="id", target=pl.when(is_reference).then("value")
        )
        rows = rows.join(merged, left_on="target", right_on="canonical", how="left")
        others = rows.select("entity_id", "schema", "prop", value=pl.coalesce("id", "stored_value"))
        exact = pl.concat([exact, others.join(exact, on=["entity_id", "prop", "value"], how="anti")])
    return pl.concat([exact, deletes.whole(snapshot, stored.filter(pl.col("canonical_id").is_in(deleted)))])
