"""Which entities have text to analyse, and where each text lies. The texts themselves are read when needed."""

import hashlib
import html
import re
from collections.abc import Collection
from copy import copy
from functools import cache

import polars as pl

from lakehouse_assets.errors import StorageError
from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.statements import ontology
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.translog import Translog

_BODY = ["bodyText", "indexText"]
_HTML = "bodyHtml"
_TEXT = [*_BODY, _HTML, "subject", "summary", "description", "notes"]
_LANGUAGE = ["language", "detectedLanguage"]
_ANALYZABLE = ontology.LINEAGE.filter(pl.col("ancestor") == "Analyzable")["schema"].cast(pl.String).to_list()
_MARKUP = re.compile(r"<(script|style)\b.*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)|<[^<>]*>", re.DOTALL | re.IGNORECASE)
_BREAK = re.compile(r"</?(?:p|div|br|tr|td|th|li|h\d)\b", re.IGNORECASE)
_READ = {"entity_id": pl.String, "schema": pl.String, "prop": pl.String, "file": pl.String, "row": pl.Int32}
_NOTED = {**_READ, "text": pl.String, "size": pl.UInt32, "value": pl.String}


def textless_parts(translog: Translog, already: Collection[str]) -> list[str]:
    """The parts of the translog without an analysable entity. One column tells, and a part never changes."""
    storage, files = translog.storage, Files(translog.storage, translog.manifest)

    @cache
    def has_documents(file: str) -> bool:
        key = f"{layout.STATEMENTS}/{file}"
        with Scratch() as scratch:
            try:
                schemata = files.scan(storage.fetch(key, scratch.file)).select("schema")
                return len(schemata.filter(pl.col("schema").is_in([*_ANALYZABLE, "Page"])).head(1).collect()) > 0
            except (FileNotFoundError, StorageError, pl.exceptions.PolarsError):
                return True  # The full read tells whether the file is needed, and reports it.

    return [
        part.path
        for part in translog.parts
        if part.origin not in names.DERIVED
        and (part.path in already or not any(map(has_documents, files.log([part], ["file"])["file"].unique())))
    ]


def _noted(rows: pl.DataFrame) -> pl.DataFrame:
    """Each text gives way to its hash."""
    is_text = pl.col("prop").is_in(_TEXT)
    hashes = [
        hashlib.sha1((prop if prop == _HTML else "").encode() + value.encode()).hexdigest()
        for prop, value in zip(rows["prop"], rows["value"], strict=True)
    ]
    return rows.select(
        *(pl.col(name).cast(dtype) for name, dtype in _READ.items()),
        text=pl.when(is_text).then(pl.Series(hashes, dtype=pl.String)),
        size=pl.col("value").str.len_bytes(),
        # A copy, or these few short values would keep the buffers of all the texts.
        value=pl.Series(rows.select(pl.when(~is_text).then("value")).to_series().to_list(), dtype=pl.String),
    )


def catalogue(translog: Translog, textless: Collection[str] = ()) -> pl.DataFrame:
    """A row for each text of each document, with the `given` language. Neighbours in a file stay together."""
    narrowed, skipped = copy(translog), set(textless)
    narrowed.parts = [part for part in translog.parts if part.path not in skipped]
    prop, is_page = pl.col("prop"), pl.col("schema") == "Page"
    wanted = pl.col("schema").is_in(_ANALYZABLE) & (prop.is_in([*_TEXT, *_LANGUAGE]) | (pl.col("schema") == "Pages"))
    wanted |= is_page & prop.is_in(["bodyText", "document"]) & (pl.col("origin") != names.INGEST)
    is_sheet = (pl.col("schema") == "Table") & (prop == "title") & (pl.col("origin") == names.INGEST)
    # Their text is their workbook's too.
    sheets = pl.concat(
        [
            pl.DataFrame(schema={"entity_id": pl.String}),
            *Snapshot([narrowed.only([names.INGEST])]).scan(["entity_id"], is_sheet),
        ]
    )
    wanted &= ~pl.col("entity_id").is_in(sheets["entity_id"].implode())
    found = Snapshot([narrowed]).scan([*_READ, "value"], wanted & ~pl.col("external"), without=names.ANALYZE)
    parents, kept = [], [pl.DataFrame(schema=_NOTED)]
    for rows in found:
        parents += rows.filter(pl.col("schema") == "Pages")["entity_id"].unique().to_list()
        kept.append(_noted(rows.filter(prop.is_in([*_TEXT, *_LANGUAGE, "document"]))))
    rows = pl.concat(kept)
    texts = _with_pages(rows, parents)
    has_body = prop.is_in(_BODY).any().over("entity_id")
    texts = texts.filter(pl.col("size") > 0, (prop != _HTML) | ~has_body).sort("entity_id", "text", "schema", "file")
    stated = rows.filter(prop.is_in(_LANGUAGE)).group_by("entity_id").agg(languages=pl.col("value").unique())
    # Of several stated languages, none says which model suits a text.
    given = pl.when(pl.col("languages").list.len() == 1).then(pl.col("languages").list.first())
    stated = stated.select("entity_id", given=given, has_language=pl.lit(True))
    texts = texts.unique(["entity_id", "text"], keep="first").join(stated, on="entity_id", how="left").drop("value")
    longest = (pl.col(name).sort_by("size", "text").last().over("entity_id") for name in ("file", "row"))
    return texts.sort(*longest, "entity_id", "size", "text")


def _with_pages(rows: pl.DataFrame, parents: list[str]) -> pl.DataFrame:
    """Aleph keeps a PDF's text in its Page entities. They stand in where the document has none of its own."""
    is_page = pl.col("schema") == "Page"
    own = rows.filter(~is_page).drop_nulls("text")
    homes = rows.filter(is_page, pl.col("prop") == "document", pl.col("value").is_in(parents))
    homes = homes.select("entity_id", parent="value").join(
        own.filter(pl.col("prop").is_in(_BODY)), left_on="parent", right_on="entity_id", how="anti"
    )
    lent = rows.filter(is_page).drop_nulls("text").join(homes, on="entity_id")
    return pl.concat([own, lent.with_columns(entity_id="parent", schema=pl.lit("Pages")).drop("parent")])


def _plain(markup: str) -> str:
    flowed = " ".join(markup.split())
    return html.unescape(_MARKUP.sub(lambda tag: "\n\n" if _BREAK.match(tag.group()) else "", flowed))


def load(files: Files, rows: pl.DataFrame) -> list[str]:
    """The texts of catalogue rows, in their order."""
    rows = rows.select("file", "row", "prop").with_row_index("number")
    texts = [""] * len(rows)
    # File by file, since all that lies between two wanted rows is read too.
    for own in rows.partition_by("file"):
        for number, prop, value in files.content(own, ["value"]).select("number", "prop", "value").iter_rows():
            texts[number] = _plain(value) if prop == _HTML else value
    return texts
