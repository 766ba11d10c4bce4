"""Which entities have text, and where each text lies. The texts themselves are read when needed."""

import hashlib
import html
import re
from collections.abc import Collection, Iterator
from copy import copy
from functools import cache

import polars as pl

from lakehouse_assets.errors import StorageError
from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.statements import ontology, ranges
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.translog import Translog

_BODY = ["bodyText", "indexText"]
_HTML = "bodyHtml"
BODIES = [*_BODY, _HTML]
_TEXT = [*BODIES, "subject", "summary", "description", "notes"]
_LANGUAGE = ["language", "detectedLanguage"]
_OF_PAGE = ["document", "index"]
_ANALYZABLE = ontology.LINEAGE.filter(pl.col("ancestor") == "Analyzable")["schema"].cast(pl.String).to_list()
_MARKUP = re.compile(r"<(script|style)\b.*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)|<[^<>]*>", re.DOTALL | re.IGNORECASE)
_BREAK = re.compile(r"</?(?:p|div|br|tr|td|th|li|h\d)\b", re.IGNORECASE)
_LEAST_BYTES = 200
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


def hash_of(prop: str, value: str) -> str:
    return hashlib.sha1((prop if prop == _HTML else "").encode() + value.encode()).hexdigest()


def _noted(rows: pl.DataFrame) -> pl.DataFrame:
    """Each text gives way to its hash."""
    is_text, hashes = pl.col("prop").is_in(_TEXT), list(map(hash_of, rows["prop"], rows["value"]))
    return rows.select(
        *(pl.col(name).cast(dtype) for name, dtype in _READ.items()),
        text=pl.when(is_text).then(pl.Series(hashes, dtype=pl.String)),
        size=pl.col("value").str.len_bytes(),
        # A copy, or these few short values would keep the buffers of all the texts.
        value=pl.Series(rows.select(pl.when(~is_text).then("value")).to_series().to_list(), dtype=pl.String),
    )


def _scanned(translog: Translog, textless: Collection[str], wanted: pl.Expr) -> tuple[pl.DataFrame, list[str]]:
    """The wanted statements that are texts or say something of one, and the ids of documents with pages."""
    narrowed, skipped, prop = copy(translog), set(textless), pl.col("prop")
    narrowed.parts = [part for part in translog.parts if part.path not in skipped]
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
        kept.append(_noted(rows.filter(prop.is_in([*_TEXT, *_LANGUAGE, *_OF_PAGE]))))
    return pl.concat(kept), parents


def _arranged(texts: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Each text once for its entity, with the `given` language. Neighbours in a file stay together."""
    prop = pl.col("prop")
    has_body = prop.is_in(_BODY).any().over("entity_id")
    texts = texts.filter(pl.col("size") > 0, (prop != _HTML) | ~has_body).sort("entity_id", "text", "schema", "file")
    stated = rows.filter(prop.is_in(_LANGUAGE)).group_by("entity_id").agg(languages=pl.col("value").unique())
    # Of several stated languages, none says which model suits a text.
    given = pl.when(pl.col("languages").list.len() == 1).then(pl.col("languages").list.first())
    stated = stated.select("entity_id", given=given, has_language=pl.lit(True))
    texts = texts.unique(["entity_id", "text"], keep="first").join(stated, on="entity_id", how="left").drop("value")
    longest = (pl.col(name).sort_by("size", "text").last().over("entity_id") for name in ("file", "row"))
    return texts.sort(*longest, "entity_id", "size", "text")


def analysed(translog: Translog, textless: Collection[str] = ()) -> pl.DataFrame:
    """A row for each text of each entity that can be analysed."""
    prop, kind = pl.col("prop"), pl.col("schema")
    wanted = kind.is_in(_ANALYZABLE) & (prop.is_in([*_TEXT, *_LANGUAGE]) | (kind == "Pages"))
    wanted |= (kind == "Page") & prop.is_in(["bodyText", "document"]) & (pl.col("origin") != names.INGEST)
    rows, parents = _scanned(translog, textless, wanted)
    return _arranged(_with_pages(rows, parents), rows)


def bodies(translog: Translog, textless: Collection[str] = ()) -> pl.DataFrame:
    """A row for the body of each document and each page, with its `document` and the number of its `page`."""
    prop, is_page = pl.col("prop"), pl.col("schema") == "Page"
    is_wanted = prop.is_in([*BODIES, *_LANGUAGE])
    rows, _ = _scanned(
        translog, textless, ontology.is_a("Document") & is_wanted | is_page & (is_wanted | prop.is_in(_OF_PAGE))
    )
    places = (pl.col("value").filter(prop == name).min().alias(name) for name in _OF_PAGE)
    texts = _arranged(rows.drop_nulls("text"), rows)
    texts = texts.join(
        rows.filter(is_page).group_by("entity_id").agg(places), on="entity_id", how="left", maintain_order="left"
    )
    page = pl.col("index").cast(pl.Int32, strict=False)
    return texts.with_columns(document=pl.coalesce("document", "entity_id"), page=page).drop("index")


def size_of(rows: pl.DataFrame) -> int:
    return int(rows["size"].cast(pl.Int64).sum())


def portions(rows: pl.DataFrame, size: int, whole: str = "text") -> Iterator[pl.DataFrame]:
    """Runs of about `size` bytes of text. Neighbours with the same `whole` stay together."""
    weight = pl.col("size").cast(pl.Int64).clip(_LEAST_BYTES)
    number = pl.when(ranges.starts(whole)).then((weight.cum_sum() - weight) // size).forward_fill()
    return (portion for _, portion in rows.group_by(number.alias("portion"), maintain_order=True))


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


def readable(prop: str, value: str) -> str:
    """The text that a statement holds."""
    if prop != _HTML:
        return value
    return html.unescape(_MARKUP.sub(lambda tag: "\n\n" if _BREAK.match(tag.group()) else "", " ".join(value.split())))


def load(files: Files, rows: pl.DataFrame) -> list[str]:
    """The texts of catalogue rows, in their order."""
    texts = {}
    # File by file, since all that lies between two wanted rows is read too.
    for own in rows.select("file", "row", "prop").unique().sort("file", "row").partition_by("file"):
        for file, row, prop, value in files.content(own, ["value"]).select("file", "row", "prop", "value").iter_rows():
            texts[file, row] = readable(prop, value)
    return [texts[place] for place in rows.select("file", "row").iter_rows()]
