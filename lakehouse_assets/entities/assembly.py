"""From sorted statements to entities, by followthemoney's rules but a column at a time."""

from collections.abc import Iterator
from typing import Any

import orjson
import polars as pl

# That of Python 3.11 has one lock for all instances, which would let only one range be worked at a time.
from propcache.api import cached_property

from lakehouse_assets.entities import captions
from lakehouse_assets.statements import ontology, schema, text
from lakehouse_assets.statements.ranges import starts
from lakehouse_assets.statements.snapshot import Section

_caption_rank = ontology.by_property(
    lambda owner, prop: owner.caption.index(prop.name) if prop.name in owner.caption else None, pl.UInt8
)
# What goes before a value: the first of an entity, the first of a property, or any other.
_OPENERS = pl.Series([f'{lead}"{prop}":["' for lead in ("", '"],') for prop in ontology.PROPS] + ['","'])
_NUMBER = pl.col("n").set_sorted()


class Entities:
    """The entities of one section. `n` numbers them, and ties the frames below together."""

    def __init__(self, section: Section, known_choices: pl.DataFrame | None = None) -> None:
        self._section, self._known_choices = section, known_choices
        rows = section.rows
        self.loops = rows.clear()
        if len(section.links):
            # A merge can make an entity point at itself, which followthemoney refuses to load.
            is_loop = (pl.col("value") == pl.col("canonical_id")) & (pl.col("stored_value") != pl.col("entity_id"))
            is_loop &= pl.col("prop_type") == "entity"
            self.loops = rows.filter(is_loop)
            rows = rows.filter(~is_loop) if len(self.loops) else rows
        rows = _numbered(rows)
        schemata, outvoted = _elect(rows)
        self.conflicts = rows.clear()
        """The statements of entities whose schemata can't merge, with the `entity_schema` that won."""
        rows = rows.with_columns(entity_schema=schemata.gather(rows["n"]))
        if len(outvoted):
            is_torn = pl.col("n").is_in(outvoted.implode())
            self.conflicts = rows.filter(is_torn)
            fits = ontology.LINEAGE.select(entity_schema="schema", schema="ancestor", fits=True)
            rows = rows.join(fits, on=["entity_schema", "schema"], how="left", maintain_order="left")
            rows = rows.filter(pl.col("fits") | (pl.col("external") & ~is_torn)).drop("fits")
        self.statements = rows
        """What statements.csv lists."""
        self.rows = rows
        """The statements that make up the entities: all but the external ones."""
        if rows["external"].any():
            self.rows = _numbered(rows.filter(~pl.col("external")))

    @cached_property
    def heads(self) -> pl.DataFrame:
        """The id and schema of each entity."""
        return self.rows.select("n", id="canonical_id", schema="entity_schema").filter(starts("n"))

    @cached_property
    def values(self) -> pl.DataFrame:
        """Each distinct property value, with `opens` set on the first of a property."""
        opens = starts("n") | starts("prop")
        rows = self.rows.select("n", "canonical_id", "entity_schema", "prop", "prop_type", "value", opens=opens)
        return rows.filter(~schema.is_id & (pl.col("opens") | starts("value")))

    def spread(self, numbers: pl.Series, values: pl.Series, default: Any = None) -> pl.Series:
        """One value for each entity, from values that only some of them have."""
        index = pl.repeat(len(values), len(self), dtype=pl.UInt32, eager=True)
        index.scatter(numbers, pl.int_range(len(values), dtype=pl.UInt32, eager=True))
        return values.extend_constant(default, 1).gather(index)

    @cached_property
    def _captioned(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Each entity's first candidate for a caption, and the pick of those that have several."""
        ranks = self.rows.select(_caption_rank("entity_schema")).to_series()
        rows = self.rows.select("n", "value", "id", "lang", "prop_type", rank=ranks).filter(ranks.is_not_null())
        rows = rows.filter(pl.col("rank") == pl.col("rank").min().over(_NUMBER))
        contested = rows.filter(starts("value") & ~starts("n"))["n"]
        picks = captions.pick(rows.filter(pl.col("n").is_in(contested.implode()) & starts("id")), self._known_choices)
        return rows.filter(starts("n")), picks

    @property
    def choices(self) -> pl.DataFrame:
        """The captions that took rigour to choose. They spare later work as `known_choices`."""
        picks = self._captioned[1].drop_nulls("among").sort("n")
        return picks.select(self.heads["id"].gather(picks["n"]), "among", "value")

    @cached_property
    def captions(self) -> pl.Series:
        plain, picks = self._captioned
        chosen = self.spread(picks["n"], picks["value"])
        label = ontology.by_schema(lambda owner: owner.label)
        return self.heads.select(caption=pl.coalesce(chosen, self.spread(plain["n"], plain["value"]), label))["caption"]

    @cached_property
    def properties(self) -> pl.Series:
        """Each entity's properties, as a JSON object."""
        count = len(ontology.PROPS)
        code = pl.col("prop").to_physical().cast(pl.UInt32)
        opener = pl.when(starts("n")).then(code).when("opens").then(code + count).otherwise(2 * count)
        pieces = self.values.select("n", piece=pl.lit(_OPENERS).gather(opener) + text.escaped(pl.col("value")))
        numbers, joined = text.join_runs(pieces["n"], pieces["piece"])
        return self.spread(numbers, "{" + joined + '"]}', "{}")

    def _listed(self, pairs: pl.DataFrame) -> pl.Series:
        """For pairs of entity number and text, each entity's texts as a JSON list."""
        pairs = pairs.rename({pairs.columns[1]: "text"}).filter(starts("n") | starts("text")).unique().sort("n", "text")
        piece = pl.when(starts("n")).then(pl.lit('["')).otherwise(pl.lit('","')) + text.escaped(pl.col("text"))
        numbers, joined = text.join_runs(pairs["n"], pairs.select(piece).to_series())
        return self.spread(numbers, joined + '"]', "[]")

    def _listed_column(self, rows: pl.DataFrame, name: str) -> pl.Expr:
        if len(rows) and (rows[name] == rows[name][0]).all():
            return pl.lit(orjson.dumps([rows[name][0]]).decode())
        return pl.lit(self._listed(rows.select("n", name)))

    @cached_property
    def _referents(self) -> pl.Expr:
        merged = self._section.links.referents(self.heads["id"]).join(self.heads, left_on="canonical_id", right_on="id")
        imported = self.rows.select("n", "prop", "original_value", "value", "canonical_id")
        imported = imported.filter(schema.is_referent & (pl.col("value") != pl.col("canonical_id")))
        pairs = pl.concat([merged.select("n", value="id"), imported.select("n", "value")])
        return pl.lit(self._listed(pairs)) if len(pairs) else pl.lit("[]")

    @cached_property
    def _described(self) -> pl.DataFrame:
        """followthemoney takes context from property statements; without any, the `id` statement serves."""
        has_values = self.spread(self.values["n"], pl.repeat(True, len(self.values), eager=True), False)
        rows = self.rows.select("n", "prop", "dataset", "origin", "first_seen", "last_seen")
        return rows.filter(~schema.is_id | ~pl.lit(has_values).gather(pl.col("n")))

    @cached_property
    def times(self) -> pl.DataFrame:
        times = self._described.group_by(_NUMBER, maintain_order=True).agg(
            pl.col("first_seen").min(), pl.col("last_seen").max()
        )
        changed = self.rows.group_by(_NUMBER, maintain_order=True).agg(pl.col("first_seen").max())["first_seen"]
        lost = self.heads.join(self._section.retracted, left_on="id", right_on="canonical_id")
        return times.with_columns(last_change=pl.max_horizontal(changed, self.spread(lost["n"], lost["deleted_at"])))

    @cached_property
    def content(self) -> pl.Series:
        """Each entity's JSON up to `last_seen`: the part whose change makes a delta."""
        return self.heads.select(
            pl.concat_str(
                pl.lit('{"id":"'),
                text.escaped(pl.col("id")),
                pl.lit('","caption":"'),
                text.escaped(pl.lit(self.captions)),
                ontology.by_schema(lambda owner: f'","schema":"{owner.name}","properties":'),
                self.properties,
                pl.lit(',"referents":'),
                self._referents,
                pl.lit(',"datasets":'),
                self._listed_column(self._described, "dataset"),
                pl.lit(',"origin":'),
                self._listed_column(self._described, "origin"),
                pl.lit(',"first_seen":"'),
                text.timestamps(self.times["first_seen"]),
                pl.lit('","last_change":"'),
                text.timestamps(self.times["last_change"]),
            )
        ).to_series()

    @cached_property
    def lines(self) -> pl.Series:
        ending = pl.lit('","last_seen":"'), text.timestamps(self.times["last_seen"]), pl.lit('"}')
        return self.content.to_frame("line").select(pl.concat_str("line", *ending)).to_series()

    def statement_rows(self) -> pl.DataFrame:
        """As followthemoney writes them, which takes `last_change` from the `first_seen` of the `id` statements."""
        rows, changed = listed(self.statements), self.times["last_change"]
        if not changed.is_empty() and changed.max() != rows["first_seen"].min():
            numbers = rows["n"]
            if self.statements is not self.rows:
                numbers = rows["canonical_id"].replace_strict(self.heads["id"], self.heads["n"], default=None)
            is_dated = pl.when(schema.is_id & ~pl.col("external"))
            rows = rows.with_columns(first_seen=is_dated.then(changed.gather(numbers)).otherwise("first_seen"))
            latest = pl.max_horizontal("first_seen", "last_seen")
            rows = rows.with_columns(last_seen=is_dated.then(latest).otherwise("last_seen"))
        times = (text.timestamps(rows[name]) for name in ("first_seen", "last_seen"))
        return rows.with_columns(*times, external=pl.when("external").then(pl.lit("t")).otherwise(pl.lit("f")))

    def __len__(self) -> int:
        return len(self.heads)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(orjson.loads, self.lines)


def listed(statements: pl.DataFrame) -> pl.DataFrame:
    """Each statement once for each origin and schema, however many of its sources say it."""
    if statements.select(starts("id").all()).item():
        return statements
    same = [(starts("id") | starts("origin")).cum_sum(), "schema"]
    merged = statements.with_columns(pl.col("first_seen").min().over(same), pl.col("last_seen").max().over(same))
    return merged.filter(pl.struct(same).is_first_distinct())


def _numbered(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(n=starts("canonical_id").cum_sum() - 1)


def _elect(rows: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """Each entity's schema, and the numbers of those that had a choice. The most statements win."""
    rows = rows.select("n", "schema", "external")
    if rows["external"].any():
        rows = rows.filter(~pl.col("external") | pl.col("external").all().over("n"))
    changes = rows.filter(starts("n") | starts("schema"))
    if len(changes) == changes["n"].n_unique():
        return changes["schema"], changes["n"].clear()
    candidates = ontology.most_specific(changes.unique(["n", "schema"], maintain_order=True), ["n"])
    torn = candidates.filter(~starts("n"))["n"].unique()
    if len(torn):
        is_torn = pl.col("n").is_in(torn.implode())
        counts = rows.filter(is_torn).group_by("n", ancestor="schema").len()
        votes = candidates.join(ontology.LINEAGE, on="schema").join(counts, on=["n", "ancestor"])
        votes = votes.group_by("n", "schema").agg(pl.col("len").sum())
        candidates = candidates.join(votes, on=["n", "schema"], how="left")
        candidates = candidates.sort("n", "len", "schema", descending=[False, True, False]).filter(starts("n"))
    return candidates["schema"], torn
