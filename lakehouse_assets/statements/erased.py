"""What `purge` has erased and no source may write again. Only hashes are kept of it."""

import hashlib
from collections.abc import Iterable

import polars as pl

from lakehouse_assets.errors import Damaged
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.manifest import MISSING, Manifest
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.statements import hashing, ontology

_COPIED = ["namesMentioned", "peopleMentioned", "companiesMentioned", "emailMentioned", "phoneMentioned"]
_CELL, _ID = r'[^",;|\t\[\]{}]+', r'id": ?"?([^",}]+)'
_PURGED = "a value can't be used, and the line is not quoted since it names something that was purged"
_is_mention = (pl.col("schema") == "Mention") & (pl.col("prop") == "name")
is_copy = pl.col("prop").is_in(_COPIED) | _is_mention
"""A value that only repeats a name or an address from a document's text."""


def hash_of(id_: str) -> str:
    """As `Erased.ids` has it."""
    return hashlib.sha1(id_.encode(errors="replace")).hexdigest()


class Erased:
    def __init__(self, storage: Storage, manifest: Manifest | None = None) -> None:
        self.storage, self.manifest = storage, manifest or Manifest(storage, "statements")
        content, expected = storage.read(layout.ERASED), self.manifest.files.get(layout.ERASED)
        if expected and (fault := MISSING if content is None else expected.fault(content, len(content))):
            raise Damaged(storage.uri, {layout.ERASED: fault})
        stored = (content is not None and storage.read_json(layout.ERASED)) or {}
        self.ids: list[str] = stored.get("ids", [])
        self.names: list[str] = stored.get("names", [])

    def add(self, ids: Iterable[str], names: Iterable[str]) -> None:
        """Only `save` makes this last."""
        self.ids = sorted({*self.ids, *hashing.sha1(pl.Series(list(ids), dtype=pl.String))})
        self.names = sorted({*self.names, *hashing.sha1(pl.Series(list(names), dtype=pl.String).str.to_lowercase())})

    def save(self) -> None:
        self.manifest.forget([layout.ERASED])
        self.manifest.save()
        self.storage.write_json(layout.ERASED, {"ids": self.ids, "names": self.names})
        self.manifest.record(layout.ERASED)
        self.manifest.save()

    def among(self, ids: pl.Series) -> pl.Series:
        """Which of these ids are erased."""
        return hashing.sha1(ids).is_in(pl.Series(self.ids, dtype=pl.String).implode())

    def has(self, id_: str) -> bool:
        return bool(self.among(pl.Series([id_]))[0])

    def _are_named_in(self, lines: pl.Series) -> pl.Series:
        """Which lines of JSON or of a table have an erased id or name as a whole value."""
        text = pl.col("text")
        # A number is an id only where the line says so.
        cells = text.str.extract_all(_CELL).list.eval(pl.element().filter(pl.element().str.contains(r"\p{L}")))
        ids = text.str.extract_all(_ID).list.eval(pl.element().str.extract(_ID))
        found = lines.to_frame("text").with_row_index().select("index", value=pl.concat_list(cells, ids))
        found = found.explode("value", empty_as_null=False).drop_nulls()
        values = found["value"].str.strip_chars()
        found = found.filter(self.among(values) | hashing.sha1(values.str.to_lowercase()).is_in(self.names))
        return pl.int_range(len(lines), dtype=pl.UInt32, eager=True).is_in(found["index"].implode())

    def blank_in(self, rejects: pl.DataFrame) -> pl.DataFrame:
        """Rejects are kept verbatim, which would bring back what a purge has erased."""
        if not (self.ids or self.names):
            return rejects
        lines = rejects.unique("line")
        is_purged = pl.col("line").is_in(lines.filter(self._are_named_in(lines["text"]))["line"].implode())
        return rejects.with_columns(
            reason=pl.when(is_purged).then(pl.lit(_PURGED)).otherwise("reason"),
            text=pl.when(is_purged).then(pl.lit("")).otherwise("text"),
            **{name: pl.when(~is_purged).then(name) for name in ("prop", "type", "value") if name in rejects},
        )

    def drop_from(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Without erased entities, the references to them, and the copies of their names in others."""
        if not (self.ids or self.names) or rows.is_empty():
            return rows
        is_reference = ontology.prop_type("schema") == "entity"
        ids = pl.concat([rows["entity_id"], rows.filter(is_reference)["value"]]).unique()
        ids = ids.filter(self.among(ids))
        names = rows.filter(is_copy)["value"].unique()
        names = names.filter(hashing.sha1(names.str.to_lowercase()).is_in(self.names))
        is_name = pl.col("value").is_in(names.implode())
        gone = pl.concat([ids, rows.filter(_is_mention & is_name)["entity_id"]]).implode()
        return rows.filter(
            ~(pl.col("entity_id").is_in(gone) | (is_reference & pl.col("value").is_in(gone)) | (is_copy & is_name))
        )
