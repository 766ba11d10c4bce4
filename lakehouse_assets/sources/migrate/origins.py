"""Where the lake keeps another system's origins and fragments, so that exports show them unchanged."""

import re

import polars as pl

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake import names
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.statements import schema

UNNAMED = "migrated"
"""Holds what had no origin, and starts the name of every stand-in."""
# The two characters that structure a `source` are replaced by their pictures.
_ESCAPES = {schema.SUB_SOURCE: "\u241e", schema.OTHER_SCHEMA: "\u241f"}


def stored_as(origin: str) -> str:
    """The origin itself, or a stand-in if the lake would overwrite it or can't name a folder so."""
    if not origin:
        return UNNAMED
    try:
        if not origin.startswith(UNNAMED):
            return names.check_user_origin(origin)
    except InvalidInput:
        pass
    slug = re.sub(r"[^A-Za-z0-9_.-]+", "_", origin)[:80]
    return f"{UNNAMED}-{slug}" + ("" if slug == origin else f"-{fingerprint(origin)[:10]}")


def sources(origin: str, fragments: pl.Series) -> pl.Series:
    """Each fragment as a `source`. Where that alone would mislead, it starts with the origin to show."""
    fragment = pl.col("fragment").str.replace_many(_ESCAPES)
    shown = (origin or UNNAMED).translate(str.maketrans(_ESCAPES))
    labelled = pl.lit(schema.OWN_ORIGIN + shown + schema.SUB_SOURCE) + fragment
    is_plain = pl.lit(stored_as(origin) == shown) & (fragment != "") & ~fragment.str.starts_with(schema.OWN_ORIGIN)
    return fragments.to_frame("fragment").select(source=pl.when(is_plain).then(fragment).otherwise(labelled))["source"]


# An import into the same origin leaves `source` empty, or names only an origin in it.
is_migrated = (pl.col("source") != "") & (
    ~pl.col("source").str.starts_with(schema.OWN_ORIGIN)
    | pl.col("source").str.contains(schema.SUB_SOURCE, literal=True)
)
